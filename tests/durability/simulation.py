"""One goal with tools, an approval, waits and messages, in a world where a seed decides all.

The memory store runs inline and every call is async, so no thread or timer picks the order.
"""

import asyncio
from collections import Counter
from contextlib import suppress
from random import Random

from goalloop import (
    Agent,
    Audit,
    GoalConfig,
    ObjectiveService,
    Reply,
    StoreError,
    ThreadBusyError,
    Tool,
    ToolContext,
    Usage,
    Verdict,
    open_store,
)
from goalloop.domain.thread import Thread
from goalloop.testing import FakeClock, ScriptedJudge, ScriptedModel, tool_call

THREAD = {"thread_id": "t"}
FOREVER = 10**6
TOKENS_A_REPLY = 10
TRAITS = {
    "look_up": {"idempotent": True},
    "email": {},
    "index": {"background": True},
    "pay": {"requires_approval": True},
}
STEPS = [("look_up", "email"), ("index",), ("pay",)]
VERDICTS = [
    Verdict("continue"),
    Verdict("waiting", wait_seconds=3600),
    Verdict("waiting"),
    Verdict("done"),
]


class World:
    """`crash_at` is a number of appends and `"before"` or `"after"`. A `seed` adds delays."""

    def __init__(self, *, crash_at=None, seed=None):
        self.store = open_store(":memory:")
        self.clock = FakeClock()
        self.user = ObjectiveService(self.store, agent_id="agent", clock=self.clock)
        self.audit = Audit(self.store)
        self.random = Random(seed)
        self.crash_at = crash_at
        self.appends = 0
        self.acknowledged = []
        self.requests = []
        self.judgements = 0
        self.tool_runs = []
        self.processes = []
        self._longest_delay = 0 if seed is None else 12

    async def delay(self, times=1):
        for _ in range(self.random.randint(0, self._longest_delay * times)):
            await asyncio.sleep(0)

    async def thread(self):
        return await self.user.journal.load("t")

    async def lapse_lease(self):
        if run_id := (await self.thread()).run.id:
            await self.store.renew({run_id: "t"}, -1)

    async def drive(self):
        """Works until the goal is done and nothing is due, in a new process after each crash."""
        process = Process(self)
        for _ in range(5000):
            if not process.alive:
                await self.lapse_lease()
                process = Process(self)
            with suppress(StoreError, ThreadBusyError):
                if await process.do_what_is_next():
                    return
            await self.delay()
        raise AssertionError(f"The goal is stuck: {await self.thread()}")

    async def aclose(self):
        for process in self.processes:
            await process.agent.close()

    async def check(self):
        """Asserts what must hold whatever happened, and returns the events by type."""
        history, thread = await self.audit.history("t"), await self.thread()
        log = {event.type: [e for e in history if e.type == event.type] for event in history}
        assert set(self.acknowledged) <= set(await self.store.read("t", 0, FOREVER))
        assert await self.audit.verify("t") == thread.head
        refolded = Thread(id="t")
        for event in history:
            assert event.type != "RunEnded" or event.run_id == refolded.run.id
            refolded = refolded.apply(event)
        assert refolded.model_dump() == thread.model_dump()

        assert (thread.objective.status, len(log["Completed"])) == ("done", 1)
        assert thread.objective.runs_used == len(log["EvaluationRecorded"]) == len(VERDICTS)
        answered = [self.requests[reply.echo] for reply in log["ModelReplied"]]
        assert len(set(answered)) == len(answered), "a finished model call was repeated"
        self._check_messages(log, answered)
        self._check_tools(log)
        return log

    def _check_messages(self, log, answered):
        messages, done = log["MessageReceived"], log["EvaluationRecorded"][-1]
        assert len({message.text for message in messages}) == len(messages)
        for message in messages:
            assert message.text in answered[-1], "a message went unread"
            assert not done.evaluation.seen < message.version < done.version

    def _check_tools(self, log):
        results = {each.call.name: each for each in log["ToolReturned"]}
        assert len(results) == len(log["ToolReturned"]) == len(TRAITS)
        runs = Counter(name for name, _ in self.tool_runs)
        starts = Counter(each.call_id for each in log["ToolStarted"])
        for name, result in results.items():
            assert runs[name] <= starts[result.call.call_id]
            assert starts[result.call.call_id] <= 1 or TRAITS[name].get("idempotent")
            assert runs[name] or result.failed
        assert all("ToolStarted" in stored for _, stored in self.tool_runs)
        assert log["ApprovalAnswered"][0].approved if runs["pay"] else results["pay"].failed


