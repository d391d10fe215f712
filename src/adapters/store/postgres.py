"""PostgreSQL, in a schema of our own, so that it can share a database with its host."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from eventsourcing import persistence
from eventsourcing.postgres import PostgresApplicationRecorder, PostgresDatastore
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row

from ...domain.errors import InvalidInputError, StoreError
from .database import FORMAT, TABLES, Database, require_format

READERS = 3
PATIENCE = 60
"""How long a job outlasts a lost connection, such as during a restart or a failover."""

_NAME = "goalloop"
_LOCK = int.from_bytes(b"goalloop")
_DIALECT = {
    "schema": f"{_NAME}.",
    "now": "extract(epoch FROM clock_timestamp())::float8",
    "position": "notification_id",
    "skip_locked": "FOR UPDATE SKIP LOCKED",
    "serial": "BIGSERIAL",
    "bytes": "BYTEA",
}
_DEFAULTS = {
    "application_name": _NAME,
    "client_encoding": "UTF8",
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "tcp_user_timeout": 20_000,
}
# The timeouts keep a frozen writer from holding up all the others.
_BEGIN = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '10s';"
    f" SET LOCAL idle_in_transaction_session_timeout = '5s'; SELECT pg_advisory_xact_lock({_LOCK})"
)
_PASSING = (psycopg.OperationalError, psycopg.errors.IdleInTransactionSessionTimeout)


async def wakeups(url: str) -> AsyncGenerator[None]:
    options = _options(url)
    yield  # so that a caller who keeps trying still polls when there is no connection to spare
    try:
        async with await psycopg.AsyncConnection.connect(**options, autocommit=True) as listener:
            await listener.execute(f"LISTEN {_NAME}")
            while True:
                yield
                await asyncio.sleep(0.02)
                # The timeout covers poolers, which do not pass notifications on.
                async for _ in listener.notifies(timeout=0.8, stop_after=1):
                    pass
    except psycopg.Error as error:
        raise _failure(error, options) from None


class Postgres:
    def __init__(self, url: str, create: bool) -> None:
        self._options = _options(url)
        self._datastore = PostgresDatastore(
            *("", "", "", "", ""), max_overflow=READERS, schema=_NAME, originator_id_type="text"
        )
        self._datastore.pool.kwargs = {**self._options, "row_factory": dict_row}
        self._datastore.pool._configure = _autocommit
        self._datastore.pool.reconnect_timeout = 5  # or its backoff outlasts a long outage
        try:
            # The pool would hide why it cannot connect.
            with psycopg.connect(**self._options, autocommit=True, row_factory=dict_row) as first:
                self.recorder = PostgresApplicationRecorder(
                    self._datastore, events_table_name="events"
                )
                self._prepare(_Session(first), create)
        except StoreError:
            self.close()
            raise
        except (psycopg.Error, persistence.PersistenceError) as error:
            self.close()
            raise _failure(error, self._options) from None

    def attempt[T](self, job: Callable[[Database], T]) -> T:
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                return job(self)
            except persistence.PersistenceError as error:
                if not _may_pass(error.__cause__) or time.monotonic() > deadline:
                    raise _failure(error, self._options) from None
                self._datastore.pool.check()
                time.sleep(0.1)

    def sql(self, statement: str, *values: object) -> list[Any]:
        with self._datastore.get_connection() as connection:
            return _Session(connection).sql(statement, *values)

    @contextmanager
    def writing(self) -> Generator[_Session]:
        with self._datastore.get_connection() as connection:
            session = _Session(connection)
            session.sql(_BEGIN)
            yield session
            session.commit()

    def scrub(self) -> None:
        """Dead rows, the write-ahead log and backups are the server's to expire."""

    def close(self) -> None:
        self._datastore.close()

    def _prepare(self, session: _Session, create: bool) -> None:
        (database,) = session.sql("SHOW server_encoding")
        if (encoding := database["server_encoding"]) not in ("UTF8", "SQL_ASCII"):
            raise StoreError(
                f"The database's encoding, {encoding}, cannot hold every thread's id. "
                "Use one that was created with ENCODING 'UTF8'."
            )
        session.sql(_BEGIN)
        tables = session.sql("SELECT tablename FROM pg_tables WHERE schemaname = ?", _NAME)
        if any(row["tablename"] == "format" for row in tables):
            (row,) = session.sql("SELECT version FROM {schema}format")
            require_format(row["version"], "The database")
        elif tables:
            raise StoreError(f"The schema {_NAME} is not a goalloop store. Use another database.")
        elif not create:
            raise StoreError("The database has no goalloop store. Check the URL, or start a goal.")
        else:
            if not session.sql("SELECT 1 FROM pg_namespace WHERE nspname = ?", _NAME):
                session.sql(f"CREATE SCHEMA {_NAME}")
            events = [statement.as_string() for statement in self.recorder.sql_create_statements]
            del events[self.recorder.create_insert_function_statement_index]
            for statement in (*events, *TABLES):
                session.sql(statement)
            session.sql(f"CREATE TABLE {{schema}}format AS SELECT {FORMAT} AS version")
        session.commit()


class _Session:
    """Values are bound by the server, so that no thread's content shows in a logged statement."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._cursor = psycopg.RawCursor(connection)  # others parse a long statement at each use
        self._commit = "COMMIT"

    def sql(self, statement: str, *values: object) -> list[Any]:
        numbered = statement.format_map(_DIALECT).replace("?", "${}")
        self._cursor.execute(numbered.format(*range(1, len(values) + 1)), values or None)
        return self._cursor.fetchall() if self._cursor.rownumber is not None else []

    def announce(self) -> None:
        self._commit = f"NOTIFY {_NAME}; COMMIT"

    def commit(self) -> None:
        self.sql(self._commit)


def _autocommit(connection: psycopg.Connection[Any]) -> None:
    connection.autocommit = True


def _options(url: str) -> dict[str, Any]:
    with suppress(psycopg.ProgrammingError):  # its message quotes the URL
        options = conninfo_to_dict(url)
        if "@" not in f"{options.get('host')}{options.get('dbname')}":
            return _DEFAULTS | options
    raise InvalidInputError(
        "The PostgreSQL URL is not valid. Check the names of its options, "
        "and percent-encode @, / and % in the password."
    )


def _may_pass(cause: BaseException | None) -> bool:
    lasting = psycopg.errors.DiskFull | psycopg.errors.ProgramLimitExceeded
    return isinstance(cause, _PASSING) and not isinstance(cause, lasting)


def _failure(error: Exception, options: dict[str, Any]) -> StoreError:
    message = " ".join(str(error).split())
    for secret in filter(None, (options.get("password"), options.get("sslpassword"))):
        message = message.replace(secret, "***")
    return StoreError(f"The PostgreSQL store failed: {message}")
