"""What readers see, as pure functions of the log."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Literal, Self

from pydantic import JsonValue, ValidationError

from ..domain.errors import StoreError
from ..domain.events import Event, PauseReason, Status, ToolCall
from ..domain.next_action import due_at
from ..domain.options import Limits, Options
from ..domain.thread import Thread
from ..domain.usage import Ledger
from ..domain.value import Value
from .ports.store import Row

WaitingFor = Literal["message", "time", "approval"]


class ObjectiveView(Value):
    """An objective as of the thread's `version`. `options` are its own, `limits` the resolved."""

    id: str
    thread_id: str
    resource_id: str | None
    agent_id: str | None
    version: int
    objective: str
    status: Status
    pause_reason: PauseReason | None
    waiting_for: WaitingFor | None
    due_at: datetime | None
    pending_approvals: list[ToolCall]
    runs_used: int
    options: Options
    limits: Limits
    last_reason: str | None
    metadata: JsonValue
    usage: Ledger
    active_duration_ms: int
    created_at: datetime
    updated_at: datetime


class ObjectivePage(Value):
    items: list[ObjectiveView]
    next_cursor: str | None


class ThreadSummary(Value):
    """`usage` covers the thread's whole life: every objective, and chat turns."""

    thread_id: str
    resource_id: str | None
    agent_id: str | None
    version: int
    usage: Ledger
    erased: bool
    objective: ObjectiveView | None
    created_at: datetime
    updated_at: datetime

    @classmethod
    def of(cls, thread: Thread) -> Self:
        return cls.model_validate(dict(thread, thread_id=thread.id, objective=current_view(thread)))


def current_view(thread: Thread) -> ObjectiveView | None:
    if (objective := thread.objective) is None:
        return None
    return ObjectiveView(
        id=objective.id,
        thread_id=thread.id,
        resource_id=thread.resource_id,
        agent_id=thread.agent_id,
        version=thread.version,
        objective=objective.text,
        status=objective.status,
        pause_reason=objective.pause_reason,
        waiting_for=waiting_for(thread),
        due_at=objective.due_at,
        pending_approvals=thread.pending_approvals,
        runs_used=objective.runs_used,
        options=objective.options,
        limits=objective.limits,
        last_reason=objective.last_reason,
        metadata=objective.metadata,
        usage=objective.usage,
        active_duration_ms=round(objective.active_ms),
        created_at=objective.created_at,
        updated_at=objective.updated_at,
    )


def waiting_for(thread: Thread) -> WaitingFor | None:
    if thread.pending_approvals:
        return "approval"
    if thread.goal and thread.goal.waiting:
        return "time" if thread.goal.due_at else "message"
    return None


def active_durations(events: Iterable[Event]) -> dict[str, int]:
    """The active milliseconds of each objective in a history, replaced and cleared ones too."""
    totals: dict[str, float] = defaultdict(float)
    for event in events:
        if event.objective_id:
            totals[event.objective_id] += event.active_ms or 0
    return {objective_id: round(total) for objective_id, total in totals.items()}


def row_of(thread: Thread) -> Row:
    due = due_at(thread)
    return Row(
        thread_id=thread.id,
        version=thread.version,
        resource_id=thread.resource_id,
        agent_id=thread.agent_id,
        status=thread.objective.status if thread.objective else None,
        due_at=due.timestamp() if due else None,
        state=thread.model_dump_json(round_trip=True).encode(),
    )


def thread_of(state: bytes) -> Thread:
    try:
        return Thread.model_validate_json(state)
    except ValidationError:
        raise StoreError("A thread's row is damaged. Run Audit.rebuild.") from None
