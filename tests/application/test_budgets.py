import asyncio
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goalloop import (
    Agent,
    BudgetExhaustedError,
    GoalConfig,
    InvalidInputError,
    ModelError,
    Reply,
    RunInterruptedError,
    Usage,
    reports_usage,
)
from goalloop.testing import FakeClock, ScriptedModel, tool_call
from tests.support.goals import T, chunks_of, forever, history, payloads, pursue, text_of
from tests.support.server import Raw, error, verdict

HUNDRED = Usage(input_tokens=90, output_tokens=10)
CONTINUE = verdict("continue")


def priced(*replies):
    """Each call costs 100 tokens and a dollar."""
    return ScriptedModel(replies, usage=HUNDRED, input_price=10_000, output_price=10_000)


async def count(n: int = 0):
    return n


async def test_one_ledger_holds_the_agent_the_judge_and_failed_tries(new_agent):
    agent = await new_agent(priced("Ok."), priced("Prose.", CONTINUE, verdict("done")))
    result = await pursue(agent)
    usage = result.objective.usage
    assert (usage.agent.total_tokens, usage.judge.total_tokens) == (200, 300)
    assert (usage.total_tokens, usage.cost, usage.estimated) == (500, 5, False)
    assert result.usage == usage


async def test_usage_that_is_not_reported_is_estimated_and_marked(new_agent):
    usage = (await pursue(await new_agent(["word " * 600]))).objective.usage
    assert usage.estimated
    assert 600 <= usage.agent.output_tokens <= 1200


@pytest.mark.parametrize("limit", [{"max_tokens": 250}, {"max_cost": 2.5}, {"max_duration": 25}])
async def test_a_limit_is_checked_before_every_call_and_then_holds(new_agent, limit):
    clock = FakeClock()

    def slowly(text):
        async def reply(_):
            clock.advance(10)
            return text

        return reply

    model, judge = priced(slowly("Ok.")), priced(slowly(CONTINUE), slowly(verdict("done")))
    agent = await new_agent(model, judge, clock=clock)
    ((name, amount),) = limit.items()
    assert (await pursue(agent, **limit)).objective.pause_reason == name
    assert (len(model.requests), len(judge.requests)) == (2, 1)

    before = await history(agent)
    for again in (agent.run("Go", **T), agent.run(**T), agent.resume_objective(**T)):
        with pytest.raises(BudgetExhaustedError, match=name):
            await again
    assert await history(agent) == before

    await agent.update_objective_options(**T, **{name: amount * 10})
    await agent.resume_objective(**T)
    assert ((await agent.run(**T)).reason, len(model.requests)) == ("done", 2)


@pytest.mark.parametrize("unknown", ["model", "judge"])
async def test_max_cost_with_an_unknown_price_is_refused_before_any_call(
    new_agent, server, unknown
):
    models = {
        "model": priced("Ok."),
        "judge": priced(CONTINUE),
        unknown: server.chat("mine", "Ok."),
    }
    agent = await new_agent(**models)
    with pytest.raises(InvalidInputError, match=r"'mine' is unknown.*input_price"):
        await pursue(agent, max_cost=1)
    assert (len(await history(agent)), server.headers) == (1, [])


async def test_max_cost_set_in_mid_run_stops_a_model_of_unknown_price(new_agent, server):
    async def tighten():
        await agent.update_objective_options(**T, max_cost=1)

    agent = await new_agent(server.chat("mine", tool_call("tighten")), tools=[tighten])
    with pytest.raises(InvalidInputError, match="price"):
        await pursue(agent)
    assert ((await agent.get_objective(**T)).status, len(server.headers)) == ("paused", 1)


async def test_an_agent_that_never_answers_is_cut_off_until_a_resume(new_agent):
    model = ScriptedModel([tool_call("count")])
    agent = await new_agent(model, tools=[count])
    assert (await pursue(agent)).objective.pause_reason == "max_steps"
    await agent.resume_objective(**T)
    await agent.run(**T)
    assert len(model.requests) == 200


