"""Writes events and their threads' rows in one transaction."""

from collections.abc import Callable, Sequence
from itertools import batched, chain
from typing import NamedTuple

from ...application.ports.store import Commit, ConflictError, Lease, Record, Row
from ...domain.errors import ThreadBusyError
from .database import Database, Transaction, as_bytes, marks, record_of

_ERASED_AT_ONCE = 250
_INSERTED_AT_ONCE = 1000


class _Head(NamedTuple):
    """Where a thread stands, and who holds it."""

    version: int = 0
    lease_run: str | None = None
    lease_until: float = 0


def commit_together(database: Database, commits: Sequence[Commit]) -> list[Exception | None]:
    """Why each commit was refused, if it was. One refusal does not hold up the others."""
    with database.writing() as transaction:
        now, heads = _heads(transaction, [commit.row.thread_id for commit in commits])
        refusals = [_admit(commit, heads, now) for commit in commits]
        accepted = [commit for commit, why in zip(commits, refusals, strict=True) if not why]
        _write(transaction, accepted, heads)
    for commit, refusal in zip(commits, refusals, strict=True):
        if isinstance(refusal, ConflictError):
            refusal.missed = read(database, commit.row.thread_id, commit.expected, None)
    return refusals


def erase(database: Database, commit: Commit, blank: Callable[[Record], Record]) -> None:
    thread_id = commit.row.thread_id
    with database.writing() as transaction:
        _, heads = _heads(transaction, [thread_id])
        if not (stale := heads[thread_id].version != commit.expected):
            for after in range(0, commit.expected, _ERASED_AT_ONCE):
                _blank_page(transaction, thread_id, after, blank)
            _write(transaction, [commit], {thread_id: _Head()})
    if stale:
        raise ConflictError(read(database, thread_id, commit.expected, None))
    database.scrub()


def rewrite(database: Database, row: Row) -> None:
    with database.writing() as transaction:
        if not transaction.sql(
            "SELECT 1 FROM {schema}events WHERE originator_id = ? AND originator_version > ?",
            *(row.thread_id, row.version),
        ):
            _save_rows(transaction, [row], _heads(transaction, [row.thread_id])[1])
            transaction.sql(
                "UPDATE {schema}threads SET resource_id = ? WHERE thread_id = ?",
                *(row.resource_id, row.thread_id),
            )


def read(database: Database, thread_id: str, after: int, limit: int | None) -> list[Record]:
    stored = database.recorder.select_events(thread_id, gt=after, limit=limit)
    return [record_of(each) for each in stored]


def _heads(transaction: Transaction, thread_ids: Sequence[str]) -> tuple[float, dict[str, _Head]]:
    """The store's clock and the threads' heads, which no other writer can move meanwhile."""
    rows = transaction.sql(
        f"SELECT now, thread_id, {', '.join(_Head._fields)} FROM (SELECT {{now}} AS now) AS clock"
        f" LEFT JOIN {{schema}}threads ON thread_id IN ({marks(len(thread_ids))})",
        *thread_ids,
    )
    found = {
        row["thread_id"]: _Head(row["version"], row["lease_run"], row["lease_until"])
        for row in rows
    }
    return rows[0]["now"], {thread_id: found.get(thread_id, _Head()) for thread_id in thread_ids}


def _admit(commit: Commit, heads: dict[str, _Head], now: float) -> Exception | None:
    """Moves the thread's head past the commit, or returns why it may not."""
    thread_id, lease = commit.row.thread_id, commit.lease
    head = heads[thread_id]
    if head.version != commit.expected:
        return ConflictError(())
    if lease and head.lease_run != lease.run_id and (left := head.lease_until - now) > 0:
        return ThreadBusyError(
            f"Another run holds thread {thread_id!r}. Send it a message, or try again "
            f"in {left:.1f} s.",
            retry_after=left,
        )
    if commit.records:
        heads[thread_id] = _leased(head, lease, now)._replace(version=commit.row.version)
    return None


def _leased(head: _Head, lease: Lease | None, now: float) -> _Head:
    if lease is None:
        return head
    if lease.seconds:
        return _Head(head.version, lease.run_id, now + lease.seconds)
    return _Head(head.version) if head.lease_run == lease.run_id else head


def _write(transaction: Transaction, commits: Sequence[Commit], heads: dict[str, _Head]) -> None:
    if records := [record for commit in commits for record in commit.records]:
        latest = {commit.row.thread_id: commit.row for commit in commits if commit.records}
        _save_rows(transaction, list(latest.values()), heads)
        events = "events (originator_id, originator_version, topic, state)"
        _insert(transaction, events, [record[:4] for record in records])
        transaction.announce()
    keys = [(commit.row.thread_id, key) for commit in commits for key in commit.keys]
    _insert(transaction, "keys", keys, "ON CONFLICT DO NOTHING")


def _save_rows(transaction: Transaction, rows: Sequence[Row], heads: dict[str, _Head]) -> None:
    _insert(
        transaction,
        f"threads ({', '.join(Row._fields)}, lease_run, lease_until)",
        [(*row, *heads[row.thread_id][1:]) for row in rows],
        "ON CONFLICT (thread_id) DO UPDATE SET version = excluded.version,"
        " agent_id = excluded.agent_id, status = excluded.status, due_at = excluded.due_at,"
        " state = excluded.state, lease_run = excluded.lease_run,"
        " lease_until = excluded.lease_until, reserved_until = 0",
    )


def _insert(
    transaction: Transaction, into: str, rows: Sequence[Sequence[object]], otherwise: str = ""
) -> None:
    """Many rows to a statement: each statement gives up the GIL, and then waits to get it back."""
    for some in batched(rows, _INSERTED_AT_ONCE, strict=False):
        values = marks(len(some), f"({marks(len(some[0]))})")
        transaction.sql(
            f"INSERT INTO {{schema}}{into} VALUES {values} {otherwise}", *chain.from_iterable(some)
        )


def _blank_page(
    transaction: Transaction, thread_id: str, after: int, blank: Callable[[Record], Record]
) -> None:
    for row in transaction.sql(
        "SELECT originator_version, topic, state FROM {schema}events"
        " WHERE originator_id = ? AND originator_version BETWEEN ? AND ?",
        *(thread_id, after + 1, after + _ERASED_AT_ONCE),
    ):
        data = as_bytes(row["state"])
        stub = blank(Record(thread_id, row["originator_version"], row["topic"], data))
        transaction.sql(
            "UPDATE {schema}events SET topic = ?, state = ?"
            " WHERE originator_id = ? AND originator_version = ?",
            *(stub.topic, stub.data, thread_id, stub.version),
        )
