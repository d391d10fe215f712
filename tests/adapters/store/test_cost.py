"""Reads do the same work in a store of any size. Work is counted by the database, never timed."""

import sqlite3
from contextlib import closing

import psycopg
import pytest

from goalloop import open_store
from goalloop.adapters.store.postgres import Postgres

STATUSES = ("active", "paused", "done")
READS = {
    "load": lambda store: store.load("t500"),
    "all threads": lambda store: store.page((), None, None, 20),
    "a later page": lambda store: store.page(STATUSES, None, 500, 20),
    "any status": lambda store: store.page(STATUSES, None, None, 20),
    "a common status": lambda store: store.page(["done"], None, None, 20),
    "a rare status": lambda store: store.page(["paused"], None, None, 20),
    "a small owner": lambda store: store.page(STATUSES, "small", None, 20),
    "a large owner": lambda store: store.page((), "large", None, 20),
    "a large owner's rare status": lambda store: store.page(["paused"], "large", None, 20),
    "an idle worker's due threads": lambda store: store.reserve("agent", 1000, 10, 15),
    "an idle worker's changes": lambda store: store.changed(10**6),
}
# The rare rows are the oldest, where a scan would come to them last.
GROW = """
    WITH RECURSIVE numbers(n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM numbers WHERE n < {last})
    INSERT INTO threads (thread_id, version, resource_id, agent_id, status, due_at, state)
    SELECT 't' || n, 1, CASE WHEN n <= 100 AND n % 2 = 0 THEN 'small' ELSE 'large' END, 'agent',
        CASE WHEN n <= 100 THEN 'paused' WHEN n % 3 = 0 THEN 'done' WHEN n % 3 = 1 THEN 'active' END,
        CASE WHEN n % 3 = 1 THEN 2000 END, ''
    FROM numbers;
    INSERT INTO events (originator_id, originator_version)
    SELECT thread_id, 1 FROM threads WHERE number >= {first};
"""  # noqa: E501


@pytest.fixture
def work(monkeypatch):
    """Gains SQLite's virtual machine steps, and the pages that PostgreSQL touches."""
    done, connect, sql = [], sqlite3.connect, Postgres.sql

    def counting_connect(*arguments, **settings):
        connection = connect(*arguments, **settings)
        if settings.get("uri"):
            connection.set_progress_handler(lambda: done.append(1), 1)
        return connection

    def counting_sql(database, statement, *values):
        (row,) = sql(database, f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {statement}", *values)
        plan = row["QUERY PLAN"][0]["Plan"]
        done.append(plan["Shared Hit Blocks"] + plan["Shared Read Blocks"])
        return sql(database, statement, *values)

    monkeypatch.setattr(sqlite3, "connect", counting_connect)
    monkeypatch.setattr(Postgres, "sql", counting_sql)
    return done


def grow(location, first, last):
    script = GROW.format(first=first, last=last)
    if "://" in location:
        with psycopg.connect(location, autocommit=True) as connection:
            connection.execute(f"SET search_path = goalloop; {script} ANALYZE threads, events")
    else:
        with closing(sqlite3.connect(location)) as connection:
            connection.executescript(script)


async def test_reads_cost_the_same_with_100_000_threads(location, opened, work):
    store = await opened(open_store(location))

    async def cost(read):
        work.clear()
        await read(store)
        return sum(work)

    grow(location, 1, 1000)
    small = {name: await cost(read) for name, read in READS.items()}
    grow(location, 1001, 100_000)
    large = {name: await cost(read) for name, read in READS.items()}

    assert all(small.values())
    assert {name: cost for name, cost in large.items() if cost > 2 * small[name] + 5} == {}
