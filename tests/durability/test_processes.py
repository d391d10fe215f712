"""Processes that are really killed, frozen and told to stop."""

import asyncio
from contextlib import aclosing

import pytest

from goalloop import ThreadBusyError
from goalloop.testing import FakeClock
from tests.durability.errand import BUSY, THREAD, calls, release, take_over
from tests.support.waiting import until

ONCE_EACH = ["ask", "pay", "answer", "judge"]


async def is_done(control):
    return (await control.get_objective(**THREAD)).status == "done"


async def lease_lapses(control):
    """Returns when a worker could take the thread, and leaves it free to."""
    await until(lambda: control.journal.store.reserve("agent", 2**40, 1, 0))


@pytest.mark.parametrize("call", ["ask", "answer", "judge"])
async def test_after_a_kill_only_the_unfinished_call_is_repeated(call, child_at, new_errand):
    (await child_at(call)).kill()
    result = await take_over(await new_errand())
    assert calls() == sorted([*ONCE_EACH, call], key=ONCE_EACH.index)
    assert (result.reason, result.text, result.objective.runs_used) == ("done", "Paid.", 1)


@pytest.mark.parametrize("background", [False, True])
async def test_a_kill_between_a_tools_effect_and_its_result_leaves_one_effect(
    background, child_at, new_errand
):
    (await child_at("pay", background=background)).kill()
    result = await take_over(await new_errand(background=background))
    assert calls().count("pay") == 1
    assert "outcome is unknown" in result.text


async def test_an_idempotent_tool_runs_again_after_a_kill(child_at, new_errand):
    (await child_at("pay", idempotent=True)).kill()
    result = await take_over(await new_errand(idempotent=True))
    assert (calls().count("pay"), result.text) == (2, "Paid.")


async def test_a_second_process_is_refused_and_stores_nothing(child_at, new_errand, audit):
    child, agent = await child_at("answer", lease_seconds=600), await new_errand()
    before = await audit.history("t")
    with pytest.raises(ThreadBusyError) as busy:
        await agent.run("Me too", **THREAD)
    assert 0 < busy.value.retry_after <= 600
    assert await audit.history("t") == before
    release()
    assert await child.exit_code() == 0
    assert (calls(), (await agent.get_objective(**THREAD)).runs_used) == (ONCE_EACH, 1)


async def test_a_live_process_keeps_its_thread_past_the_lease(child_at, new_errand):
    await child_at("pay", lease_seconds=3)
    await asyncio.sleep(3.2)
    with pytest.raises(ThreadBusyError):
        await (await new_errand()).run(**THREAD)


@pytest.mark.parametrize("call", ["pay", "judge"])
async def test_a_frozen_run_that_was_taken_over_stores_nothing(call, child_at, new_errand, audit):
    child = await child_at(call)
    child.freeze()
    result = await take_over(await new_errand())
    history = await audit.history("t")
    release()
    child.thaw()
    assert await child.exit_code() == BUSY
    assert await audit.history("t") == history
    assert (result.objective.runs_used, calls().count("pay")) == (1, 1)


@pytest.mark.parametrize("worker", [False, True])
async def test_a_frozen_run_that_nobody_took_over_carries_on(worker, child_at, control, audit):
    child = await child_at("pay", worker=worker)
    child.freeze()
    await lease_lapses(control)
    child.thaw()
    await asyncio.sleep(0.3)
    release()
    await until(lambda: is_done(control))
    assert calls() == ONCE_EACH
    assert [event.type for event in await audit.history("t")].count("RunStarted") == 1


@pytest.mark.parametrize(("command", "call"), [("pause", "ask"), ("clear", "judge")])
async def test_a_control_call_cancels_a_model_or_judge_elsewhere(
    command, call, child_at, control, audit
):
    child = await child_at(call)
    await getattr(control, f"{command}_objective")(**THREAD)
    assert await child.exit_code() == 0
    assert (await audit.history("t"))[-1].reason == {"pause": "paused", "clear": "cleared"}[command]


async def test_a_pause_lets_a_tool_finish_and_stores_its_result(child_at, control, audit):
    child = await child_at("pay")
    await control.pause_objective(**THREAD)
    await asyncio.sleep(0.3)
    release()
    assert await child.exit_code() == 0
    *_, returned, ended = await audit.history("t")
    assert (returned.result, ended.reason, calls()) == ("Paid.", "paused", ["ask", "pay"])


async def test_watch_follows_a_goal_across_processes_and_a_kill(child_at, control, new_errand):
    async def watch():
        async with aclosing(control.watch(**THREAD)) as chunks:
            async for chunk in chunks:
                seen.append(chunk.type)
                if chunk.type == "finish":
                    return

    seen, watching = [], asyncio.create_task(watch())
    (await child_at("answer")).kill()
    await until(lambda: "tool-result" in seen)
    await take_over(await new_errand())
    await asyncio.wait_for(watching, 30)
    assert [kind for kind in seen if kind != "objective"] == [
        *("tool-call", "tool-result", "text", "goal", "finish")
    ]


async def test_an_approval_a_day_after_a_restart_runs_the_tool_once(child_at, control, new_errand):
    child = await child_at("ask", requires_approval=True)
    release()
    assert await child.exit_code() == 0
    waiting = await control.get_objective(**THREAD)
    assert (waiting.waiting_for, calls()) == ("approval", ["ask"])
    tomorrow = FakeClock(waiting.updated_at)
    tomorrow.advance(86_400)
    agent = await new_errand(requires_approval=True, clock=tomorrow)
    for _ in range(2):
        await agent.approve(waiting.pending_approvals[0].call_id, **THREAD)
    result = await agent.run(**THREAD)
    assert (result.reason, calls()) == ("done", ONCE_EACH)
    assert result.objective.active_duration_ms == waiting.active_duration_ms


async def test_a_worker_takes_up_a_dead_run(child_at, new_errand, start_worker, control):
    (await child_at("answer")).kill()
    start_worker(await new_errand())
    await until(lambda: is_done(control))
    assert calls().count("pay") == 1


async def test_on_sigterm_a_worker_finishes_its_tool_and_hands_over(
    child_at, new_errand, control, audit
):
    child = await child_at("pay", worker=True, lease_seconds=600)
    child.terminate()
    await asyncio.sleep(0.5)
    release()
    assert await child.exit_code() == 0
    assert (await audit.history("t"))[-1].reason == "handed_over"
    result = await (await new_errand()).take_up("t")
    assert (result.reason, result.text, calls().count("pay")) == ("done", "Paid.", 1)


async def test_three_deaths_with_no_progress_pause_the_goal(child_at, new_errand, control):
    for _ in range(3):
        (await child_at("ask", worker=True)).kill()
        await lease_lapses(control)
    agent = await new_errand()
    assert (await agent.take_up("t")).objective.pause_reason == "crashed"
    assert calls() == ["ask"] * 3
    await control.resume_objective(**THREAD)
    assert (await agent.take_up("t")).reason == "done"
