"""What must hold before a command writes its flags to a goal and runs it."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from ...agent import Agent
from ...application.ports.store import Commit, ConflictError, Lease
from ...application.projections import ObjectiveView, row_of
from ...domain.errors import GoalLoopError, ThreadBusyError
from .exits import UsageError
from .recipe import Recipe
from .stores import Address
from .terminal import remark

_LEASE_MARGIN = 0.25


async def once_free[T](attempt: Callable[[], Awaitable[T]], address: Address) -> T:
    """A dead run's lease lapses. A live run renews its own, and is left alone."""
    try:
        return await attempt()
    except ThreadBusyError as busy:
        remark(f"Another run holds the thread. Waiting {busy.retry_after:.0f} s for its lease.")
        await asyncio.sleep(busy.retry_after + _LEASE_MARGIN)
    try:
        return await attempt()
    except ThreadBusyError:
        watch = address.command("watch")
        raise GoalLoopError(f"Another process is running it. Follow it: {watch}") from None


async def wait_until_free(agent: Agent, address: Address) -> None:
    """A live run would pursue what we write with its own agent, folder and judge."""
    await once_free(partial(_require_free, agent, address.thread), address)


async def _require_free(agent: Agent, thread_id: str) -> None:
    thread = await agent.journal.load(thread_id)
    if thread.run.id:
        try:  # with no records, a commit only tests the lease
            await agent.journal.store.append(Commit(row_of(thread), (), lease=Lease("probe", 0)))
        except ConflictError:
            raise ThreadBusyError("Another process is writing to the thread.") from None


def refuse_another_agent(view: ObjectiveView, agent: Agent, address: Address) -> None:
    """An agent's own checks and limits are not stored, so another would drop them."""
    if view.agent_id not in (None, agent.id):
        raise UsageError(
            f"This goal has the checks and limits of agent {view.agent_id!r}, not {agent.id!r}. "
            + _ways_on(address)
        )


def as_before(view: ObjectiveView, new: Recipe, address: Address, names_a_worker: bool) -> Recipe:
    """With no flag that says who works, the default model must not take the goal over."""
    old = Recipe.of(view) or new
    new = new.but(timeout=new.timeout or old.timeout)
    if names_a_worker:
        return new
    if old.command:
        raise UsageError(f"This goal has --exec, which you must repeat. {_ways_on(address)}")
    return new.but(model=old.model or new.model)


async def refuse_losses(view: ObjectiveView, new: Recipe, agent: Agent, address: Address) -> None:
    """Stored commands and folders may come from elsewhere, so `run` cannot just keep them."""
    refuse_another_agent(view, agent, address)
    old = Recipe.of(view) or Recipe(folder=new.folder)
    had_checks = old.checks or (view.options.checks and not new.agent)
    left_out = {
        "--check": had_checks and not new.checks,
        "--workspace": old.files > new.files,
        "--shell": old.shell > new.shell and new.model,
    }
    if flags := " and ".join(flag for flag, is_left_out in left_out.items() if is_left_out):
        raise UsageError(f"This goal has {flags}, which you must repeat. {_ways_on(address)}")
    calls = (await agent.journal.load(view.thread_id)).conversation.calls
    if old.folder != new.folder and any(c.asked and c.approved is not False for c in calls):
        raise UsageError(f"A command waits to run in {old.folder}. {_ways_on(address)}")


def _ways_on(address: Address) -> str:
    plain = Address(address.thread, address.store)
    return (
        f"Continue it as it is with `{plain.command('resume')}`, "
        f"or start afresh after `{plain.command('clear')}`."
    )
