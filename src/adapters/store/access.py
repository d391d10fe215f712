"""Gets synchronous database work off the event loop, and commits concurrent appends together."""

import asyncio
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from weakref import WeakSet

from ...application.ports.store import Commit
from .commits import commit_together
from .database import Database

LARGEST_BATCH = 500
_HEAVIEST_BATCH = 16 * 2**20
Waiting = tuple[Commit, asyncio.Future[None]]


class Inline:
    """For a database in memory, which never blocks and lives as long as its one connection."""

    def __init__(self, connect: Callable[[], Database]) -> None:
        self.lock = threading.RLock()
        self._database = connect()
        _open.add(self)

    async def run[T](self, job: Callable[[Database], T], *, write: bool = False) -> T:
        with self.lock:
            result = self._database.attempt(job)
        if write:
            await asyncio.sleep(0)
        return result

    async def commit(self, commit: Commit) -> None:
        with self.lock:
            (refusal,) = self._database.attempt(lambda db: commit_together(db, [commit]))
        if refusal:
            raise refusal
        await asyncio.sleep(0)

    def disconnect(self) -> None:
        pass

    def forget_parent(self) -> None:
        self.lock = threading.RLock()


class Threaded:
    """One thread writes and a few read. It belongs to no event loop, so several can share it."""

    def __init__(self, connect: Callable[[], Database], readers: int) -> None:
        self._connect = connect
        self._readers = readers
        self._database: Database | None = None
        self._pools: dict[bool, ThreadPoolExecutor] = {}
        self.forget_parent()
        _open.add(self)

    async def run[T](self, job: Callable[[Database], T], *, write: bool = False) -> T:
        return await asyncio.wrap_future(self._submit(lambda: self._attempt(job), write))

    async def commit(self, commit: Commit) -> None:
        outcome = asyncio.get_running_loop().create_future()
        with self._queueing:
            self._waiting.append((commit, outcome))
            first = len(self._waiting) == 1
        if first:
            self._submit(self._commit_waiting, write=True)
        await outcome

    def disconnect(self) -> None:
        """Finishes the work in hand. The next job connects again."""
        with self.lock:
            while self._pools:
                self._pools.popitem()[1].shutdown()
            if self._database:
                self._database.close()
                self._database = None

    def forget_parent(self) -> None:
        self.lock = threading.RLock()
        self._connecting = threading.Lock()
        self._queueing = threading.Lock()
        self._waiting: list[Waiting] = []

    def _submit[T](self, work: Callable[[], T], write: bool) -> Future[T]:
        with self.lock:
            if write not in self._pools:
                self._pools[write] = ThreadPoolExecutor(1 if write else self._readers, "goalloop")
            return self._pools[write].submit(work)

    def _attempt[T](self, job: Callable[[Database], T]) -> T:
        with self._connecting:
            self._database = self._database or self._connect()
        return self._database.attempt(job)

    def _commit_waiting(self) -> None:
        with self._queueing:
            waiting, self._waiting = self._waiting, []
        for batch in _batches(waiting):
            self._commit_batch(batch)

    def _commit_batch(self, batch: Sequence[Waiting]) -> None:
        commits = [commit for commit, _ in batch]
        try:
            refusals = self._attempt(lambda database: commit_together(database, commits))
        except Exception as error:
            refusals = [error] * len(batch)
        by_loop = defaultdict(list)
        for (_, outcome), refusal in zip(batch, refusals, strict=True):
            by_loop[outcome.get_loop()].append((outcome, refusal))
        for loop, outcomes in by_loop.items():
            with suppress(RuntimeError):  # the loop has closed, so nobody is waiting
                loop.call_soon_threadsafe(_settle, outcomes)


def _batches(waiting: Sequence[Waiting]) -> Iterator[list[Waiting]]:
    """Bounded in bytes too, so that a huge commit fails alone and no batch hogs the lock."""
    batch: list[Waiting] = []
    weight = 0
    for commit, outcome in waiting:
        size = len(commit.row.state) + sum(len(record.data) for record in commit.records)
        if batch and (len(batch) == LARGEST_BATCH or weight + size > _HEAVIEST_BATCH):
            yield batch
            batch, weight = [], 0
        batch.append((commit, outcome))
        weight += size
    if batch:
        yield batch


def _settle(outcomes: Sequence[tuple[asyncio.Future[None], Exception | None]]) -> None:
    for outcome, refusal in outcomes:
        if outcome.cancelled():
            continue
        if refusal:
            outcome.set_exception(refusal)
        else:
            outcome.set_result(None)


# A SQLite connection that crosses a fork corrupts the file's locking, even if the child never uses
# it. So every store disconnects before a fork, and both sides connect again when they need to.
_open: WeakSet[Inline | Threaded] = WeakSet()
_forking = threading.local()


def _before_fork() -> None:
    _forking.held = list(_open)
    for access in sorted(_forking.held, key=id):
        access.lock.acquire()
        access.disconnect()


def _in_parent() -> None:
    while _forking.held:
        _forking.held.pop().lock.release()


def _in_child() -> None:
    while _forking.held:
        _forking.held.pop().forget_parent()


os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
