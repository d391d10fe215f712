import asyncio
import shutil
from uuid import uuid4

import pytest
import pytest_asyncio
from temporalio import workflow
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError
from temporalio.testing import ActivityEnvironment, WorkflowEnvironment

from goalloop import Audit, InvalidInputError, ModelError, Verdict
from goalloop.adapters.temporal import Goal, GoalActivities, GoalWorkflow
from goalloop.adapters.temporal.workflow import Delivery
from tests.durability.errand import THREAD, Child, calls, errand_agent, release
from tests.durability.temporal_worker import temporal_worker
from tests.support.waiting import until


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def address():
    if not (binary := shutil.which("temporal")):
        pytest.skip("The temporal command was not found")
    async with await WorkflowEnvironment.start_local(dev_server_existing_path=binary) as server:
        yield server.client.service_client.config.target_host


@pytest.fixture
def queue():
    return uuid4().hex


@pytest.fixture
async def client(address):
    return await Client.connect(address)


@pytest.fixture
def start(client, queue):
    def start(agent_id="agent", **settings):
        goal = Goal(agent_id, "t", **settings)
        return client.start_workflow(GoalWorkflow.run, goal, id=queue, task_queue=queue)

    return start


@pytest.fixture
def employ(client, queue, opened):
    """Sets an objective for the agent, and gives the agent to a Temporal worker."""

    async def employ(agent, **settings):
        await agent.set_objective("Pay the bill", **THREAD)
        await opened(temporal_worker(client, queue, agent, **{"grace": 0.1} | settings))
        return agent

    return employ


@pytest.fixture
def new_errand(opened):
    return lambda store=":memory:", **settings: opened(errand_agent(store, **settings))


async def timers(handle):
    events = (await handle.fetch_history()).events
    return [e for e in events if e.HasField("timer_started_event_attributes")]


async def asleep(handle):
    await until(lambda: timers(handle))
    return handle


async def history(agent):
    return await Audit(agent.journal.store).history("t")


async def test_a_goal_outlives_a_worker_killed_inside_a_tool(
    location, new_errand, address, client, queue, start
):
    agent = await new_errand(location)
    await agent.set_objective("Pay the bill", **THREAD)
    module = "tests.durability.temporal_worker"
    with Child(module, location, address=address, queue=queue, hold_at="pay", lease_seconds=4):
        handle = await start(heartbeat_seconds=2)
        await until(lambda: "pay" in calls(), 60)
    async with temporal_worker(client, queue, agent):
        assert (await handle.result()).status == "done"
    assert calls() == ["ask", "pay", "answer", "judge"]


async def test_heartbeats_keep_a_long_run_alive(employ, new_errand, start):
    agent = await employ(await new_errand(hold_at="pay"))
    handle = await start(heartbeat_seconds=3)
    await until(lambda: "pay" in calls())
    await asyncio.sleep(4.5)
    (pending,) = (await handle.describe()).raw_description.pending_activities
    release()
    await handle.result()
    assert pending.attempt == 1
    assert [event.type for event in await history(agent)].count("RunStarted") == 1


async def test_a_timed_wait_is_a_temporal_timer(employ, new_agent, start):
    verdicts = [Verdict("waiting", wait_seconds=2), "done"]
    agent = await employ(await new_agent(judge=verdicts, id="agent"))
    handle = await start()
    assert (await handle.result()).status == "done"
    assert await timers(handle)
    assert (await agent.get_objective(**THREAD)).runs_used == 2


async def test_messages_arrive_in_order_and_a_bad_signal_ends_nothing(employ, new_agent, start):
    def once_all_is_said(case):
        return "done" if "Three" in case.messages else "waiting"

    agent = await employ(await new_agent(judge=[once_all_is_said], id="agent"))
    handle = await asleep(await start())
    await handle.signal(GoalWorkflow.approve, "no such call")
    for text in (" ", "One", "Two", "Three"):
        await handle.signal(GoalWorkflow.send_message, text)
    assert (await handle.result()).status == "done"
    messages = [event.text for event in await history(agent) if event.type == "MessageReceived"]
    assert messages == ["One", "Two", "Three"]


@pytest.mark.parametrize(("signal", "payments"), [("approve", 1), ("decline", 0)])
async def test_a_signal_answers_an_approval(signal, payments, employ, new_errand, start):
    agent = await employ(await new_errand(requires_approval=True))
    handle = await asleep(await start())
    (call,) = (await agent.get_objective(**THREAD)).pending_approvals
    await handle.signal(signal, call.call_id)
    assert (await handle.result()).status == "done"
    assert calls().count("pay") == payments


