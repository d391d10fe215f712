"""`watch`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Annotated

from typer import Option

from ....application.chunks import StoredChunk
from ....application.objectives import Objectives
from .. import flags
from ..narrator import tell_state
from ..screens import screen
from ..stores import objective_of, objectives_in
from ..terminal import remark

_LAST_CHUNK_SECONDS = 2


async def watch(
    thread: flags.Thread,
    after: Annotated[int, Option(metavar="VERSION", help="Leave out what came up to here.")] = 0,
    store: flags.Store = None,
    as_json: flags.Json = False,
) -> None:
    """Replay a goal, then follow it until it is done or cleared."""
    async with objectives_in(store) as objectives:
        await objective_of(objectives, thread)
        chunks = objectives.watch(thread_id=thread)
        async with screen(objectives, thread, as_json) as show, aclosing(chunks):
            async for chunk in _to_the_end(chunks, objectives, thread):
                if chunk.version > after:
                    show(chunk)
                    if chunk.type == "finish" and chunk.payload.objective and not as_json:
                        tell_state(chunk.payload.objective)
    if chunk.type == "objective" and chunk.payload is None:
        remark("The objective was cleared.")
    elif chunk.type == "objective" and chunk.payload and not as_json:
        tell_state(chunk.payload)


async def _to_the_end(
    chunks: AsyncIterator[StoredChunk], objectives: Objectives, thread: str
) -> AsyncIterator[StoredChunk]:
    """A replay also passes the ends of the thread's earlier objectives."""
    async for chunk in chunks:
        yield chunk
        if chunk.type != "objective" or (chunk.payload and chunk.payload.status != "done"):
            continue
        current = await objectives.get_objective(thread_id=thread)
        if current is None and chunk.payload is None:
            return
        if current and chunk.payload and current.id == chunk.payload.id:
            with suppress(TimeoutError):  # a run that was killed here has no `finish`
                yield await asyncio.wait_for(anext(chunks), _LAST_CHUNK_SECONDS)
            return
