"""The flags that make up an agent. They are stored with the objective, for `resume`."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

from pydantic import Field, JsonValue, ValidationError

from ...agent import Agent
from ...application.config import GoalConfig
from ...application.judges import ChecksJudge
from ...application.projections import ObjectiveView
from ...application.tools import Tool
from ...domain.options import Options
from ...domain.usage import Usage
from ...domain.value import Value
from ..executors.command import CommandExecutor
from ..openai import model_named
from ..process import CommandCheck
from ..store import open_store
from ..workspace import Workspace
from .exits import UsageError
from .flags import REMOVING_LIMITS, given
from .loading import load_agent

_KEY = "commandLine"
# So that `pytest | tail` fails when pytest does. Some shells lack the option.
_PIPEFAIL = "(set -o pipefail) 2>/dev/null && set -o pipefail; "
_INSTRUCTIONS = (
    "Work on your own until the objective is met, then say briefly what you did. "
    "A judge reviews each answer, and tells you what is missing."
)
_WITH_FILES = " Paths are relative to your workspace. Read a file before you change it."


def default_model() -> str:
    return os.environ.get("GOALLOOP_MODEL") or "openai/gpt-5.6-sol"


class Recipe(Value):
    """One of `model`, `command` and `agent` does the work. Commands run in `folder`."""

    folder: str
    model: str | None = None
    command: str | None = None
    agent: str | None = None
    files: bool = False
    shell: bool = False
    unattended: bool = False
    checks: list[str] = Field(default_factory=list)
    timeout: float | None = None

    @classmethod
    def of(cls, view: ObjectiveView) -> Self | None:
        """`None` if the command line did not set this objective."""
        if not isinstance(view.metadata, Mapping) or _KEY not in view.metadata:
            return None
        try:
            return cls.model_validate(view.metadata[_KEY])
        except ValidationError:
            raise UsageError(
                "Its stored flags cannot be read. Use `goalloop clear`, then `goalloop run`."
            ) from None

    @property
    def metadata(self) -> JsonValue:
        return {_KEY: self.model_dump(mode="json", exclude_defaults=True)}

    @property
    def touches_this_machine(self) -> bool:
        return bool(self.command or self.agent or self.files or self.shell or self.checks)

    def describe(self, options: Options) -> Iterator[tuple[str, str]]:
        """All that it would run or touch."""
        named = {"model": self.model, "exec": self.command, "agent": self.agent}
        yield from ((label, value) for label, value in named.items() if value)
        if self.touches_this_machine:
            yield "workspace" if self.files else "folder", self.folder
        if self.shell:
            yield "shell", "any command, without asking" if self.unattended else "with approval"
        yield from (("check", check) for check in self.checks)
        if options.judge or not self.agent:
            judge = self._judge(options)
            yield "judge", judge if isinstance(judge, str) else "the checks alone"

    def build(self, store: str | None, options: Options) -> Agent:
        """Refuses whatever could not work, before anything is stored."""
        self._refuse_conflicts()
        if not Path(self.folder).is_dir():
            raise UsageError(f"{self.folder} is not a folder. Create it, or choose another.")
        if self.agent:
            return load_agent(self.agent, store, self.folder)
        judge = self._judge(options)
        self._refuse_limits_that_cannot_hold(options, judge)
        where = given(cwd=self.folder, timeout=self.timeout)
        shell = "bash" if shutil.which("bash") else "sh"
        checks = {
            each: CommandCheck([shell, "-c", _PIPEFAIL + self._vetted(each, shell)], **where)
            for each in self.checks
        }
        goal = GoalConfig(judge=judge, checks=checks)
        if self.command:
            argv = ["sh", "-c", self._vetted(self.command, "sh")]
            executor = CommandExecutor(argv, name=f"`{self.command}`", **where)
            return Agent("cli", executor=executor, goal=goal, store=store)
        return Agent(
            "cli",
            model=self.model,
            instructions=_INSTRUCTIONS + (_WITH_FILES if self.files else ""),
            tools=self._tools(store),
            goal=goal,
            store=store,
        )

    def _judge(self, options: Options) -> str | ChecksJudge:
        """The one named, else the checks alone where they are enough, else the agent's model."""
        if options.judge:
            return options.judge
        if self.checks and not (options.criteria or options.prompt):
            return ChecksJudge()
        if self.model:
            return self.model
        raise UsageError("Nothing can judge this goal. Add --judge NAME, or only --check COMMAND.")

    def _tools(self, store: str | None) -> list[Tool]:
        location = open_store(store).location
        store_files = [f"{location}{suffix}" for suffix in ("", "-wal", "-shm", "-journal")]
        timeout = given(command_timeout=self.timeout)
        workspace = Workspace(self.folder, private=store_files, **timeout)
        shell = [workspace.shell_tool(requires_approval=not self.unattended)] if self.shell else []
        return workspace.file_tools() + shell if self.files else shell

    def _vetted(self, command: str, shell: str) -> str:
        """A misspelt program would fail at every attempt, and each attempt costs."""
        if not command.strip():
            raise UsageError("A command is blank. Give --check and --exec something to run.")
        if self._fails(shell, "-n", "-c", "--", command):
            raise UsageError(f"{shell} cannot parse `{command}`. Check its quotes and brackets.")
        program = re.match(r"\s*(?:(?!PATH=)\w+=[\w$./:,-]*\s+)*([\w./-]+)(\s|$)", command)
        if program and self._fails(shell, "-c", 'command -v -- "$0"', name := program[1]):
            raise UsageError(
                f"{name} is no program in {self.folder}. Check its path and mode, "
                f"or use `sh {name}` for a script that the agent is to write."
                if "/" in name
                else f"{name} is not on PATH. Install it, or give its path."
            )
        return command

    def _fails(self, *argv: str) -> bool:
        return subprocess.run(argv, cwd=self.folder, capture_output=True).returncode != 0

    def _refuse_conflicts(self) -> None:
        workers = [each for each in (self.model, self.command, self.agent) if each is not None]
        if len(workers) != 1 or not workers[0]:
            raise UsageError("Give only one of --model, --exec and --agent, and not a blank one.")
        if self.agent and (self.files or self.shell or self.checks):
            raise UsageError(
                "--agent brings its own tools and checks. Drop --workspace, --shell and --check."
            )
        if self.command and self.shell:
            raise UsageError("--exec brings its own tools. Drop --shell.")

    def _refuse_limits_that_cannot_hold(self, options: Options, judge: object) -> None:
        if self.command and (options.max_tokens or options.max_cost):
            raise UsageError(
                "--exec reports no tokens or cost. Limit it with --max-runs or --max-duration. "
                + REMOVING_LIMITS
            )
        for name in (self.model, judge) if options.max_cost else ():
            if isinstance(name, str) and model_named(name).cost(Usage()) is None:
                raise UsageError(f"{name} has no known price. Use --max-tokens N --max-cost none.")
