"""`run`."""

import sys
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ....agent import Agent
from ....application.projections import ObjectiveView
from ....domain.inputs import MAX_OBJECTIVE, valid_id, valid_text
from ....domain.options import Options
from .. import flags
from ..exits import ExitCode, UsageError, vetting_flags
from ..files import read_criteria, read_text
from ..flags import AGENT, JUDGING
from ..introduction import introduction
from ..pursuit import Pursuit
from ..recipe import Recipe, default_model
from ..stores import Address, actor, objective_of
from ..takeover import as_before, refuse_losses, wait_until_free
from ..terminal import one_line, remark, say


async def run(
    objective: Annotated[
        str | None, Argument(metavar="OBJECTIVE", help="What to achieve. - reads standard input.")
    ] = None,
    file: Annotated[
        Path | None, Option("--file", "-f", metavar="FILE", help="Read the objective from a file.")
    ] = None,
    thread: Annotated[
        str | None,
        Option(metavar="ID", help="The thread.", show_default="from the objective and folder"),
    ] = None,
    model: flags.Model = None,
    workspace: Annotated[
        Path | None,
        Option(metavar="DIR", help="Let it read and edit files here.", rich_help_panel=AGENT),
    ] = None,
    shell: Annotated[
        bool, Option("--shell", help="Let it run commands that you approve.", rich_help_panel=AGENT)
    ] = False,
    yes: Annotated[
        bool, Option("--yes", "-y", help="Run them without approval.", rich_help_panel=AGENT)
    ] = False,
    command: Annotated[
        str | None,
        Option(
            "--exec",
            metavar="COMMAND",
            help="Another coding agent, which reads its prompt on standard input.",
            rich_help_panel=AGENT,
        ),
    ] = None,
    agent: flags.OwnAgent = None,
    judge: flags.Judge = None,
    check: Annotated[
        list[str] | None,
        Option(metavar="COMMAND", help="Must exit with 0. Repeatable.", rich_help_panel=JUDGING),
    ] = None,
    criterion: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help="Must be shown to hold. Repeatable.", rich_help_panel=JUDGING),
    ] = None,
    criteria: Annotated[
        Path | None,
        Option(metavar="FILE", help="Criteria, one on each line.", rich_help_panel=JUDGING),
    ] = None,
    prompt: flags.Prompt = None,
    max_runs: flags.MaxRuns = None,
    max_tokens: flags.MaxTokens = None,
    max_cost: flags.MaxCost = None,
    max_duration: flags.MaxDuration = None,
    timeout: flags.Timeout = None,
    store: flags.Store = None,
    as_json: flags.Json = False,
) -> ExitCode:
    """Work toward an objective until it is met or a limit is reached."""
    by_default = (model, command, agent) == (None, None, None)
    recipe = Recipe(
        folder=str((workspace or Path()).resolve()),
        model=default_model() if by_default else model,
        command=command,
        agent=agent,
        files=workspace is not None,
        shell=shell,
        unattended=shell and yes,
        checks=check or [],
        timeout=timeout,
    )
    all_criteria = [*(criterion or ()), *(read_criteria(criteria) if criteria else ())]
    options = flags.given(
        judge=judge,
        prompt=prompt,
        criteria=all_criteria or None,
        checks=None if agent else recipe.checks,  # an agent that lacks one cannot pass it
        max_runs=max_runs,
        max_tokens=max_tokens,
        max_cost=max_cost,
        max_duration=max_duration,
    )
    with vetting_flags():
        text = valid_text("The objective", _objective(objective, file), MAX_OBJECTIVE)
        thread = _thread_for(text, recipe) if thread is None else valid_id("--thread", thread)
        worker = recipe.build(store, Options().updated(options))
    address = Address(thread, store, agent)
    async with worker:
        await wait_until_free(worker, address)
        old = await worker.get_objective(thread_id=thread)
        if kept := old if old and old.status != "done" and old.objective == text else None:
            recipe = as_before(kept, recipe, address, names_a_worker=not by_default)
            await refuse_losses(kept, recipe, worker, address)
            with vetting_flags():
                worker = recipe.build(store, kept.options.updated(options))
    async with worker:
        with vetting_flags():
            if kept:
                await _continue(worker, kept, recipe, options)
            else:
                await _replace(worker, old, text, thread, metadata=recipe.metadata, **options)
        view = await objective_of(worker, thread)
        if not as_json:
            say(introduction(view, recipe.describe(view.options)))
        return await Pursuit(worker, address, as_json).to_the_end()


def _objective(argument: str | None, file: Path | None) -> str:
    if file and argument is not None:
        raise UsageError("Give the objective or --file, not both.")
    if file:
        return read_text(file)
    if argument is not None:
        return read_text(Path("-")) if argument == "-" else argument.strip()
    if not sys.stdin.isatty() and (piped := read_text(Path("-"))):
        return piped
    raise UsageError(
        'The objective is blank. Give an objective, as in: goalloop run "Make the tests pass"'
    )


def _thread_for(objective: str, recipe: Recipe) -> str:
    """The same for the same command, so that repeating it continues the goal."""
    return f"goal-{sha256(ascii([recipe.folder, objective]).encode()).hexdigest()[:8]}"


async def _continue(
    agent: Agent, old: ObjectiveView, recipe: Recipe, options: dict[str, Any]
) -> None:
    await agent.update_objective_options(
        thread_id=old.thread_id, actor=actor(), metadata=recipe.metadata, **options
    )
    remark("Continuing the unfinished objective, with its counters.")
    for check in old.options.checks or ():
        if check not in options.get("checks", [check]):
            remark("Replaced the check: ", one_line(check, 20))
    for call in old.pending_approvals if recipe.unattended else ():
        await agent.approve(call.call_id, thread_id=old.thread_id, actor=actor())


async def _replace(
    agent: Agent, old: ObjectiveView | None, text: str, thread: str, **settings: Any
) -> None:
    await agent.set_objective(text, thread_id=thread, actor=actor(), **settings)
    if old and old.status != "done":
        remark("Replaced the unfinished objective: ", one_line(old.objective, 36))
