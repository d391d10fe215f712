"""Tells runs, watchers and workers when threads change, whichever process wrote."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, asynccontextmanager

from ..domain.errors import StoreError
from .ports.store import EventStore

logger = logging.getLogger(__name__)
Listener = Callable[[int], None]


class Changes:
    """One feed from the store serves all listeners, and runs only while there are any."""

    def __init__(self, store: EventStore) -> None:
        self._store = store
        self._listeners: dict[str | None, list[Listener]] = {}
        self._feed: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def listen(self, thread_id: str | None, listener: Listener) -> AsyncGenerator[None]:
        """Calls `listener` with each new version of the thread, or with `None` of any thread."""
        self._listeners.setdefault(thread_id, []).append(listener)
        try:
            if self._feed is None or self._feed.done():
                position, _ = await self._store.changed(None)
                if self._feed is None or self._feed.done():
                    self._feed = asyncio.create_task(self._relay(position))
            yield
        finally:
            self._listeners[thread_id].remove(listener)
            if not self._listeners[thread_id]:
                del self._listeners[thread_id]

    def announce(self, thread_id: str, version: int) -> None:
        for listener in (*self._listeners.get(thread_id, ()), *self._listeners.get(None, ())):
            listener(version)

    async def close(self) -> None:
        if (feed := self._feed) and not feed.done():
            feed.cancel()
            await asyncio.wait([feed])

    async def _relay(self, position: int) -> None:
        while self._listeners:
            try:
                async with aclosing(self._store.wakeups()) as wakeups:
                    async for _ in wakeups:
                        if not self._listeners:
                            break
                        position, versions = await self._store.changed(position)
                        for thread_id, version in versions.items():
                            self.announce(thread_id, version)
            except StoreError as error:
                logger.warning("Cannot follow the store, trying again: %s", error)
                await asyncio.sleep(0.5)
