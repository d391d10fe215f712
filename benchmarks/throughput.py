"""Attempts per second through each interface, at a usual size and at ten times that."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from benchmarks.harness import agent_settings, model_server, new_goal, pursue, sqlite_file
from goalloop import Agent, OpenAIChat, OpenAIResponses, SyncAgent, Worker
from tests.support.postgres import PostgresServer, find_binaries

SHAPES = [(1, 50), (1, 500), (100, 5), (1000, 5)]


async def streamed(agent, goals, attempts):
    await asyncio.gather(*(pursue(agent, attempts) for _ in range(goals)))


async def by_worker(agent, goals, attempts):
    worker = Worker([agent], concurrency=100)
    working = asyncio.create_task(worker.run())
    await asyncio.gather(
        *(agent.set_objective(**new_goal(attempts), message="Start") for _ in range(goals))
    )
    while (await agent.list_objectives("active", limit=1)).items:
        await asyncio.sleep(0.01)
    worker.stop()
    await working
    assert not (await agent.list_objectives("paused")).items


async def rate(drive, settings, goals, attempts):
    async with Agent(**settings) as agent:
        await pursue(agent, 3)
        began = time.perf_counter()
        await drive(agent, goals, attempts)
        return goals * attempts / (time.perf_counter() - began)


def sync_rate(settings, goals, attempts):
    def one(attempts):
        goal = new_goal(attempts)
        agent.set_objective(**goal)
        *_, last = agent.stream("Start", thread_id=goal["thread_id"])
        assert last.payload.reason == "done"

    with SyncAgent(**settings) as agent, ThreadPoolExecutor(100) as threads:
        one(3)
        began = time.perf_counter()
        list(threads.map(one, [attempts] * goals))
        return goals * attempts / (time.perf_counter() - began)


def measure():
    figures = {}
    with model_server() as url, ExitStack() as stack:
        postgres = stack.enter_context(PostgresServer()).url if find_binaries() else None
        for shape in SHAPES:
            ways = {
                "Agent, Chat Completions": (streamed, OpenAIChat, None),
                "Agent, Responses": (streamed, OpenAIResponses, None),
                "Worker": (by_worker, OpenAIChat, None),
                "SyncAgent": (None, OpenAIChat, None),
            } | ({"Agent, PostgreSQL": (streamed, OpenAIChat, postgres)} if postgres else {})
            for name, (drive, api, store) in ways.items():
                with sqlite_file() as path:
                    settings = agent_settings(url, store or path, api)
                    figures[f"{name}, {shape[0]} x {shape[1]}: attempts/s"] = (
                        asyncio.run(rate(drive, settings, *shape))
                        if drive
                        else sync_rate(settings, *shape)
                    )
    return dict(sorted(figures.items(), key=lambda item: item[0].rpartition(",")[0]))
