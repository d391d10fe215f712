import asyncio
import traceback
from contextlib import aclosing
from urllib.parse import urlsplit

import psycopg
import pytest
from eventsourcing.persistence import StoredEvent
from eventsourcing.postgres import PostgresApplicationRecorder, PostgresDatastore

from goalloop import Audit, GoalLoopError, ObjectiveService, StoreError, open_store
from goalloop.adapters.store import postgres
from goalloop.testing.contracts.store import commit
from tests.support.postgres import free_port

OTHERS = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
CLIENTS = f"{OTHERS} AND backend_type = 'client backend'"


@pytest.fixture
def admin(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        yield connection


@pytest.fixture
async def store(postgres_url, opened):
    return await opened(open_store(postgres_url))


def with_query(url, query):
    return f"{url}{'&' if '?' in url else '?'}{query}"


async def test_the_urls_options_reach_every_connection(postgres_url, opened, admin):
    store = await opened(open_store(with_query(postgres_url, "application_name=billing")))
    async with aclosing(store.wakeups()) as wakeups:
        await anext(wakeups)
        await anext(wakeups)
        await store.append(commit())
        names = admin.execute(f"SELECT application_name {CLIENTS}").fetchall()
    assert len(names) >= 2
    assert set(names) == {("billing",)}


@pytest.mark.parametrize(
    ("query", "why"),
    [
        ("sslmode=verify-full&sslrootcert=missing.pem", "SSL|certificate"),
        ("options=-c%20default_transaction_read_only%3Don", "read-only"),
    ],
)
async def test_an_option_that_forbids_the_work_is_obeyed(postgres_url, query, why):
    with pytest.raises(StoreError, match=why):
        await open_store(with_query(postgres_url, query)).append(commit())


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://user:hunter2@{closed}/db",
        "postgresql://user@{closed}/db?password=hunter2",
        "postgresql://user:hunter2@{closed}/db?no_such_option=1",
        "postgresql://user:x@hunter2@{closed}/db",
        "postgresql://127.0.0.1:x/hunter2@{closed}/db",
        "postgresql://user:hunter2%zz@{closed}/db",
        "postgresql://hunter2:hunter2@{open}/db",
    ],
)
async def test_no_error_shows_the_password(url, postgres_server_url, caplog):
    server = urlsplit(postgres_server_url).netloc.rpartition("@")[2]
    store = open_store(url.format(closed=f"127.0.0.1:{free_port()}", open=server))
    with pytest.raises(GoalLoopError) as failure:
        await store.open()
    assert "hunter2" not in "".join(traceback.format_exception(failure.value)) + caplog.text


async def test_a_write_notifies_listeners(store, admin):
    admin.execute("LISTEN goalloop")
    await store.append(commit())
    assert list(admin.notifies(timeout=30, stop_after=1))


async def test_writers_and_watchers_outlive_dropped_connections(postgres_url, opened, admin):
    writer, reader = [await opened(ObjectiveService(postgres_url)) for _ in range(2)]
    async with aclosing(reader.watch(thread_id="t")) as chunks, asyncio.timeout(60):
        for text in ("First", "Second", "Third"):
            await writer.set_objective(text, thread_id="t")
            assert text in (await anext(chunks)).model_dump_json()
            assert admin.execute(f"SELECT pg_terminate_backend(pid) {CLIENTS}").fetchall()


async def test_a_commit_whose_answer_is_lost_counts_once(postgres_url, opened, monkeypatch):
    service, send = await opened(ObjectiveService(postgres_url)), postgres._Session.sql
    losses = [psycopg.OperationalError("server closed the connection unexpectedly")]

    def lose_the_answer(session, statement, *values):
        rows = send(session, statement, *values)
        if statement.endswith("; COMMIT") and losses:
            raise losses.pop()
        return rows

    monkeypatch.setattr(postgres._Session, "sql", lose_the_answer)
    await service.send_message("Once", thread_id="t")
    history = await (await opened(Audit(postgres_url))).history("t")
    assert not losses
    assert [event.text for event in history] == ["Once"]


