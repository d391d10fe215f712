"""The `Turn` that an executor is handed: what it is told, and where its reports go."""

import asyncio
from collections.abc import Callable, Generator
from contextlib import contextmanager
from copy import deepcopy
from typing import NoReturn, Unpack

from ..domain import events as e
from ..domain.calls import OpenCall
from ..domain.case import Evidence
from ..domain.errors import GoalLoopError, InvalidInputError, RunInterruptedError
from ..domain.text import tagged
from ..domain.usage import Ledger, Usage
from ..domain.window import Window
from .blueprint import Blueprint
from .executor_state import ExecutorState
from .live_run import LiveRun
from .ports.executor import Progress
from .prompts import CONTINUE, input_of, objective_prompt
from .tools import ToolContext, as_text, new_call_id


class LiveTurn:
    """`seen` is the last version that the executor was shown.

    `halted` keeps the error that told it to stop, as frameworks wrap errors or swallow them.
    """

    def __init__(
        self,
        agent: Blueprint,
        run: LiveRun,
        context: ToolContext,
        saved: ExecutorState,
        on_text: Callable[[str], None],
        *,
        prompt: str,
        resuming: bool,
    ) -> None:
        goal, conversation = run.thread.goal, run.thread.conversation
        assert conversation.attempt
        self.thread_id = context.thread_id
        self.resource_id = context.resource_id
        self.request_context = context.request_context
        self.objective = goal.text if goal else None
        self.prompt = prompt
        self.state = deepcopy(saved.value)
        self.resuming = resuming
        self.checkpointed = conversation.attempt.checkpointed
        self.approvals = {c.call.provider_id or "": bool(c.approved) for c in conversation.calls}

        self.seen = conversation.attempt.seen
        self.has_written = False
        self._loop = asyncio.get_running_loop()
        self.halted: asyncio.Future[GoalLoopError] = self._loop.create_future()
        self.tools_running: set[asyncio.Future[None]] = set()
        self._agent = agent
        self._run = run
        self._began = conversation.attempt.version
        self._saved = saved
        self._on_text = on_text
        self._saving = asyncio.Lock()
        self._closed = False

    async def briefing(self) -> str:
        """The objective, the user's messages, the last answer and feedback, in order of time."""
        thread = self._run.thread
        goal, messages = thread.goal, thread.conversation.messages
        window = goal.window if goal else Window(start=min(messages, default=0))
        latest: dict[int | str, str] = {"objective": objective_prompt(goal.text)} if goal else {}
        async for event in self._run.journal.window(thread.id, window, thread.version):
            if isinstance(event, e.ModelReplied) and event.text:
                latest.pop("answer", None)
                latest["answer"] = tagged("answer", event.text, "your-last")
            elif new := input_of(event):
                if not goal and event.objective_id and new.kind != "message":
                    continue  # a chat turn is not told of an inactive objective
                key = new.version if new.kind == "message" else new.kind
                latest.pop(key, None)
                latest[key] = new.text
        self.seen = thread.version
        return "\n\n".join(latest.values()) or CONTINUE

    async def report(self, **progress: Unpack[Progress]) -> None:
        await self.save(**progress)
        self._stop_if_interrupted()
        thread, goal = self._run.thread, self._run.thread.goal
        steps = goal.steps if goal else thread.conversation.steps
        limit = goal.overspent() if goal else thread.chat_limit(self._agent.goal.limits)
        if limit or steps >= self._agent.max_steps:
            self._halt(RunInterruptedError("The attempt has reached a limit."))

    async def save(self, **progress: Unpack[Progress]) -> None:
        progress["tool_calls"] = list(progress.get("tool_calls", ()))
        _vet(progress)
        usage, model = progress.get("usage"), progress.get("model")
        cost = self._cost(usage, model)
        if self._closed:
            raise RunInterruptedError("This turn is over.")
        async with self._saving:
            events: list[e.Event] = []
            if "state" in progress:
                events.append(self._saved.change_to(progress["state"]))
            answered = list(self._run.thread.conversation.calls)
            for finished in progress.get("tool_calls", ()):
                events += self._call_events(finished, answered)
            if usage:
                self._run.charge(Ledger(agent=usage.priced(cost)))
                # Providers reuse call ids, so an answer must not outlast the reply that it was for.
                events += [*map(settled, answered), e.StepReported(model=model)]
            await self._run.record(*events or [e.UsageRecorded()])
        goal = self._run.thread.goal
        if goal and goal.limits.max_cost and (usage or model) and cost is None:
            self._halt(_no_price(model))

    def write(self, text: str) -> None:
        if not self._closed:
            self.has_written = True
            self._loop.call_soon_threadsafe(self._on_text, text)

    @contextmanager
    def uninterrupted(self) -> Generator[None]:
        self._stop_if_interrupted()
        running: asyncio.Future[None] = self._loop.create_future()
        self.tools_running.add(running)
        try:
            yield
        finally:
            self.tools_running.remove(running)
            self._loop.call_soon_threadsafe(running.set_result, None)

    async def close(self) -> None:
        """Waits for the reports under way, and refuses later ones, as from a thread left behind."""
        self._closed = True
        async with self._saving:
            pass

    def _stop_if_interrupted(self) -> None:
        if self.halted.done() or self._closed or self._run.interrupted:
            self._halt(RunInterruptedError("The objective was paused or changed."))

    def _halt(self, error: GoalLoopError) -> NoReturn:
        if not self.halted.done():
            self.halted.set_result(error)
        raise error

    def _cost(self, usage: Usage | None, model: str | None) -> float | None:
        if usage and "cost" in usage.model_fields_set:
            return usage.cost
        return self._agent.prices(model, usage or Usage()) if model else None

    def _call_events(self, finished: Evidence, answered: list[OpenCall]) -> list[e.Event]:
        """A call that was approved is in the log already, and is taken off `answered`."""
        result, failed = as_text(finished.result), finished.failed
        for each in answered:
            same = (each.call.name, each.call.arguments) == (finished.name, finished.arguments)
            if same and each.approved:
                answered.remove(each)
                return [each.returned(result, failed=failed)]
        call = e.ToolCall(call_id=new_call_id(), name=finished.name, arguments=finished.arguments)
        new = OpenCall(call=call, requested=self._began)
        return [e.ToolRequested(call=call), new.returned(result, failed=failed)]


def settled(answered: OpenCall) -> e.Event:
    """Closes a call for which the executor has reported no result, so that the judge knows."""
    if answered.approved:
        return answered.returned("The user approved this call. No result was reported.")
    return answered.returned("Not run: the user did not approve this call.", failed=True)


def _vet(progress: Progress) -> None:
    if unknown := progress.keys() - Progress.__optional_keys__:
        known = ", ".join(Progress.__annotations__)
        raise InvalidInputError(f"A turn cannot report {unknown.pop()!r}, only: {known}.")
    if not isinstance(progress.get("usage"), Usage | None):
        raise InvalidInputError("usage must be a Usage(input_tokens=, output_tokens=).")
    if not all(isinstance(each, Evidence) for each in progress.get("tool_calls", ())):
        raise InvalidInputError("tool_calls must be Evidence(name=, arguments=, result=).")


def _no_price(model: str | None) -> InvalidInputError:
    whose = repr(model) if model else "the executor's model"
    return InvalidInputError(
        f"max_cost cannot be enforced: the price of {whose} is unknown. "
        "Report each call's cost, or use max_tokens."
    )
