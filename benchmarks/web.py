"""The HTTP stream and the inspector, on a usual goal and on one ten times as long."""

import asyncio
import time

import aiohttp

from benchmarks.harness import agent_settings, median_ms, model_server, new_goal, sqlite_file
from goalloop import Agent
from goalloop.web import serve


async def until_finish(response):
    async for line in response.content:
        if b'"type":"finish"' in line:
            return line
    raise AssertionError("The stream ended with no finish chunk.")


async def figures_of(agent, http, attempts):
    goal = new_goal(attempts)
    thread = f"/api/threads/{goal['thread_id']}"
    await agent.set_objective(**goal)

    async def stream(method, path, **body):
        async with http.request(method, thread + path, **body) as response:
            assert b'"reason":"done"' in await until_finish(response)

    async def page(path):
        async with http.get(path, params={"thread": goal["thread_id"]}) as response:
            await response.read()

    began = time.perf_counter()
    await stream("POST", "/runs", json={"message": "Start"})
    rate = attempts / (time.perf_counter() - began)
    figures = {
        "a run over server-sent events: attempts/s": rate,
        "all stored chunks: ms": await median_ms(lambda: stream("GET", "/chunks"), 5),
        "the goal's page, first: ms": await median_ms(lambda: page("/goal"), 1),
        "the goal's page, again: ms": await median_ms(lambda: page("/goal"), 9),
        "the list of goals: ms": await median_ms(lambda: page("/"), 9),
    }
    return {f"{attempts} attempts, {name}": figure for name, figure in figures.items()}


async def served(settings):
    link = asyncio.get_running_loop().create_future()
    async with Agent(**settings) as agent:
        serving = asyncio.create_task(serve(agent, port=0, token="bench", announce=link.set_result))
        headers = {"authorization": "Bearer bench"}
        async with aiohttp.ClientSession(
            await link, headers=headers, raise_for_status=True
        ) as http:
            await figures_of(agent, http, 3)
            figures = await figures_of(agent, http, 50) | await figures_of(agent, http, 500)
        serving.cancel()
        await asyncio.wait([serving])
    return figures


def measure():
    with model_server() as url, sqlite_file() as path:
        return asyncio.run(served(agent_settings(url, path)))
