"""`status` and `list`."""

from typing import Annotated

from typer import Option

from ....application.projections import ObjectiveView
from ....domain.events import Status
from ....domain.text import clip
from .. import flags, wording
from ..exits import vetting_flags
from ..stores import Address, objective_of, objectives_in
from ..tables import Cell, table
from ..terminal import excerpt, field, remark, say, say_json

_LONGEST_OBJECTIVE = 2000


async def status(
    thread: flags.Thread, store: flags.Store = None, as_json: flags.Json = False
) -> None:
    """Show where a goal stands, and what it needs."""
    async with objectives_in(store) as objectives:
        view = await objective_of(objectives, thread)
    if as_json:
        say_json(view)
        return
    say(field("objective", clip(view.objective, _LONGEST_OBJECTIVE), "bold"))
    say(field("status", wording.state_in_full(view), wording.colour(view)))
    for gauge in wording.gauges(view):
        say(field(gauge.label, gauge.reading))
    say(field("updated", wording.moment(view.updated_at)))
    if view.last_reason:
        say(field("reason", excerpt(view.last_reason)))
    if view.status == "paused" or view.waiting_for in ("approval", "message"):
        say(wording.advice(view, Address(thread, store)))


async def list_(
    status: Annotated[Status | None, Option(help="Only goals with this status.")] = None,
    owner: Annotated[str | None, Option(metavar="ID", help="Only this resource id's.")] = None,
    limit: Annotated[int, Option(metavar="N", help="Goals on a page.")] = 50,
    cursor: Annotated[str | None, Option(help="Where the page before ended.")] = None,
    store: flags.Store = None,
    as_json: flags.Json = False,
) -> None:
    """List the goals, newest first."""
    async with objectives_in(store) as objectives:
        with vetting_flags():
            page = await objectives.list_objectives(status, owner, limit, cursor)
    if as_json:
        say_json(page)
    elif page.items:
        say(table(["thread", "status", "runs", "cost", "objective"], map(_row, page.items)))
        if page.next_cursor:
            remark(f"There are more. Add --cursor {page.next_cursor} for the next page.")
    else:
        say(
            "No goals match." if status or owner else "No goals yet. Start one with `goalloop run`."
        )


def _row(view: ObjectiveView) -> list[Cell]:
    state = wording.state(view), wording.colour(view)
    runs = f"{view.runs_used}/{view.limits.max_runs}"
    return [view.thread_id, state, runs, wording.cost(view.usage), view.objective]
