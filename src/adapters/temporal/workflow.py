"""The workflow: run the thread, sleep until it is due or signalled, and run it again."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Literal

from temporalio import workflow
from temporalio.exceptions import ActivityError

from ...domain.inputs import valid_amount, valid_id

DELIVER, ADVANCE = "goalloop.deliver", "goalloop.advance"
Kind = Literal["start", "message", "approve", "decline"]


@dataclass(frozen=True)
class Goal:
    """A waiting workflow looks every `recheck_seconds` for writes that came with no signal.

    `started` is for the workflow itself, when it continues as new.
    """

    agent_id: str
    thread_id: str
    heartbeat_seconds: float = 30
    recheck_seconds: float = 3600
    started: bool = False

    def __post_init__(self) -> None:
        valid_id("agent_id", self.agent_id)
        valid_id("thread_id", self.thread_id)
        valid_amount("heartbeat_seconds", self.heartbeat_seconds)
        valid_amount("recheck_seconds", self.recheck_seconds)


@dataclass(frozen=True)
class Delivery:
    goal: Goal
    kind: Kind
    value: str
    key: str


@dataclass(frozen=True)
class Standing:
    """Where the thread stands, with none of its content. `due_in` is in seconds."""

    status: str | None
    pause_reason: str | None
    waiting_for: str | None
    due_in: float | None


# The sandbox would import all of goalloop again for each workflow, to guard code that does no I/O.
@workflow.defn(name="goalloop.Goal", sandboxed=False)
class GoalWorkflow:
    """Ends when the thread has nothing to do and nothing to wait for."""

    @workflow.init
    def __init__(self, goal: Goal) -> None:
        self._goal = goal
        self._changed = False
        self._in_order = asyncio.Lock()

    @workflow.run
    async def run(self, goal: Goal) -> Standing:
        if not goal.started:
            await self._deliver("start")
        while True:
            self._changed = False
            standing = await self._advance()
            await workflow.wait_condition(workflow.all_handlers_finished)
            if standing.due_in is None and not (standing.waiting_for or self._changed):
                return standing
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(replace(goal, started=True))
            await self._sleep(standing.due_in)

    @workflow.signal
    async def send_message(self, text: str) -> None:
        await self._pass_on("message", text)

    @workflow.signal
    async def approve(self, call_id: str) -> None:
        await self._pass_on("approve", call_id)

    @workflow.signal
    async def decline(self, call_id: str) -> None:
        await self._pass_on("decline", call_id)

    @workflow.signal
    def wake(self) -> None:
        """Says that the thread was changed by other means."""
        self._changed = True

    async def _pass_on(self, kind: Kind, value: str) -> None:
        try:
            await self._deliver(kind, value)
        except ActivityError as error:  # a bad signal must not end the goal
            workflow.logger.warning("The %s signal was refused: %s", kind, error.cause)

    async def _deliver(self, kind: Kind, value: str = "") -> None:
        delivery = Delivery(self._goal, kind, value, str(workflow.uuid4()))
        patience = timedelta(seconds=self._goal.heartbeat_seconds)
        async with self._in_order:
            await workflow.execute_activity(DELIVER, delivery, start_to_close_timeout=patience)
        self._changed = True

    async def _advance(self) -> Standing:
        standing: Standing = await workflow.execute_activity(
            ADVANCE,
            self._goal,
            result_type=Standing,
            start_to_close_timeout=timedelta(days=365),
            heartbeat_timeout=timedelta(seconds=self._goal.heartbeat_seconds),
        )
        return standing

    async def _sleep(self, due_in: float | None) -> None:
        longest = self._goal.recheck_seconds
        if seconds := longest if due_in is None else min(due_in, longest):
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: self._changed, timeout=seconds)
