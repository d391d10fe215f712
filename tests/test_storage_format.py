"""A log that an earlier release wrote must open in this one. See tests/data/write_log.py."""

import json
from collections import defaultdict
from pathlib import Path

import pytest

from goalloop import Audit, Event, StoreError
from goalloop.application.log import parse, seal, unseal

LINES = (Path(__file__).parent / "data/format-1.jsonl").read_bytes().splitlines()
EVENT_TYPES = [kind for kind in Event.__subclasses__() if kind.__module__ == Event.__module__]


@pytest.mark.parametrize("kind", EVENT_TYPES)
def test_the_log_holds_every_type_of_event_with_every_field(kind):
    stored = defaultdict(set)
    for fields in map(json.loads, LINES):
        stored[fields["type"]] |= set(fields)

    own = {f.alias for name, f in kind.model_fields.items() if name not in Event.model_fields}

    assert own | {"version"} <= stored[f"{kind.__name__}.v{kind.schema_version}"]


def test_every_event_encodes_to_the_bytes_that_it_came_from():
    for line in LINES:
        assert seal(unseal(parse(line)), keep_hash=True)[1].data == line


async def test_the_log_restores_verifies_and_folds_to_known_values(location, opened):
    audit = await opened(Audit(location))

    thread = await audit.restore(LINES)

    assert await audit.verify("t") == json.loads(LINES[-1])["hash"]
    assert (thread.resource_id, thread.agent_id) == ("acme", "worker")
    assert (thread.usage.total_tokens, thread.usage.cost) == (660, 1.5)
    assert await audit.objective_at("t", version=38) is None
    done = await audit.objective_at("t", version=37)
    assert (done.objective, done.status, done.runs_used) == ("Déploie 報告 🎯 \0", "done", 2)
    assert (done.limits.max_runs, done.limits.max_cost) == (3, 2.5)
    assert (done.usage.total_tokens, done.active_duration_ms) == (550, 5002)
    assert done.metadata == {"ticket": 7, "tags": ["a", None]}
    assert (await audit.objective_at("t", version=14)).waiting_for == "approval"
    assert (await audit.objective_at("t", version=27)).pause_reason == "stalled"


async def test_a_stored_case_reads_as_it_did(opened):
    audit = await opened(Audit(":memory:"))
    await audit.restore(LINES)

    assert (await audit.case("t", 36)).render().splitlines() == [
        "<objective>Déploie 報告 🎯 \0</objective>",
        "<criterion>Live</criterion>",
        "<note>Work from before this objective was set is left out,"
        " and proves nothing about it.</note>",
        "<user>Begin</user>",
        '<call>deploy {"to":"prod"}</call><output>Deployed.</output>',
        "<check passed>tests: Exit code 0.</check>",
        "<answer unverified-claim>It is live.</answer>",
    ]


def test_an_event_from_a_later_release_asks_for_an_upgrade():
    with pytest.raises(StoreError, match=r"'Cleared\.v2'\. Upgrade goalloop"):
        unseal(parse(LINES[-1])._replace(topic="Cleared.v2"))
