from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable


class Record(NamedTuple):
    """One stored event. `position` orders the events of all threads as they were committed."""

    thread_id: str
    version: int
    topic: str
    data: bytes
    position: int | None = None


class Row(NamedTuple):
    """A thread's folded `state`, and the columns to find it by. `due_at` is in epoch seconds."""

    thread_id: str
    version: int
    resource_id: str | None
    agent_id: str | None
    status: str | None
    due_at: float | None
    state: bytes


class Lease(NamedTuple):
    """Holds a thread for `seconds` on the store's clock. Zero seconds releases it."""

    run_id: str
    seconds: float


class Commit(NamedTuple):
    """Stored whole or not at all. `keys` are idempotency keys to remember.

    With no `records`, it changes neither the row nor the lease.
    """

    row: Row
    records: Sequence[Record]
    keys: Sequence[str] = ()
    lease: Lease | None = None

    @property
    def expected(self) -> int:
        return self.row.version - len(self.records)


class ConflictError(Exception):
    """The thread is not at the expected version. `missed` are the records past that one."""

    def __init__(self, missed: Sequence[Record]) -> None:
        self.missed = missed


@runtime_checkable
class EventStore(Protocol):
    """Raises `StoreError` when it cannot do its work. It opens at first use, also after `close`."""

    async def open(self) -> None: ...

    async def close(self) -> None: ...

    async def append(self, commit: Commit) -> None:
        """Durable on return. Raises `ConflictError`, or `ThreadBusyError` for a held lease."""

    async def load(self, thread_id: str) -> bytes | None:
        """The `state` of the thread's row."""

    async def read(self, thread_id: str, after: int, limit: int) -> Sequence[Record]: ...

    async def has_key(self, thread_id: str, key: str) -> bool: ...

    async def page(
        self, statuses: Sequence[str], resource_id: str | None, before: int | None, limit: int
    ) -> Sequence[tuple[int, bytes]]:
        """Each row's number and state, newest thread first. With no `statuses`, every thread."""

    async def follow(self, after: int, limit: int) -> Sequence[Record]: ...

    async def changed(self, after: int | None) -> tuple[int, Mapping[str, int]]:
        """The last position, and the version of each thread written past position `after`."""

    def wakeups(self) -> AsyncGenerator[None]:
        """Yields at once, and then whenever something may have been stored."""

    async def renew(self, runs: Mapping[str, str], seconds: float) -> None:
        """Extends the leases that these runs still hold. `runs` maps run ids to thread ids."""

    async def reserve(self, agent_id: str, now: float, limit: int, seconds: float) -> Sequence[str]:
        """Due threads that nobody holds, hidden from others for `seconds` or until written."""

    async def thread_ids(self, after: str, limit: int) -> Sequence[str]:
        """The threads that have records, in a stable order."""

    async def rewrite(self, row: Row) -> None:
        """Replaces a row, unless the thread's records have moved past it."""

    async def erase(self, commit: Commit, blank: Callable[[Record], Record]) -> None:
        """Blanks every earlier record, frees the lease, appends, and leaves no copy behind."""
