"""A goal that any process can carry on: ask for a payment, make it, answer, be judged.

Run as a module, it works on thread `t` until the test lets it go, stops it or kills it.
"""

import asyncio
import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, nullcontext
from pathlib import Path

from goalloop import Agent, GoalConfig, ThreadBusyError, Tool, Worker
from goalloop.testing import ScriptedJudge, ScriptedModel, tool_call
from tests.support.waiting import until

THREAD = {"thread_id": "t"}
BUSY = 75
_CALLS, _RELEASE = Path("calls"), Path("release")


def calls():
    """What all processes of this test have begun, in order."""
    return _CALLS.read_text().split() if _CALLS.exists() else []


def release():
    _RELEASE.touch()


def errand_agent(location, *, hold_at=None, lease_seconds=1, clock=None, **traits):
    """The call named `hold_at` does not return until `release()`."""

    async def begin(name):
        with _CALLS.open("a") as file:
            print(name, file=file)
        if name == hold_at:
            await until(_RELEASE.exists, 120)

    async def reply(request):
        asked = any(message.calls for message in request.messages)
        await begin("answer" if asked else "ask")
        return request.messages[-1].content if asked else tool_call("pay")

    async def pay():
        await begin("pay")
        return "Paid."

    async def judge(case):
        await begin("judge")
        return "done"

    return Agent(
        model=ScriptedModel([reply]),
        tools=[Tool(pay, **traits)],
        goal=GoalConfig(judge=ScriptedJudge([judge])),
        store=location,
        lease_seconds=lease_seconds,
        clock=clock,
    )


async def take_over(agent):
    """Runs as soon as the thread is free."""
    while True:
        try:
            return await agent.run(**THREAD)
        except ThreadBusyError as busy:
            await asyncio.sleep(busy.retry_after)


class Child(subprocess.Popen):
    def __init__(self, module, location, **settings):
        self._location = location
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        command = [sys.executable, "-m", module, location, json.dumps(settings)]
        super().__init__(command, env=environment)

    def __exit__(self, *_):
        self.kill()
        self.wait()

    def freeze(self):
        """On SQLite, not in mid-commit, where it would block all writers."""
        is_file = "://" not in self._location
        opened = closing(sqlite3.connect(self._location, timeout=30)) if is_file else nullcontext()
        with opened as lock:
            if lock:
                lock.execute("BEGIN IMMEDIATE")
            self.send_signal(signal.SIGSTOP)
            os.waitpid(self.pid, os.WUNTRACED)

    def thaw(self):
        self.send_signal(signal.SIGCONT)

    async def exit_code(self):
        await until(lambda: self.poll() is not None)
        return self.returncode


async def main(location, *, worker=False, **settings):
    async with errand_agent(location, **settings) as agent:
        try:
            await (Worker(agent).run() if worker else agent.run(**THREAD))
        except ThreadBusyError:
            sys.exit(BUSY)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], **json.loads(sys.argv[2])))
