"""Where a thread's objectives and evaluations lie, and what was spent by each of them.

With it a page reads only the events that it shows, however long the thread.
"""

import asyncio
from bisect import bisect_right
from functools import lru_cache
from typing import NamedTuple

from ...bootstrap import Audit
from ...domain.events import EvaluationRecorded, Event, ObjectiveSet

_BATCH = 1000
_THREADS_KEPT = 32


class Mark(NamedTuple):
    """An objective's totals at `version`: when it was set, or at its evaluation number `runs`."""

    version: int
    runs: int = 0
    tokens: int = 0
    cost: float = 0
    seconds: float = 0


class Outline:
    """Holds numbers only, so nothing of an erased thread lingers here."""

    def __init__(self, audit: Audit, thread_id: str) -> None:
        self.version = 0
        self._audit = audit
        self._thread_id = thread_id
        self._reading = asyncio.Lock()
        self._marks: list[Mark] = []
        self._objective_id: str | None = None
        self._totals = Mark(0)

    async def catch_up(self) -> None:
        async with self._reading:
            while events := await self._audit.history(
                self._thread_id, after=self.version, limit=_BATCH
            ):
                for event in events:
                    self._add(event)
                if len(events) < _BATCH:
                    return

    def marks(self, version: int) -> list[Mark]:
        """The marks up to `version` of the last objective that was set by then."""
        end = bisect_right(self._marks, version, key=lambda mark: mark.version)
        return self._marks[end - 1 - self._marks[end - 1].runs : end] if end else []

    def _add(self, event: Event) -> None:
        self.version = event.version
        if isinstance(event, ObjectiveSet):
            self._objective_id, self._totals = event.objective_id, Mark(event.version)
            self._marks.append(self._totals)
        elif event.objective_id and event.objective_id == self._objective_id:
            totals, judged = self._totals, isinstance(event, EvaluationRecorded)
            self._totals = Mark(
                event.version,
                totals.runs + judged,
                totals.tokens + (event.usage.total_tokens if event.usage else 0),
                totals.cost + (event.usage.cost if event.usage else 0),
                totals.seconds + (event.active_ms or 0) / 1000,
            )
            if judged:
                self._marks.append(self._totals)


class Outlines:
    """Keeps the outlines of the threads that were looked at last."""

    def __init__(self, audit: Audit) -> None:
        self._kept = lru_cache(_THREADS_KEPT)(lambda thread_id: Outline(audit, thread_id))

    async def of(self, thread_id: str) -> Outline:
        outline = self._kept(thread_id)
        await outline.catch_up()
        return outline
