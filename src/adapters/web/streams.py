"""Chunks as server-sent events, and runs that outlive the connection that started them."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing, asynccontextmanager, suppress

from sse_starlette import EventSourceResponse, ServerSentEvent

from ...application.chunks import Chunk
from ...domain.errors import GoalLoopError, describe
from .problems import problem_of

logger = logging.getLogger(__name__)

Chunks = AsyncGenerator[Chunk]

_BACKLOG = 10_000
"""The chunks that a reader may fall behind its run. Then its stream ends, and it can resume."""

_REFUSAL_SECONDS = 5
"""How long the response to a new run waits for a first chunk, so that a refusal gets a status."""


def event_stream(chunks: Chunks) -> EventSourceResponse:
    return EventSourceResponse(_events(chunks), send_timeout=60)


async def _events(chunks: Chunks) -> AsyncGenerator[ServerSentEvent]:
    yield ServerSentEvent(retry=1000)
    try:
        async with aclosing(chunks):
            async for chunk in chunks:
                version = str(chunk.version) if chunk.version else None
                yield ServerSentEvent(chunk.model_dump_json(), id=version)
    except GoalLoopError as error:
        yield ServerSentEvent(problem_of(error).model_dump_json(), event="problem")


class DetachedRuns:
    """Each run is a task of its own, which no reader can slow down or stop."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self, run: Chunks) -> Chunks:
        """A copy of the run's chunks. Raises what keeps the run from starting."""
        relay = _Relay()
        task = asyncio.create_task(relay.drain(run))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        with suppress(TimeoutError):
            async with asyncio.timeout(_REFUSAL_SECONDS):
                await relay.stirred.wait()
        if relay.refusal:
            raise relay.refusal
        return relay.read()

    @asynccontextmanager
    async def lifespan(self, _app: object) -> AsyncGenerator[None]:
        try:
            yield
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)


class _Relay:
    def __init__(self) -> None:
        self.stirred = asyncio.Event()
        self.refusal: Exception | None = None
        self._queue: asyncio.Queue[Chunk | Exception | None] = asyncio.Queue()
        self._has_reader = True

    async def drain(self, run: Chunks) -> None:
        try:
            async with aclosing(run):
                async for chunk in run:
                    self._offer(chunk)
        except Exception as error:
            if self.stirred.is_set():
                logger.error("A run failed: %s", describe(error))
            else:
                self.refusal = error
            self._offer(error)
        finally:
            self._offer(None)

    async def read(self) -> Chunks:
        try:
            while item := await self._queue.get():
                if isinstance(item, Exception):
                    raise item
                yield item
        finally:
            self._has_reader = False

    def _offer(self, item: Chunk | Exception | None) -> None:
        self.stirred.set()
        if self._has_reader:
            self._has_reader = self._queue.qsize() < _BACKLOG
            self._queue.put_nowait(item if self._has_reader else None)
