import asyncio

import pytest

from goalloop import InvalidInputError, StoreError, open_store
from goalloop.adapters.store import commits
from goalloop.application.ports.store import Lease
from goalloop.testing.contracts.store import commit


async def test_a_python_error_in_mid_transaction_commits_nothing(location, opened, monkeypatch):
    store, write = await opened(open_store(location)), commits._write

    def write_then_fail(transaction, *arguments):
        write(transaction, *arguments)
        assert transaction.sql("SELECT 1 FROM {schema}events")
        raise ZeroDivisionError

    with monkeypatch.context() as patch:
        patch.setattr(commits, "_write", write_then_fail)
        with pytest.raises(ZeroDivisionError):
            await store.append(commit(keys=["key"], lease=Lease("run", 600)))

    assert await store.load("t") is None
    assert not await store.follow(0, 9)
    assert not await store.has_key("t", "key")
    await store.append(commit(lease=Lease("next", 600)))


async def test_concurrent_first_starts_all_succeed(location, opened):
    stores = await asyncio.gather(*(opened(open_store(location)) for _ in range(12)))
    await asyncio.gather(*(store.append(commit(f"t{n}")) for n, store in enumerate(stores)))
    assert len(await stores[0].follow(0, 99)) == 12


async def test_a_follower_misses_nothing_while_several_connections_write(location, opened):
    follower, *writers = [await opened(open_store(location)) for _ in range(4)]

    async def write(store, thread_id):
        for version in range(1, 41):
            await store.append(commit(thread_id, version))

    writing = asyncio.gather(*(write(store, f"t{n}") for n, store in enumerate(writers)))
    seen, finished = [], False
    while not finished:
        finished = writing.done()
        seen += await follower.follow(seen[-1].position if seen else 0, 999)
    await writing
    assert len(seen) == 120


async def test_more_commits_than_fit_in_one_batch_are_all_stored(location, opened):
    store = await opened(open_store(location))
    small = [commit(f"small {n}", keys=["a", "b", "c"]) for n in range(1200)]
    large = [commit(f"large {n}", state=b"x" * 7_000_000) for n in range(3)]
    await asyncio.gather(*map(store.append, small + large))
    assert len(await store.follow(0, 9999)) == 1203
    assert await store.has_key("small 1199", "c")


async def test_a_missing_store_is_not_created_for_a_reader(location):
    with pytest.raises(StoreError, match=r"no (goalloop )?store"):
        await open_store(location, create=False).open()


def test_a_store_knows_where_it_is(tmp_path):
    assert open_store("relative.db").location == tmp_path / "relative.db"
    assert open_store(":memory:").location == ":memory:"


@pytest.mark.parametrize("where", ["", "mysql://u:hunter2@db/app", "host=db password=hunter2"])
def test_a_location_of_another_kind_is_refused_unquoted(where):
    with pytest.raises(InvalidInputError, match="file path") as refusal:
        open_store(where)
    assert "hunter2" not in str(refusal.value)
