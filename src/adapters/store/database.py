"""What the SQL store needs of a database, and the tables that it keeps there."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

lazy from eventsourcing.persistence import ApplicationRecorder, StoredEvent

from ...application.ports.store import Record
from ...domain.errors import StoreError

FORMAT = 1

TABLES = (
    """CREATE TABLE {schema}threads (
        number {serial} PRIMARY KEY,
        thread_id TEXT NOT NULL UNIQUE,
        version BIGINT NOT NULL,
        resource_id TEXT,
        agent_id TEXT,
        status TEXT,
        due_at DOUBLE PRECISION,
        lease_run TEXT,
        lease_until DOUBLE PRECISION NOT NULL DEFAULT 0,
        reserved_until DOUBLE PRECISION NOT NULL DEFAULT 0,
        state {bytes} NOT NULL)""",
    "CREATE INDEX threads_by_status ON {schema}threads (status, number)",
    "CREATE INDEX threads_by_owner ON {schema}threads (resource_id, number)"
    " WHERE resource_id IS NOT NULL",
    "CREATE INDEX threads_by_owner_and_status ON {schema}threads (resource_id, status, number)"
    " WHERE resource_id IS NOT NULL",
    "CREATE INDEX threads_due ON {schema}threads (agent_id, due_at) WHERE due_at IS NOT NULL",
    "CREATE TABLE {schema}keys (thread_id TEXT, key TEXT, PRIMARY KEY (thread_id, key))",
)


class Transaction(Protocol):
    def sql(self, statement: str, *values: object) -> list[Any]: ...

    def announce(self) -> None:
        """Wakes the listeners in other processes, once this commits."""


class Database(Protocol):
    """Statements take `?` for values, and `{schema}`, `{now}`, `{position}` and `{skip_locked}`."""

    @property
    def recorder(self) -> ApplicationRecorder: ...

    def attempt[T](self, job: Callable[[Database], T]) -> T:
        """Does the job, again if the connection drops, and raises `StoreError` if it cannot."""

    def sql(self, statement: str, *values: object) -> list[Any]: ...

    def writing(self) -> AbstractContextManager[Transaction]:
        """A transaction that excludes all other writers, so positions are in commit order."""

    def scrub(self) -> None:
        """Removes what overwritten rows have left in the database's own files."""

    def close(self) -> None: ...


def marks(count: int, each: str = "?") -> str:
    return ",".join([each] * count)


def record_of(stored: StoredEvent, position: int | None = None) -> Record:
    thread_id, data = str(stored.originator_id), as_bytes(stored.state)
    return Record(thread_id, stored.originator_version, stored.topic or "", data, position)


def as_bytes(column: object) -> bytes:
    """SQLite has a character for each byte. An edit by hand can leave any value, and must show."""
    if isinstance(column, bytes):
        return column
    return str(column).encode("latin-1", "xmlcharrefreplace")


def require_format(found: int, where: str) -> None:
    if found != FORMAT:
        raise StoreError(
            f"{where} has storage format {found}, from a newer goalloop; "
            f"this one reads format {FORMAT}. Upgrade goalloop."
        )
