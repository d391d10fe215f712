"""Load, decide, append, retry: the only writer of events."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from secrets import token_hex
from typing import Self
from weakref import WeakValueDictionary

from ..domain.errors import InvalidInputError, StoreError, TamperedError
from ..domain.events import Erased, Event
from ..domain.inputs import valid_id
from ..domain.thread import Thread
from ..domain.window import Window
from .changes import Changes
from .log import blank, seal, unseal
from .ports.clock import Clock
from .ports.store import Commit, ConflictError, EventStore, Lease, Record
from .projections import row_of, thread_of

PAGE = 250
Decide = Callable[[Thread], Sequence[Event]]


@dataclass(frozen=True)
class Caller:
    """Who writes. `agent_id` goes to a thread that has none, or to any if it `takes_over`."""

    resource_id: str | None = None
    actor: str | None = None
    key: str | None = None
    agent_id: str | None = None
    takes_over: bool = False

    @classmethod
    def of(
        cls,
        command: str,
        agent_id: str | None,
        *,
        resource_id: str | None = None,
        actor: str | None = None,
        idempotency_key: str | None = None,
        **unknown: object,
    ) -> Self:
        for name in unknown:
            raise InvalidInputError(f"{command} takes no {name!r}. Check its spelling.")
        given = {"resource_id": resource_id, "actor": actor, "idempotency_key": idempotency_key}
        for name, value in given.items():
            if value is not None:
                valid_id(name, value)
        key = idempotency_key and sha256(f"{command}:{idempotency_key}".encode()).hexdigest()
        return cls(resource_id, actor, key, agent_id, command in ("set_objective", "run"))


class Journal:
    def __init__(self, store: EventStore, clock: Clock) -> None:
        self.store = store
        self.clock = clock
        self.changes = Changes(store)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def load(self, thread_id: str, resource_id: str | None = None) -> Thread:
        state = await self.store.load(valid_id("thread_id", thread_id))
        thread = Thread(id=thread_id) if state is None else thread_of(state)
        thread.admit(resource_id)
        return thread

    async def records(
        self, thread_id: str, after: int = 0, until: int | None = None
    ) -> AsyncIterator[Record]:
        while until is None or after < until:
            limit = PAGE if until is None else min(PAGE, until - after)
            page = await self.store.read(thread_id, after, limit)
            for record in page:
                yield record
            if len(page) < limit:
                return
            after = page[-1].version

    async def events(
        self, thread_id: str, after: int = 0, until: int | None = None
    ) -> AsyncIterator[Event]:
        async for record in self.records(thread_id, after, until):
            yield unseal(record)

    async def event(self, thread_id: str, version: int) -> Event:
        for record in await self.store.read(thread_id, version - 1, 1):
            if record.version == version:
                return unseal(record)
        raise TamperedError(f"Version {version} of thread {thread_id!r} is missing.", version)

    async def window(self, thread_id: str, window: Window, until: int) -> AsyncIterator[Event]:
        for version in window.pinned:
            if version < window.start:
                yield await self.event(thread_id, version)
        async for event in self.events(thread_id, max(window.start - 1, 0), until):
            yield event

    async def execute(self, thread_id: str, decide: Decide, caller: Caller) -> Thread:
        """Carries out one command. One whose key has been seen writes nothing."""
        async with self.lock(valid_id("thread_id", thread_id)):
            writer = Writer(self, await self.load(thread_id, caller.resource_id))
            await writer.append(decide, caller)
            return writer.thread

    def lock(self, thread_id: str) -> asyncio.Lock:
        """Spares writers in this process from conflicting. The store settles all other races."""
        return self._locks.setdefault(thread_id, asyncio.Lock())

    async def close(self) -> None:
        await self.changes.close()


class Writer:
    """A thread as last read, and the means to add to it. Hold the thread's lock to use one."""

    def __init__(self, journal: Journal, thread: Thread) -> None:
        self._journal = journal
        self.thread = thread
        self.listeners: list[Callable[[Event], None]] = []

    async def refresh(self) -> None:
        async for event in self._journal.events(self.thread.id, self.thread.version):
            self._advance([(event, self.thread.apply(event))])

    async def append(
        self, decide: Decide, caller: Caller, lease: Lease | None = None, command_id: str = ""
    ) -> Sequence[Event]:
        """On a conflict, reads what it missed and decides again."""
        store, command_id = self._journal.store, command_id or token_hex(8)
        while True:
            self.thread.admit(caller.resource_id)
            if caller.key and await store.has_key(self.thread.id, caller.key):
                return ()
            decided = decide(self.thread)
            if not decided and not (caller.key and self.thread.version):
                return ()
            steps, records = self._seal(decided, caller, command_id)
            row = row_of(steps[-1][1] if steps else self.thread)
            commit = Commit(row, records, [caller.key] if caller.key else (), lease)
            try:
                if decided and isinstance(decided[-1], Erased):
                    await store.erase(commit, blank)
                else:
                    await store.append(commit)
            except ConflictError as conflict:
                # A commit whose answer was lost comes back as a conflict with itself.
                if own := [e for e in self._catch_up(conflict) if e.command_id == command_id]:
                    return own
            else:
                self._advance(steps)
                self._journal.changes.announce(self.thread.id, self.thread.version)
                return [event for event, _ in steps]

    def _seal(
        self, events: Sequence[Event], caller: Caller, command_id: str
    ) -> tuple[list[tuple[Event, Thread]], list[Record]]:
        thread = self.thread
        agent_id = caller.agent_id if caller.takes_over else None
        envelope = {
            "thread_id": thread.id,
            "time": self._journal.clock.now(),
            "resource_id": thread.resource_id if thread.version else caller.resource_id,
            "agent_id": agent_id or thread.agent_id or caller.agent_id,
            "actor": caller.actor,
            "command_id": command_id,
            "key": caller.key,
        }
        steps, records = [], []
        for each in events:
            event, record = seal(
                each.but(version=thread.version + 1, previous=thread.head, **envelope)
            )
            thread = thread.apply(event)
            steps.append((event, thread))
            records.append(record)
        return steps, records

    def _catch_up(self, conflict: ConflictError) -> list[Event]:
        if not conflict.missed:
            raise StoreError(
                f"The row of thread {self.thread.id!r} disagrees with its log. "
                "Run Audit.verify, then Audit.rebuild."
            )
        missed = [unseal(record) for record in conflict.missed]
        self._advance((event, self.thread.apply(event)) for event in missed)
        return missed

    def _advance(self, steps: Iterable[tuple[Event, Thread]]) -> None:
        for event, thread in steps:
            self.thread = thread
            for listener in self.listeners:
                listener(event)
