from datetime import timedelta

import pytest

from goalloop import Case, InvalidInputError, Reply, Request, Usage, Verdict
from goalloop.testing import FakeClock, ScriptedJudge, ScriptedModel, tool_call
from goalloop.testing.contracts.judge import evaluate


async def test_fifty_attempts_and_an_hours_wait_take_only_fake_time(new_agent):
    clock, wait = FakeClock(), Verdict("waiting", "Deploying.", wait_seconds=3600)
    start = clock.now()
    agent = await new_agent(judge=[*["continue"] * 48, wait, "done"], clock=clock)
    await agent.set_objective("Deploy", thread_id="t")

    result = await agent.run(thread_id="t", max_wait=3600)

    assert (result.reason, result.objective.runs_used) == ("done", 50)
    assert clock.now() - start == timedelta(hours=1)
    assert result.objective.active_duration_ms == 0


async def test_a_model_plays_each_kind_of_entry_and_repeats_the_last():
    call, usage = tool_call("read", name="a"), Usage(input_tokens=7)
    cut = Reply("Cut", finish="cut_off", usage=Usage(input_tokens=1))
    model = ScriptedModel([call, [call, call], cut, KeyError(), lambda _: "Hi"], usage=usage)
    request = Request([])

    assert await model.complete(request) == Reply(calls=[call], usage=usage)
    assert await model.complete(request) == Reply(calls=[call, call], usage=usage)
    assert await model.complete(request) == cut
    with pytest.raises(KeyError):
        await model.complete(request)
    assert [(await model.complete(request)).text for _ in range(2)] == ["Hi", "Hi"]
    assert model.requests == [request] * 6


async def test_a_judge_plays_each_kind_of_entry():
    case = Case(objective="Work", criteria=["Well"])
    judge = ScriptedJudge([False, "waiting", Verdict("impossible"), True])

    decisions = [(await evaluate(judge, case)).decision for _ in range(5)]

    assert decisions == ["continue", "waiting", "impossible", "done", "done"]
    assert judge.cases == [case] * 5


@pytest.mark.parametrize("fake", [ScriptedModel, ScriptedJudge])
@pytest.mark.parametrize("script", [[], "done"])
def test_a_script_must_be_a_list_with_an_entry(fake, script):
    with pytest.raises(InvalidInputError, match="A script is a list"):
        fake(script)


async def test_an_entry_that_means_nothing_is_named():
    with pytest.raises(InvalidInputError, match="'finished' is not a decision"):
        await evaluate(ScriptedJudge(["finished"]), Case(objective="Work"))
    with pytest.raises(InvalidInputError, match="None is not a reply"):
        await ScriptedModel([lambda request: None]).complete(Request([]))


def test_setting_a_clock_leaves_its_monotonic_time_alone():
    clock = FakeClock()
    earlier = clock.now() - timedelta(days=1)
    clock.advance(5)

    clock.set(earlier)

    assert (clock.now(), clock.monotonic()) == (earlier, 5)
