"""Long threads: the work is in proportion, and `export` and `verify` hold one page at a time."""

import tracemalloc

import pytest

from goalloop import Audit
from goalloop.application.journal import PAGE, Caller
from goalloop.domain.events import MessageReceived


async def export(audit):
    async for _ in audit.export("t"):
        pass


async def verify(audit):
    await audit.verify("t")


async def peak_memory(work):
    tracemalloc.start()
    try:
        await work
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("call", [export, verify])
async def test_memory_does_not_grow_with_the_log(call, location, opened):
    audit, peaks = await opened(Audit(location)), []
    for pages in (3, 12):
        messages = [MessageReceived(text="x" * 4000)] * (pages * PAGE)
        await audit.journal.execute("t", lambda _, new=messages: new, Caller())
        peaks.append(await peak_memory(call(audit)))

    assert peaks[1] < 2 * peaks[0]


async def test_rejudge_does_not_read_the_history_again_for_each_verdict(
    new_agent, opened, monkeypatch
):
    agent = await new_agent(judge=["continue"], goal={"max_runs": 100})
    await agent.set_objective("Work", thread_id="t")
    events = (await agent.run(thread_id="t")).objective.version
    store, records = agent.journal.store, []
    read = store.read

    async def counting(*page):
        records.extend(found := await read(*page))
        return found

    monkeypatch.setattr(store, "read", counting)

    assert len(await (await opened(Audit(store))).rejudge("t", bool)) == 100
    assert len(records) < 3 * events
