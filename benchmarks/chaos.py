"""Goals on real worker processes and PostgreSQL, through kills, freezes and a database crash.

python -m benchmarks.chaos [--goals N] [--workers N] [--kills N] [--freezes N] [--seed N]
"""

import argparse
import asyncio
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from collections import Counter
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path
from random import Random

from goalloop import Agent, Audit, GoalConfig, ToolContext, Worker, open_store
from goalloop.testing import ScriptedJudge, ScriptedModel, tool_call
from tests.support.postgres import PostgresServer

ATTEMPTS = 3
CALL_SECONDS = 0.05
LEASE_SECONDS = 2
FREEZE_SECONDS = 2 * LEASE_SECONDS
STUCK_SECONDS = 120


@dataclass(frozen=True)
class Plan:
    goals: int = 1000
    workers: int = 4
    kills: int = 120
    freezes: int = 10
    seed: int = 0


class Tally:
    """Lines that all processes append to, outside the database, and that outlive a kill."""

    def __init__(self, path):
        self._path = path
        path.touch()

    def add(self, *lines):
        with self._path.open("ab", buffering=0) as file:
            file.write("".join(f"{line}\n" for line in lines).encode())

    def read(self):
        return self._path.read_text().splitlines()


class Witnessed:
    """A store that notes each event whose commit it has acknowledged."""

    def __init__(self, store, acknowledged):
        self._store = store
        self._acknowledged = acknowledged

    def __getattr__(self, name):
        return getattr(self._store, name)

    async def append(self, commit):
        await self._store.append(commit)
        self._acknowledged.add(*map(digest, commit.records))


def digest(record):
    return sha256(record.data).hexdigest()


def build_agent(store, folder, at_work=lambda: None):
    """Each attempt charges once, which is not idempotent, and answers. The last is judged done."""
    effects = Tally(folder / "effects")

    async def reply(request):
        at_work()
        await asyncio.sleep(CALL_SECONDS)
        attempt = 1 + sum(message.content.count("<feedback>") for message in request.messages)
        charged = sum(message.role == "tool" for message in request.messages) >= attempt
        return str(attempt) if charged else tool_call("charge", attempt=attempt)

    async def charge(attempt: int, context: ToolContext):
        effects.add(effect := f"{context.thread_id}/{attempt}")
        await asyncio.sleep(CALL_SECONDS)
        return effect

    async def judge(case):
        await asyncio.sleep(CALL_SECONDS)
        return case.answer == str(ATTEMPTS)

    return Agent(
        model=ScriptedModel([reply]),
        tools=[charge],
        goal=GoalConfig(judge=ScriptedJudge([judge])),
        store=Witnessed(store, Tally(folder / "acknowledged")),
        lease_seconds=LEASE_SECONDS,
    )


def work(url, folder):
    mark = folder / f"{os.getpid()}.working"
    asyncio.run(Worker(build_agent(open_store(url), folder, mark.touch)).run())


class Fleet:
    def __init__(self, url, folder, size):
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(["goalloop.adapters.store.postgres"])
        self._url, self._folder, self._size = url, folder, size
        self._workers = []
        self._thaws = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self._workers:
            self.kill(worker)

    def tend(self):
        """Replaces the dead, thaws those whose time is up, and returns the ones at work."""
        self._workers = [worker for worker in self._workers if worker.is_alive()]
        while len(self._workers) < self._size:
            self._workers.append(self._context.Process(target=work, args=(self._url, self._folder)))
            self._workers[-1].start()
        for worker, at in list(self._thaws.items()):
            if at <= time.monotonic():
                os.kill(worker.pid, signal.SIGCONT)
                del self._thaws[worker]
        awake = [worker for worker in self._workers if worker not in self._thaws]
        return [worker for worker in awake if (self._folder / f"{worker.pid}.working").exists()]

    def kill(self, worker):
        worker.kill()
        worker.join()

    def freeze(self, worker):
        os.kill(worker.pid, signal.SIGSTOP)
        self._thaws[worker] = time.monotonic() + FREEZE_SECONDS


