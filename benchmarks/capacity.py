"""How many goals one process holds, and whether a worker's memory stays flat."""

import asyncio
import resource
import time

import psutil

from benchmarks.harness import agent_settings, model_server, new_goal, peak_mb, pursue, sqlite_file
from goalloop import Agent, Worker

AT_ONCE, ATTEMPTS, LATENCY = 2000, 4, 2
FINISHED = 20_000


async def hold(settings):
    """A rival worker takes over any thread whose lease lapses, which fails that goal here."""
    async with Agent(**settings) as agent, Agent(**settings) as rival:
        await pursue(agent, 1)
        watching = asyncio.create_task(Worker([rival]).run())
        began = time.perf_counter()
        await asyncio.gather(*(pursue(agent, ATTEMPTS) for _ in range(AT_ONCE)))
        seconds = time.perf_counter() - began
        watching.cancel()
        await asyncio.wait([watching])
    return {
        f"{AT_ONCE:,} goals at once, of {ATTEMPTS * 3 * LATENCY} s of model time each: s": seconds,
        f"{AT_ONCE:,} goals at once: peak MB": peak_mb(),
    }


async def churn(settings):
    figures = {}
    async with Agent(**settings) as agent:
        worker = Worker([agent], concurrency=100)
        working = asyncio.create_task(worker.run())
        for finished in range(500, FINISHED + 1, 500):
            goals = (agent.set_objective(**new_goal(1), message="Start") for _ in range(500))
            await asyncio.gather(*goals)
            while (await agent.list_objectives("active", limit=1)).items:
                await asyncio.sleep(0.02)
            if finished in (2000, 10_000, FINISHED):
                figures[f"a worker after {finished:,} goals: MB"] = (
                    psutil.Process().memory_info().rss / 2**20
                )
        worker.stop()
        await working
    return figures


def measure():
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 10_000), most_files))
    with model_server() as url, sqlite_file() as path:
        figures = asyncio.run(churn(agent_settings(url, path)))
    with model_server(LATENCY) as url, sqlite_file() as path:
        return figures | asyncio.run(hold(agent_settings(url, path)))
