"""Stays with a goal until it stops, then says how it stands and what to do next."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Generator
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, replace

from ...agent import Agent
from ...application.chunks import RunResult
from ...domain.errors import (
    BudgetExhaustedError,
    GoalLoopError,
    ModelError,
    UnenforceableLimitError,
)
from ...domain.objective import LONGEST_WAIT
from ..store import open_store
from . import wording
from .exits import ExitCode, UsageError
from .flags import REMOVING_LIMITS
from .git import hide_from_git
from .narrator import tell_state
from .screens import screen
from .stores import Address, actor, objective_of
from .takeover import once_free
from .terminal import ask, can_ask, complain, remark, say, showing_log


@dataclass(frozen=True)
class Pursuit:
    """A goal that is not `resumable` gets no advice on how to continue."""

    agent: Agent
    address: Address
    as_json: bool = False
    resumable: bool = True

    async def to_the_end(self) -> ExitCode:
        hide_from_git(self.agent.journal.store)
        try:
            with _cancelled_by_signals(), showing_log(logging.WARNING):
                code = _exit_code(await self._run_while_approved())
        except asyncio.CancelledError:
            remark("\nStopped. The progress so far is stored.")
            code = ExitCode.INTERRUPTED
        except BrokenPipeError:
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
            remark("Stopped, as its output was closed. The progress so far is stored.")
            code = ExitCode.ERROR
        except BudgetExhaustedError:
            code = ExitCode.PAUSED
        except UnenforceableLimitError as error:
            raise UsageError(f"{error} {REMOVING_LIMITS}") from None
        except ModelError as error:
            complain(str(error))
            code = ExitCode.ERROR
        await self._conclude(code)
        return code

    async def _run_while_approved(self) -> RunResult:
        thread = self.address.thread
        if (await objective_of(self.agent, thread)).status == "paused":
            await self.agent.resume_objective(thread_id=thread, actor=actor())
        while True:
            result = await once_free(self._run, self.address)
            if not (result.reason == "waiting" and result.pending_approvals and can_ask()):
                return result
            for call in result.pending_approvals:
                remark(wording.call_in_full(call))
                answer = self.agent.approve if await ask("Allow it?") else self.agent.decline
                await answer(call.call_id, thread_id=thread, actor=actor())

    async def _run(self) -> RunResult:
        thread, patience = self.address.thread, LONGEST_WAIT.total_seconds()
        chunks = self.agent.stream(thread_id=thread, max_wait=patience, actor=actor())
        async with screen(self.agent, thread, self.as_json, running=True) as show, aclosing(chunks):
            async for chunk in chunks:
                show(chunk)
        assert chunk.type == "finish"
        return chunk.payload

    async def _conclude(self, code: ExitCode) -> None:
        view = await self.agent.get_objective(thread_id=self.address.thread)
        if view is None:
            remark("The objective was cleared.")
            return
        if not self.as_json and code != ExitCode.INTERRUPTED:
            tell_state(view)
        if self.resumable and view.status != "done":
            address, in_use = self.address, getattr(self.agent.journal.store, "location", None)
            if in_use not in (None, open_store(address.store).location):
                address = replace(address, agents_store=str(in_use))
            (remark if self.as_json else say)(wording.advice(view, address))


def _exit_code(result: RunResult) -> ExitCode:
    if result.reason == "no_judge":
        raise GoalLoopError("The agent has no judge, so nothing was evaluated. Add --judge NAME.")
    codes = {"done": ExitCode.DONE, "paused": ExitCode.PAUSED, "waiting": ExitCode.WAITING}
    return codes.get(result.reason, ExitCode.ERROR)


@contextmanager
def _cancelled_by_signals() -> Generator[None]:
    """Being cancelled frees the thread and ends the commands that the run has started."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task
    signals = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signals.append(signal.SIGHUP)
    for each in signals:
        loop.add_signal_handler(each, task.cancel)
    try:
        yield
    finally:
        task.uncancel()
        for each in signals:
            loop.remove_signal_handler(each)
