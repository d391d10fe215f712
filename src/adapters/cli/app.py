"""Finds the command, runs it, and turns its failure into one line and an exit code."""

import asyncio
import atexit
import gc
import io
import sys
from collections.abc import Callable, Coroutine, Sequence
from functools import wraps
from importlib import import_module
from typing import Annotated, Any
lazy from importlib.metadata import version as installed_version

import typer
from typer.core import TyperGroup

from ...domain.errors import GoalLoopError
from .exits import ExitCode, UsageError
from .terminal import complain, say

_MODULES = {
    "running": ("Run a goal", ["run"]),
    "resuming": ("Run a goal", ["resume"]),
    "demo": ("Run a goal", ["demo"]),
    "reading": ("Look", ["status", "list"]),
    "watching": ("Look", ["watch"]),
    "steering": ("Steer", ["send", "pause", "clear", "approve", "decline"]),
    "auditing": ("Audit", ["history", "rejudge", "export", "restore", "verify", "erase"]),
    "serving": ("Serve", ["worker", "serve"]),
}


class _LazyCommands(TyperGroup):
    """Imports only the command that is asked for, so that `status` starts fast."""

    def __init__(self, **settings: Any) -> None:
        self._places = settings["commands"] = {
            name: (module, panel) for module, (panel, names) in _MODULES.items() for name in names
        }
        super().__init__(**settings)  # it lists and suggests the commands by these keys

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in self._places:
            return None
        module, panel = self._places[cmd_name]
        functions = import_module(f".commands.{module}", __package__)
        function = getattr(functions, "list_" if cmd_name == "list" else cmd_name)
        alone = typer.Typer(add_completion=False)
        alone.command(cmd_name, rich_help_panel=panel)(_blocking(function))
        return typer.main.get_command(alone)


def _blocking(command: Callable[..., Coroutine[Any, Any, Any]]) -> Callable[..., Any]:
    return wraps(command)(lambda **arguments: asyncio.run(command(**arguments)))


app = typer.Typer(cls=_LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})


@app.callback(invoke_without_command=True)
def _goalloop(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Keep an AI agent working toward an objective until it is met or a budget runs out.

    Exit codes: 0 done, 1 error, 2 usage, 3 paused, 4 waiting for a person.
    """
    if version:
        say("goalloop ", installed_version("goalloop"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())
        raise typer.Exit(ExitCode.USAGE)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command line, by default this process's, and returns its exit code."""
    atexit.register(gc.freeze)  # the last collection would be a tenth of a short command's time
    sys.stdin = sys.stdin or io.TextIOWrapper(io.BytesIO())  # a closed input is an empty one
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    command = typer.main.get_command(app)
    try:
        return int(command.main(arguments, "goalloop", standalone_mode=False) or ExitCode.DONE)
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        path = context.command_path if context else "goalloop"
        complain(f"{error.format_message()} (see {path} --help)")
        return ExitCode.USAGE
    except (GoalLoopError, OSError) as error:
        complain(str(error))
        return ExitCode.USAGE if isinstance(error, UsageError) else ExitCode.ERROR
