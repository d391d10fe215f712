"""`worker` and `serve`."""

import gc
import logging
import os
from contextlib import AsyncExitStack
from typing import Annotated

from typer import Argument, Option

from ....application.worker import Worker
from ....bootstrap import ObjectiveService
from ...extras import needs_extra
from .. import flags
from ..exits import vetting_flags
from ..git import hide_from_git
from ..loading import load_agent
from ..terminal import remark, say, showing_log


async def worker(
    names: Annotated[list[str], Argument(metavar="MODULE:NAME...", help="Your agents.")],
    concurrency: Annotated[int, Option(metavar="N", help="Goals at once.")] = 10,
    store: flags.Store = None,
) -> None:
    """Run your agents' goals as they fall due. Ctrl-C or SIGTERM hands them over."""
    _collect_seldom()
    agents = [load_agent(name, store) for name in names]
    with vetting_flags():
        running = Worker(agents, concurrency=concurrency)
    async with AsyncExitStack() as stack:
        for agent in agents:
            await stack.enter_async_context(agent)
            hide_from_git(agent.journal.store)
        remark(f"Working for {', '.join(each.id for each in agents)}, {concurrency} goals at once.")
        with showing_log(logging.INFO):
            await running.run()


async def serve(
    port: Annotated[int, Option(min=0, max=65535, help="On loopback. 0 picks a free one.")] = 8765,
    agent: Annotated[
        str | None, Option(metavar="MODULE:NAME", help="Also run this agent's goals.")
    ] = None,
    store: flags.Store = None,
) -> None:
    """Serve the inspector and the HTTP interface, to this machine alone."""
    with needs_extra("web"):
        from ... import web

    _collect_seldom()
    token = os.environ.get("GOALLOOP_TOKEN") or None
    async with load_agent(agent, store) if agent else ObjectiveService(store) as target:
        hide_from_git(target.journal.store)
        with showing_log(logging.INFO):
            await web.serve(target, port=port, token=token, announce=_announce)


def _collect_seldom() -> None:
    # With many goals at once, the default spends a fifth of the time collecting.
    gc.set_threshold(50_000)


def _announce(link: str) -> None:
    say("The inspector is at ", link)
