import asyncio
import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goalloop import Agent, GoalConfig, ModelError, Reply, Tool, ToolCall, Verdict
from goalloop.testing import ScriptedJudge, ScriptedModel, tool_call
from tests.support.goals import T, assert_suits_strict_templates, history, pursue, text_of
from tests.support.server import error, verdict


async def read(size: int, tag: str = "x"):
    return tag * size


def attempts(count, size):
    return [each for n in range(count) for each in (tool_call("read", size=size), f"Part {n}.")]


async def test_what_matters_stays_when_history_is_trimmed(new_agent):
    notes = tool_call("update_working_memory", notes="The port is 8080.")
    model = ScriptedModel([notes, "Draft.", *[tool_call("read", size=3000)] * 90, "Done."])
    judge = [Verdict("continue", "Add the tests."), "done"]
    agent = await new_agent(model, judge, tools=[read], working_memory=True, context_tokens=4000)
    await pursue(agent, message="Never use tabs")

    last = model.requests[-1]
    for kept in ("Ship it", "Never use tabs", "The port is 8080.", "Add the tests.", "x" * 3000):
        assert kept in text_of(last)
    assert "Draft." not in text_of(last)
    assert max(request.size() for request in model.requests) <= 12_000
    assert (
        sum(len(e.result) == 3000 for e in await history(agent) if e.type == "ToolReturned") == 90
    )


async def test_old_tool_output_goes_first_and_in_large_blocks(new_agent):
    model = ScriptedModel(attempts(60, 3000))
    await pursue(
        await new_agent(model, ["continue"], tools=[read], context_tokens=30_000), max_runs=60
    )
    sent = [list(request.messages) for request in model.requests]
    rewritten = [new for old, new in pairwise(sent) if new[: len(old)] != old]
    assert 1 <= len(rewritten) <= 4
    assert "Part 0." in [message.content for message in rewritten[0]]
    assert "characters cut" in next(m.content for m in rewritten[0] if m.role == "tool")


async def test_a_message_that_alone_overflows_keeps_its_head_and_tail(new_agent):
    model = ScriptedModel(attempts(20, 500))
    agent = await new_agent(model, ["continue"], tools=[read], context_tokens=3000)
    await pursue(agent, f"FIRST{'o' * 90_000}LAST", f"HEAD{'ü' * 500_000}TAIL", max_runs=20)
    for request in model.requests:
        assert request.size() <= 9000
        assert all(end in text_of(request) for end in ("FIRST", "LAST</current", "HEAD", "TAIL"))


async def test_an_overflow_that_trimming_cannot_cure_is_a_failure(new_agent):
    model = ScriptedModel([ModelError("Too long", "overflow")])
    with pytest.raises(ModelError, match="Too long"):
        await pursue(await new_agent(model), message="x" * 100_000)
    assert len(model.requests) < 30


async def test_a_failure_costs_the_agent_none_of_its_history(new_agent):
    async def reply(_):
        return ModelError("max_tokens is too large", "overflow") if misconfigured else "Noted well."

    model, misconfigured = ScriptedModel([reply]), False
    agent = await new_agent(model)
    for n in range(12):
        await agent.run(f"Fact {n}", **T)
    misconfigured = True
    with pytest.raises(ModelError):
        await agent.run("Go on", **T)
    misconfigured = False
    await agent.run(**T)
    assert len(model.requests[-1].messages) == 25


async def test_notes_outlast_a_trim_that_comes_straight_after_them(new_agent):
    notes = tool_call("update_working_memory", notes="The port is 8080.")
    model = ScriptedModel([notes, tool_call("read", size=50_000), "Done."])
    await pursue(await new_agent(model, tools=[read], working_memory=True, context_tokens=2000))
    assert "The port is 8080." in text_of(model.requests[-1])


async def test_a_thousand_attempts_finish_inside_a_small_context_window(new_agent, server):
    def refusing(reply):
        def answer(body):
            server.requests[body["model"]].clear()
            if len(json.dumps(body)) // 4 > 32_000:
                return error(400, "Too many tokens.", type="exceed_context_size_error")
            return reply(body)

        return answer

    def work(body):
        return (
            "Part done."
            if body["messages"][-1]["role"] == "tool"
            else tool_call("read", size=20_000)
        )

    verdicts = iter([verdict("continue")] * 999 + [verdict("done")])
    model = server.chat("agent", refusing(work))
    judge = server.chat("judge", refusing(lambda body: next(verdicts)))
    result = await pursue(await new_agent(model, judge, tools=[read]), max_runs=1000)
    assert (result.reason, result.objective.runs_used) == ("done", 1000)
    assert len(server.headers) < 3010


async def test_a_judge_with_a_small_window_is_shown_a_smaller_case(new_agent):
    async def small(request):
        return verdict("done") if request.size() < 9000 else ModelError("Too long", "overflow")

    script = [[tool_call("read", size=5000)] * 8, "Done."]
    result = await pursue(await new_agent(script, ScriptedModel([small]), tools=[read]))
    assert (result.reason, result.objective.runs_used) == ("done", 1)


SIZES = st.sampled_from([0, 10, 800, 30_000])
CALLS = st.one_of(
    st.builds(lambda size: tool_call("read", size=size, tag="é"), SIZES),
    st.builds(lambda size: tool_call("update_working_memory", notes="n" * size), SIZES),
    st.builds(lambda size: tool_call("interject", size=size), SIZES),
    st.builds(lambda size: tool_call("later", size=size), SIZES),
    st.just(ToolCall(name="read", arguments='{"size": ', provider_id="same")),
)
REPLIES = st.one_of(
    st.builds(lambda size: "a" * size, SIZES),
    st.lists(CALLS, min_size=1, max_size=3),
    st.just(Reply("Half", finish="cut_off")),
)


async def requests_of(replies, context_tokens, restarts):
    async def interject(size: int):
        await agent.send_message("m" * (size + 1), **T)

    model = ScriptedModel([*replies, "End."])
    async with Agent(
        model=model,
        goal=GoalConfig(judge=ScriptedJudge(["continue"]), max_runs=len(replies) + 1),
        tools=[read, interject, Tool(read, name="later", background=True)],
        working_memory=True,
        context_tokens=context_tokens,
        store=":memory:",
    ) as agent:
        await agent.set_objective("Ship it", **T, message="Go")
        while (await agent.get_objective(**T)).status == "active":
            async for chunk in agent.stream(**T):
                if restarts and chunk.type == "goal":
                    break
    return model.requests


def as_chat(message):
    calls = [{"id": c.call_id, "function": {"arguments": c.arguments}} for c in message.calls]
    fields = {"role": message.role, "content": message.content, "tool_call_id": message.call_id}
    return fields | {"tool_calls": calls}


@settings(max_examples=60)
@given(
    st.lists(REPLIES, min_size=4, max_size=25), st.sampled_from([2000, 6000, 40_000]), st.booleans()
)
def test_trimming_always_gives_a_valid_request(replies, context_tokens, restarts):
    for request in asyncio.run(requests_of(replies, context_tokens, restarts)):
        assert_suits_strict_templates([as_chat(message) for message in request.messages])
        assert "<current-objective>Ship it<" in request.messages[0].content
        assert request.size() <= context_tokens * 3


async def test_a_new_run_sends_what_the_old_one_would_have():
    notes = tool_call("update_working_memory", notes="Remember.")
    replies = [notes, *attempts(10, 2500), tool_call("interject", size=50), *attempts(30, 900)]

    async def texts(restarts):
        return [text_of(request) for request in await requests_of(replies, 3000, restarts)][:80]

    assert await texts(restarts=True) == await texts(restarts=False)
