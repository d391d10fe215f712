import io
import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pexpect
import pytest

from goalloop.adapters.cli import main
from tests.support.server import verdict

COMMAND = [sys.executable, "-m", "goalloop"]


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def json_lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    def suggestion(self, purpose):
        """The command that is printed after `purpose`, less the program's name."""
        [line] = [each for each in self.out.splitlines() if each.startswith(f"{purpose}  ")]
        return line.partition("goalloop ")[2]


@pytest.fixture(autouse=True)
def _a_clean_process(monkeypatch):
    """Loading an agent changes the environment, the import path and the loaded modules."""
    monkeypatch.setenv("GOALLOOP_MODEL", "openai-chat/agent")
    monkeypatch.setenv("GOALLOOP_STORE", "")
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("own", None)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a command line in this process, with no terminal."""

    def cli(line, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        return Outcome(main(shlex.split(line)), *capsys.readouterr())

    return cli


@pytest.fixture
def start():
    """Starts a command line as a process, with both of its outputs in one pipe."""
    started = []

    def start(line, **env):
        pipes = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        argv = [*COMMAND, *shlex.split(line)]
        started.append(subprocess.Popen(argv, env=os.environ | env, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()


@pytest.fixture
def terminal():
    """Starts a command line as a process in a pseudo-terminal."""
    started = []

    def terminal(line):
        env = os.environ | {"TERM": "xterm-256color", "NO_COLOR": "", "COLUMNS": "120"}
        argv = [*COMMAND[1:], *shlex.split(line)]
        started.append(pexpect.spawn(COMMAND[0], argv, env=env, encoding="utf-8", timeout=90))
        return started[-1]

    yield terminal
    for child in started:
        child.close(force=True)


@pytest.fixture
def models(server):
    """openai-chat/agent, the default here, gives these replies, and openai-chat/judge verdicts."""

    def models(*replies, judge=("done",)):
        server.script("agent", *(replies or ["Finished."]))
        server.script("judge", *(verdict(v) if str(v).isalpha() else v for v in judge))
        return server

    return models


@pytest.fixture
def paused(cli, models):
    """Thread t, which has used its one run."""
    models("First try.", "Second try.", judge=[verdict("continue", "Not yet."), "done"])
    outcome = cli("run 'Write a slogan' --thread t --judge openai-chat/judge --max-runs 1")
    assert outcome.code == 3, outcome
    return outcome


@pytest.fixture
def own_agent():
    """Writes the module `own`, whose `agent` takes these further arguments."""

    def own_agent(arguments=""):
        Path("own.py").write_text(
            "from goalloop import Agent, GoalConfig\n"
            "from goalloop.testing import ScriptedJudge, ScriptedModel\n"
            "goal = GoalConfig(judge=ScriptedJudge(['continue', 'done']))\n"
            f"agent = Agent('mine', model=ScriptedModel(['My answer.']), goal=goal, {arguments})\n"
        )

    return own_agent
