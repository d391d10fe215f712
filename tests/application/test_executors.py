"""The goal loop around an agent that is a plain function."""

import asyncio
import threading
from contextlib import suppress
from functools import partial

import anyio.from_thread
import pytest

from goalloop import (
    Audit,
    Evidence,
    InvalidInputError,
    ModelError,
    NeedsApproval,
    RunInterruptedError,
    ToolCall,
    Usage,
    reports_usage,
)
from goalloop.testing import FakeClock, ScriptedJudge
from tests.support.waiting import until

CALL = Usage(input_tokens=90, output_tokens=10)
PAY = ToolCall(call_id="own-1", name="pay", arguments='{"amount": 5}')


@pytest.fixture
def turns():
    return []


@pytest.fixture
def new_goal(new_agent, turns):
    async def new_goal(attempt, judge=("done",), options=None, **settings):
        @reports_usage
        async def recorded(turn):
            turns.append(turn)
            return await attempt(turn)

        agent = await new_agent(None, judge, executor=recorded, **settings)
        await agent.set_objective("Write the almanac", thread_id="t", **options or {})
        return agent

    return new_goal


async def finish(turn):
    return "Finished."


async def spend_for_ever(turn):
    while True:
        await turn.report(usage=CALL)


async def pay_once_approved(turn):
    if turn.state is None:
        await turn.report(state="asked")
        return NeedsApproval([PAY])
    if turn.approvals.get("own-1"):
        await turn.report(tool_calls=[Evidence(name="pay", arguments=PAY.arguments, result="Paid")])
    return "Finished."


async def started(agent, condition):
    run = asyncio.create_task(agent.run(thread_id="t"))
    await until(condition)
    return run


async def test_the_prompt_has_the_objective_once_and_then_only_what_is_new(new_goal, turns):
    agent = await new_goal(finish, ["continue", "waiting", "done"])
    await agent.run("Use blue ink", thread_id="t", request_context="acme")
    await agent.run("The leap year", thread_id="t")
    first, second, third = turns
    assert (first.thread_id, first.request_context) == ("t", "acme")
    assert first.prompt.endswith("Write the almanac</current-objective>\n\nUse blue ink")
    assert second.prompt == "<feedback>Scripted: continue.</feedback>\nNot met yet. Try again."
    assert (
        third.prompt
        == "<feedback>Scripted: waiting.</feedback>\nNot met yet. Try again.\n\nThe leap year"
    )
    assert {(each.objective, each.resuming) for each in turns} == {("Write the almanac", False)}


async def test_a_briefing_has_every_message_but_only_the_last_answer_and_feedback(new_goal, turns):
    briefings = []

    async def attempt(turn):
        briefings.append(await turn.briefing())
        return f"Draft {len(turns)}"

    agent = await new_goal(attempt, ["continue", "waiting", "done"])
    await agent.run("Use blue ink", thread_id="t")
    await agent.run("The leap year", thread_id="t")
    assert briefings[-1].split("\n\n")[1:] == [
        "Use blue ink",
        "<answer your-last>Draft 2</answer>",
        "<feedback>Scripted: waiting.</feedback>\nNot met yet. Try again.",
        "The leap year",
    ]


async def test_an_answer_that_a_message_overtook_is_not_judged(new_goal, turns):
    async def attempt(turn):
        if len(turns) == 1:
            await agent.send_message("In Latin", thread_id="t")
        return f"Draft {len(turns)}"

    agent = await new_goal(attempt, judge := ScriptedJudge(["done"]))
    await agent.run(thread_id="t")
    assert turns[1].prompt == "In Latin"
    assert [case.answer for case in judge.cases] == ["Draft 2"]


async def test_any_change_of_state_comes_back_in_the_next_run(new_goal, turns):
    states = [[1], [1, 2, 3], [1, 2, 4], [1], [9], {"a": [1]}, None, [], ["\0"], 0]

    async def attempt(turn):
        await turn.report(state=states[len(turns) - 1])
        return "Which year?"

    agent = await new_goal(attempt, ["waiting"])
    for _ in states:
        await agent.run("Go on", thread_id="t")
    assert [turn.state for turn in turns] == [None, *states[:-1]]


async def test_a_list_that_grows_in_place_is_stored_once(new_goal, opened):
    async def attempt(turn):
        history = ["landmark"]
        for number in range(5):
            history.append(number)
            await turn.report(state=history)
        return "Finished."

    await (await new_goal(attempt, store="store.db")).run(thread_id="t")
    audit = await opened(Audit("store.db"))
    assert sum(["landmark" in line async for line in audit.export("t")]) == 1


