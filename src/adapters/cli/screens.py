"""Where a run's chunks go: to a live view, to plain lines, or to JSON lines."""

from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from ...application.chunks import Chunk
from ...application.objectives import Objectives
from .narrator import Narrator
from .terminal import is_live, say_json
lazy from .live import live_view

Show = Callable[[Chunk], None]


def screen(
    objectives: Objectives, thread: str, as_json: bool, *, running: bool = False
) -> AbstractAsyncContextManager[Show]:
    """`running` says that a run is under way even before its first chunk."""
    if as_json:
        return _json_lines()
    if not is_live():
        return _plain_lines()
    return live_view(objectives, thread, running)


@asynccontextmanager
async def _json_lines() -> AsyncGenerator[Show]:
    yield say_json


@asynccontextmanager
async def _plain_lines() -> AsyncGenerator[Show]:
    narrator = Narrator()
    try:
        yield narrator.tell
    finally:
        narrator.finish_reply()
