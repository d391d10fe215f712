"""A foreign agent's step: a whole attempt, begun or resumed."""

import asyncio
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from ..domain import events as e
from ..domain.conversation import Attempt
from ..domain.errors import InvalidInputError, RunInterruptedError, UnenforceableLimitError
from ..domain.options import Limits
from ..domain.window import Window
from .blueprint import Blueprint
from .callables import call, is_async
from .executor_state import ExecutorState
from .executor_turn import LiveTurn, settled
from .live_run import LiveRun
from .ports.executor import Executor, NeedsApproval
from .prompts import CONTINUE, input_of, objective_prompt
from .tools import ToolContext, new_call_id

_TIME_TO_STOP = 0.3


def require_usage(executor: Executor, limits: Limits) -> None:
    if (limits.max_tokens or limits.max_cost) and not getattr(executor, "reports_usage", False):
        raise UnenforceableLimitError(
            "max_tokens and max_cost cannot be enforced: the executor reports no usage. Use "
            "max_runs or max_duration, or report usage and mark the executor @reports_usage."
        )


class ExecutorStep:
    def __init__(
        self, agent: Blueprint, run: LiveRun, context: ToolContext, on_text: Callable[[str], None]
    ) -> None:
        self._agent = agent
        self._run = run
        self._context = context
        self._on_text = on_text
        self._state: ExecutorState | None = None

    async def take(self) -> None:
        executor, run = self._agent.executor, self._run
        assert executor
        if run.thread.goal:
            require_usage(executor, run.thread.goal.limits)
        turn = await self._turn()
        try:
            outcome = await self._attempt(executor, turn)
        except RunInterruptedError:
            if not turn.halted.done():
                raise
            return
        finally:
            await turn.close()
        if isinstance(outcome, str) and not turn.has_written:
            self._on_text(outcome)
        await run.record(*map(settled, run.thread.conversation.calls), *_events(outcome, turn.seen))

    async def _turn(self) -> LiveTurn:
        run, state = self._run, await self._saved_state()
        conversation, resumed = run.thread.conversation, self._attempt_to_resume()
        seen = resumed.seen if resumed else run.thread.version
        prompt = await self._prompt(self._shown_before(resumed), seen)
        if not resumed:
            await run.record(*map(settled, conversation.calls), e.AttemptStarted(seen=seen))
        parts = self._agent, run, self._context, state, self._on_text
        return LiveTurn(*parts, prompt=prompt, resuming=resumed is not None)

    def _attempt_to_resume(self) -> Attempt | None:
        """Not one that a message has overruled: it would go on, unaware of the message."""
        conversation = self._run.thread.conversation
        attempt, calls = conversation.attempt, conversation.calls
        if attempt is None:
            return None
        overruled = (
            conversation.last_message > attempt.seen
            and (calls or not attempt.checkpointed)
            and not any(each.approved for each in calls)
        )
        return attempt if attempt.objective_id == self._run.focus and not overruled else None

    def _shown_before(self, resumed: Attempt | None) -> int:
        """An attempt that is given up leaves its input in the agent's history."""
        conversation = self._run.thread.conversation
        given_up = None if resumed else conversation.attempt
        return given_up.seen if given_up and given_up.checkpointed else conversation.seen

    async def _prompt(self, after: int, until: int) -> str:
        thread = self._run.thread
        events = self._run.journal.events(thread.id, after, until)
        texts = [new.text async for event in events if (new := input_of(event))]
        if thread.goal and thread.conversation.replied_for != thread.goal.id:
            texts.insert(0, objective_prompt(thread.goal.text))
        return "\n\n".join(texts) or CONTINUE

    async def _saved_state(self) -> ExecutorState:
        if self._state is None:
            thread, state = self._run.thread, ExecutorState()
            start = thread.conversation.state_from or thread.version
            await self._run.replay(Window(start=start), state.add)
            self._state = state
        return self._state

    async def _attempt(self, executor: Executor, turn: LiveTurn) -> object:
        """An answer that comes as the run is interrupted is kept; one after a halt is not."""
        task: asyncio.Task[Any] = asyncio.create_task(_execute(executor, turn))
        try:
            await asyncio.wait([task, turn.halted], return_when=asyncio.FIRST_COMPLETED)
            await _let_stop(task, turn)
        except asyncio.CancelledError:
            if not (self._run.interrupted and self._run.holds_thread):
                raise
            await _let_stop(task, turn)
            if not task.done():
                raise
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        if turn.halted.done():
            raise turn.halted.result()
        return task.result()


async def _execute(executor: Executor, turn: LiveTurn) -> object:
    """A thread cannot be cancelled, so a pause waits for it lest a resume start a second one."""
    with nullcontext() if is_async(executor) else turn.uninterrupted():
        return await call(executor, turn)


async def _let_stop(task: asyncio.Task[Any], turn: LiveTurn) -> None:
    """Its tools may finish, and then it has a moment to save its work and stop by itself."""
    while turn.tools_running and not task.done():
        await asyncio.wait([task, *turn.tools_running], return_when=asyncio.FIRST_COMPLETED)
    await asyncio.wait([task], timeout=_TIME_TO_STOP)


def _events(outcome: object, seen: int) -> list[e.Event]:
    match outcome:
        case str(answer):
            return [e.ModelReplied(text=answer, seen=seen)]
        case NeedsApproval(calls):
            if not calls or len({each.call_id for each in calls}) < len(calls):
                raise InvalidInputError("NeedsApproval takes one or more calls with distinct ids.")
            ours = [each.but(call_id=new_call_id(), provider_id=each.call_id) for each in calls]
            return [
                e.ModelReplied(text="", seen=seen, kind="needs_approval"),
                *(e.ToolRequested(call=each) for each in ours),
                *(e.ApprovalRequested(call=each) for each in ours),
            ]
    raise InvalidInputError(
        f"An executor must return its answer or NeedsApproval, not {type(outcome).__name__}."
    )
