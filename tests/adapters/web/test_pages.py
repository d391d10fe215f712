import re
from html import unescape

import pytest

from goalloop import Audit, ObjectiveService, Usage
from goalloop.adapters.web import formats
from goalloop.testing import ScriptedModel
from tests.adapters.web.showcase import showcase


def attempts(page):
    return [int(number) for number in re.findall(r"<h2>Attempt (\d+)</h2>", page)]


def next_link(page):
    found = re.search(r'rel="next" href="([^"]+)"', page)
    return found and unescape(found[1])


async def test_an_empty_store_says_how_to_start(new_agent, served):
    http = await served(await new_agent())
    assert "goalloop run" in (await http.get("/")).text
    assert "No goals match" in (await http.get("/?status=done")).text


@pytest.mark.parametrize(
    ("path", "status", "says"),
    [
        ("/goal?thread=none", 404, "no such thread"),
        ("/goal?thread=t&version=x", 422, "version"),
        ("/case?thread=t&version=1", 422, "not an evaluation"),
        ("/?cursor=x", 422, "cursor"),
    ],
)
async def test_a_bad_address_gets_a_page_that_says_why(new_agent, served, path, status, says):
    agent = await new_agent()
    await agent.set_objective("Ship it", thread_id="t")
    response = await (await served(agent)).get(path)
    assert (response.status_code, response.headers["Content-Type"][:9]) == (status, "text/html")
    assert says in response.text


async def test_the_list_is_paged_and_keeps_its_filter(new_agent, served):
    agent = await new_agent()
    for n in range(60):
        await agent.set_objective(f"Goal {n}", thread_id=f"t{n}", resource_id=f"owner {n % 2}")
    http = await served(agent)
    first = (await http.get("/?owner=owner+1")).text
    second = (await http.get(next_link(first))).text
    assert re.findall(r">Goal (\d+)<", first + second) == [str(n) for n in range(59, 0, -2)]
    assert not next_link(second)


async def test_a_long_goal_is_paged_and_a_refresh_reads_only_what_it_shows(new_agent, served):
    agent = await new_agent(judge=["continue"])
    await agent.set_objective("Ship it", thread_id="t", max_runs=205)
    await agent.run(thread_id="t")
    http, link, seen = await served(agent), "/goal?thread=t", []
    while link:
        page = (await http.get(link)).text
        seen, link = seen + attempts(page), next_link(page)
    assert seen == list(range(205, 0, -1))

    store, read, records = agent.journal.store, agent.journal.store.read, []

    async def counting(*arguments):
        records.extend(found := await read(*arguments))
        return found

    store.read = counting
    await http.get("/goal?thread=t")
    assert 0 < len(records) < 30


async def test_every_version_of_every_kind_of_goal_has_a_page(served):
    async with showcase() as agent:
        await agent.set_objective("Something else", thread_id="ci/flaky")
        await agent.run("Thanks!", thread_id="release-notes")
        await agent.clear_objective(thread_id="infra/backups")
        http = await served(ObjectiveService(agent.journal.store))
        for thread in await Audit(agent.journal.store).threads():
            for version in range(1, thread.version + 1):
                page = await http.get(f"/goal?thread={thread.thread_id}&version={version}")
                assert f"Version <b>{version}</b> of {thread.version}" in page.text
        assert attempts((await http.get("/goal?thread=ci/flaky")).text) == []
        assert attempts((await http.get("/goal?thread=ci/flaky&version=6")).text) == [2, 1]
        assert "<h2>Chat</h2>" in (await http.get("/goal?thread=release-notes")).text
        assert "does not run this goal" in (await http.get("/goal?thread=upgrade")).text


async def test_nothing_of_an_erased_goal_is_shown(new_agent, served):
    agent = await new_agent(["A secret answer"])
    await agent.set_objective("A secret plan", thread_id="t")
    await agent.run(thread_id="t")
    http = await served(agent)
    assert "secret" in (await http.get("/goal?thread=t")).text
    await Audit(agent.journal.store).erase("t")
    for path in ["/goal?thread=t", "/goal?thread=t&version=4"]:
        page = (await http.get(path)).text
        assert "no objective" in page
        assert "secret" not in page


async def test_a_failed_judge_and_a_veto_are_explained(new_agent, served):
    verdicts = ["done", ValueError("The judge is confused")]
    agent = await new_agent(judge=verdicts, goal={"checks": {"tests": lambda _: False}})
    await agent.set_objective("Ship it", thread_id="t")
    await agent.run(thread_id="t")
    page = (await (await served(agent)).get("/goal?thread=t")).text
    for text in ["overruled", "The judge is confused", "Paused because the judge failed"]:
        assert text in page


async def test_an_unknown_price_is_not_shown_as_free(new_agent, served):
    model = ScriptedModel(["Finished."], usage=Usage(input_tokens=900))
    model.cost = lambda _: None
    agent = await new_agent(model)
    await agent.set_objective("Ship it", thread_id="t")
    await agent.run(thread_id="t")
    http = await served(agent)
    for path in ["/", "/goal?thread=t"]:
        assert "<b>unknown</b>" in (await http.get(path)).text


@pytest.mark.parametrize(
    ("format", "value", "text"),
    [
        (formats.count, 9_999, "9,999"),
        (formats.count, 207_240, "207.2k"),
        (formats.count, 999_990, "1M"),
        (formats.count, 10_000_000, "10M"),
        (formats.dollars, 0.0042, "$0.0042"),
        (formats.dollars, 1e-9, "<$0.0001"),
        (formats.cost, Usage(cost=1.5, unpriced_tokens=1), "over $1.50"),
        (formats.duration, 59.9, "1m"),
        (formats.duration, 164, "2m 44s"),
        (formats.duration, 36_000, "10h"),
        (formats.indented, '["a\u202eb"]', '[\n  "a\\u202eb"\n]'),
        (formats.indented, "{not JSON", "{not JSON"),
    ],
)
def test_values_read_well(format, value, text):
    assert format(value) == text
