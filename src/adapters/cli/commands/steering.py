"""The commands that change a goal, whichever process is running it."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from ....application.objectives import Objectives
from .. import flags, wording
from ..exits import UsageError, vetting_flags
from ..files import read_text
from ..stores import Address, actor, objective_of, objectives_in
from ..terminal import say

Call = Annotated[
    str | None,
    Argument(
        metavar="CALL", help="The call's id, which `status` shows.", show_default="the only one"
    ),
]


async def send(
    thread: flags.Thread,
    message: Annotated[str, Argument(metavar="MESSAGE", help="- reads standard input.")],
    store: flags.Store = None,
) -> None:
    """Give the agent a message. It declines any call that waits for approval."""
    text = read_text(Path("-")) if message == "-" else message
    async with objectives_in(store) as objectives:
        view = await objective_of(objectives, thread)
        with vetting_flags():
            await objectives.send_message(text, thread_id=thread, actor=actor())
    address = Address(thread, store)
    if view.status == "done":
        new_goal = address.command("run", "OBJECTIVE")
        say(f"Sent, but the goal is done. Unless a worker answers, set a new one: {new_goal}")
    else:
        _acknowledge("Sent", address)


async def pause(thread: flags.Thread, store: flags.Store = None) -> None:
    """Pause a goal, and end its run."""
    async with objectives_in(store) as objectives:
        await objectives.pause_objective(thread_id=thread, actor=actor())
        view = await objective_of(objectives, thread)
    say(wording.headline(view))
    if view.status != "done":
        say(wording.advice(view, Address(thread, store)))


async def clear(thread: flags.Thread, store: flags.Store = None) -> None:
    """Remove a thread's objective. Its history stays."""
    async with objectives_in(store) as objectives:
        had_one = await objectives.get_objective(thread_id=thread)
        await objectives.clear_objective(thread_id=thread, actor=actor())
    say("Cleared." if had_one else f"Thread {thread!r} has no objective to clear.")


async def approve(thread: flags.Thread, call: Call = None, store: flags.Store = None) -> None:
    """Allow a tool call that waits for approval."""
    async with objectives_in(store) as objectives:
        call = call or await _only_call(objectives, thread)
        await objectives.approve(call, thread_id=thread, actor=actor())
    _acknowledge("Approved", Address(thread, store))


async def decline(thread: flags.Thread, call: Call = None, store: flags.Store = None) -> None:
    """Refuse a tool call that waits for approval."""
    async with objectives_in(store) as objectives:
        call = call or await _only_call(objectives, thread)
        await objectives.decline(call, thread_id=thread, actor=actor())
    _acknowledge("Declined", Address(thread, store))


async def _only_call(objectives: Objectives, thread: str) -> str:
    calls = [each.call_id for each in (await objective_of(objectives, thread)).pending_approvals]
    if not calls:
        raise UsageError(f"No call on thread {thread!r} waits for approval.")
    if len(calls) > 1:
        raise UsageError(f"Several calls wait. Name one of them: {', '.join(calls)}.")
    return calls[0]


def _acknowledge(what: str, address: Address) -> None:
    say(
        f"{what}. Unless a run or a worker has the goal, continue with: {address.command('resume')}"
    )
