"""Calling users' functions, sync or async."""

import asyncio
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

lazy from anyio import CapacityLimiter, to_thread


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A sync function runs in a thread of its own, which a cancelled call leaves behind."""
    bound = partial(function, *args, **kwargs)
    try:
        result = bound() if is_async(function) else await _in_thread(bound)
        return await result if inspect.isawaitable(result) else result
    except (asyncio.CancelledError, SystemExit) as error:
        if isinstance(error, asyncio.CancelledError) and being_cancelled():
            raise
        # The function's own exit or cancellation is its failure, and not the run's.
        raise RuntimeError(f"it ended with {error!r}") from error


def being_cancelled() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


def name_of(thing: object) -> str:
    name = getattr(thing, "name", None) or getattr(thing, "__name__", None)
    return name if isinstance(name, str) else type(thing).__name__


def is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


async def _in_thread(function: Callable[[], Any]) -> Any:
    # A shared limiter would let slow tools of one goal hold up all others.
    return await to_thread.run_sync(function, abandon_on_cancel=True, limiter=CapacityLimiter(1))