class Process:
    """An agent with a connection of its own to the store. Once dead, it affects nothing."""

    def __init__(self, world):
        self.world = world
        self.alive = True
        self.agent = Agent(
            model=ScriptedModel([self._reply]),
            tools=[self._tool(name) for name in TRAITS],
            goal=GoalConfig(judge=ScriptedJudge([self._judge])),
            store=Connection(self),
            clock=world.clock,
            lease_seconds=FOREVER,
        )
        world.processes.append(self)

    def require_alive(self):
        if not self.alive:
            raise StoreError("The process is dead.")

    async def do_what_is_next(self):
        """As a worker if the thread is due, else as the user. True when nothing is left."""
        agent, world = self.agent, self.world
        await agent.set_objective("Pay", message="[go]", idempotency_key="go", **THREAD)
        view, held = await agent.get_objective(**THREAD), (await world.thread()).run.id
        if await world.store.reserve(agent.id, world.clock.now().timestamp(), 1, -1):
            await agent.take_up("t")
        elif view.status == "done":
            return not held
        elif view.status == "paused":
            await agent.resume_objective(**THREAD)
        elif view.waiting_for == "approval":
            with suppress(ValueError):  # a message has declined it meanwhile
                await agent.approve(view.pending_approvals[0].call_id, **THREAD)
        elif view.waiting_for == "time":
            world.clock.advance(3600)
        elif view.waiting_for == "message":
            await agent.send_message("[password]", idempotency_key="password", **THREAD)
        return False

    async def _reply(self, request):
        self.require_alive()
        world, text = self.world, "\n".join(message.content for message in request.messages)
        number = len(world.requests)
        world.requests.append(text)
        asked = {call.name for message in request.messages for call in message.calls}
        step = next((step for step in STEPS if step[0] not in asked), ())
        if not step:
            await world.user.send_message("[meanwhile]", idempotency_key="meanwhile", **THREAD)
        await world.delay(3)
        calls = [tool_call(name) for name in step if "<current-objective>" in text]
        usage = Usage(output_tokens=TOKENS_A_REPLY)
        return Reply(str(text.count("<feedback>")), calls, usage, echo=number)

    async def _judge(self, case):
        self.require_alive()
        self.world.judgements += 1
        await self.world.delay(3)
        return VERDICTS[int(case.answer)]

    def _tool(self, name):
        async def use(context: ToolContext):
            history = await self.world.audit.history("t")
            self.require_alive()
            stored = [e.type for e in history if context.call_id in e.model_dump_json()]
            self.world.tool_runs.append((name, stored))
            await self.world.delay(3)
            return f"{name} is done"

        return Tool(use, name=name, **TRAITS[name])


class Connection:
    """The store as one process sees it: late by chance, and gone when the process dies."""

    def __init__(self, process):
        self._process = process
        self._world = process.world

    def __getattr__(self, name):
        async def delayed(*arguments):
            await self._world.delay()
            result = await getattr(self._world.store, name)(*arguments)
            await self._world.delay()
            return result

        return delayed

    async def append(self, commit):
        world = self._world
        await world.delay()
        self._process.require_alive()
        number, world.appends = world.appends, world.appends + 1
        self._crash_if(number, "before")
        try:
            await world.store.append(commit)
            world.acknowledged += commit.records
        finally:
            self._crash_if(number, "after")
        await world.delay()

    async def wakeups(self):
        while True:
            yield
            await asyncio.sleep(0)
            await self._world.delay(3)

    def _crash_if(self, *moment):
        if self._world.crash_at == moment:
            self._process.alive = False
        self._process.require_alive()
