"""Exporting a thread, and restoring it into another store."""

import asyncio
import json
from pathlib import Path

import pytest

from goalloop import AccessDeniedError, Audit, InvalidInputError, TamperedError
from tests.support.stored import finish_goal


@pytest.fixture
async def audit(location, opened):
    return await opened(Audit(location))


@pytest.fixture
async def source(opened):
    source = await opened(Audit(":memory:"))
    await finish_goal(source.journal.store, text="Écris 報告 \u2028 \0", resource_id="acme")
    return source


@pytest.fixture
async def lines(source):
    return [line async for line in source.export("t")]


async def test_a_thread_arrives_the_same_to_the_byte(audit, source, lines):
    anchor = await source.verify("t")

    restored = await audit.restore(source.export("t"), anchor=anchor)

    assert [restored] == await audit.threads("acme") == await source.threads()
    assert await audit.verify("t") == anchor
    assert [line async for line in audit.export("t")] == lines
    assert len([event async for event in audit.follow(wait=False)]) == len(lines)


async def test_a_moved_goal_carries_on_and_remembers_its_keys(audit, location, new_agent, opened):
    old = await new_agent(judge=["continue"])
    await old.set_objective("Work", thread_id="t", max_runs=1, idempotency_key="job-1")
    await old.run(thread_id="t")
    await audit.restore((await opened(Audit(old.journal.store))).export("t"))

    new = await new_agent(store=location)
    await new.set_objective("Work", thread_id="t", max_runs=1, idempotency_key="job-1")
    await new.update_objective_options(thread_id="t", max_runs=2)
    await new.resume_objective(thread_id="t")
    result = await new.run(thread_id="t")

    assert (result.reason, result.objective.runs_used) == ("done", 2)


async def test_restore_never_overwrites_a_thread_erased_or_not(audit, lines):
    outcomes = await asyncio.gather(*[audit.restore(lines) for _ in "ab"], return_exceptions=True)
    assert sum(isinstance(each, InvalidInputError) for each in outcomes) == 1
    await audit.erase("t")

    with pytest.raises(InvalidInputError, match="already has a thread 't'"):
        await audit.restore(lines)

    assert {event.type for event in await audit.history("t")} == {"Blanked", "Erased"}


async def test_an_erased_thread_moves_with_its_usage(audit, source):
    await source.erase("t")

    restored = await audit.restore(source.export("t"))

    assert (restored.erased, restored.usage.total_tokens) == (True, 330)


async def test_a_damaged_export_is_refused_whole(audit, source, lines):
    anchor = await source.verify("t")

    for damaged, version in [
        ([*lines[:1], lines[1].replace("Begin", "Stop"), *lines[2:]], 2),
        ([*lines[:2], *lines[3:]], 3),
        ([*lines[:3], lines[4], lines[3], *lines[5:]], 4),
        ([*lines[:4], lines[4][:50]], 5),
        (lines[:5], 6),
        (lines[1:], 1),
        (lines + lines, len(lines) + 1),
    ]:
        with pytest.raises(TamperedError) as caught:
            await audit.restore(damaged, anchor=anchor)
        assert caught.value.version == version
    with pytest.raises(AccessDeniedError):
        await audit.restore(lines, resource_id="globex")

    assert await audit.threads() == []


@pytest.mark.parametrize(
    "resave",
    [
        lambda lines: [line.replace("\n", "\r\n") for line in lines],
        lambda lines: [*lines, "\n", "  "],
        lambda lines: [json.dumps(json.loads(line), ensure_ascii=False) for line in lines],
        lambda lines: "".join(lines).encode("utf-8-sig").splitlines(),
        lambda lines: "".join(lines).splitlines(),
    ],
)
async def test_an_export_survives_being_saved_again(resave, source, lines, opened):
    audit = await opened(Audit(":memory:"))

    await audit.restore(resave(lines))

    assert await audit.history("t") == await source.history("t")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("t.jsonl", "such as an open file"),
        (Path("t.jsonl"), "such as an open file"),
        ([], "is empty"),
        (["name,age"], "Line 1 is not an exported event"),
        (['{"type": "note"}'], "lacks a type, a threadId or a version"),
        ([{"type": "ObjectiveSet.v1"}], "lines of text, not dict"),
    ],
)
async def test_what_is_no_export_is_refused_with_its_cause(given, cause, source):
    with pytest.raises(InvalidInputError, match=cause):
        await source.restore(given)