async def test_no_content_shows_in_a_statement_that_the_server_might_log(store, admin):
    admin.execute("CREATE TABLE statements (text TEXT)")
    admin.execute(
        "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql"
        " AS 'BEGIN INSERT INTO statements VALUES (current_query()); RETURN NULL; END'"
    )
    for table in ("events", "threads"):
        admin.execute(
            f"CREATE TRIGGER note AFTER INSERT ON goalloop.{table} EXECUTE FUNCTION note()"
        )
    await ObjectiveService(store).set_objective("secret", thread_id="secret")
    statements = [text for (text,) in admin.execute("SELECT text FROM statements")]
    assert len(statements) == 2
    assert not any("secret" in text or b"secret".hex() in text for text in statements)


async def test_the_server_evicts_a_writer_that_is_stuck_in_mid_commit(store, postgres_url):
    stuck = psycopg.connect(postgres_url, autocommit=True)
    stuck.execute(postgres._BEGIN)
    await store.append(commit())
    with pytest.raises(psycopg.errors.IdleInTransactionSessionTimeout), stuck:
        stuck.execute("COMMIT")


async def test_a_reservation_skips_a_locked_thread(store, admin):
    for thread_id in ("locked", "free"):
        await store.append(commit(thread_id, due_at=1))
    with admin.transaction():
        admin.execute("SELECT FROM goalloop.threads WHERE thread_id = 'locked' FOR UPDATE")
        assert await store.reserve("agent", 1, 9, 600) == ["free"]


async def test_it_shares_a_database_with_a_host_that_uses_eventsourcing(
    postgres_url, opened, admin
):
    at = admin.info
    where = (at.dbname, at.host, at.port, at.user, at.password)
    admin.execute("CREATE TABLE threads AS SELECT 'theirs' AS name")
    with PostgresDatastore(*where, originator_id_type="text") as datastore:
        host = PostgresApplicationRecorder(datastore, events_table_name="events")
        host.create_table()
        store = await opened(open_store(postgres_url))
        host.insert_events([StoredEvent("t", 1, "Theirs", b"")])
        await store.append(commit())
        assert [event.topic for event in host.select_events("t")] == ["Theirs"]
    assert [record.topic for record in await store.follow(0, 9)] == ["Topic"]
    assert admin.execute("SELECT * FROM threads").fetchall() == [("theirs",)]


async def test_a_database_that_cannot_hold_all_text_is_refused(admin, postgres_url):
    name = f"{admin.info.dbname}_latin"
    admin.execute(f"CREATE DATABASE {name} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    try:
        with pytest.raises(StoreError, match="encoding, LATIN1"):
            await open_store(with_query(postgres_url, f"dbname={name}")).open()
    finally:
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


async def test_a_newer_format_is_refused(store, admin, postgres_url):
    admin.execute("UPDATE goalloop.format SET version = 2")
    with pytest.raises(StoreError, match=r"format 2.*Upgrade goalloop"):
        await open_store(postgres_url).append(commit())
    assert await store.load("t") is None


async def test_an_empty_schema_that_was_made_for_it_is_used(admin, postgres_url, opened):
    admin.execute("CREATE SCHEMA goalloop")
    await (await opened(open_store(postgres_url))).append(commit())
    assert admin.execute("SELECT thread_id FROM goalloop.threads").fetchall() == [("t",)]


async def test_a_schema_of_that_name_that_is_not_ours_is_left_alone(admin, postgres_url):
    admin.execute("CREATE SCHEMA goalloop CREATE TABLE notes (text TEXT)")
    with pytest.raises(StoreError, match="not a goalloop store"):
        await open_store(postgres_url).open()
    tables = admin.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'goalloop'")
    assert tables.fetchall() == [("notes",)]


async def test_a_full_disk_fails_the_write_with_no_retry(store, admin):
    admin.execute("""
        CREATE SEQUENCE tries;
        CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM nextval('tries'); RAISE disk_full USING MESSAGE = 'No space left on device';
        END $$;
        CREATE TRIGGER no_space AFTER INSERT ON goalloop.events EXECUTE FUNCTION no_space()""")
    with pytest.raises(StoreError, match="No space left"):
        await store.append(commit())
    assert admin.execute("SELECT last_value FROM tries").fetchone() == (1,)
    admin.execute("DROP FUNCTION no_space CASCADE")
    await store.append(commit())