async def test_reports_reach_the_reader_the_judge_and_the_ledger(new_goal):
    async def attempt(turn):
        look = Evidence(name="look", arguments="{}", result="Blue sky")
        await turn.report(tool_calls=[look], usage=CALL.but(cost=0.5))
        turn.write("Fin")
        turn.write("ished.")
        return "Finished."

    agent = await new_goal(attempt, judge := ScriptedJudge(["done"]))
    chunks = [chunk async for chunk in agent.stream(thread_id="t")]
    kinds = [chunk.type for chunk in chunks if chunk.type.startswith(("tool", "text"))]
    assert kinds == ["tool-call", "tool-result", "text-delta", "text-delta", "text"]
    assert [each.result for each in judge.cases[0].evidence] == ["Blue sky"]
    assert (chunks[-1].payload.usage.total_tokens, chunks[-1].payload.usage.cost) == (100, 0.5)


async def test_an_answer_that_was_not_written_out_comes_as_one_delta(new_goal):
    chunks = (await new_goal(finish)).stream(thread_id="t")
    assert [c.payload.text async for c in chunks if c.type == "text-delta"] == ["Finished."]


@pytest.mark.parametrize(
    ("reason", "settings"),
    [("max_tokens", {"options": {"max_tokens": 250}}), ("max_steps", {"max_steps": 3})],
)
async def test_a_report_raises_at_a_limit(new_goal, reason, settings):
    view = (await (await new_goal(spend_for_ever, **settings)).run(thread_id="t")).objective
    assert (view.pause_reason, view.usage.total_tokens, view.runs_used) == (reason, 300, 0)


async def test_a_bare_report_raises_at_max_duration(new_goal):
    async def dawdle(turn):
        while True:
            clock.advance(4)
            await turn.report()

    agent = await new_goal(dawdle, options={"max_duration": 10}, clock=(clock := FakeClock()))
    view = (await agent.run(thread_id="t")).objective
    assert (view.pause_reason, view.active_duration_ms) == ("max_duration", 12_000)


@pytest.mark.parametrize("then", ["answers", "hangs"])
async def test_an_executor_that_swallows_the_limit_is_stopped_and_not_believed(new_goal, then):
    async def attempt(turn):
        with suppress(RunInterruptedError):
            await spend_for_ever(turn)
        return "Finished." if then == "answers" else await asyncio.Future()

    view = (await (await new_goal(attempt, max_steps=2)).run(thread_id="t")).objective
    assert (view.pause_reason, view.runs_used) == ("max_steps", 0)


@pytest.mark.parametrize("limit", ["max_tokens", "max_cost"])
async def test_limits_on_usage_are_refused_if_none_is_reported(new_agent, limit):
    agent = await new_agent(None, executor=finish)
    await agent.set_objective("Write the almanac", thread_id="t", **{limit: 5})
    with pytest.raises(InvalidInputError, match="reports no usage"):
        await agent.run(thread_id="t")


async def test_max_cost_takes_a_cost_of_zero_but_not_an_unknown_one(new_goal):
    async def attempt(turn):
        await turn.report(usage=Usage(input_tokens=1, cost=0))
        await spend_for_ever(turn)

    agent = await new_goal(attempt, options={"max_cost": 1})
    with pytest.raises(InvalidInputError, match="price of the executor's model is unknown"):
        await agent.run(thread_id="t")
    assert (await agent.get_objective(thread_id="t")).usage.total_tokens == 101


async def test_a_report_raises_at_a_pause_and_the_attempt_resumes_from_it(new_goal, turns):
    async def attempt(turn):
        if not turn.resuming:
            await agent.pause_objective(thread_id="t")
            await turn.report(state="half")
        return "Finished."

    agent = await new_goal(attempt)
    assert (await agent.run(thread_id="t")).reason == "paused"
    await agent.resume_objective(thread_id="t")
    assert (await agent.run(thread_id="t")).reason == "done"
    assert (turns[1].state, turns[1].checkpointed) == ("half", True)


async def test_a_pause_cancels_an_executor_that_never_reports(new_goal, turns):
    agent = await new_goal(lambda _: asyncio.Future())
    run = await started(agent, lambda: turns)
    await agent.pause_objective(thread_id="t")
    assert (await run).reason == "paused"
    with pytest.raises(RunInterruptedError):
        await turns[0].save(state="too late")


async def test_an_answer_that_a_pause_waited_for_is_judged_after_the_resume(new_goal, turns):
    async def attempt(turn):
        with turn.uninterrupted():
            await agent.pause_objective(thread_id="t")
            await asyncio.sleep(0.5)
        return "Finished."

    agent = await new_goal(attempt)
    assert (await agent.run(thread_id="t")).objective.runs_used == 0
    await agent.resume_objective(thread_id="t")
    assert ((await agent.run(thread_id="t")).reason, len(turns)) == ("done", 1)


async def test_no_tool_starts_after_a_pause(new_goal):
    effects = []

    async def attempt(turn):
        await agent.pause_objective(thread_id="t")
        await turn.save()
        with turn.uninterrupted():
            effects.append("ran")

    agent = await new_goal(attempt)
    assert ((await agent.run(thread_id="t")).reason, effects) == ("paused", [])


