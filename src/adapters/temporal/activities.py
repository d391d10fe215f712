"""The activities: a worker's run with heartbeats, and the control calls behind the signals."""

import asyncio
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError

from ...agent import Agent
from ...application.journal import Caller
from ...application.projections import ThreadSummary, waiting_for
from ...application.worker import Crew
from ...domain.errors import (
    BudgetExhaustedError,
    InvalidInputError,
    ModelError,
    TamperedError,
    ThreadBusyError,
)
from ...domain.events import Event
from ...domain.next_action import due_at
from ...domain.thread import Thread
from .workflow import ADVANCE, DELIVER, Delivery, Goal, Standing

_ACTOR = "temporal"


class GoalActivities:
    """Give `all` to a Temporal worker. `request_context` and `grace` are as for `Worker`."""

    def __init__(
        self,
        agents: Agent | Sequence[Agent],
        *,
        request_context: Callable[[ThreadSummary], Any] | None = None,
        grace: float = 25,
    ) -> None:
        self._crew = Crew[Agent](agents, request_context, grace)
        self.all: list[Callable[..., Any]] = [self.advance, self.deliver]

    @activity.defn(name=ADVANCE)
    async def advance(self, goal: Goal) -> Standing:
        with _heartbeats(goal.heartbeat_seconds / 3), _retried_only_if_it_helps():
            agent = await self._agent_for(goal)
            with suppress(ModelError):  # it is in the log, and a retry would not spend again
                await self._crew.take_up(agent, goal.thread_id)
            thread = await agent.journal.load(goal.thread_id)
        objective, due = thread.objective, due_at(thread)
        in_progress = thread.goal or thread.conversation.owes_reply
        return Standing(
            status=objective.status if objective else None,
            pause_reason=objective.pause_reason if objective else None,
            waiting_for=waiting_for(thread) if in_progress else None,
            due_in=max((due - agent.journal.clock.now()).total_seconds(), 0) if due else None,
        )

    @activity.defn(name=DELIVER)
    async def deliver(self, delivery: Delivery) -> None:
        """Temporal may run an activity twice, and the key makes the second time write nothing."""
        thread_id, key = delivery.goal.thread_id, delivery.key
        with _retried_only_if_it_helps():
            agent = await self._agent_for(delivery.goal)
            if delivery.kind == "start":
                caller = Caller.of("start", agent.id, actor=_ACTOR, idempotency_key=key)
                await agent.journal.execute(thread_id, _make_due, caller)
                return
            calls: dict[str, Callable[..., Any]] = {
                "message": agent.send_message,
                "approve": agent.approve,
                "decline": agent.decline,
            }
            call = calls[delivery.kind]
            await call(delivery.value, thread_id=thread_id, actor=_ACTOR, idempotency_key=key)

    async def _agent_for(self, goal: Goal) -> Agent:
        if not (agent := self._crew.agents.get(goal.agent_id)):
            raise InvalidInputError(
                f"This worker has no agent {goal.agent_id!r}. Check the id and the task queue."
            )
        if (owner := (await agent.journal.load(goal.thread_id)).agent_id) not in (None, agent.id):
            raise InvalidInputError(f"Thread {goal.thread_id!r} belongs to the agent {owner!r}.")
        return agent


def _make_due(thread: Thread) -> list[Event]:
    """An active objective that workers would leave idle. A paused one stays paused."""
    return thread.goal.resume(idle=thread.run.idle) if thread.goal else []


@contextmanager
def _heartbeats(interval: float) -> Generator[None]:
    async def beat() -> None:
        while True:
            activity.heartbeat()
            await asyncio.sleep(interval)

    beating = asyncio.create_task(beat())
    try:
        yield
    finally:
        beating.cancel()


@contextmanager
def _retried_only_if_it_helps() -> Generator[None]:
    try:
        yield
    except ThreadBusyError as busy:
        delay = timedelta(seconds=max(busy.retry_after, 1))
        raise ApplicationError(str(busy), type="ThreadBusyError", next_retry_delay=delay) from None
    except (InvalidInputError, BudgetExhaustedError, TamperedError) as error:
        raise ApplicationError(str(error), type=type(error).__name__, non_retryable=True) from None
