import os
import resource
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from goalloop import StoreError, open_store
from goalloop.adapters.store import sqlite
from goalloop.testing.contracts.store import commit
from tests.support.stored import finish_goal

NOBODY = 65534


def execute(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


@contextmanager
def unprivileged():
    """Root may write anywhere."""
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)


@contextmanager
def files_limited_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture
async def path(tmp_path):
    """A closed store with one record."""
    async with open_store(tmp_path / "store.db") as store:
        await store.append(commit())
    return tmp_path / "store.db"


async def assert_refused_untouched(path, why):
    before = {each: each.read_bytes() for each in path.parent.iterdir()}
    with pytest.raises(StoreError, match=why):
        await open_store(path).append(commit("new"))
    assert {each: each.read_bytes() for each in path.parent.iterdir()} == before


async def test_a_newer_format_is_refused_untouched(path):
    execute(path, "PRAGMA user_version = 2")
    await assert_refused_untouched(path, "format 2.*Upgrade goalloop")


async def test_another_programs_database_is_refused_untouched(tmp_path):
    execute(tmp_path / "theirs.db", "CREATE TABLE events (name TEXT)")
    await assert_refused_untouched(tmp_path / "theirs.db", "not a goalloop store")


async def test_a_file_that_is_no_database_is_refused_untouched(tmp_path):
    (tmp_path / "notes.txt").write_text("Buy milk. " * 100)
    await assert_refused_untouched(tmp_path / "notes.txt", "not a goalloop store")


async def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(StoreError, match=r"missing.*folder exists"):
        await open_store(tmp_path / "missing" / "store.db").open()


@pytest.mark.parametrize("name", ["store.db", "new.db"])
async def test_a_read_only_folder_is_refused_untouched(path, name):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "store.db").write_bytes(path.read_bytes())
        Path(folder).chmod(0o555)
        with unprivileged():
            await assert_refused_untouched(Path(folder, name), "may write there|must be writable")


async def test_a_full_disk_fails_the_write_and_damages_nothing(path, opened):
    store, large = await opened(open_store(path)), commit(version=2, state=b"x" * 20_000_000)
    with files_limited_to(10_000_000), pytest.raises(StoreError, match="disk"):
        await store.append(large)
    assert await store.load("t") == b"t@1"
    await store.append(large)
    assert execute(path, "PRAGMA integrity_check") == [("ok",)]


async def test_a_writer_stuck_in_mid_commit_times_others_out(path, opened, monkeypatch):
    monkeypatch.setattr(sqlite, "LOCK_TIMEOUT", 0.2)
    store = await opened(open_store(path))
    with closing(sqlite3.connect(path, isolation_level=None)) as stuck:
        stuck.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match="may be frozen"):
            await store.append(commit(version=2))
        assert await store.load("t") == b"t@1"
    await store.append(commit(version=2))


@pytest.mark.parametrize("edit", ["'data €'", "x'ff'", "7", "NULL"])
async def test_a_record_edited_into_any_value_is_read_as_other_bytes(path, opened, edit):
    execute(path, f"UPDATE events SET state = {edit}")
    store = await opened(open_store(path))
    (read,), (followed,) = await store.read("t", 0, 9), await store.follow(0, 9)
    assert read.data == followed.data != b"data 1"
    assert isinstance(read.data, bytes)


async def test_sql_can_query_the_events(tmp_path):
    await finish_goal(tmp_path / "store.db", text="Déploie 🎯")
    query = "SELECT json_extract(state, '$.text') FROM events WHERE topic = 'ObjectiveSet.v1'"
    assert execute(tmp_path / "store.db", query) == [("Déploie 🎯",)]


@pytest.mark.parametrize("replaced", [False, True])
async def test_nothing_is_acknowledged_into_a_file_that_is_gone(path, replaced):
    async with open_store(path) as store:
        content = path.read_bytes()
        path.unlink()
        if replaced:
            path.write_bytes(content)
        with pytest.raises(StoreError, match="deleted or replaced"):
            await store.append(commit("new"))
        with pytest.raises(StoreError, match="deleted or replaced"):
            await store.reserve("agent", 0, 1, 1)


async def test_an_unknown_home_folder_is_a_clear_error():
    with pytest.raises(StoreError, match="folder exists"):
        await open_store("~nobody-here/store.db").open()
