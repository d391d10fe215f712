"""Control calls, cancellation and approvals, from another connection than the run's."""

import asyncio

import pytest

from goalloop import InvalidInputError, ObjectiveService, ThreadBusyError
from tests.durability.errand import THREAD, calls, release
from tests.support.waiting import until


async def run_until_inside(call, agent):
    running = asyncio.create_task(agent.run(**THREAD))
    await until(lambda: call in calls())
    return running


async def test_every_chunk_is_stored_before_it_is_announced(new_errand, audit):
    versions = []
    async for chunk in (await new_errand()).stream(**THREAD):
        if chunk.version:
            versions.append(chunk.version)
            assert len(await audit.history("t")) >= chunk.version
    assert len(versions) >= 5


async def test_racing_runs_do_the_work_once(new_errand):
    agents = [await new_errand(hold_at="ask", lease_seconds=600) for _ in range(4)]
    runs = [asyncio.create_task(agent.run(**THREAD)) for agent in agents]
    await until(lambda: sum(run.done() for run in runs) == 3)
    release()
    outcomes = await asyncio.gather(*runs, return_exceptions=True)
    assert sum(isinstance(outcome, ThreadBusyError) for outcome in outcomes) == 3
    assert calls() == ["ask", "pay", "answer", "judge"]


async def test_updates_of_different_options_at_once_all_stand(location, opened, control):
    services = [await opened(ObjectiveService(location)) for _ in range(3)]
    await control.set_objective("Ship", **THREAD)
    for value in range(1, 11):
        updates = zip(services, ("max_runs", "max_tokens", "max_duration"), strict=True)
        await asyncio.gather(
            *(each.update_objective_options(**{name: value}, **THREAD) for each, name in updates)
        )
        own = (await control.get_objective(**THREAD)).options
        assert own.max_runs == own.max_tokens == own.max_duration == value


async def test_a_clear_that_races_with_an_update_stands(location, opened, control):
    other = await opened(ObjectiveService(location))
    for _ in range(10):
        await control.set_objective("Ship", **THREAD)
        await asyncio.gather(
            control.clear_objective(**THREAD), other.update_objective_options(max_runs=9, **THREAD)
        )
        assert await control.get_objective(**THREAD) is None


async def test_a_clear_that_races_with_a_verdict_stands(new_agent, location, control, audit):
    async def clear_then_agree(case):
        await control.clear_objective(**THREAD)
        return "done"

    agent = await new_agent(judge=[clear_then_agree], store=location)
    await agent.set_objective("Ship", **THREAD)
    assert (await agent.run("Go", **THREAD)).reason == "cleared"
    assert await control.get_objective(**THREAD) is None
    assert "Completed" not in [event.type for event in await audit.history("t")]


async def test_after_a_replace_the_run_works_toward_the_new_objective(new_agent, location, control):
    async def replace(request):
        await control.set_objective("Ship the second", **THREAD)
        return "Shipped the first."

    judged = []
    agent = await new_agent(
        [replace, "Shipped the second."], [lambda case: not judged.append(case)], store=location
    )
    await agent.set_objective("Ship the first", **THREAD)
    result = await agent.run("Go", **THREAD)
    assert (result.reason, result.objective.runs_used) == ("done", 1)
    assert [(c.objective, c.answer) for c in judged] == [("Ship the second", "Shipped the second.")]


@pytest.mark.parametrize("call", ["ask", "pay", "judge"])
async def test_cancelling_frees_the_thread_and_leaves_the_goal_active(call, new_errand, audit):
    agent = await new_errand(hold_at=call, lease_seconds=600)
    running = await run_until_inside(call, agent)
    running.cancel()
    await asyncio.wait([running])
    release()
    await asyncio.sleep(0.05)
    view = await agent.get_objective(**THREAD)
    assert (view.status, view.runs_used) == ("active", 0)
    assert (await audit.history("t"))[-1].reason == "cancelled"
    assert (await (await new_errand()).run(**THREAD)).reason == "done"
    assert calls().count("pay") == 1


async def test_a_new_run_straight_after_a_break_runs(new_errand):
    agent = await new_errand(lease_seconds=600)
    stream = agent.stream(**THREAD)
    async for chunk in stream:
        if chunk.type == "tool-result":
            break
    assert (await agent.run(**THREAD)).reason == "done"
    assert calls() == ["ask", "pay", "answer", "judge"]
    await stream.aclose()


@pytest.mark.parametrize("how", ["decline", "message"])
async def test_a_declined_call_never_runs(how, new_errand, control, audit):
    agent = await new_errand(requires_approval=True)
    waiting = await agent.run(**THREAD)
    (call,) = waiting.objective.pending_approvals
    assert (waiting.reason, waiting.objective.waiting_for) == ("waiting", "approval")
    if how == "decline":
        await control.decline(call.call_id, **THREAD)
    else:
        await control.send_message("On second thoughts, no", **THREAD)
    with pytest.raises(InvalidInputError):
        await control.approve(call.call_id, **THREAD)
    assert (await agent.run(**THREAD)).reason == "done"
    (result,) = [event.result for event in await audit.history("t") if event.type == "ToolReturned"]
    assert "declined" in result
    assert "pay" not in calls()
