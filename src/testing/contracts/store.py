"""What goalloop relies on in an `EventStore`."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from typing import Any

import pytest

from ...application.ports.store import Commit, ConflictError, EventStore, Lease, Record, Row
from ...domain.errors import ThreadBusyError

_LONG, _BRIEF = 600, 0.01


def commit(
    thread_id: str = "t",
    version: int = 1,
    *,
    count: int = 1,
    keys: Sequence[str] = (),
    lease: Lease | None = None,
    **columns: Any,
) -> Commit:
    """`count` records that end at `version`. The row's state reads `thread_id@version`."""
    row = Row(thread_id, version, None, "agent", None, None, f"{thread_id}@{version}".encode())
    versions = range(version - count + 1, version + 1)
    records = [Record(thread_id, each, "Topic", b"data %d" % each) for each in versions]
    return Commit(row._replace(**columns), records, keys, lease)


class StoreContract:
    """Subclass it with a fixture `store` that gives an empty store. It needs pytest-asyncio."""

    pytestmark = pytest.mark.asyncio

    async def test_an_unknown_thread_has_no_row_and_no_records(self, store: EventStore) -> None:
        assert await store.load("t") is None
        assert not await store.read("t", 0, 10)

    async def test_records_come_back_in_order_and_in_pages(self, store: EventStore) -> None:
        await store.append(written := commit(version=5, count=5))
        assert await store.load("t") == b"t@5"
        assert list(await store.read("t", 1, 3)) == written.records[1:4]

    async def test_any_bytes_and_any_id_survive(self, store: EventStore) -> None:
        name, data = "'; -- %s ? {schema} \\ \" é 🎯", bytes(range(256))
        record = Record(name, 1, "Topic", data)
        await store.append(Commit(commit(name, state=data).row, [record], [name]))
        assert (await store.load(name), list(await store.read(name, 0, 9))) == (data, [record])
        assert await store.has_key(name, name)

    async def test_a_stale_commit_learns_what_it_missed(self, store: EventStore) -> None:
        await store.append(first := commit(version=3, count=3))
        with pytest.raises(ConflictError) as conflict:
            await store.append(commit(version=5, count=4, keys=["key"]))
        assert list(conflict.value.missed) == first.records[1:]
        assert await store.load("t") == b"t@3"
        assert not await store.has_key("t", "key")

    async def test_a_gap_in_versions_is_refused(self, store: EventStore) -> None:
        with pytest.raises(ConflictError):
            await store.append(commit(version=2))

    async def test_one_racer_wins_and_the_losers_hold_up_nobody(self, store: EventStore) -> None:
        appends = (store.append(commit(f"t{number % 10}")) for number in range(50))
        outcomes = await asyncio.gather(*appends, return_exceptions=True)
        assert outcomes.count(None) == len(await store.follow(0, 99)) == 10
        assert all(isinstance(each, ConflictError | None) for each in outcomes)

    async def test_a_key_is_kept_for_its_thread_alone(self, store: EventStore) -> None:
        await store.append(commit())
        await store.append(commit(count=0, keys=["key"], state=b"ignored"))
        assert (await store.has_key("t", "key"), await store.has_key("u", "key")) == (True, False)
        assert await store.load("t") == b"t@1"

    async def test_it_opens_again_after_closing(self, store: EventStore) -> None:
        await store.append(commit())
        await store.close()
        assert await store.load("t") == b"t@1"

    async def test_a_lease_keeps_out_runs_but_no_other_writer(self, store: EventStore) -> None:
        await store.append(commit(lease=Lease("first", _LONG)))
        await store.append(commit(version=2))
        for lease in (Lease("second", _LONG), Lease("second", 0)):
            with pytest.raises(ThreadBusyError) as busy:
                await store.append(commit(version=3, lease=lease))
            assert _LONG / 2 < busy.value.retry_after <= _LONG
        assert await store.load("t") == b"t@2"

    async def test_a_released_lease_is_free_and_stays_so(self, store: EventStore) -> None:
        await store.append(commit(lease=Lease("first", _LONG)))
        await store.append(commit(version=2, lease=Lease("first", 0)))
        await store.renew({"first": "t"}, _LONG)
        assert await _can_take(store, 3)

    async def test_a_lapsed_lease_is_taken_and_its_loser_renews_nothing(
        self, store: EventStore
    ) -> None:
        for version in (1, 2):
            await store.append(commit(version=version, lease=Lease(f"run {version}", _BRIEF)))
            await asyncio.sleep(_BRIEF * 3)
        await store.renew({"run 1": "t"}, _LONG)
        assert await _can_take(store, 3)

    async def test_a_lapsed_lease_that_nobody_took_is_renewed(self, store: EventStore) -> None:
        await store.append(commit(lease=Lease("first", _BRIEF)))
        await asyncio.sleep(_BRIEF * 3)
        await store.renew({"first": "t"}, _LONG)
        assert not await _can_take(store, 2)

    async def test_a_commit_with_no_records_takes_no_lease(self, store: EventStore) -> None:
        await store.append(commit())
        await store.append(commit(count=0, keys=["key"], lease=Lease("first", _LONG)))
        assert await _can_take(store, 2)

    async def test_only_an_agents_due_free_threads_are_reserved(self, store: EventStore) -> None:
        await store.append(commit("due", due_at=100))
        await store.append(commit("overdue", due_at=50))
        await store.append(commit("later", due_at=101))
        await store.append(commit("idle"))
        await store.append(commit("foreign", due_at=1, agent_id="other"))
        await store.append(commit("held", due_at=1, lease=Lease("run", _LONG)))
        assert list(await store.reserve("agent", 100, 1, _LONG)) == ["overdue"]
        assert list(await store.reserve("agent", 100, 9, _LONG)) == ["due"]

    async def test_a_reservation_ends_at_a_write_or_in_time(self, store: EventStore) -> None:
        await store.append(commit(due_at=1))
        assert await store.reserve("agent", 1, 1, _LONG)
        await store.append(commit(version=2, due_at=1))
        assert await store.reserve("agent", 1, 1, _BRIEF)
        await asyncio.sleep(_BRIEF * 3)
        assert await store.reserve("agent", 1, 1, _LONG)

    async def test_racing_workers_never_reserve_the_same_thread(self, store: EventStore) -> None:
        await asyncio.gather(*(store.append(commit(f"t{n}", due_at=1)) for n in range(20)))
        shares = await asyncio.gather(*(store.reserve("agent", 1, 5, _LONG) for _ in range(6)))
        reserved = [thread_id for share in shares for thread_id in share]
        assert len(reserved) == len(set(reserved)) == 20

    @pytest.mark.parametrize("statuses", [(), ("done",), ("active", "done")])
    @pytest.mark.parametrize("owner", [None, "ann"])
    async def test_pages_go_from_the_newest_thread_to_the_oldest(
        self, store: EventStore, statuses: Sequence[str], owner: str | None
    ) -> None:
        expected: list[bytes] = []
        for n in range(16):
            status, resource_id = (None, "active", "paused", "done")[n % 4], ("ann", None)[n // 8]
            await store.append(each := commit(f"t{n}", status=status, resource_id=resource_id))
            if (status in statuses or not statuses) and owner in (None, resource_id):
                expected.insert(0, each.row.state)
        found: list[tuple[int, bytes]] = []
        while page := await store.page(statuses, owner, found[-1][0] if found else None, 3):
            assert len(page) <= 3
            found += page
        assert [state for _, state in found] == expected

    async def test_a_follower_gets_all_records_in_commit_order(self, store: EventStore) -> None:
        order = [("b", 1), ("a", 1), ("b", 2)]
        for thread_id, version in order:
            await store.append(commit(thread_id, version))
        head = await store.follow(0, 2)
        tail = await store.follow(head[-1].position or 0, 2)
        assert [record[:2] for record in (*head, *tail)] == order

    async def test_changes_name_each_threads_latest_version(self, store: EventStore) -> None:
        await store.append(commit("old"))
        start, _ = await store.changed(None)
        await store.append(commit(version=2, count=2))
        position, versions = await store.changed(start)
        assert versions == {"t": 2}
        assert await store.changed(position) == (position, {})

    async def test_a_write_causes_a_wakeup(self, store: EventStore) -> None:
        async with aclosing(store.wakeups()) as wakeups, asyncio.timeout(30):
            await anext(wakeups)
            await store.append(commit())
            await anext(wakeups)
            assert (await store.changed(0))[1] == {"t": 1}

    async def test_thread_ids_come_once_each(self, store: EventStore) -> None:
        for thread_id in "cab":
            await store.append(commit(thread_id, 2, count=2))
        head = await store.thread_ids("", 2)
        assert sorted([*head, *await store.thread_ids(head[-1], 2)]) == ["a", "b", "c"]

    async def test_a_rewrite_spares_a_newer_row_and_the_lease(self, store: EventStore) -> None:
        await store.append(commit(version=2, count=2, lease=Lease("first", _LONG)))
        await store.rewrite(commit(version=2, state=b"rebuilt").row)
        await store.rewrite(commit(version=1, state=b"stale").row)
        assert await store.load("t") == b"rebuilt"
        assert not await _can_take(store, 3)

    async def test_erasing_blanks_in_place_and_frees_the_lease(self, store: EventStore) -> None:
        await store.append(commit(version=300, count=300, lease=Lease("first", _LONG)))
        await store.append(commit("other"))
        before = await store.follow(0, 999)
        with pytest.raises(ConflictError):
            await store.erase(commit(version=300), _blank)
        assert await store.follow(0, 999) == before
        await store.erase(commit(version=301), _blank)
        *blanked, other, last = await store.follow(0, 999)
        assert (blanked, other) == ([_blank(record) for record in before[:-1]], before[-1])
        assert last.data == b"data 301"
        assert await _can_take(store, 302)


def _blank(record: Record) -> Record:
    return record._replace(topic="Blank", data=b"-")


async def _can_take(store: EventStore, version: int) -> bool:
    try:
        await store.append(commit(version=version, lease=Lease("newcomer", _LONG)))
    except ThreadBusyError:
        return False
    return True
