"""`resume`."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from ....domain.errors import BudgetExhaustedError, GoalLoopError
from .. import flags
from ..exits import ExitCode, UsageError, vetting_flags
from ..introduction import introduction
from ..loading import load_agent
from ..narrator import tell_state
from ..pursuit import Pursuit
from ..recipe import Recipe
from ..stores import Address, actor, objective_of, objectives_in
from ..takeover import refuse_another_agent, wait_until_free
from ..terminal import remark, require_consent, say, say_json


async def resume(
    thread: flags.Thread,
    model: flags.Model = None,
    agent: flags.OwnAgent = None,
    judge: flags.Judge = None,
    max_runs: flags.MaxRuns = None,
    max_tokens: flags.MaxTokens = None,
    max_cost: flags.MaxCost = None,
    max_duration: flags.MaxDuration = None,
    timeout: flags.Timeout = None,
    yes: flags.Yes = False,
    store: flags.Store = None,
    as_json: flags.Json = False,
) -> ExitCode:
    """Continue a goal, with the flags that it was started with."""
    changes = flags.given(
        judge=judge,
        max_runs=max_runs,
        max_tokens=max_tokens,
        max_cost=max_cost,
        max_duration=max_duration,
    )
    async with load_agent(agent, store) if agent else objectives_in(store) as objectives:
        view = await objective_of(objectives, thread)
    with vetting_flags():
        options = view.options.updated(changes)
    if view.status == "done":
        (say_json if as_json else tell_state)(view)
        return ExitCode.DONE

    stored = None if agent else Recipe.of(view)
    if stored:
        recipe = stored.but(**flags.given(model=model, timeout=timeout))
        changes["metadata"] = recipe.metadata
    elif agent:
        recipe = Recipe(folder=str(Path.cwd()), agent=agent, model=model)
    elif model:
        raise UsageError(
            "A program set this goal, and --model would drop its checks and limits. "
            "Name its agent with --agent MODULE:NAME."
        )
    else:
        return await _leave_to_a_worker(thread, store, changes, as_json)

    (remark if as_json else say)(introduction(view, recipe.describe(options)))
    # Whoever wrote the store chose these commands, and that may not be this user.
    if stored and stored.touches_this_machine and not yes:
        await require_consent("Continue with the settings above?")
    with vetting_flags():
        worker = recipe.build(store, options)
    address = Address(thread, store, agent)
    async with worker:
        refuse_another_agent(view, worker, address)
        await wait_until_free(worker, address)
        now = await objective_of(worker, thread)
        if (now.id, now.metadata) != (view.id, view.metadata):
            raise GoalLoopError("The goal was changed meanwhile. Repeat the command.")
        await worker.update_objective_options(thread_id=thread, actor=actor(), **changes)
        return await Pursuit(worker, address, as_json).to_the_end()


async def _leave_to_a_worker(
    thread: str, store: str | None, changes: dict[str, Any], as_json: bool
) -> ExitCode:
    """A program set this objective, and only it knows the agent."""
    async with objectives_in(store) as objectives:
        await objectives.update_objective_options(thread_id=thread, actor=actor(), **changes)
        with suppress(BudgetExhaustedError):  # the state that is shown names the limit
            await objectives.resume_objective(thread_id=thread, actor=actor())
        view = await objective_of(objectives, thread)
    (say_json if as_json else tell_state)(view)
    if view.status == "paused":
        return ExitCode.PAUSED
    remark("It is left to its agent's workers. To run it here, add --agent MODULE:NAME.")
    return ExitCode.DONE