async def reporting(turn):
    while True:
        await turn.report(usage=Usage(input_tokens=100, cost=1))


@pytest.mark.parametrize("limit", [{"max_tokens": 300}, {"max_cost": 3}])
@pytest.mark.parametrize("paused", [False, True])
@pytest.mark.parametrize("foreign", [False, True])
async def test_a_chat_turn_may_spend_as_much_as_an_objective(new_agent, limit, paused, foreign):
    own = {"model": priced(tool_call("count")), "tools": [count]}
    worker = {"model": None, "executor": reports_usage(reporting)} if foreign else own
    agent = await new_agent(goal={} if paused else limit, **worker)
    if paused:
        await agent.set_objective("Ship it", **T, **limit)
        await agent.pause_objective(**T)
    for job in ("first", "second"):
        result = await agent.run("Hello", **T, idempotency_key=job)
        assert (result.reason, result.usage.total_tokens) == ("failed", 300)
        assert next(iter(limit)) in result.error
        again = await agent.run("Hello", **T, idempotency_key=job)
        assert (again.reason, again.usage.total_tokens) == ("failed", 0)


async def test_an_executor_at_max_steps_stays_paused_with_no_chat_turn(new_agent):
    agent = await new_agent(None, executor=reporting, max_steps=2)
    await pursue(agent)
    assert (await agent.run(**T)).reason == "paused"


@pytest.mark.parametrize("stop", ["pause_objective", "clear_objective", None])
async def test_a_repeated_job_does_not_work_on_a_goal_that_was_stopped(new_agent, stop):
    async def first_call(_):
        if not stop:
            raise ModelError("Down")
        await getattr(agent, stop)(**T)
        await forever()

    model = ScriptedModel([first_call, "Finished."])
    agent = await new_agent(model)
    await agent.set_objective("Ship it", **T)
    with suppress(ModelError):
        await agent.run("Start", **T, idempotency_key="job")
    await agent.run("Start", **T, idempotency_key="job")
    await agent.run(**T)
    assert len(model.requests) == 1

    assert (await agent.run("What happened?", **T)).reason == "answered"
    assert "Start" in text_of(model.requests[-1])


async def test_raising_a_limit_starts_nothing_until_the_resume(new_agent):
    model = priced("One.", "Two.")
    agent = await new_agent(model, ["continue", "done"])
    await pursue(agent, max_tokens=50)
    await agent.send_message("Rename it too", **T)
    await agent.update_objective_options(**T, max_tokens=1000)
    await agent.take_up("t")
    assert len(model.requests) == 1

    await agent.resume_objective(**T)
    assert (await agent.take_up("t")).text == "Two."
    assert "Rename it too" in text_of(model.requests[-1])


async def test_a_resolver_that_fails_while_prices_are_sought_is_a_model_error(new_agent):
    agent = await new_agent(lambda context: context["key"])
    with pytest.raises(ModelError, match="TypeError"):
        await pursue(agent, max_cost=1)


async def test_a_chat_turn_that_never_answers_fails(new_agent):
    model = ScriptedModel([tool_call("count")] * 3 + ["Hello."])
    agent = await new_agent(model, tools=[count], max_steps=3)
    cut_off = await agent.run("Hi", **T)
    assert (cut_off.reason, cut_off.error) == ("failed", "No answer came within max_steps, 3.")
    assert (await agent.run("Hi again", **T)).reason == "answered"


async def test_the_same_attempt_five_times_is_a_stall_until_a_resume(new_agent):
    calls = [tool_call("count", n=1), tool_call("count", n=2)]
    script = [calls, "I am blocked.", calls[::-1], "I am blocked."] * 5
    agent = await new_agent(script, ["continue"], tools=[count], stall_after=5)
    view = (await pursue(agent)).objective
    assert (view.pause_reason, view.runs_used) == ("stalled", 5)
    await agent.resume_objective(**T)
    assert (await agent.run(**T)).objective.runs_used == 10


