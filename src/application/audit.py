"""Reads, proves, moves and erases what the log holds. It calls no agent and runs no tool."""

import asyncio
from collections.abc import AsyncGenerator
from datetime import datetime
from typing import Any, Unpack

from ..domain.case import Case
from ..domain.errors import InvalidInputError, TamperedError
from ..domain.events import Event
from ..domain.inputs import valid_count, valid_id
from ..domain.thread import Thread
from .journal import PAGE, Caller, Journal, Writer
from .log import Erasure, unseal
from .meter import ModelSpec
from .objectives import Who
from .ports.judge import Scorer
from .ports.model import ModelNames
from .projections import ObjectiveView, ThreadSummary, current_view, row_of, thread_of
from .rejudging import Rejudgement, StoredCases, rejudge
from .restoring import Lines, restore
from .verifying import load_row, refold, verify


class AuditTrail:
    def __init__(self, journal: Journal, names: ModelNames) -> None:
        self._journal = journal
        self._names = names

    async def history(
        self,
        thread_id: str,
        *,
        after: int = 0,
        limit: int | None = None,
        resource_id: str | None = None,
    ) -> list[Event]:
        """The thread's events in order: all of them, or up to `limit` past version `after`."""
        valid_count("after", after, least=0)
        until = (await load_row(self._journal, thread_id, resource_id)).version
        if limit is not None:
            until = min(until, after + valid_count("limit", limit))
        return [event async for event in self._journal.events(thread_id, after, until)]

    async def objective_at(
        self,
        thread_id: str,
        *,
        version: int | None = None,
        time: datetime | None = None,
        resource_id: str | None = None,
    ) -> ObjectiveView | None:
        if (version is None) == (time is None):
            raise InvalidInputError("Give version= or time=, and not both.")
        if time is not None and not (isinstance(time, datetime) and time.tzinfo):
            raise InvalidInputError("time must be a datetime with a time zone.")
        until = (await load_row(self._journal, thread_id, resource_id)).version
        if version is not None:
            until = min(until, valid_count("version", version, least=0))
        thread = Thread(id=thread_id)
        async for event in self._journal.events(thread_id, until=until):
            if time and event.time > time:
                break
            thread = thread.apply(event)
        return current_view(thread)

    async def case(self, thread_id: str, version: int, *, resource_id: str | None = None) -> Case:
        """What the judge saw at the evaluation that was stored as `version`."""
        thread = await self._existing(thread_id, resource_id)
        valid_count("version", version, most=thread.version)
        return await StoredCases(self._journal).of(await self._journal.event(thread_id, version))

    async def rejudge(
        self,
        thread_id: str,
        judge: ModelSpec | Scorer,
        *,
        prompt: str | None = None,
        request_context: Any = None,
        resource_id: str | None = None,
    ) -> list[Rejudgement]:
        """Another judge's verdicts on the stored cases. A function is a scorer. Writes nothing."""
        thread = await self._existing(thread_id, resource_id)
        return await rejudge(self._journal, thread, judge, prompt, self._names, request_context)

    async def export(
        self, thread_id: str, *, resource_id: str | None = None
    ) -> AsyncGenerator[str]:
        """One line of JSON for each event, ending in a newline."""
        thread = await self._existing(thread_id, resource_id)
        async for record in self._journal.records(thread_id, until=thread.version):
            yield record.data.decode() + "\n"

    async def restore(
        self,
        lines: Lines,
        *,
        anchor: str | None = None,
        resource_id: str | None = None,
    ) -> ThreadSummary:
        """Verifies an export and stores it whole. Only an `anchor` shows a missing end."""
        return ThreadSummary.of(await restore(self._journal, lines, anchor, resource_id))

    async def verify(
        self, thread_id: str, *, anchor: str | None = None, resource_id: str | None = None
    ) -> str:
        """The head of the hash chain. `anchor` is an earlier head, which must be in the chain."""
        if head := await verify(self._journal, thread_id, anchor, resource_id):
            return head
        raise _unknown(thread_id)

    async def threads(self, resource_id: str | None = None) -> list[ThreadSummary]:
        """Every thread, or every one of an owner, newest first."""
        if resource_id is not None:
            valid_id("resource_id", resource_id)
        found: list[ThreadSummary] = []
        before = None
        while rows := await self._journal.store.page((), resource_id, before, PAGE):
            found += (ThreadSummary.of(thread_of(state)) for _, state in rows)
            before = rows[-1][0]
        return found

    async def follow(
        self, after: int = 0, *, wait: bool = True, resource_id: str | None = None
    ) -> AsyncGenerator[Event]:
        """All threads' events past the `position` `after`. Without `wait`, it ends at the last."""
        valid_count("after", after, least=0)
        changed = asyncio.Event()
        async with self._journal.changes.listen(None, lambda _: changed.set()):
            while True:
                changed.clear()
                while records := await self._journal.store.follow(after, PAGE):
                    for event in map(unseal, records):
                        after = event.position or after
                        if resource_id in (None, event.resource_id):
                            yield event
                if not wait:
                    return
                await changed.wait()

    async def rebuild(self) -> int:
        """Recomputes every thread's row from its log, and returns how many there are.

        A log that fails verification is left alone, and reported once the rest are done.
        """
        store, count, after = self._journal.store, 0, ""
        damaged: list[TamperedError] = []
        while thread_ids := await store.thread_ids(after, PAGE):
            for thread_id in thread_ids:
                try:
                    await store.rewrite(row_of(await refold(self._journal, thread_id)))
                except TamperedError as error:
                    damaged.append(error)
            count, after = count + len(thread_ids), thread_ids[-1]
        if damaged:
            outcome = f"Rebuilt {count - len(damaged)} of {count} threads."
            raise TamperedError(f"{outcome} {damaged[0]}", damaged[0].version)
        return count

    async def erase(self, thread_id: str, **who: Unpack[Who]) -> None:
        """Blanks the thread's content for good, and ends any run. Its usage totals stay."""
        caller = Caller.of("erase", None, **who)
        await self._existing(thread_id, caller.resource_id)
        writer, erasure = Writer(self._journal, Thread(id=thread_id)), Erasure()
        writer.listeners.append(erasure.add)
        await writer.refresh()
        async with self._journal.lock(thread_id):
            await writer.append(lambda _: [erasure.event()], caller)

    async def _existing(self, thread_id: str, resource_id: str | None) -> Thread:
        thread = await load_row(self._journal, thread_id, resource_id)
        if not thread.version:
            raise _unknown(thread_id)
        return thread


def _unknown(thread_id: str) -> InvalidInputError:
    return InvalidInputError(f"This store has no thread {thread_id!r}. Check the id and the store.")
