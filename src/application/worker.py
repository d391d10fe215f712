"""Takes up due threads, so that goals go on with no caller waiting for them."""

import asyncio
import logging
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress
from typing import Any, Protocol

from ..domain.errors import InvalidInputError, StoreError, ThreadBusyError, describe
from ..domain.inputs import valid_amount, valid_count
from .callables import call
from .journal import Journal
from .projections import ThreadSummary
from .tasks import start_soon

logger = logging.getLogger(__name__)

_TICK = 0.5
_SHORTEST_PAUSE = 0.005
_Job = tuple[str, str]


class Employable(Protocol):
    id: str
    lease_seconds: float
    journal: Journal

    async def take_up(self, thread_id: str, request_context: Any, *, grace: float) -> object: ...


class Crew[A: Employable]:
    """Agents by id, and how to take up their threads: what every kind of worker needs."""

    def __init__(
        self,
        agents: A | Sequence[A],
        request_context: Callable[[ThreadSummary], Any] | None,
        grace: float,
    ) -> None:
        listed = agents if isinstance(agents, Sequence) else [agents]
        if not all(hasattr(agent, "take_up") for agent in listed):
            raise InvalidInputError("A worker takes an Agent, or a list of them.")
        self.agents = {agent.id: agent for agent in listed}
        if not listed or len(self.agents) < len(listed):
            raise InvalidInputError("A worker needs at least one agent, each with its own id.")
        if not (request_context is None or callable(request_context)):
            raise InvalidInputError("request_context must be a function of the thread.")
        self._request_context = request_context
        self._grace = valid_amount("grace", grace)

    async def take_up(self, agent: A, thread_id: str) -> None:
        context = None
        if self._request_context:
            summary = ThreadSummary.of(await agent.journal.load(thread_id))
            context = await call(self._request_context, summary)
        await agent.take_up(thread_id, context, grace=self._grace)


class Worker:
    """Runs up to `concurrency` of its agents' due threads at once, until stopped.

    `request_context` builds each run's context from a `ThreadSummary`. When the worker stops,
    tools in progress get `grace` seconds to finish before their threads are handed over.
    """

    def __init__(
        self,
        agents: Employable | Sequence[Employable],
        *,
        concurrency: int = 10,
        request_context: Callable[[ThreadSummary], Any] | None = None,
        grace: float = 25,
    ) -> None:
        self._crew = Crew[Employable](agents, request_context, grace)
        self._agents = deque(self._crew.agents.values())
        self._concurrency = valid_count("concurrency", concurrency)
        self._running: dict[_Job, asyncio.Task[None]] = {}
        self._due: set[_Job] = set()
        self._wake = asyncio.Event()
        self._stopping = False

    async def run(self) -> None:
        """Returns after `stop()` or SIGTERM. Being cancelled hands over too."""
        async with AsyncExitStack() as stack:
            stack.enter_context(self._stopping_on_sigterm())
            for agent in self._agents:
                listening = agent.journal.changes.listen(None, lambda _: self._wake.set())
                await stack.enter_async_context(listening)
            stack.push_async_callback(self._hand_over)
            while not self._stopping:
                self._wake.clear()
                await self._take_due_threads()
                await asyncio.sleep(_SHORTEST_PAUSE)
                with suppress(TimeoutError):
                    async with asyncio.timeout(_TICK):
                        await self._wake.wait()

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()

    async def _take_due_threads(self) -> None:
        self._agents.rotate()  # so that no agent starves the others
        for agent in self._agents:
            if (room := self._concurrency - len(self._running)) <= 0:
                return
            store, now = agent.journal.store, agent.journal.clock.now().timestamp()
            try:
                due = await store.reserve(agent.id, now, room, agent.lease_seconds)
            except StoreError as error:
                logger.warning("Cannot look for due threads: %s", error)
                continue
            for thread_id in due:
                self._due.add(job := (agent.id, thread_id))
                # After a freeze or an outage its own leases have lapsed. Those runs carry on.
                if job not in self._running:
                    self._running[job] = start_soon(self._serve(agent, thread_id))

    async def _serve(self, agent: Employable, thread_id: str) -> None:
        job = agent.id, thread_id
        try:
            while job in self._due:
                self._due.remove(job)
                await self._crew.take_up(agent, thread_id)
        except ThreadBusyError:
            logger.info("Thread %r is held by another run", thread_id)
        except Exception as error:
            logger.error("The run on thread %r failed: %s", thread_id, describe(error))
        finally:
            self._due.discard(job)
            del self._running[job]
            self._wake.set()

    async def _hand_over(self) -> None:
        for task in self._running.values():
            task.cancel()
        await asyncio.gather(*self._running.values(), return_exceptions=True)
        self._running.clear()

    @contextmanager
    def _stopping_on_sigterm(self) -> Generator[None]:
        """Leaves the signal alone where the host handles it."""
        loop = asyncio.get_running_loop()
        ours = threading.current_thread() is threading.main_thread()
        ours = ours and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        if ours:
            loop.add_signal_handler(signal.SIGTERM, self.stop)
        try:
            yield
        finally:
            if ours:
                loop.remove_signal_handler(signal.SIGTERM)
