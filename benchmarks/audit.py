"""Every audit call, on threads of 10,000 and 100,000 events.

    python -m benchmarks.audit [STORE]

STORE is an empty store to use in place of a temporary SQLite file. Times are this process's CPU
seconds, which other work on the machine barely moves.
"""

import asyncio
import sys
import time
import tracemalloc
from collections.abc import AsyncIterable, Awaitable, Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from goalloop import Agent, Audit, Case, ChecksJudge, Evidence, GoalConfig, Turn, Usage

SIZES = (10_000, 100_000)
EVENTS_PER_ATTEMPT = 6


def measure(store: str | None = None, sizes: tuple[int, ...] = SIZES) -> dict[str, float]:
    figures: dict[str, float] = {}
    for size in sizes:
        with TemporaryDirectory() as folder:
            figures |= asyncio.run(_measure(store or Path(folder, "audit.db"), size))
    return figures


async def _measure(store: str | Path, size: int) -> dict[str, float]:
    thread_id, figures = f"thread-{size}", {}
    lines = await _exported_goal(thread_id, size)
    last_verdict = max(n for n, line in enumerate(lines, 1) if "EvaluationRecorded" in line)

    async with Audit(store) as audit:
        calls: dict[str, Callable[[], Awaitable[object]]] = {
            "restore": lambda: audit.restore(lines),
            "history": lambda: audit.history(thread_id),
            "objective_at": lambda: audit.objective_at(thread_id, version=len(lines)),
            "case": lambda: audit.case(thread_id, last_verdict),
            "rejudge": lambda: audit.rejudge(thread_id, _never_met),
            "export": lambda: _drain(audit.export(thread_id)),
            "verify": lambda: audit.verify(thread_id),
            "threads": audit.threads,
            "follow": lambda: _drain(audit.follow(wait=False)),
            "rebuild": audit.rebuild,
            "erase": lambda: audit.erase(thread_id),
        }
        for name, call in calls.items():
            figures[f"{name}_{size}_events_cpu_s"] = await _cpu_seconds(call)
            if name in ("export", "verify"):
                figures[f"{name}_{size}_events_peak_mb"] = await _peak_megabytes(call)
    return figures


async def _exported_goal(thread_id: str, size: int) -> list[str]:
    """A real run: each attempt is a model call, a tool call with 400 bytes of output, a verdict."""

    async def attempt(turn: Turn) -> str:
        tests = Evidence(name="run_tests", arguments="{}", result="1 failed. " * 40)
        await turn.report(tool_calls=[tests], usage=Usage(input_tokens=900, output_tokens=80))
        return "The tests should pass now."

    goal = GoalConfig(judge=ChecksJudge(), scorer=_never_met, max_runs=size // EVENTS_PER_ATTEMPT)
    async with (
        Agent(executor=attempt, goal=goal, store=":memory:", stall_after=None) as agent,
        Audit(agent.journal.store) as audit,
    ):
        await agent.set_objective("Make the tests pass", thread_id=thread_id)
        await agent.run(thread_id=thread_id)
        return [line async for line in audit.export(thread_id)]


async def _never_met(case: Case) -> bool:
    return False


async def _drain(items: AsyncIterable[object]) -> None:
    async for _ in items:
        pass


async def _cpu_seconds(call: Callable[[], Awaitable[object]]) -> float:
    began = time.process_time()
    await call()
    return time.process_time() - began


async def _peak_megabytes(call: Callable[[], Awaitable[object]]) -> float:
    tracemalloc.start()
    try:
        await call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


if __name__ == "__main__":
    for name, figure in measure(*sys.argv[1:2]).items():
        print(f"{name:32} {figure:8.3f}")
