"""A run's hold on its thread: fenced writes that carry what it has spent."""

import asyncio
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from itertools import count
from secrets import token_hex

from ..domain.errors import RunInterruptedError, ThreadBusyError
from ..domain.events import Erased, Event, ModelReplied, RunStarted, UsageRecorded
from ..domain.thread import Thread
from ..domain.usage import Ledger, Usage
from ..domain.window import Window
from .journal import Caller, Decide, Journal, Writer
from .meter import require_price
from .ports.model import Model
from .ports.store import Lease
from .ports.tracer import Tracer
from .stopwatch import Stopwatch
from .tasks import Tasks

_THE_RUN = Caller()


class LiveRun:
    """`focus` is the objective that the run works for and charges; a chat turn has none."""

    def __init__(self, journal: Journal, tracer: Tracer, thread_id: str) -> None:
        self.id = token_hex(8)
        self.journal = journal
        self.clock = journal.clock
        self.tracer = tracer
        self.tasks = Tasks()
        self.focus: str | None = None
        self.erased = False
        self.leaving = False
        self._writer = Writer(journal, Thread(id=thread_id))
        self._writer.listeners.append(self._on_event)
        self._lock = journal.lock(thread_id)
        self._stopwatch = Stopwatch(self.clock)
        self._resting = False
        self._unrecorded: Ledger | None = None
        self._answer: str | None = None
        self._latest = 0
        self._commands = count()
        self._in_doubt: set[str] = set()

    @property
    def thread(self) -> Thread:
        return self._writer.thread

    @property
    def holds_thread(self) -> bool:
        return self.thread.run.id == self.id

    @property
    def interrupted(self) -> bool:
        """Whether the step in progress has lost its purpose."""
        return self.leaving or self.thread.goal_id != self.focus or not self.holds_thread

    def leave(self) -> None:
        """Asks the run to end once its tools have returned."""
        self.leaving = True
        self._wake()

    # Reading

    async def load(self, resource_id: str | None) -> None:
        async with self._lock:
            self._writer.thread = await self.journal.load(self.thread.id, resource_id)

    def listen(self, listener: Callable[[Event], None]) -> None:
        self._writer.listeners.append(listener)

    def unlisten(self, listener: Callable[[Event], None]) -> None:
        self._writer.listeners.remove(listener)

    def close(self) -> None:
        """Listeners refer back to the run, and would keep its history until a full collection."""
        self._writer.listeners.clear()

    async def replay(self, window: Window, listener: Callable[[Event], None]) -> None:
        """Gives `listener` the window's events, and every later one as it comes."""
        async with self._lock:
            async for event in self.journal.window(self.thread.id, window, self.thread.version):
                listener(event)
            self.listen(listener)

    async def answer(self) -> str:
        """This run's last answer, else the one that the thread ends in, else nothing."""
        conversation = self.thread.conversation
        if self._answer is not None or not conversation.last_reply or conversation.unread:
            return self._answer or ""
        reply = await self.journal.event(self.thread.id, conversation.last_reply)
        return reply.text if isinstance(reply, ModelReplied) and reply.kind == "answer" else ""

    def notice(self, version: int) -> None:
        """Somebody has written up to `version`."""
        self._latest = max(self._latest, version)
        if version > self.thread.version and self.holds_thread:
            self.tasks.spawn(self.refresh(only_if_behind=True))

    async def refresh(self, *, only_if_behind: bool = False) -> None:
        async with self._lock:
            if not only_if_behind or self._latest > self.thread.version:
                await self._writer.refresh()

    async def catch_up(self) -> None:
        """Brings the run up to date, and turns it to the objective that is now active."""
        while True:
            await self.tasks.settle()
            if self._latest > self.thread.version:
                await self.refresh(only_if_behind=True)
            self._fence(self.thread)
            turns = self.thread.goal_id not in (None, self.focus)
            if self._unrecorded or (turns and self._stopwatch.read() >= 1):
                await self.record(UsageRecorded())
            elif turns:
                self.focus = self.thread.goal_id
                self._time()
            else:
                self.tasks.news.clear()
                return

    # Writing

    async def begin(self, decide: Decide, caller: Caller, lease_seconds: float) -> None:
        await self._write(decide, caller, Lease(self.id, lease_seconds))

    async def record(self, *events: Event) -> Sequence[Event]:
        return await self.decide(lambda _: events)

    async def decide(self, decide: Decide, *, release: bool = False) -> Sequence[Event]:
        """Appends, if this run still holds the thread, with all it has spent since last time."""
        focus, usage, self._unrecorded = self.focus, self._unrecorded, None

        def charged(thread: Thread) -> Sequence[Event]:
            self._fence(thread)
            if not (events := decide(thread) or ([UsageRecorded()] if usage else ())):
                return ()
            active_ms = round(self._stopwatch.read(), 3) or None
            first = events[0].but(objective_id=focus, usage=usage, active_ms=active_ms)
            return [first, *[event.but(objective_id=focus) for event in events[1:]]]

        return await self._write(charged, _THE_RUN, Lease(self.id, 0) if release else None)

    # Spending

    def charge(self, usage: Ledger) -> None:
        self._unrecorded = usage + self._unrecorded

    async def allow_call(self, model: Model) -> None:
        if self._unrecorded:
            await self.record(UsageRecorded())
        goal = self.thread.goal
        if self.interrupted:
            raise RunInterruptedError("The run has been interrupted.")
        if goal and goal.overspent(self._stopwatch.read()):
            await self.decide(self._pause_if_overspent)
            raise RunInterruptedError("The objective has reached a limit.")
        if goal and goal.limits.max_cost:
            require_price(model.name, model.cost(Usage()))

    @contextmanager
    def resting(self) -> Generator[None]:
        """Time spent in here is not active time."""
        self._resting = True
        self._time()
        try:
            yield
        finally:
            self._resting = False
            self._time()

    async def _write(self, decide: Decide, caller: Caller, lease: Lease | None) -> Sequence[Event]:
        """A cancelled write may or may not be committed, so a task sees it through."""
        command_id = f"{self.id}.{next(self._commands)}"

        async def append(decide: Decide) -> Sequence[Event]:
            async with self._lock:
                return await self._writer.append(decide, caller, lease, command_id)

        try:
            return await append(decide)
        except asyncio.CancelledError:
            self._in_doubt.add(command_id)
            again = append(lambda thread: decide(thread) if command_id in self._in_doubt else ())
            self.tasks.finish_write(again)
            raise
        except Exception as error:
            self.tasks.fail(error)
            raise

    def _fence(self, thread: Thread) -> None:
        if thread.run.id != self.id:
            raise ThreadBusyError(f"Another run has taken over thread {thread.id!r}.")

    def _pause_if_overspent(self, thread: Thread) -> Sequence[Event]:
        goal = thread.goal if thread.goal_id == self.focus else None
        limit = goal and goal.overspent(self._stopwatch.read())
        return goal.pause(limit) if goal and limit else ()

    def _on_event(self, event: Event) -> None:
        self._in_doubt.discard(event.command_id)
        if event.command_id.startswith(self.id):
            self._stopwatch.deduct(event.active_ms or 0)
        match event:
            case ModelReplied(kind="answer"):
                self._answer = event.text
            case Erased():
                self.erased = True
            case RunStarted() if event.run_id == self.id:
                self.erased, self._answer = False, None
        self._time()
        self._wake()

    def _time(self) -> None:
        working = self.focus is not None and self.focus == self.thread.goal_id
        self._stopwatch.run(working and not self._resting)

    def _wake(self) -> None:
        self.tasks.news.set()
        if self.interrupted:
            self.tasks.interrupt()