async def test_the_same_answer_with_new_results_is_no_stall(new_agent):
    script = [each for n in range(8) for each in (tool_call("count", n=n), "Working.")]
    agent = await new_agent(script, ["continue"], tools=[count], stall_after=2)
    assert (await pursue(agent, max_runs=8)).objective.pause_reason == "max_runs"


HALF = {"choices": [{"delta": {"content": "Half a"}}]}


@pytest.mark.parametrize(
    "failure",
    [
        error(429, "Slow down"),
        error(503, "Overloaded"),
        Raw("<html>Bad gateway</html>", 502),
        Raw([HALF]),
        Raw([HALF], headers={"content-length": 9999, "connection": "close"}),
        Raw([HALF], hang=True),
        Raw([HALF, {"choices": [{"finish_reason": "abort"}]}, "[DONE]"]),
        Raw(
            '[{"error": {"message": "You exceeded your current quota. Please retry in 1s."}}]', 429
        ),
        Raw([HALF, {"error": {"message": "Upstream failed", "type": "server_error"}}]),
    ],
)
async def test_a_passing_failure_is_retried_and_half_a_reply_is_not_kept(
    new_agent, server, failure
):
    model = server.chat("agent", failure, "Whole.", timeout=1)
    agent = await new_agent(model, clock=FakeClock())
    result = await pursue(agent)
    assert (result.reason, result.text) == ("done", "Whole.")
    assert [e.text for e in await history(agent) if e.type == "ModelReplied"] == ["Whole."]
    assert result.usage.estimated == (failure.status == 200)


@pytest.mark.parametrize("header", [{"Retry-After": "42"}, {"retry-after-ms": "42000"}])
async def test_retry_after_is_honoured(new_agent, server, header):
    clock = FakeClock()
    model = server.chat("agent", "One.", error(429, "Slow down", header), "Two.")
    await pursue(await new_agent(model, ["continue", "done"], clock=clock))
    assert clock.monotonic() == 42


@pytest.mark.parametrize(("first", "patience"), [([], (1, 5)), (["One."], (550, 600))])
async def test_a_model_that_has_answered_is_waited_for_longer(new_agent, server, first, patience):
    clock = FakeClock()
    model = server.chat(f"agent{len(first)}", *first, error(500, "Down"))
    with pytest.raises(ModelError, match="Down"):
        await pursue(await new_agent(model, ["continue"], clock=clock))
    assert patience[0] <= clock.monotonic() <= patience[1]
    assert len(server.headers) < 40


@pytest.mark.parametrize(
    "failure",
    [
        error(429, "You exceeded your current quota", code="insufficient_quota"),
        error(401, "Incorrect API key"),
        error(404, "No such model"),
    ],
)
async def test_a_lasting_failure_pauses_then_finishes_then_raises(new_agent, server, failure):
    agent = await new_agent(server.chat("agent", failure))
    await agent.set_objective("Ship it", **T)
    stream = agent.stream("Go", **T)
    assert (await anext(stream)).payload.pause_reason == "model_failed"
    assert (await anext(stream)).payload.reason == "paused"
    with pytest.raises(ModelError, match=failure.body["error"]["message"]):
        await anext(stream)
    assert len(server.headers) == 1


async def test_a_chat_turn_whose_model_fails_ends_as_failed(new_agent):
    stream = (await new_agent([ModelError("No.")])).stream("Hi", **T)
    assert (await anext(stream)).payload.reason == "failed"
    with pytest.raises(ModelError):
        await anext(stream)


