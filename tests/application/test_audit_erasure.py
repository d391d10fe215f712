"""Erasing a thread's content for good."""

import asyncio

import pytest

from goalloop import Audit, InvalidInputError, ObjectiveService, Verdict
from goalloop.testing import tool_call
from tests.support.stored import finish_goal, on_disk, sql

SECRET = "s3cr3t"


@pytest.fixture
async def audit(location, opened):
    return await opened(Audit(location))


async def fill_with_secrets(new_agent, store):
    """Interleaved with another thread, and in sizes that spill over SQLite's pages."""

    def echo(text: str) -> str:
        return text * 2000

    replies = [tool_call("echo", text=SECRET), SECRET] * 5
    agent = await new_agent(replies, [Verdict("waiting", SECRET)], tools=[echo], store=store)
    who = {"thread_id": "t", "actor": SECRET}
    await agent.set_objective(SECRET, prompt=SECRET, criteria=[SECRET], **who)
    for size in (1, 30, 300, 3000, 1):
        await agent.run(SECRET * size, idempotency_key=f"{SECRET}{size}", **who)
        await agent.send_message("Kept " * size, thread_id="other")


async def test_erase_keeps_positions_versions_usage_and_anchors(audit, location):
    await finish_goal(location, resource_id="acme")
    await finish_goal(location, "other")
    anchor, other = await audit.verify("t"), await audit.history("other")
    before = [event async for event in audit.follow(wait=False)]

    await audit.erase("t", actor="privacy-desk", resource_id="acme")

    *after, erased = [event async for event in audit.follow(wait=False)]
    kept = {"position", "thread_id", "version", "time", "usage"}
    assert [e.model_dump(include=kept) for e in after] == [
        e.model_dump(include=kept) for e in before
    ]
    assert {event.type for event in after if event.thread_id == "t"} == {"Blanked"}
    assert (erased.type, erased.actor) == ("Erased", "privacy-desk")
    assert await audit.verify("t", anchor=anchor) == erased.hash
    assert await audit.history("other") == other
    await audit.rebuild()
    (thread,) = await audit.threads("acme")
    assert (thread.erased, thread.objective, thread.usage.total_tokens) == (True, None, 330)


async def test_no_table_holds_anything_of_an_erased_thread(audit, location, new_agent):
    await fill_with_secrets(new_agent, location)
    evaluated = next(e.version for e in await audit.history("t") if hasattr(e, "evaluation"))

    await audit.erase("t")

    for table in ("events", "threads", "keys"):
        assert SECRET not in repr(sql(location, f"SELECT * FROM {table}"))
    assert await audit.objective_at("t", version=evaluated) is None
    assert await audit.rejudge("t", bool) == []
    with pytest.raises(InvalidInputError, match="has been erased"):
        await audit.case("t", evaluated)


async def test_no_byte_is_left_in_sqlites_files_while_others_have_them_open(
    tmp_path, new_agent, opened
):
    await fill_with_secrets(new_agent, tmp_path / "store.db")
    audit = await opened(Audit(tmp_path / "store.db"))
    assert SECRET.encode() in on_disk(tmp_path)

    await audit.erase("t")

    assert SECRET.encode() not in on_disk(tmp_path)
    assert b"Kept" in on_disk(tmp_path)


async def test_erase_ends_a_run_in_mid_call(audit, location, new_agent):
    called = asyncio.Event()

    async def think_for_ever(request):
        called.set()
        await asyncio.Event().wait()

    agent = await new_agent([think_for_ever], store=location)
    await agent.set_objective(SECRET, thread_id="t")
    running = asyncio.create_task(agent.run(thread_id="t"))
    await called.wait()

    await audit.erase("t")

    assert (await running).reason == "cleared"
    assert (await audit.history("t"))[-1].type == "Erased"


async def test_erase_catches_up_with_a_run_that_keeps_writing(audit, location, new_agent):
    agent = await new_agent([SECRET], ["continue"], goal={"max_runs": 300}, store=location)
    await agent.set_objective(SECRET, thread_id="t")

    async for chunk in agent.stream(thread_id="t"):
        if chunk.type == "goal" and chunk.payload.iteration == 3:
            erasing = asyncio.create_task(audit.erase("t"))
    await erasing

    *blanked, erased = await audit.history("t")
    assert {event.type for event in blanked} == {"Blanked"}
    assert await audit.verify("t") == erased.hash


async def test_an_erased_thread_can_be_used_and_erased_again(audit, location, opened):
    await finish_goal(location, resource_id="acme")
    await audit.erase("t")
    anchor = await audit.verify("t")

    assert (await finish_goal(location)).reason == "done"
    await audit.verify("t", anchor=anchor)
    await audit.erase("t", idempotency_key="ticket-7")
    await (await opened(ObjectiveService(location))).send_message("Kept", thread_id="t")
    await audit.erase("t", idempotency_key="ticket-7")

    await audit.verify("t", anchor=anchor)
    assert (await audit.history("t"))[-1].text == "Kept"
    assert (await audit.threads("acme"))[0].usage.total_tokens == 660
