"""The `EventStore` port in SQL that SQLite and PostgreSQL share."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from itertools import batched
from pathlib import Path
from typing import Any, Self

from ...application.ports.store import Commit, Record, Row
from . import commits
from .access import LARGEST_BATCH, Inline, Threaded
from .database import Database, as_bytes, marks, record_of


class SqlStore:
    """`location` is a SQLite file's absolute path, `":memory:"`, or a URL with its password."""

    def __init__(
        self,
        location: Path | str,
        access: Inline | Threaded,
        wakeups: Callable[[], AsyncGenerator[None]],
    ) -> None:
        self.location = location
        self._access = access
        self._wakeups = wakeups

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def open(self) -> None:
        await self._access.run(lambda _: None)

    async def close(self) -> None:
        await asyncio.to_thread(self._access.disconnect)

    async def append(self, commit: Commit) -> None:
        await self._access.commit(commit)

    async def load(self, thread_id: str) -> bytes | None:
        rows = await self._sql("SELECT state FROM {schema}threads WHERE thread_id = ?", thread_id)
        return as_bytes(rows[0]["state"]) if rows else None

    async def read(self, thread_id: str, after: int, limit: int) -> Sequence[Record]:
        return await self._access.run(lambda db: commits.read(db, thread_id, after, limit))

    async def has_key(self, thread_id: str, key: str) -> bool:
        statement = "SELECT 1 FROM {schema}keys WHERE thread_id = ? AND key = ?"
        return bool(await self._sql(statement, thread_id, key))

    async def page(
        self, statuses: Sequence[str], resource_id: str | None, before: int | None, limit: int
    ) -> Sequence[tuple[int, bytes]]:
        # An index holds each status in page order, so take a page of each and merge them.
        newest = "ORDER BY number DESC LIMIT ?"
        pages, values = [], list[object]()
        for status in [*statuses] or (None,):
            wanted = {"number <": before or 2**62, "status =": status, "resource_id =": resource_id}
            wanted = {test: value for test, value in wanted.items() if value is not None}
            where = " AND ".join(f"{test} ?" for test in wanted)
            page = f"SELECT number, state FROM {{schema}}threads WHERE {where} {newest}"
            pages.append(f"SELECT * FROM ({page}) AS page")
            values += [*wanted.values(), limit]
        rows = await self._sql(f"{' UNION ALL '.join(pages)} {newest}", *values, limit)
        return [(row["number"], as_bytes(row["state"])) for row in rows]

    async def follow(self, after: int, limit: int) -> Sequence[Record]:
        found = await self._access.run(
            lambda db: db.recorder.select_notifications(after + 1, limit)
        )
        return [record_of(each, each.id) for each in found]

    async def changed(self, after: int | None) -> tuple[int, Mapping[str, int]]:
        if after is None:
            return await self._access.run(lambda db: db.recorder.max_notification_id()) or 0, {}
        rows = await self._sql(
            "SELECT {position} AS at, originator_id, originator_version FROM {schema}events"
            " WHERE {position} > ? ORDER BY {position}",
            after,
        )
        versions = {row["originator_id"]: row["originator_version"] for row in rows}
        return rows[-1]["at"] if rows else after, versions

    def wakeups(self) -> AsyncGenerator[None]:
        return self._wakeups()

    async def renew(self, runs: Mapping[str, str], seconds: float) -> None:
        def job(database: Database) -> None:
            with database.writing() as transaction:
                for some in batched(runs, LARGEST_BATCH, strict=False):
                    transaction.sql(
                        "UPDATE {schema}threads SET lease_until = {now} + ? WHERE thread_id IN"
                        f" ({marks(len(some))}) AND lease_run IN ({marks(len(some))})",
                        *(seconds, *(runs[run_id] for run_id in some), *some),
                    )

        await self._access.run(job, write=True)

    async def reserve(self, agent_id: str, now: float, limit: int, seconds: float) -> Sequence[str]:
        due = (
            "SELECT number FROM {schema}threads WHERE agent_id = ? AND due_at <= ?"
            " AND lease_until <= {now} AND reserved_until <= {now} ORDER BY due_at LIMIT ?"
        )
        if not await self._sql(due, agent_id, now, 1):  # an idle worker takes no write lock
            return []
        rows = await self._sql(
            f"WITH due AS MATERIALIZED ({due} {{skip_locked}})"
            " UPDATE {schema}threads SET reserved_until = {now} + ?"
            " WHERE number IN (SELECT number FROM due) RETURNING thread_id",
            *(agent_id, now, limit, seconds),
            write=True,
        )
        return [row["thread_id"] for row in rows]

    async def thread_ids(self, after: str, limit: int) -> Sequence[str]:
        rows = await self._sql(
            "SELECT originator_id FROM {schema}events WHERE originator_id > ?"
            " AND originator_version = 1 ORDER BY originator_id LIMIT ?",
            *(after, limit),
        )
        return [row["originator_id"] for row in rows]

    async def rewrite(self, row: Row) -> None:
        await self._access.run(lambda db: commits.rewrite(db, row), write=True)

    async def erase(self, commit: Commit, blank: Callable[[Record], Record]) -> None:
        await self._access.run(lambda db: commits.erase(db, commit, blank), write=True)

    async def _sql(self, statement: str, *values: object, write: bool = False) -> list[Any]:
        return await self._access.run(lambda db: db.sql(statement, *values), write=write)
