import asyncio
from contextlib import aclosing

import httpx
import pytest
from fastapi import FastAPI

from goalloop import ModelError, ToolContext
from goalloop.adapters.web import streams
from goalloop.testing import tool_call
from goalloop.web import Client, goal_router
from tests.adapters.web.support import hosting, read_events
from tests.support.waiting import until


def is_finish(chunk):
    return chunk.get("type") == "finish"


async def is_done(agent):
    return (await agent.get_objective(thread_id="t")).status == "done"


@pytest.fixture
async def gated(new_agent):
    """An agent whose run stops in a tool until the gate opens, and the contexts that it got."""
    gate, contexts = asyncio.Event(), []

    async def work(context: ToolContext):
        contexts.append(context.request_context)
        await gate.wait()

    agent = await new_agent([tool_call("work"), "Finished."], tools=[work])
    await agent.set_objective("Ship it", thread_id="t", resource_id="acme")
    yield agent, gate, contexts
    gate.set()


async def test_chunks_resume_from_last_event_id_with_no_gap_or_repeat(new_agent, hosted):
    agent = await new_agent(judge=["continue"] * 5 + ["done"])
    await agent.set_objective("Ship it", thread_id="t", resource_id="acme")
    http = await hosted(agent)
    run = asyncio.create_task(agent.run(thread_id="t"))
    received, headers = [], {}
    while not (received and is_finish(received[-1])):
        async with http.stream("GET", "/threads/t/chunks?after=0", headers=headers) as response:
            [event] = await read_events(response, last=lambda _: True)
        received.append(event["data"])
        headers = {"Last-Event-ID": event["id"]}
    await run
    async with aclosing(agent.watch(thread_id="t")) as stored:
        assert received == [(await anext(stored)).model_dump(mode="json") for _ in received]


async def test_a_last_event_id_that_is_no_version_is_refused(gated, hosted):
    http = await hosted(gated[0])
    assert (await http.get("/threads/t/chunks", headers={"Last-Event-ID": "x"})).status_code == 422


async def test_a_run_streams_live_chunks_and_only_stored_ones_have_ids(new_agent, hosted):
    http = await hosted(await new_agent(["Hello."]))
    events = await read_events(await http.post("/threads/t/runs", json={"message": "Hi"}))
    assert [(event["data"]["type"], "id" in event) for event in events] == [
        ("text-delta", False),
        ("text", True),
        ("finish", True),
    ]


async def test_a_run_outlives_its_connection_and_keeps_the_requests_context(gated, hosted):
    agent, gate, contexts = gated
    http = await hosted(agent)
    async with http.stream("POST", "/threads/t/runs") as response:
        await read_events(response, last=lambda chunk: chunk["type"] == "tool-call")
    await until(lambda: contexts)
    busy = await http.post("/threads/t/runs")
    gate.set()
    await until(lambda: is_done(agent))
    assert contexts == [{"tenant": "acme"}]
    assert (busy.status_code, busy.json()["code"]) == (409, "thread_busy")
    assert int(busy.headers["Retry-After"]) > 0


async def test_a_run_that_fails_ends_with_a_problem_event(new_agent, hosted):
    http = await hosted(await new_agent([ModelError("The key is wrong.")]))
    *_, finish, last = await read_events(await http.post("/threads/t/runs", json={"message": "Hi"}))
    assert is_finish(finish["data"])
    assert (last["event"], last["data"]["code"]) == ("problem", "model_failed")


async def test_a_reader_that_falls_behind_is_dropped_and_the_run_goes_on(new_agent, monkeypatch):
    monkeypatch.setattr(streams, "_BACKLOG", 3)
    agent = await new_agent(judge=["continue"] * 5 + ["done"])
    await agent.set_objective("Ship it", thread_id="t")
    chunks = await streams.DetachedRuns().start(agent.stream(thread_id="t"))
    await until(lambda: is_done(agent))
    assert len([chunk async for chunk in chunks]) == 3


async def test_an_app_that_stops_hands_its_runs_over_to_workers(new_agent):
    thinking = asyncio.Event()

    async def think(request):
        thinking.set()
        await asyncio.Event().wait()

    agent, app = await new_agent([tool_call("look"), think, "Finished."]), FastAPI()
    await agent.set_objective("Ship it", thread_id="t", resource_id="acme")
    app.include_router(goal_router(agent, authenticate=lambda: Client("acme")))
    async with (
        hosting(app) as url,
        httpx.AsyncClient(timeout=60) as http,
        http.stream("POST", f"{url}/threads/t/runs"),
    ):
        await thinking.wait()
    assert (await agent.take_up("t")).reason == "done"
