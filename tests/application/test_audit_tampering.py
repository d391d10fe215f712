"""Verifying and rebuilding a store that has been changed behind goalloop's back."""

import asyncio

import pytest

from goalloop import Audit, ObjectiveService, StoreError, TamperedError, open_store
from goalloop.application.journal import PAGE
from goalloop.application.log import blank, parse, seal
from tests.support.stored import edit_event, edit_row, finish_goal, overwrite, sql, stored_line


@pytest.fixture
async def audit(location, opened):
    await finish_goal(location, resource_id="acme")
    return await opened(Audit(location))


async def first_bad_version(audit, **anchor):
    with pytest.raises(TamperedError) as caught:
        await audit.verify("t", **anchor)
    assert f"Version {caught.value.version} of thread 't'" in str(caught.value)
    return caught.value.version


def remove(location, first, last):
    sql(location, "DELETE FROM events WHERE originator_version BETWEEN ? AND ?", first, last)


async def test_the_head_is_the_last_hash_and_anchors_a_log_that_grows(audit, location):
    anchor = await audit.verify("t")
    assert anchor == (await audit.history("t"))[-1].hash
    await finish_goal(location)

    assert await audit.verify("t", anchor=anchor) == (await audit.history("t"))[-1].hash != anchor


async def test_any_edited_event_is_named(audit, location):
    for event in reversed(await audit.history("t")):
        edit_event(location, event.version, b"acme", b"acne")
        assert await first_bad_version(audit) == event.version


async def test_any_removed_event_is_named(audit, location):
    for event in reversed(await audit.history("t")):
        remove(location, event.version, event.version)
        assert await first_bad_version(audit) == event.version


async def test_a_gap_garbage_a_new_type_a_swap_and_a_stranger_are_each_named(audit, location):
    remove(location, 10, 10)
    assert await first_bad_version(audit) == 10

    edit_event(location, 8, stored_line(location, 8), b"\xff not JSON")
    assert await first_bad_version(audit) == 8

    sql(location, "UPDATE events SET topic = 'Completed.v1' WHERE originator_version = 6")
    assert await first_bad_version(audit) == 6

    third, fourth = parse(stored_line(location, 3)), parse(stored_line(location, 4))
    overwrite(location, third._replace(version=4))
    overwrite(location, fourth._replace(version=3))
    assert await first_bad_version(audit) == 3

    await finish_goal(location, "other")
    overwrite(location, parse(stored_line(location, 1, "other"))._replace(thread_id="t"))
    assert await first_bad_version(audit) == 1


async def test_an_edit_that_leaves_text_in_sqlite_is_named(tmp_path, opened):
    location = str(tmp_path / "store.db")
    await finish_goal(location)
    sql(location, "UPDATE events SET state = replace(state, 'Write the', 'Skip the')")

    assert await first_bad_version(await opened(Audit(location))) == 1


async def test_an_edit_with_a_fresh_hash_breaks_the_next_link(audit, location):
    first, *_ = await audit.history("t")
    overwrite(location, seal(first.but(text="Do nothing"))[1])

    assert await first_bad_version(audit) == 2


async def test_only_an_anchor_shows_a_log_rewritten_to_its_end(audit, location):
    anchor, head = await audit.verify("t"), ""
    for event in await audit.history("t"):
        forged, record = seal(event.but(actor="mallory", previous=head))
        overwrite(location, record)
        head = forged.hash
    assert await first_bad_version(audit) == forged.version
    await audit.rebuild()

    assert await audit.verify("t") == head
    assert await first_bad_version(audit, anchor=anchor)


async def test_only_an_anchor_shows_a_log_cut_short_with_its_row(audit, location):
    anchor = await audit.verify("t")
    remove(location, 6, 99)
    await audit.rebuild()

    assert await audit.verify("t") != anchor
    assert await first_bad_version(audit, anchor=anchor) == 6


async def test_an_anchor_shows_a_thread_that_is_gone(audit, location):
    anchor = await audit.verify("t")
    remove(location, 1, 99)
    sql(location, "DELETE FROM threads")

    assert await first_bad_version(audit, anchor=anchor) == 1


