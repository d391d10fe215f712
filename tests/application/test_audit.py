"""Reading the log: history, views of the past, threads and following."""

import asyncio
from datetime import datetime, timedelta

import pytest

from goalloop import (
    AccessDeniedError,
    Audit,
    Completed,
    Erased,
    EvaluationRecorded,
    InvalidInputError,
    ObjectiveService,
    OptionsUpdated,
    active_durations,
)
from goalloop.application.journal import PAGE
from goalloop.testing import FakeClock
from tests.support.server import verdict
from tests.support.stored import finish_goal
from tests.support.waiting import until


@pytest.fixture
async def audit(location, opened):
    return await opened(Audit(location))


async def test_history_keeps_replaced_and_cleared_objectives(audit, location, opened):
    clock = FakeClock()
    service = await opened(ObjectiveService(location, clock=clock))
    start = clock.now()
    await service.set_objective("First", thread_id="t", actor="alice")
    clock.advance(60)
    await service.set_objective("Second", thread_id="t", actor="bob")
    await service.clear_objective(thread_id="t", actor="carol")

    history = await audit.history("t")

    later = start + timedelta(seconds=60)
    assert [(e.version, e.type, e.actor, e.time) for e in history] == [
        (1, "ObjectiveSet", "alice", start),
        (2, "ObjectiveSet", "bob", later),
        (3, "Cleared", "carol", later),
    ]
    assert [event.text for event in history[:2]] == ["First", "Second"]
    assert await audit.history("t", after=1, limit=1) == history[1:2]
    assert await audit.history("t", after=3) == await audit.history("unknown") == []


async def test_the_log_alone_explains_a_done_and_its_cost(audit, location, new_agent, server):
    prices = {"input_price": 1000, "output_price": 2000}
    judge = server.chat("judge", verdict("continue"), verdict("done", "It is served."), **prices)
    agent = await new_agent(server.chat("model", "Added.", **prices), judge, store=location)
    await agent.set_objective("Add /health", thread_id="t", max_runs=1, prompt="Be strict.")
    await agent.run(thread_id="t")
    await agent.update_objective_options(thread_id="t", max_runs=5, actor="alice")
    await agent.resume_objective(thread_id="t")
    result = await agent.run(thread_id="t")

    history = await audit.history("t")

    (completed,) = [event for event in history if isinstance(event, Completed)]
    why = history[completed.version - 2]
    assert isinstance(why, EvaluationRecorded)
    assert (why.outcome.decision, why.outcome.reason) == ("done", "It is served.")
    asked = why.evaluation
    assert (asked.judge, asked.options.prompt, asked.options.max_runs) == ("judge", "Be strict.", 5)
    seen = server.requests["judge"][-1]["messages"][-1]["content"]
    assert (await audit.case("t", why.version)).render() == seen
    (raised,) = [event for event in history if isinstance(event, OptionsUpdated)]
    assert (raised.actor, raised.changed, raised.options.max_runs) == ("alice", ["max_runs"], 5)
    assert sum(event.usage.cost for event in history if event.usage) == pytest.approx(4 * 0.12)
    assert active_durations(history) == {result.objective.id: result.objective.active_duration_ms}


async def test_objective_at_gives_each_view_as_it_was(audit, location, opened):
    clock = FakeClock()
    service = await opened(ObjectiveService(location, clock=clock))
    start, views = clock.now(), []
    for command in (
        lambda: service.set_objective("First", thread_id="t"),
        lambda: service.update_objective_options(thread_id="t", max_runs=3),
        lambda: service.pause_objective(thread_id="t"),
        lambda: service.clear_objective(thread_id="t"),
        lambda: service.set_objective("Second", thread_id="t"),
    ):
        clock.advance(10)
        views.append(await command())

    for version, view in enumerate([None, *views]):
        assert await audit.objective_at("t", version=version) == view
        for seconds in (10 * version, 10 * version + 9):
            assert await audit.objective_at("t", time=start + timedelta(seconds=seconds)) == view


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda audit: audit.objective_at("t"), "version= or time="),
        (lambda audit: audit.objective_at("t", time=datetime(2030, 1, 1)), "time zone"),
        (lambda audit: audit.objective_at("t", version=-1), "version must be"),
        (lambda audit: audit.history("t", limit=0), "limit must be"),
        (lambda audit: audit.history(None), "thread_id must be"),
        (lambda audit: audit.case("t", 1), "is ObjectiveSet, not an evaluation"),
        (lambda audit: audit.case("t", 999), "version must be at most"),
        (lambda audit: audit.verify("t", anchor="abc"), "anchor must be"),
        (lambda audit: audit.verify("other"), "no thread 'other'"),
        (lambda audit: audit.erase("other"), "no thread 'other'"),
        (lambda audit: anext(audit.export("other")), "no thread 'other'"),
        (lambda audit: anext(audit.follow("7")), "after must be"),
        (lambda audit: audit.rejudge("t", 7), "must be a function of the case"),
        (lambda audit: audit.rejudge("t", bool, prompt="Hm."), "Only a model takes a prompt"),
    ],
)
async def test_bad_input_is_refused_with_its_cause(call, cause, opened):
    audit = await opened(Audit(":memory:"))
    await finish_goal(audit.journal.store)

    with pytest.raises(InvalidInputError, match=cause):
        await call(audit)


