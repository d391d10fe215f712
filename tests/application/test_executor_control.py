"""Control calls that meet an executor's attempt half-way."""

import asyncio
import threading

from goalloop import Evidence, NeedsApproval, ToolCall
from goalloop.testing import ScriptedJudge
from tests.support.goals import T, forever, history, pursue
from tests.support.waiting import until


async def test_a_thread_is_not_due_until_all_of_its_approvals_are_answered(new_agent):
    async def asks(turn):
        calls = [ToolCall(call_id=name, name=name) for name in ("pay", "ship")]
        return "Done." if turn.approvals else NeedsApproval(calls)

    agent = await new_agent(None, executor=asks)
    first, second = (await pursue(agent)).pending_approvals
    await agent.approve(first.call_id, **T)
    before = await history(agent)
    await agent.take_up("t")
    assert await history(agent) == before
    await agent.approve(second.call_id, **T)
    assert (await agent.take_up("t")).reason == "done"


async def test_an_attempt_with_no_checkpoint_starts_over_with_the_user_s_correction(new_agent):
    prompts = []

    async def deploys(turn):
        prompts.append(turn.prompt)
        return "Deployed." if len(prompts) > 1 else await forever()

    agent = await new_agent(None, executor=deploys)
    running = asyncio.create_task(pursue(agent, message="To production"))
    await until(lambda: prompts)
    await agent.pause_objective(**T)
    await running
    await agent.resume_objective(**T)
    await agent.run("No, to staging", **T)
    assert len(prompts) == 2
    assert prompts[1].endswith("To production\n\nNo, to staging")


async def test_a_pause_waits_for_a_sync_executor_so_that_two_never_overlap(new_agent):
    started, release = threading.Event(), threading.Event()

    def blocks(turn):
        started.set()
        release.wait(30)
        return "Finished."

    agent = await new_agent(None, executor=blocks)
    running = asyncio.create_task(pursue(agent))
    await until(started.is_set)
    await agent.pause_objective(**T)
    await asyncio.sleep(0.5)
    assert not running.done()
    release.set()
    assert ((await running).reason, running.result().text) == ("paused", "Finished.")


async def test_evidence_may_come_from_a_generator(new_agent):
    async def reports(turn):
        await turn.report(tool_calls=(Evidence(name=n, arguments="{}", result="ok") for n in "ab"))
        return "Done."

    judge = ScriptedJudge(["done"])
    await pursue(await new_agent(None, judge, executor=reports))
    assert [each.name for each in judge.cases[0].evidence] == ["a", "b"]
