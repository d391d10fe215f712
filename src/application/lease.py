"""Keeps the leases of an agent's runs alive, with one write for all of them."""

import asyncio
import logging
from collections.abc import Generator
from contextlib import contextmanager

from ..domain.errors import StoreError
from .ports.store import EventStore

logger = logging.getLogger(__name__)


class Leases:
    def __init__(self, store: EventStore, seconds: float) -> None:
        self.seconds = seconds
        self._store = store
        self._held: dict[str, str] = {}
        self._renewing: asyncio.Task[None] | None = None

    @contextmanager
    def hold(self, run_id: str, thread_id: str) -> Generator[None]:
        self._held[run_id] = thread_id
        self._renewing = self._renewing or asyncio.create_task(self._renew())
        try:
            yield
        finally:
            del self._held[run_id]
            if not self._held:
                self._renewing.cancel()
                self._renewing = None

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(self.seconds / 3)
            try:
                await self._store.renew(dict(self._held), self.seconds)
            except StoreError as error:
                logger.warning("Cannot renew leases: %s", error)
