"""An agent's runs. Each is a task of its own, which its caller reads, awaits or gives up."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine

from ..domain.errors import ThreadBusyError
from ..domain.inputs import valid_id
from .blueprint import Blueprint
from .chunks import Chunk, RunResult
from .journal import Journal
from .lease import Leases
from .live_run import LiveRun
from .order import Order
from .outbox import Outbox
from .ports.tracer import Tracer
from .runner import Runner
from .tasks import start_soon


class _Going:
    def __init__(
        self,
        run: LiveRun,
        order: Order,
        outbox: Outbox,
        pursue: Callable[[_Going], Coroutine[None, None, RunResult]],
    ) -> None:
        self.run = run
        self.order = order
        self.outbox = outbox
        self.given_up = False
        self.task = start_soon(pursue(self))

    def result(self) -> RunResult:
        if self.task.cancelled():
            raise ThreadBusyError(
                f"This run on thread {self.run.thread.id!r} was ended by a newer one, "
                "or because its agent was closed."
            )
        return self.task.result()

    async def give_up(self) -> None:
        """Returns once the thread is free."""
        if self.task.done():
            return
        self.given_up = True
        try:
            if self.order.grace:
                self.outbox.abandon()
                self.run.leave()
                await asyncio.wait([self.task], timeout=self.order.grace)
        finally:
            if not self.task.cancelling():
                self.outbox.abandon()
                self.task.cancel()
            await asyncio.wait([self.task])


class Runs:
    def __init__(self, agent: Blueprint, journal: Journal, tracer: Tracer) -> None:
        self._agent = agent
        self._journal = journal
        self._tracer = tracer
        self._leases = Leases(journal.store, agent.lease_seconds)
        self._going: dict[str, list[_Going]] = {}

    async def stream(self, order: Order) -> AsyncGenerator[list[Chunk]]:
        outbox = Outbox(has_reader=True)
        going = self._start(order, outbox)
        try:
            while outbox.chunks or not going.task.done():
                await outbox.filled.wait()
                with outbox.lend() as batch:
                    if batch:
                        yield batch
            going.result()
        finally:
            await going.give_up()

    async def run(self, order: Order) -> RunResult:
        going = self._start(order, Outbox(has_reader=False))
        try:
            await asyncio.wait([going.task])
            return going.result()
        finally:
            await going.give_up()

    async def close(self) -> None:
        await asyncio.gather(*(going.give_up() for each in self._going.values() for going in each))

    def _start(self, order: Order, outbox: Outbox) -> _Going:
        thread_id = "scratch" if order.thread_id is None else valid_id("thread_id", order.thread_id)
        going = _Going(LiveRun(self._journal, self._tracer, thread_id), order, outbox, self._pursue)
        going.task.add_done_callback(lambda _: self._forget(going))
        self._going.setdefault(thread_id, []).append(going)
        return going

    async def _pursue(self, going: _Going) -> RunResult:
        run, owner = going.run, going.order.caller.resource_id
        supersedes = not going.order.only_if_due
        for other in list(self._going[run.thread.id]):
            if other is not going and (other.given_up or (other.outbox.lent and supersedes)):
                await run.load(owner)  # a stranger supersedes nothing
                await other.give_up()
        async with self._journal.changes.listen(run.thread.id, run.notice):
            await run.load(owner)
            return await Runner(self._agent, run, going.order, going.outbox).run(self._leases)

    def _forget(self, going: _Going) -> None:
        going.outbox.filled.set()
        if not going.task.cancelled():
            going.task.exception()  # a reader that left early never asks for it
        others = self._going[going.run.thread.id]
        others.remove(going)
        if not others:
            del self._going[going.run.thread.id]
