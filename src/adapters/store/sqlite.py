"""SQLite, in a file with a write-ahead log and a sync at each commit, or in memory."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from eventsourcing.persistence import PersistenceError
from eventsourcing.sqlite import (
    SQLiteApplicationRecorder,
    SQLiteConnection,
    SQLiteConnectionPool,
    SQLiteDatastore,
)

from ...domain.errors import StoreError
from ..greps import hide_from_grep
from .database import FORMAT, TABLES, Database, require_format

APPLICATION_ID = 0x1F90A1F0  # spells no word that a search could find
LOCK_TIMEOUT = 15
_DIALECT = {
    "schema": "",
    "now": "((julianday('now') - 2440587.5) * 86400.0)",
    "position": "rowid",
    "skip_locked": "",
    "serial": "INTEGER",
    "bytes": "TEXT",
}
# The recorder's table, with its rowid declared, because VACUUM may renumber one that is not.
_EVENTS = """CREATE TABLE events (
    originator_id TEXT NOT NULL, originator_version INTEGER NOT NULL, topic TEXT, state TEXT,
    rowid INTEGER PRIMARY KEY, UNIQUE (originator_id, originator_version))"""
_ADVICE = {
    "SQLITE_BUSY": f"Another process has held its lock for {LOCK_TIMEOUT} s, and may be frozen.",
    "SQLITE_CANTOPEN": "Check that its folder exists and that you may write there.",
    "SQLITE_READONLY": "The file and its folder must be writable.",
    "SQLITE_FULL": "Free some disk space, and try again.",
    "SQLITE_IOERR": "The disk may be full or failing.",
    "SQLITE_NOTADB": "It is not a goalloop store. Choose another path.",
    "SQLITE_CORRUPT": "Restore it from a backup.",
}


async def wakeups() -> AsyncGenerator[None]:
    while True:
        yield
        await asyncio.sleep(0.1)


class Sqlite:
    def __init__(self, path: Path | None, create: bool = True) -> None:
        self._name = f"The store {path or ':memory:'}"
        self._path = path
        self._inode: int | None = None
        if path and not create and not path.exists():
            raise StoreError(f"There is no store at {path}. Check the path, or start a goal first.")
        uri = f"{path.as_uri()}?mode={'rwc' if create else 'rw'}" if path else ":memory:"
        self._datastore = SQLiteDatastore(uri, originator_id_type="text")
        self._datastore.pool = _Pool(db_name=uri, pool_size=4 if path else 1)
        self.recorder = SQLiteApplicationRecorder(self._datastore, "events")
        try:
            self.attempt(lambda _: self._prepare(create))
        except StoreError:
            self.close()
            raise
        if path:
            self._inode = _inode(path)
            hide_from_grep(path)

    def attempt[T](self, job: Callable[[Database], T]) -> T:
        if self._inode and self._inode != _inode(self._path):  # SQLite would go on with the old one
            raise StoreError(
                f"{self._name} was deleted or replaced while in use. Keep it where nothing "
                "cleans up, outside the folders that an agent works in."
            )
        try:
            return job(self)
        except (sqlite3.Error, PersistenceError) as error:
            code = getattr(error.__cause__ or error, "sqlite_errorname", "")
            advice = next((text for name, text in _ADVICE.items() if code.startswith(name)), "")
            raise StoreError(f"{self._name} failed: {error}. {advice}".strip()) from error

    def sql(self, statement: str, *values: object) -> list[Any]:
        with self._datastore.get_connection(commit=False) as connection:
            return _Session(connection).sql(statement, *values)

    @contextmanager
    def writing(self) -> Generator[_Session]:
        with self._datastore.get_connection(commit=True) as connection:
            session = _Session(connection)
            session.sql("BEGIN IMMEDIATE")
            try:
                yield session
                connection.commit()
            finally:
                connection.rollback()

    def scrub(self) -> None:
        """Moving rows between pages leaves copies that only a rewrite of the file removes."""
        self.sql("VACUUM")
        if self.sql("PRAGMA wal_checkpoint(TRUNCATE)")[0]["busy"]:
            raise StoreError(
                f"{self._name} has erased the thread, but a reader keeps the old bytes in the "
                "write-ahead log. Erase it again when that reader has finished."
            )

    def close(self) -> None:
        self._datastore.close()

    def _prepare(self, create: bool) -> None:
        if not self._is_set_up(self):
            if not create:
                raise StoreError(f"{self._name} is empty. Check the path, or start a goal first.")
            self._use_wal()
            with self.writing() as session:
                if not self._is_set_up(session):
                    for statement in (_EVENTS, *TABLES):
                        session.sql(statement)
                    session.sql(f"PRAGMA application_id = {APPLICATION_ID}")
                    session.sql(f"PRAGMA user_version = {FORMAT}")
        self._use_wal()

    def _is_set_up(self, session: Sqlite | _Session) -> bool:
        ((application, found, tables),) = session.sql(
            "SELECT *, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        )
        if application == APPLICATION_ID:
            require_format(found, self._name)
        elif application or tables:
            raise StoreError(f"{self._name} is not a goalloop store. Choose another path.")
        return bool(application)

    def _use_wal(self) -> None:
        """SQLite does not wait for the lock that this takes."""
        deadline = time.monotonic() + LOCK_TIMEOUT
        while True:
            try:
                self.sql("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)


def _inode(path: Path | None) -> int | None:
    with suppress(OSError):
        return path.stat().st_ino if path else None
    return None


class _Pool(SQLiteConnectionPool):
    """The stock pool caches one statement, and switches any file that it opens to WAL."""

    def _create_connection(self) -> SQLiteConnection:
        connection = sqlite3.connect(
            self.db_name,
            uri=True,
            timeout=LOCK_TIMEOUT,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=24,  # each size of batch is a statement, which keeps its last values
        )
        connection.row_factory = sqlite3.Row
        # A check that searches its folder must not find the objective's own words in this file.
        connection.execute("PRAGMA encoding = 'UTF-16le'")
        connection.execute("PRAGMA synchronous = FULL")
        return SQLiteConnection(connection, max_age=None)


class _Session:
    def __init__(self, connection: SQLiteConnection) -> None:
        self._cursor = connection.cursor().sqlite_cursor

    def sql(self, statement: str, *values: object) -> list[Any]:
        texts = [each.decode("latin-1") if isinstance(each, bytes) else each for each in values]
        return self._cursor.execute(statement.format_map(_DIALECT), texts).fetchall()

    def announce(self) -> None:
        """SQLite has no notifications, so listeners poll."""
