"""Carries chunks from a run to its reader, and holds the run back to the reader's pace."""

import asyncio
from collections.abc import Generator
from contextlib import contextmanager
from time import perf_counter

from .chunks import Chunk, TextDeltaChunk, TextPayload

_QUICKER_THAN_ANY_WRITE = 0.0001


class Outbox:
    """With no reader, it drops what it is given."""

    def __init__(self, *, has_reader: bool) -> None:
        self.has_reader = has_reader
        self.chunks: list[Chunk | str] = []
        self.lent = False
        self.filled = asyncio.Event()
        self._reader_dwelt = False
        self._drained = asyncio.Event()
        self._drained.set()

    @property
    def ahead_of_reader(self) -> bool:
        return not self._drained.is_set()

    def put(self, chunk: Chunk) -> None:
        if self.has_reader:
            self.chunks.append(chunk)
            self.filled.set()
            if chunk.version is not None:
                self._drained.clear()

    def write(self, text: str) -> None:
        """Text becomes a chunk only as it is read: thousands of waiting ones slow the collector."""
        if self.has_reader and text:
            self.chunks.append(text)
            self.filled.set()

    async def wait_for_reader(self) -> bool:
        """Returns whether the reader took long enough to have changed the thread meanwhile."""
        await self._drained.wait()
        dwelt, self._reader_dwelt = self._reader_dwelt, False
        return dwelt

    @contextmanager
    def lend(self) -> Generator[list[Chunk]]:
        """The chunks so far. They count as read when the block ends."""
        batch = [
            TextDeltaChunk(payload=TextPayload(text=each)) if isinstance(each, str) else each
            for each in self.chunks
        ]
        self.chunks = []
        self.filled.clear()
        self.lent, since = True, perf_counter()
        yield batch
        self.lent = False
        self._reader_dwelt |= perf_counter() - since > _QUICKER_THAN_ANY_WRITE
        if not self.chunks:
            self._drained.set()

    def abandon(self) -> None:
        self.has_reader = False
        self.chunks = []
        self._drained.set()