async def test_a_reply_cut_off_at_the_length_limit_is_no_answer_and_runs_no_tool(new_agent):
    model = ScriptedModel([Reply("Half", [tool_call("count")], finish="cut_off"), "Whole."])
    agent = await new_agent(model, tools=[count])
    await agent.set_objective("Ship it", **T)
    chunks = await chunks_of(agent, "Go")
    assert [each.text for each in payloads(chunks, "text")] == ["Whole."]
    assert (payloads(chunks, "tool-call"), len(payloads(chunks, "goal"))) == ([], 1)
    assert "cut off" in text_of(model.requests[1])


async def test_a_message_sent_during_an_outage_is_in_the_next_try(new_agent):
    async def down(_):
        await agent.send_message("Do not deploy", **T)
        return ModelError("Down", "outage")

    model = ScriptedModel([down, "Understood."])
    agent = await new_agent(model, clock=FakeClock())
    assert (await pursue(agent)).reason == "done"
    assert ["Do not deploy" in text_of(request) for request in model.requests] == [False, True]


async def test_a_worker_pauses_a_goal_whose_limit_cannot_be_enforced(new_agent, server):
    model = priced("Ok.")
    agent = await new_agent(model, server.chat("mine"))
    await agent.set_objective("Ship it", **T, message="Go", max_cost=1)
    with pytest.raises(InvalidInputError):
        await agent.take_up("t")
    view = await agent.get_objective(**T)
    assert (view.status, "price of 'mine'" in view.last_reason, model.requests) == (
        "paused",
        True,
        [],
    )


@pytest.mark.parametrize("source", ["model", "judge", "executor"])
async def test_a_stray_interruption_is_a_failure_and_not_a_reason_to_try_for_ever(
    new_agent, source
):
    async def stray(_):
        raise RunInterruptedError("From another run.")

    parts = {"model": None, "executor": stray} if source == "executor" else {source: [stray]}
    agent = await new_agent(**parts)
    await asyncio.gather(pursue(agent), return_exceptions=True)
    assert (await agent.get_objective(**T)).pause_reason in ("model_failed", "judge_failed")


@pytest.mark.parametrize("misnamed", ["prompt_tokens", "total_tokens"])
def test_usage_under_another_name_is_refused_rather_than_counted_as_nothing(misnamed):
    with pytest.raises(ValueError, match=misnamed):
        Usage(**{misnamed: 1000})


OUTAGE = ModelError("Down", "outage", billed=True)
MISHAPS = [OUTAGE, ModelError("Too long", "overflow"), Reply("Half", finish="cut_off"), ""]
AGENT_REPLIES = st.sampled_from([*MISHAPS, "Ok.", "Other.", tool_call("count"), tool_call("no")])
JUDGE_REPLIES = st.sampled_from(
    [*MISHAPS, CONTINUE, verdict("waiting", wait_seconds=0), tool_call("count")]
)


@given(
    st.lists(AGENT_REPLIES, min_size=1, max_size=6),
    st.lists(JUDGE_REPLIES, min_size=1, max_size=6),
    st.none() | st.integers(1, 3000),
)
def test_no_sequence_of_replies_spends_without_bound(replies, verdicts, max_tokens):
    """Each script goes round for longer than any bounded run can last."""
    model, judge = priced(*replies * 2000), priced(*verdicts * 2000)
    goal = GoalConfig(judge=judge, judge_tools=[count], max_runs=3, max_tokens=max_tokens)
    settings = {"tools": [count], "max_steps": 4, "store": ":memory:", "clock": FakeClock()}

    async def spend():
        async with Agent(model=model, goal=goal, **settings) as agent:
            await asyncio.gather(pursue(agent), return_exceptions=True)
            return await agent.get_objective(**T), await history(agent)

    view, events = asyncio.run(spend())
    assert view.status == "paused"
    assert len(model.requests) + len(judge.requests) < 1000
    calls = [event.usage.total_tokens for event in events if event.usage]
    assert sum(calls) == view.usage.total_tokens
    assert max_tokens is None or sum(calls[:-1]) < max_tokens