@pytest.mark.parametrize("by", ["wake", "recheck"])
async def test_a_write_that_bypasses_temporal_is_noticed(by, employ, new_agent, start):
    agent = await employ(await new_agent(judge=["waiting", "done"], id="agent"))
    handle = await asleep(await start(recheck_seconds=0.5 if by == "recheck" else 3600))
    await agent.send_message("The password", **THREAD)
    if by == "wake":
        await handle.signal(GoalWorkflow.wake)
    assert (await handle.result()).status == "done"


async def test_a_long_history_continues_as_new(employ, new_agent, start, client, monkeypatch):
    def suggested(info):
        return info.continued_run_id is None

    monkeypatch.setattr(workflow.Info, "is_continue_as_new_suggested", suggested)
    await employ(await new_agent(judge=[Verdict("waiting", wait_seconds=2), "done"], id="agent"))
    handle = await start()
    assert (await handle.result()).status == "done"
    first = client.get_workflow_handle(handle.id, run_id=handle.first_execution_run_id)
    assert (await first.describe()).status == WorkflowExecutionStatus.CONTINUED_AS_NEW


async def test_cancelling_the_workflow_hands_the_thread_over(employ, new_errand, start):
    agent = await employ(await new_errand(hold_at="ask", lease_seconds=600))
    handle = await start(heartbeat_seconds=2)
    await until(lambda: "ask" in calls())
    await handle.cancel()
    with pytest.raises(WorkflowFailureError):
        await handle.result()
    assert (await handle.describe()).status == WorkflowExecutionStatus.CANCELED
    await until(lambda: agent.journal.store.reserve("agent", 2**40, 1, 0))
    assert (await history(agent))[-1].reason == "handed_over"


async def test_a_worker_that_shuts_down_hands_over(new_errand, client, queue, start):
    leaving = await new_errand(hold_at="answer", lease_seconds=600)
    await leaving.set_objective("Pay the bill", **THREAD)
    async with temporal_worker(client, queue, leaving):
        handle = await start()
        await until(lambda: "answer" in calls())
    async with temporal_worker(client, queue, await new_errand(leaving.journal.store)):
        assert (await handle.result()).status == "done"
    assert calls().count("pay") == 1


async def test_a_paused_goal_ends_the_workflow_and_stays_paused(employ, new_agent, start):
    seen = []
    agent = await new_agent([lambda _: seen.append(1) or ModelError("No quota.")], id="agent")
    await employ(agent)
    for _ in range(2):
        assert (await (await start()).result()).pause_reason == "model_failed"
    assert seen == [1]


async def test_a_pause_ends_a_workflow_that_waits_for_approval(employ, new_errand, start):
    agent = await employ(await new_errand(requires_approval=True))
    handle = await asleep(await start())
    await agent.pause_objective(**THREAD)
    await handle.signal(GoalWorkflow.wake)
    assert (await handle.result()).pause_reason == "user"
    assert (await agent.get_objective(**THREAD)).pending_approvals


@pytest.mark.parametrize(("agent_id", "why"), [("typo", "no agent 'typo'"), ("agent", "'other'")])
async def test_the_wrong_agent_fails_the_workflow(agent_id, why, employ, new_agent, start):
    agent = await employ(await new_agent(id="agent"))
    other = await new_agent(id="other", store=agent.journal.store)
    await other.set_objective("Ship", **THREAD)
    with pytest.raises(WorkflowFailureError) as failure:
        await (await start(agent_id)).result()
    assert why in str(failure.value.cause.cause)


@pytest.mark.parametrize("name", ["agent_id", "thread_id", "heartbeat_seconds", "recheck_seconds"])
def test_a_bad_goal_is_refused_before_it_reaches_temporal(name):
    with pytest.raises(InvalidInputError, match=name):
        Goal(**{"agent_id": "agent", "thread_id": "t", name: 0})


async def test_a_delivery_that_temporal_repeats_writes_once(new_agent):
    agent = await new_agent(id="agent")
    delivery = Delivery(Goal("agent", "t"), "message", "Hello", "key")
    for _ in range(2):
        await ActivityEnvironment().run(GoalActivities(agent).deliver, delivery)
    assert len(await history(agent)) == 1
