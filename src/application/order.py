"""What a run is asked to do, and whether there is a run to start."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self, Unpack

from ..domain.errors import InvalidInputError
from ..domain.events import Event, RunStarted
from ..domain.inputs import MAX_MESSAGE, valid_amount, valid_text
from ..domain.next_action import Policy, Stop, due_at, next_action
from ..domain.thread import Thread
from .config import IsTaskComplete
from .journal import Caller
from .objectives import Who


class RunOptions(Who, total=False):
    """A run sits out a wait of up to `max_wait` seconds. Without `thread_id` it keeps nothing."""

    thread_id: str | None
    request_context: Any
    is_task_complete: IsTaskComplete | None
    max_wait: float
    grace: float


@dataclass(frozen=True, repr=False)
class Order:
    """With `grace`, a cancelled run hands its thread over, after that long for its tools.

    An order is a `repeat` when its idempotency key has been seen, and its message stored.
    """

    thread_id: str | None
    caller: Caller
    message: str | None = None
    request_context: Any = None
    task: IsTaskComplete | None = None
    max_wait: float = 0
    grace: float = 0
    only_if_due: bool = False
    repeat: bool = False

    @classmethod
    def of(
        cls,
        agent_id: str,
        message: str | None,
        *,
        thread_id: str | None = None,
        request_context: Any = None,
        is_task_complete: IsTaskComplete | None = None,
        max_wait: float = 60,
        grace: float = 0,
        **who: Unpack[Who],
    ) -> Self:
        caller = Caller.of("run", agent_id, **who)
        return cls(thread_id, caller, message, request_context, is_task_complete, max_wait, grace)

    def __post_init__(self) -> None:
        if self.message is not None:
            valid_text("The message", self.message, MAX_MESSAGE)
        valid_amount("max_wait", self.max_wait, zero=True)
        valid_amount("grace", self.grace, zero=True)
        if not isinstance(self.task, IsTaskComplete | None):
            raise InvalidInputError("is_task_complete must be an IsTaskComplete.")

    def opening(self, run_id: str, policy: Policy, now: datetime, thread: Thread) -> list[Event]:
        """The run's first events. A run with nothing to do has none."""
        started, objective = RunStarted(run_id=run_id), thread.objective
        if self.only_if_due:
            due = due_at(thread)
            return [started] if due and due <= max(now, thread.updated_at) else []
        adopted = objective.adopt(policy.defaults) if objective else []
        thread = thread.after(*adopted, now=now)
        objective = thread.objective
        if objective and (limit := objective.binding_limit()):
            raise objective.exhausted(limit)
        if self.message is not None and not self.repeat:
            return [*adopted, *thread.conversation.receive(self.message), started]
        action = next_action(thread if self.repeat else thread.after(started), policy, now)
        wakes_a_timer = action == Stop("waiting") and thread.run.idle
        if thread.run.id or wakes_a_timer or not isinstance(action, Stop):
            return [*adopted, started]
        return []
