"""The stores: SQLite, in memory and PostgreSQL, on the eventsourcing library's recorders."""

import os
from functools import partial
from pathlib import Path

from ...domain.errors import InvalidInputError
from ..extras import needs_extra
from .access import Inline, Threaded
from .sql import SqlStore
lazy from . import sqlite

Location = str | os.PathLike[str] | None


def open_store(location: Location = None, *, create: bool = True) -> SqlStore:
    """A store that agents can share: a SQLite path, a `postgresql://` URL or `":memory:"`.

    The default is `$GOALLOOP_STORE`, else `goalloop.db`. It connects at first use.
    """
    if location is None:
        location = os.environ.get("GOALLOOP_STORE") or "goalloop.db"
    where = os.fspath(location)
    if where.startswith(("postgresql://", "postgres://")):
        with needs_extra("postgres"):
            from . import postgres
        connect = partial(postgres.Postgres, where, create)
        return SqlStore(
            where, Threaded(connect, readers=postgres.READERS), partial(postgres.wakeups, where)
        )
    if "://" in where or "password=" in where or not where.strip():
        raise InvalidInputError('A store is a file path, a postgresql:// URL or ":memory:".')
    if where == ":memory:":
        return SqlStore(where, Inline(partial(sqlite.Sqlite, None)), sqlite.wakeups)
    path = Path(os.path.expanduser(where)).absolute()
    return SqlStore(path, Threaded(partial(sqlite.Sqlite, path, create), readers=2), sqlite.wakeups)
