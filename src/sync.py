"""`SyncAgent`: `Agent` for code with no event loop of its own to use."""

import asyncio
import os
import sys
import threading
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable, Iterator
from contextlib import suppress
from functools import partial, wraps
from typing import Any, Concatenate, Self

from .agent import Agent
from .domain.errors import GoalLoopError

_CLOSED = "The agent was closed during this call."


class _Loop:
    """An agent on an event loop in a thread of its own. The agent closes when the loop stops."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self._loop = asyncio.new_event_loop()
        self._stop = asyncio.Event()
        self._stopping = False
        self._lock = threading.RLock()
        self._thread = threading.Thread(target=self._serve, name="goalloop", daemon=True)
        self._thread.start()

    @property
    def serving(self) -> bool:
        """False in a forked child and while Python exits, where the thread is gone."""
        return self._thread.is_alive() and not self._stopping and not sys.is_finalizing()

    def call[T](self, work: Callable[[], Awaitable[T]]) -> T:
        """An interrupt, such as Ctrl-C, cancels the work and waits while a run frees its thread."""
        self._refuse_own_thread()
        tasks: list[asyncio.Future[T]] = []
        done = threading.Event()

        async def perform() -> T:
            return await work()

        def start() -> None:
            tasks.append(asyncio.create_task(perform()))
            tasks[0].add_done_callback(lambda _: done.set())

        if not self._schedule(start):
            raise GoalLoopError(_CLOSED)
        try:
            done.wait()
        except BaseException:
            self._schedule(lambda: tasks[0].cancel())
            done.wait()
            raise
        if tasks[0].cancelled():
            raise GoalLoopError(_CLOSED)
        return tasks[0].result()

    def stop(self) -> None:
        self._schedule(self._stop.set, last=True)

    def close(self) -> None:
        self._refuse_own_thread()
        self.stop()
        self._thread.join()

    def _schedule(self, callback: Callable[[], object], *, last: bool = False) -> bool:
        if not self.serving:  # after a fork, the lock may be held for ever
            return False
        with self._lock:
            if accepted := not self._stopping:
                self._stopping = last
                self._loop.call_soon_threadsafe(callback)
            return accepted

    def _serve(self) -> None:
        async def serve() -> None:
            await self._stop.wait()
            await self.agent.close()

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(serve())

    def _refuse_own_thread(self) -> None:
        if threading.current_thread() is self._thread:
            raise GoalLoopError(
                "An async tool or judge cannot call its own SyncAgent, which would wait for "
                "itself. Make it a plain function."
            )


class _Process:
    """One process's agent, and its loop while it is open."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.loop: _Loop | None = None
        self.lock = threading.Lock()


def _blocking[**P, T](
    method: Callable[Concatenate[Agent, P], Awaitable[T]],
) -> Callable[Concatenate[SyncAgent, P], T]:
    @wraps(method)
    def blocking(self: SyncAgent, /, *args: P.args, **kwargs: P.kwargs) -> T:
        loop = self._open()
        return loop.call(lambda: method(loop.agent, *args, **kwargs))

    return blocking


def _iterating[**P, T, Batch](
    method: Callable[Concatenate[Agent, P], AsyncGenerator[Batch]],
    unpack: Callable[[Batch], Iterable[T]],
) -> Callable[Concatenate[SyncAgent, P], Generator[T]]:
    """Each item of `method` costs a trip to the loop's thread, however many chunks it holds."""

    def iterating(self: SyncAgent, /, *args: P.args, **kwargs: P.kwargs) -> Generator[T]:
        loop = self._open()
        batches = method(loop.agent, *args, **kwargs)
        try:
            while (batch := loop.call(lambda: anext(batches, None))) is not None:
                yield from unpack(batch)
        finally:
            with suppress(GoalLoopError):  # a loop closes the generators that it is left with
                loop.call(batches.aclose)

    iterating.__doc__ = method.__doc__
    return iterating


class SyncAgent:
    """Takes the arguments of `Agent`. It opens at first use, and again after a fork or `close`."""

    def __init__(self, *args: Any, **settings: Any) -> None:
        if isinstance(tools := settings.get("tools"), Iterator):
            settings["tools"] = list(tools)  # a forked process reads them again
        self._new_agent = partial(Agent, *args, **settings)
        agent = self._new_agent()
        self.id, self.name = agent.id, agent.name
        # A child keeps its parent's entry, because collecting it would close sockets of both.
        self._processes = {os.getpid(): _Process(agent)}
        weakref.finalize(self, _abandon, self._processes).atexit = False

    set_objective = _blocking(Agent.set_objective)
    get_objective = _blocking(Agent.get_objective)
    update_objective_options = _blocking(Agent.update_objective_options)
    pause_objective = _blocking(Agent.pause_objective)
    resume_objective = _blocking(Agent.resume_objective)
    clear_objective = _blocking(Agent.clear_objective)
    list_objectives = _blocking(Agent.list_objectives)
    send_message = _blocking(Agent.send_message)
    approve = _blocking(Agent.approve)
    decline = _blocking(Agent.decline)
    run = _blocking(Agent.run)
    stream = _iterating(Agent.stream_batches, lambda batch: batch)
    watch = _iterating(Agent.watch, lambda chunk: [chunk])

    def __enter__(self) -> Self:
        loop = self._open()
        try:
            loop.call(loop.agent.__aenter__)
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancels the runs in progress, and frees their threads."""
        process = self._process()
        if loop := process.loop:
            loop.close()

    def _process(self) -> _Process:
        pid = os.getpid()
        if pid not in self._processes:
            self._processes.setdefault(pid, _Process(self._new_agent()))
        return self._processes[pid]

    def _open(self) -> _Loop:
        process = self._process()
        with process.lock:
            if process.loop and not process.loop.serving:
                process.loop.close()  # an agent must have left one loop before it enters the next
                process.loop = None
            process.loop = process.loop or _Loop(process.agent)
            return process.loop


def _abandon(processes: dict[int, _Process]) -> None:
    for process in processes.values():
        if process.loop:
            process.loop.stop()
