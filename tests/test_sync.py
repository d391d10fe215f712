import asyncio
import gc
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from goalloop import (
    Agent,
    GoalConfig,
    GoalLoopError,
    InvalidInputError,
    Reply,
    StoreError,
    SyncAgent,
    ThreadBusyError,
    Tool,
    sync,
)
from goalloop.testing import ScriptedJudge, ScriptedModel, tool_call


@pytest.fixture
def new_agent():
    with ExitStack() as stack:

        def new_agent(model=("Finished.",), judge=("done",), **settings):
            model = ScriptedModel(model) if isinstance(model, list | tuple) else model
            settings = {"store": "store.db", "stall_after": None} | settings
            agent = SyncAgent(model=model, goal=GoalConfig(judge=ScriptedJudge(judge)), **settings)
            return stack.enter_context(closing(agent))

        yield new_agent


class Silence:
    """A script's entry that never answers."""

    def __init__(self):
        self.called = threading.Event()

    async def __call__(self, request):
        self.called.set()
        await asyncio.Event().wait()


def loop_threads():
    return {thread for thread in threading.enumerate() if thread.name == "goalloop"}


def test_it_has_every_method_of_an_agent_but_those_for_a_loop():
    def methods(kind):
        return {name for name, _ in inspect.getmembers(kind, callable) if name[0] != "_"}

    assert methods(Agent) - methods(SyncAgent) == {"stream_batches", "take_up"}


def test_a_goal_runs_through_an_approval(new_agent):
    def deploy() -> str:
        return "Deployed."

    agent = new_agent([tool_call("deploy"), "Live."], tools=[Tool(deploy, requires_approval=True)])
    agent.set_objective("Deploy", thread_id="t")
    (pending,) = agent.run(thread_id="t").pending_approvals
    agent.approve(pending.call_id, thread_id="t")

    streamed = [chunk for chunk in agent.stream(thread_id="t") if chunk.version]

    assert streamed[-1].payload.reason == "done"
    watched = agent.watch(thread_id="t", after=streamed[0].version - 1)
    assert [next(watched) for _ in streamed] == streamed


def test_errors_reach_the_caller_as_they_are(new_agent):
    with pytest.raises(InvalidInputError, match="model= or executor="):
        SyncAgent()
    with pytest.raises(InvalidInputError, match="blank"):
        new_agent().set_objective(" ", thread_id="t")
    with pytest.raises(InvalidInputError, match="blank"):
        list(new_agent().stream(" ", thread_id="t"))


def test_a_store_that_cannot_open_fails_the_with_and_leaves_no_thread(new_agent):
    before = loop_threads()

    with pytest.raises(StoreError), new_agent(store="no/such/folder.db"):
        pass

    assert loop_threads() == before


def test_threads_share_one_agent_and_run_at_the_same_time(new_agent, location):
    everyone = threading.Barrier(8)

    def answer_together(request):
        everyone.wait(60)
        return "Finished."

    agent = new_agent([answer_together], store=location)

    def pursue(number):
        agent.set_objective(f"Goal {number}", thread_id=f"t{number}")
        return agent.run(thread_id=f"t{number}").objective

    with ThreadPoolExecutor(8) as pool:
        views = list(pool.map(pursue, range(8)))

    assert [(v.objective, v.status) for v in views] == [(f"Goal {n}", "done") for n in range(8)]


async def test_it_works_inside_a_running_event_loop(new_agent):
    assert new_agent().run("Hello", thread_id="t").text == "Finished."


def test_a_plain_tool_may_call_its_agent_and_an_async_one_is_told_why_not(new_agent):
    def plain() -> str:
        return agent.get_objective(thread_id="t").objective

    async def coroutine() -> str:
        return plain()

    replies = [tool_call("plain"), tool_call("coroutine"), "Done."]
    agent = new_agent(replies, tools=[plain, coroutine])
    agent.set_objective("Look", thread_id="t")

    first, second = (c.payload for c in agent.stream(thread_id="t") if c.type == "tool-result")

    assert first.result == "Look"
    assert "cannot call its own SyncAgent" in second.result


def test_a_burst_of_deltas_costs_one_trip_between_threads(new_agent, monkeypatch):
    class Chatty(ScriptedModel):
        async def complete(self, request, on_text):
            for _ in range(1000):
                on_text("word ")
            return Reply("word " * 1000)

    trips, call = [], sync._Loop.call
    monkeypatch.setattr(sync._Loop, "call", lambda *args: trips.append(1) or call(*args))

    chunks = list(new_agent(Chatty(["unused"])).stream("Talk", thread_id="t"))

    assert sum(chunk.type == "text-delta" for chunk in chunks) == 1000
    assert len(trips) < 10


def test_a_run_waits_for_its_reader_at_a_stored_chunk(new_agent):
    model = ScriptedModel(["A try."])
    agent = new_agent(model, ["continue"])
    agent.set_objective("Work", thread_id="t")

    for chunk in agent.stream(thread_id="t"):
        if chunk.type == "goal":
            for _ in range(20):
                assert agent.get_objective(thread_id="t").version == chunk.version
            agent.pause_objective(thread_id="t")

    assert (chunk.payload.reason, len(model.requests)) == ("paused", 1)


def test_break_frees_the_thread_for_any_agent(new_agent):
    agent = new_agent(judge=["continue"])
    agent.set_objective("Work", thread_id="t")
    for chunk in agent.stream(thread_id="t"):
        if chunk.type == "goal":
            break

    result = new_agent().run(thread_id="t")

    assert (result.reason, result.objective.runs_used) == ("done", 2)


def test_a_new_run_supersedes_a_stream_that_was_left_at_a_delta(new_agent):
    class Stuck(ScriptedModel):
        async def complete(self, request, on_text):
            on_text("Let me see")
            return await super().complete(request, None)

    agent = new_agent(Stuck([Silence(), "Finished."]))
    left = agent.stream("Hello", thread_id="t")
    assert next(left).type == "text-delta"

    assert agent.run(thread_id="t").text == "Finished."
    with pytest.raises(ThreadBusyError):
        list(left)


def test_close_ends_what_other_threads_wait_for(new_agent):
    agent = new_agent([silence := Silence()])
    agent.set_objective("Work", thread_id="t")
    watching = agent.watch(thread_id="t")
    next(watching)

    with ThreadPoolExecutor() as pool:
        waiting = [pool.submit(agent.run, thread_id="t"), pool.submit(list, watching)]
        assert silence.called.wait(60)
        agent.close()

    for each in waiting:
        with pytest.raises(GoalLoopError, match="closed"):
            each.result()
    assert new_agent().run(thread_id="t").reason == "done"


@pytest.mark.parametrize("store", ["store.db", ":memory:"])
def test_it_opens_again_after_close(new_agent, server, store):
    before = loop_threads()
    agent = new_agent(server.chat("model", "Finished."), ["waiting", "done"], store=store)

    with agent:
        agent.set_objective("Work", thread_id="t")
        agent.run(thread_id="t")
    assert loop_threads() == before

    assert agent.run("Go on", thread_id="t").reason == "done"


def test_an_agent_that_is_dropped_stops_its_thread():
    before = loop_threads()
    agent = SyncAgent(model=ScriptedModel(["Hi"]))
    agent.run("Hello", thread_id="t")
    (thread,) = loop_threads() - before

    del agent
    gc.collect()

    thread.join(60)
    assert not thread.is_alive()
