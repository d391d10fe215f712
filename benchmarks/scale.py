"""Whether a long goal or a full store makes anything slower."""

import asyncio
import time
from functools import partial
from itertools import count

from benchmarks.harness import agent_settings, median_ms, model_server, new_goal, sqlite_file
from goalloop import Agent, ObjectiveService

ATTEMPTS = 8400
"""About 50,000 events."""


async def long_goal(agent, attempts):
    """The thread, and our CPU seconds at each evaluation."""
    goal, cpu = new_goal(10**6), []
    await agent.set_objective(**goal, max_runs=attempts)
    async for chunk in agent.stream("Start", thread_id=goal["thread_id"]):
        if chunk.type == "goal":
            cpu.append(time.process_time())
    return goal["thread_id"], cpu


async def calls(service, thread_id):
    limits = count(10**6)
    timed = {
        "get_objective": partial(service.get_objective, thread_id=thread_id),
        "a control call": lambda: service.update_objective_options(
            thread_id=thread_id, max_runs=next(limits)
        ),
        "a page of 50": partial(service.list_objectives, "active"),
    }
    return {name: await median_ms(call) for name, call in timed.items()}


async def first_chunk(agent, thread_id):
    stream = agent.stream("Go on", thread_id=thread_id)
    await anext(stream)
    await stream.aclose()


async def fill(service, numbers):
    for start in range(numbers.start, numbers.stop, 500):
        some = range(start, min(start + 500, numbers.stop))
        await asyncio.gather(*(service.set_objective("Ship it", thread_id=f"t{n}") for n in some))


async def figures_of(url, path):
    async with Agent(**agent_settings(url, path), context_tokens=20_000) as agent:
        await fill(agent, range(100))
        short, _ = await long_goal(agent, 200)
        sizes = {"a small store": await calls(agent, short)}
        long, cpu = await long_goal(agent, ATTEMPTS)
        sizes["a thread of 50,000 events"] = await calls(agent, long)
        figures = {
            f"CPU for an attempt near attempt {n:,}: ms": (cpu[n + 100] - cpu[n - 100]) * 5
            for n in (200, 2000, 8000)
        }
        for name, thread_id in {"1,200": short, "50,000": long}.items():
            await agent.resume_objective(thread_id=thread_id)
            start = await median_ms(partial(first_chunk, agent, thread_id), 9)
            figures[f"first chunk of a run on {name} events: ms"] = start
    async with ObjectiveService(path) as service:
        await fill(service, range(100, 100_000))
        sizes["a store of 100,000 threads"] = await calls(service, short)
    return figures | {
        f"{name} on {size}: ms": ms for size, each in sizes.items() for name, ms in each.items()
    }


def measure():
    with model_server() as url, sqlite_file() as path:
        return asyncio.run(figures_of(url, path))
