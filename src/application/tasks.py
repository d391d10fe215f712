"""The tasks that a run has going: one step, its tools, and its writes."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from ..domain.errors import RunInterruptedError
from .callables import being_cancelled


def start_soon[T](work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """On a host's loop with eager tasks, the work would begin before its task is on record."""
    return asyncio.create_task(work, eager_start=False)


class Tasks:
    """If any task fails, the step is interrupted and `failure` is the run's."""

    def __init__(self) -> None:
        self.failure: BaseException | None = None
        self.winding_down = False
        self.news = asyncio.Event()
        self._step: asyncio.Task[None] | None = None
        self._beside: set[asyncio.Task[Any]] = set()
        self._writes: set[asyncio.Task[Any]] = set()

    def spawn[T](self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        return self._start(work, self._beside)

    def finish_write(self, work: Coroutine[Any, Any, object]) -> None:
        """It is never cancelled, and the run decides nothing until it is through."""
        self._start(work, self._writes)

    def fail(self, failure: BaseException) -> None:
        self.failure = self.failure or failure
        self.news.set()

    async def step(self, work: Coroutine[Any, Any, None]) -> None:
        """Returns early if it is interrupted."""
        self._step = start_soon(work)
        try:
            await self._step
        except asyncio.CancelledError, RunInterruptedError:
            if self._step and not being_cancelled():
                raise
        finally:
            self._step = None
        if being_cancelled():
            raise asyncio.CancelledError

    def interrupt(self) -> None:
        if self._step:
            self._step.cancel()
            self._step = None

    async def settle(self) -> None:
        """Waits for the writes in flight, and raises the failure if there is one."""
        if self._writes:
            await asyncio.wait(self._writes)
        if self.failure:
            raise self.failure

    async def wind_down(self) -> None:
        self.winding_down = True
        for task in self._beside:
            task.cancel()
        while going := self._beside | self._writes:
            await asyncio.wait(going)

    def _start[T](self, work: Coroutine[Any, Any, T], group: set[Any]) -> asyncio.Task[T]:
        task = start_soon(work)
        group.add(task)
        task.add_done_callback(self._reap)
        return task

    def _reap(self, task: asyncio.Task[Any]) -> None:
        self._beside.discard(task)
        self._writes.discard(task)
        if not task.cancelled() and (failure := task.exception()):
            self.fail(failure)
            self.interrupt()