async def test_another_owner_can_neither_read_nor_erase(audit, location):
    await finish_goal(location, resource_id="acme")
    stranger = {"resource_id": "globex"}

    for call in (
        audit.history("t", **stranger),
        audit.objective_at("t", version=1, **stranger),
        audit.case("t", 1, **stranger),
        audit.rejudge("t", bool, **stranger),
        anext(audit.export("t", **stranger)),
        audit.verify("t", **stranger),
        audit.erase("t", **stranger),
    ):
        with pytest.raises(AccessDeniedError):
            await call
    assert [event async for event in audit.follow(wait=False, **stranger)] == []
    assert await audit.threads("globex") == []


async def test_threads_lists_lifetime_usage_with_or_without_an_objective(audit, location, opened):
    await finish_goal(location, "twice", resource_id="acme")
    await finish_goal(location, "twice", resource_id="acme")
    service = await opened(ObjectiveService(location))
    await service.send_message("Hello", thread_id="chat", resource_id="acme")
    await service.send_message("Hello", thread_id="ownerless")

    chat, twice = await audit.threads("acme")

    assert (chat.thread_id, chat.objective, chat.usage.total_tokens) == ("chat", None, 0)
    assert (twice.usage.total_tokens, twice.objective.usage.total_tokens) == (660, 330)
    assert [each.thread_id for each in await audit.threads()] == ["ownerless", "chat", "twice"]


async def test_threads_and_rebuild_reach_past_one_page(audit, location, opened):
    service = await opened(ObjectiveService(location))
    ids = [f"t{number}" for number in range(PAGE + 1)]
    await asyncio.gather(*(service.send_message("Hello", thread_id=each) for each in ids))

    assert sorted(each.thread_id for each in await audit.threads()) == sorted(ids)
    assert await audit.rebuild() == len(ids)


async def test_follow_carries_on_from_a_position(audit, location):
    await finish_goal(location, "a")
    first = [event async for event in audit.follow(wait=False)]
    await finish_goal(location, "b")

    rest = [event async for event in audit.follow(first[-1].position, wait=False)]

    assert [event.but(position=None) for event in first] == await audit.history("a")
    assert [event.but(position=None) for event in rest] == await audit.history("b")


async def test_follow_misses_nothing_under_eight_writers_and_an_erase(audit, location, opened):
    seen = []

    async def follow():
        async for event in audit.follow():
            seen.append(event)

    async def write(number):
        service = await opened(ObjectiveService(location))
        for count in range(20):
            await service.send_message("Hello", thread_id=f"t{count % 4 + number}")
            if (number, count) == (3, 10):
                await audit.erase("t3")

    following = asyncio.create_task(follow())
    await asyncio.gather(*map(write, range(8)))
    await until(lambda: len(seen) >= 8 * 20 + 1)
    following.cancel()

    positions = [event.position for event in seen]
    assert positions == sorted(set(positions))
    assert sum(isinstance(event, Erased) for event in seen) == 1
    for thread in await audit.threads():
        followed = [event.hash for event in seen if event.thread_id == thread.thread_id]
        assert followed == [event.hash for event in await audit.history(thread.thread_id)]
        assert await audit.verify(thread.thread_id) == followed[-1]