async def test_a_replaced_objective_starts_a_new_attempt_on_the_same_history(new_goal, turns):
    async def attempt(turn):
        if len(turns) == 1:
            await turn.report(state="history")
            await agent.set_objective("Bind the atlas", thread_id="t")
        return f"Finished: {turn.objective}"

    agent = await new_goal(attempt, judge := ScriptedJudge(["done"]))
    await agent.run("Use blue ink", thread_id="t")
    assert (turns[1].state, turns[1].resuming) == ("history", False)
    assert "<current-objective>Bind the atlas" in turns[1].prompt
    assert "Use blue ink" not in turns[1].prompt
    assert [case.answer for case in judge.cases] == ["Finished: Bind the atlas"]


@pytest.mark.parametrize("saves", [True, False])
async def test_another_agent_resumes_a_broken_attempt(new_goal, new_agent, turns, location, saves):
    waiting = asyncio.Event()

    async def attempt(turn):
        await turn.report(**{"state": "half"} if saves else {})
        waiting.set()
        await asyncio.Future()

    async def describe(turn):
        return f"{turn.resuming} {turn.checkpointed} {turn.state} {turn.prompt == turns[0].prompt}"

    run = await started(await new_goal(attempt, store=location), waiting.is_set)
    run.cancel()
    await asyncio.wait([run])
    result = await (await new_agent(None, executor=describe, store=location)).run(thread_id="t")
    assert result.text == ("True True half True" if saves else "True False None True")


@pytest.mark.parametrize(
    ("answer", "seen"), [("approve", "Paid"), ("decline", "Not run: the user did not approve")]
)
async def test_the_executor_and_the_judge_learn_how_an_approval_went(new_goal, turns, answer, seen):
    agent = await new_goal(pay_once_approved, judge := ScriptedJudge(["done"]))
    [asked] = (await agent.run(thread_id="t")).pending_approvals
    assert (await agent.run(thread_id="t")).waiting_for == "approval"
    await getattr(agent, answer)(asked.call_id, thread_id="t")
    assert (await agent.run(thread_id="t")).reason == "done"
    assert (turns[1].resuming, turns[1].approvals) == (True, {"own-1": answer == "approve"})
    [evidence] = judge.cases[0].evidence
    assert evidence.result.startswith(seen)


async def test_a_message_that_declines_a_call_starts_a_new_attempt(new_goal, turns):
    agent = await new_goal(pay_once_approved)
    await agent.run(thread_id="t")
    await agent.run("Spend nothing", thread_id="t")
    assert [(t.prompt, t.resuming, t.approvals) for t in turns[1:]] == [
        ("Spend nothing", False, {})
    ]


async def test_an_approval_ends_with_the_next_model_call(new_goal, turns):
    async def attempt(turn):
        if turn.approvals:
            await turn.report(usage=CALL)
            raise ConnectionError
        return await pay_once_approved(turn)

    agent = await new_goal(attempt)
    [asked] = (await agent.run(thread_id="t")).pending_approvals
    await agent.approve(asked.call_id, thread_id="t")
    with pytest.raises(ModelError, match="ConnectionError"):
        await agent.run(thread_id="t")
    await agent.resume_objective(thread_id="t")
    await agent.run(thread_id="t")
    assert (turns[2].resuming, turns[2].approvals) == (True, {})


async def test_the_same_answer_again_and_again_is_a_stall(new_goal):
    agent = await new_goal(finish, ["continue"], stall_after=3)
    view = (await agent.run(thread_id="t")).objective
    assert (view.pause_reason, view.runs_used) == ("stalled", 3)


async def test_a_sync_executor_runs_in_a_thread_and_can_report(new_agent):
    def attempt(turn):
        anyio.from_thread.run(partial(turn.report, usage=CALL))
        return str(threading.current_thread() is threading.main_thread())

    result = await (await new_agent(None, executor=attempt)).run("Hello")
    assert (result.reason, result.text, result.usage.total_tokens) == ("answered", "False", 100)


@pytest.mark.parametrize(
    ("mistake", "why"),
    [
        (lambda turn: None, "answer or NeedsApproval, not NoneType"),
        (lambda turn: NeedsApproval([]), "one or more calls"),
        (lambda turn: NeedsApproval([PAY, PAY]), "distinct ids"),
        (lambda turn: turn.report(state={"seen": {1}}), "plain JSON, and this set is not"),
        (lambda turn: turn.report(tokens=5), "cannot report 'tokens'"),
        (lambda turn: turn.report(usage={"input_tokens": 5}), "usage must be a Usage"),
        (lambda turn: turn.report(tool_calls=[PAY]), "tool_calls must be Evidence"),
    ],
)
async def test_an_executors_mistake_is_named_and_pauses_the_objective(new_agent, mistake, why):
    agent = await new_agent(None, executor=mistake)
    await agent.set_objective("Write the almanac", thread_id="t")
    with pytest.raises(InvalidInputError, match=why):
        await agent.run(thread_id="t")
    assert (await agent.get_objective(thread_id="t")).pause_reason == "model_failed"
