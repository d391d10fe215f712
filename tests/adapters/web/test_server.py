import asyncio
import signal
import socket
import sys
from itertools import product
from subprocess import PIPE

import httpx
import pytest

from goalloop import Audit, GoalLoopError, InvalidInputError
from goalloop.web import serve
from tests.adapters.web.support import TOKEN, read_events
from tests.support.waiting import until

SERVER = """
import asyncio
from goalloop import Agent
from goalloop.testing import ScriptedModel
from goalloop.web import serve

async def think(request):
    print("thinking", flush=True)
    await asyncio.Event().wait()

async def main():
    async with Agent(model=ScriptedModel([think]), store="store.db") as agent:
        await agent.set_objective("Ship it", thread_id="t", message="Go")
        await serve(agent, port=0, token=None, announce=lambda link: print(link, flush=True))

asyncio.run(main())
"""


async def python(*arguments):
    return await asyncio.create_subprocess_exec(
        sys.executable, *arguments, stdout=PIPE, stderr=PIPE
    )


@pytest.fixture
async def http(new_agent, served):
    return await served(await new_agent())


async def test_nothing_is_served_without_the_token(http):
    offers = ["", "Bearer", "Bearer wrong", f"Basic {TOKEN}", "Bearer é"]
    paths = ["/", "/?token=wrong", "/api/openapi.json", f"/api/objectives?token={TOKEN}"]
    for offer, path in product(offers, paths):
        response = await http.get(path, headers={"Authorization": offer.encode()})
        assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")


async def test_the_link_moves_the_token_to_a_cookie(http):
    del http.headers["Authorization"]
    response = await http.get(f"/?status=done&token={TOKEN}")
    assert response.headers["Location"] == "/?status=done"
    assert {"HttpOnly", "SameSite=strict"} <= set(response.headers["Set-Cookie"].split("; "))
    assert (await http.get("/api/objectives")).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.test"},
        {"Host": "localhost.example.test"},
        {"Host": "localhost:1@example.test"},
        {"Origin": "http://example.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
async def test_foreign_hosts_and_origins_are_refused_even_with_the_token(http, headers):
    response = await http.post("/api/threads/t/messages", json={"text": "Hi"}, headers=headers)
    assert response.status_code == 403
    assert (await http.get("/api/threads/t/history")).status_code == 404


async def test_an_unknown_route_is_a_problem_in_the_api_and_a_page_elsewhere(http):
    assert (await http.get("/api/nothing")).json()["status"] == 404
    assert "See all goals" in (await http.get("/nothing")).text


async def test_its_worker_takes_up_a_goal(http):
    await http.put("/api/threads/t/objective", json={"objective": "Ship it", "message": "Go"})
    async with http.stream("GET", "/api/threads/t/chunks") as response:
        events = await read_events(response, last=lambda chunk: chunk["type"] == "finish")
    assert events[-1]["data"]["payload"]["reason"] == "done"


async def test_a_port_in_use_is_one_clear_error(new_agent):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(GoalLoopError, match=f"port {port}: Address already in use"):
            await serve(await new_agent(), port=port, token=None, announce=print)


async def test_a_token_that_no_header_could_carry_is_refused(new_agent):
    with pytest.raises(InvalidInputError, match="token"):
        await serve(await new_agent(), port=0, token="two words", announce=print)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
async def test_a_signal_ends_open_streams_and_hands_the_run_over(stop):
    process = await python("-c", SERVER)
    try:
        link = httpx.URL((await process.stdout.readline()).decode().strip())
        assert await process.stdout.readline() == b"thinking\n"
        async with httpx.AsyncClient(timeout=60) as http:
            await http.get(link)
            async with http.stream("GET", link.join("/api/threads/t/chunks")) as response:
                process.send_signal(stop)
                await response.aread()
        await until(lambda: process.returncode is not None)
    finally:
        if process.returncode is None:
            process.kill()
    assert (await process.communicate(), process.returncode) == ((b"", b""), 0)
    async with Audit("store.db") as audit:
        assert (await audit.history("t"))[-1].reason == "handed_over"


async def test_a_missing_extra_is_named():
    process = await python("-c", "import sys; sys.modules['fastapi'] = None; import goalloop.web")
    assert b"Install goalloop with the extra [web]" in (await process.communicate())[1]
