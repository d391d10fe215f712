import asyncio
from contextlib import suppress

import pytest

from goalloop import InvalidInputError, ModelError, StoreError, ToolContext, Verdict, Worker
from goalloop.testing import FakeClock, ScriptedModel, tool_call
from tests.durability.errand import THREAD, calls, release
from tests.support.waiting import until


async def reaches(service, thread_id="t", **expected):
    async def matches():
        view = await service.get_objective(thread_id=thread_id)
        return all(getattr(view, name) == value for name, value in expected.items()) and view

    return await until(matches)


async def let_the_worker_look(agent):
    """Returns once the worker has passed over all that was due before."""
    await agent.set_objective("Mark the round", thread_id="marker", message="Go")
    await reaches(agent, "marker", status="done")


async def test_a_message_an_approval_and_a_resume_each_make_a_thread_due(
    new_errand, start_worker, control
):
    start_worker(await new_errand(requires_approval=True))
    waiting = await reaches(control, waiting_for="approval")
    await control.pause_objective(**THREAD)
    await control.approve(waiting.pending_approvals[0].call_id, **THREAD)
    await control.resume_objective(**THREAD)
    await reaches(control, status="done")
    assert calls() == ["ask", "pay", "answer", "judge"]


async def test_a_wait_holds_no_run_and_ends_when_it_is_over(new_agent, location, start_worker):
    clock, verdicts = FakeClock(), [Verdict("waiting", wait_seconds=7200), "done"]
    agent = await new_agent(judge=verdicts, store=location, clock=clock)
    await agent.set_objective("Deploy", message="Go", **THREAD)
    start_worker(agent, concurrency=1)
    await reaches(agent, waiting_for="time")
    await let_the_worker_look(agent)
    assert (await agent.get_objective(**THREAD)).runs_used == 1
    clock.advance(7200)
    await reaches(agent, status="done", runs_used=2)


async def test_new_cancelled_failed_and_foreign_threads_are_left_idle(
    new_agent, location, start_worker, audit
):
    broken = await new_agent([ModelError("No quota."), "Hello"], store=location)
    foreign = await new_agent(id="other", store=location)
    for thread_id in ("new", "failed", "cancelled"):
        await broken.set_objective("Ship", thread_id=thread_id)
    await foreign.set_objective("Ship", thread_id="foreign", message="Go")
    with suppress(ModelError):
        await broken.run("Go", thread_id="failed")
    stream = broken.stream("Go", thread_id="cancelled")
    await anext(stream)
    await stream.aclose()
    before = await audit.threads()

    agent = await new_agent(store=location)
    start_worker(agent, concurrency=1)
    await let_the_worker_look(agent)
    assert (await audit.threads())[1:] == before

    await agent.send_message("Go", thread_id="new")
    for thread_id in ("new", "failed", "cancelled"):
        await agent.resume_objective(thread_id=thread_id)
        await reaches(agent, thread_id, status="done")


async def test_workers_share_the_threads_within_their_concurrency(
    new_agent, location, start_worker
):
    full, busy = asyncio.Event(), []

    async def reply(request):
        busy.append(request)
        await full.wait()
        return "Finished."

    models = [ScriptedModel([reply]) for _ in range(3)]
    agents = [await new_agent(model, store=location) for model in models]
    for number in range(30):
        await agents[0].set_objective("Ship", thread_id=f"t{number}", message="Go")
    for agent in agents:
        start_worker(agent, concurrency=4)
    await until(lambda: len(busy) >= 12)
    await asyncio.sleep(0.1)
    assert [len(model.requests) for model in models] == [4, 4, 4]
    full.set()
    for number in range(30):
        await reaches(agents[0], f"t{number}", status="done", runs_used=1)
    assert len(busy) == 30


async def test_a_worker_does_not_take_over_its_own_run(new_errand, start_worker, audit):
    agent = await new_errand(hold_at="pay", lease_seconds=600)
    start_worker(agent)
    await until(lambda: "pay" in calls())
    await agent.journal.store.renew({(await agent.journal.load("t")).run.id: "t"}, -1)
    await agent.send_message("Hello", thread_id="due later")
    await until(lambda: calls().count("pay") == 2)
    release()
    await reaches(agent, status="done")
    assert [event.type for event in await audit.history("t")].count("RunStarted") == 1


async def test_bad_threads_stop_no_others(new_agent, location, start_worker, caplog):
    def context(thread):
        return {"good": "ok"}[thread.thread_id]

    agent = await new_agent(store=location)
    for thread_id in ("damaged", "no context", "good"):
        await agent.set_objective("Ship", thread_id=thread_id, message="Go")
    await agent.journal.store._sql(
        "UPDATE {schema}threads SET state = ? WHERE thread_id = 'damaged'", b"{", write=True
    )
    start_worker(agent, concurrency=1, request_context=context)
    await reaches(agent, "good", status="done")
    assert "'damaged' failed" in caplog.text
    assert "'no context' failed: KeyError" in caplog.text


async def test_a_worker_outlasts_a_store_that_fails(new_agent, start_worker, monkeypatch, caplog):
    async def fail(*_):
        raise StoreError("The store is down.")

    agent = await new_agent()
    with monkeypatch.context() as patch:
        patch.setattr(agent.journal.store, "reserve", fail)
        start_worker(agent)
        await until(lambda: "The store is down." in caplog.text)
    await agent.set_objective("Ship", message="Go", **THREAD)
    await reaches(agent, status="done")


async def test_the_request_context_is_built_from_the_thread(new_agent, location, start_worker):
    seen = []

    async def who(context: ToolContext):
        seen.append(context.request_context)

    agent = await new_agent([tool_call("who"), "Finished."], tools=[who], store=location)
    await agent.set_objective("Ship", message="Go", resource_id="ann", **THREAD)
    start_worker(agent, request_context=lambda thread: {"tenant": thread.resource_id})
    await reaches(agent, status="done")
    assert seen == [{"tenant": "ann"}]


@pytest.mark.parametrize("call", ["ask", "pay"])
async def test_a_stopped_worker_hands_over_at_once(call, new_errand, start_worker, control):
    worker, running = start_worker(await new_errand(hold_at=call, lease_seconds=600))
    await until(lambda: call in calls())
    worker.stop()
    await running
    start_worker(await new_errand())
    await reaches(control, status="done")
    assert calls().count("pay") == 1


@pytest.mark.parametrize(
    "settings",
    [{"concurrency": 0}, {"grace": -1}, {"request_context": {}}, {"agents": []}, {"agents": "x"}],
)
async def test_bad_settings_are_refused(settings, new_agent):
    with pytest.raises(InvalidInputError):
        Worker(**{"agents": await new_agent()} | settings)


async def test_runs_and_workers_work_on_a_loop_with_eager_tasks(new_errand, start_worker, control):
    asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
    agent = await new_errand(requires_approval=True)
    waiting = (await agent.run(**THREAD)).objective
    start_worker(agent)
    await control.approve(waiting.pending_approvals[0].call_id, **THREAD)
    await reaches(control, status="done")
    assert calls() == ["ask", "pay", "answer", "judge"]