async def disturb(plan, agent, fleet, server, effects):
    """Spreads the faults over the work until no goal is left, and returns how many struck."""
    random, struck = Random(plan.seed), Counter(kills=0, freezes=0, crashed_goals_resumed=0)
    faults = ["kills"] * plan.kills + ["freezes"] * plan.freezes
    random.shuffle(faults)
    faults.insert(len(faults) // 2, "database_restarts")
    step = 0.8 * plan.goals * ATTEMPTS / len(faults)
    thresholds = [step * (number + 1) for number in range(len(faults))]
    progress, progressed_at = 0, time.monotonic()
    while time.monotonic() - progressed_at < STUCK_SECONDS:
        working = fleet.tend()
        if (made := len(effects.read())) > progress:
            progress, progressed_at = made, time.monotonic()
        if faults and working and progress >= thresholds[-len(faults)]:
            struck[fault := faults.pop()] += 1
            if fault == "database_restarts":
                server.stop()
                await asyncio.sleep(LEASE_SECONDS)
                server.start()
            else:
                (fleet.kill if fault == "kills" else fleet.freeze)(random.choice(working))
        elif not (await agent.list_objectives("active", limit=1)).items:
            paused = (await agent.list_objectives("paused")).items
            if not (crashed := [view for view in paused if view.pause_reason == "crashed"]):
                break
            for view in crashed:
                await agent.resume_objective(thread_id=view.thread_id)
            struck["crashed_goals_resumed"] += len(crashed)
        await asyncio.sleep(0.02)
    return struck


async def account(store, folder):
    """What happened, and the counts that must be zero."""
    audit, effects = Audit(store), Counter(Tally(folder / "effects").read())
    views = [thread.objective for thread in await audit.threads()]
    for view in views:
        await audit.verify(view.thread_id)
    events = [event async for event in audit.follow(wait=False)]
    kinds = Counter(event.type for event in events)
    results = [event for event in events if event.type == "ToolReturned"]
    stored = set(map(digest, await store.follow(0, len(events))))
    acknowledged = set(Tally(folder / "acknowledged").read())
    facts = {
        "goals_done": sum(view.status == "done" for view in views),
        "events_acknowledged": len(acknowledged),
        "runs_taken_over": kinds["RunStarted"] - kinds["RunEnded"],
        "effects": effects.total(),
        "outcomes_reported_unknown": sum(each.failed for each in results),
    }
    return facts, {
        "goals_unfinished": len(views) - facts["goals_done"],
        "goals_miscounted": sum(view.runs_used != ATTEMPTS for view in views),
        "acknowledged_events_lost": len(acknowledged - stored),
        "effects_repeated": effects.total() - len(effects),
        "results_with_no_effect": sum(not (e.failed or e.result in effects) for e in results),
    }


async def run(plan):
    with PostgresServer() as server, tempfile.TemporaryDirectory() as name:
        folder, began = Path(name), time.monotonic()
        async with open_store(server.url) as store, build_agent(store, folder) as agent:
            for number in range(plan.goals):
                await agent.set_objective("Charge", thread_id=f"goal-{number}", message="Go")
            with Fleet(server.url, folder, plan.workers) as fleet:
                struck = await disturb(plan, agent, fleet, server, Tally(folder / "effects"))
            seconds = round(time.monotonic() - began)
            facts, violations = await account(store, folder)
    return {**struck, **facts, "seconds": seconds}, violations


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in asdict(Plan()).items():
        parser.add_argument(f"--{name}", type=int, default=default)
    facts, violations = asyncio.run(run(Plan(**vars(parser.parse_args()))))
    for name, count in (facts | violations).items():
        print(f"{name.replace('_', ' '):<28}{count:>8,}")
    sys.exit(any(violations.values()))


if __name__ == "__main__":
    main()