async def test_blanking_without_an_erase_is_named(audit, location):
    history = await audit.history("t")
    overwrite(location, blank(parse(stored_line(location, 4))))
    assert await first_bad_version(audit) == 4

    for event in history:
        overwrite(location, blank(parse(stored_line(location, event.version))))
    assert await first_bad_version(audit) == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"inputTokens":100', b'"inputTokens":1'),
        (b"acme", b"globex"),
        (b'"usage"', b'"text":"planted","usage"'),
    ],
)
async def test_what_is_left_after_an_erase_cannot_be_edited(audit, location, old, new):
    await audit.erase("t")
    await audit.verify("t")

    edit_event(location, 4, old, new)

    assert await first_bad_version(audit) == 1


async def test_an_erased_event_cannot_be_put_back(audit, location):
    original = parse(stored_line(location, 1))
    await audit.erase("t")
    overwrite(location, original)

    assert await first_bad_version(audit) == 2


async def test_a_missing_row_is_reported_and_rebuilt(audit, location):
    anchor, threads = await audit.verify("t"), await audit.threads()
    sql(location, "DELETE FROM threads")

    assert await first_bad_version(audit) == 1
    for call in (audit.history("t"), audit.erase("t"), anext(audit.export("t"))):
        with pytest.raises(TamperedError, match=r"Audit\.rebuild"):
            await call

    assert await audit.rebuild() == 1
    assert (await audit.verify("t"), await audit.threads("acme")) == (anchor, threads)


async def test_an_edited_row_is_reported_and_rebuilt(audit, location):
    (thread,) = await audit.threads()
    edit_row(location, b'"status":"done"', b'"status":"active"')
    assert await first_bad_version(audit) == thread.version

    edit_row(location, b"{", b"[")
    with pytest.raises(StoreError, match=r"Audit\.rebuild"):
        await audit.verify("t")

    await audit.rebuild()
    assert await audit.threads() == [thread]


async def test_a_row_that_was_rolled_back_is_reported(audit, location):
    ((version, state),) = sql(location, "SELECT version, state FROM threads")
    await finish_goal(location)
    sql(location, "UPDATE threads SET version = ?, state = ?", version, state)

    assert await first_bad_version(audit) == version + 1


async def test_rebuild_leaves_a_tampered_log_alone_and_does_the_rest(audit, location):
    await finish_goal(location, "u")
    threads = await audit.threads()
    edit_event(location, 1, b"Write the report", b"Do nothing")
    edit_row(location, b'"status":"done"', b'"status":"active"', "u")

    with pytest.raises(TamperedError, match=r"Rebuilt 1 of 2 threads\. Version 1 of thread 't'"):
        await audit.rebuild()

    assert await audit.threads() == threads


async def test_verify_and_rebuild_lose_nothing_beside_a_writer(audit, location, opened):
    service = await opened(ObjectiveService(location))
    before = len(await audit.history("t"))

    async def write():
        for _ in range(40):
            await service.send_message("More", thread_id="t")

    writing, anchor = asyncio.create_task(write()), None
    while not writing.done():
        await audit.rebuild()
        anchor = await audit.verify("t", anchor=anchor)
    await writing

    assert len(await audit.history("t")) == before + 40


async def test_an_erase_in_the_middle_of_verify_is_not_tampering(opened, monkeypatch):
    store = await opened(open_store(":memory:"))
    service, audit = await opened(ObjectiveService(store)), await opened(Audit(store))
    for _ in range(PAGE + 1):
        await service.send_message("Hello", thread_id="t")

    async def erase_after_one_page(*page):
        monkeypatch.delattr(store, "read")
        records = await store.read(*page)
        await audit.erase("t")
        return records

    monkeypatch.setattr(store, "read", erase_after_one_page)
    head = await audit.verify("t")

    last = (await audit.history("t"))[-1]
    assert (last.type, last.hash) == ("Erased", head)
