"""A thread: the objective, the conversation and the run, folded from one stream of events."""

from datetime import datetime
from typing import Self

from .conversation import Conversation
from .errors import AccessDeniedError
from .events import EPOCH, Cleared, Erased, Event, MessageReceived, ObjectiveSet, Paused, ToolCall
from .objective import Objective
from .options import Limit, Limits
from .run import Run
from .usage import NO_USAGE, Ledger
from .value import Value

_AFTER_A_REPLY = ("max_runs", "stalled", "impossible", "judge_failed")


class Thread(Value):
    """`head` is the hash of the last event, and `usage` covers the thread's whole life.

    `chat_usage` is what has been spent on no objective since the last message.
    While it `holds_messages`, the unread ones were meant for a goal that was stopped, and must not
    start a chat turn that does the goal's work in its place.
    """

    id: str
    version: int = 0
    head: str = ""
    resource_id: str | None = None
    agent_id: str | None = None
    created_at: datetime = EPOCH
    updated_at: datetime = EPOCH
    usage: Ledger = NO_USAGE
    chat_usage: Ledger | None = None
    objective: Objective | None = None
    conversation: Conversation = Conversation.model_construct()
    run: Run = Run.model_construct()
    holds_messages: bool = False
    erased: bool = False

    @property
    def goal(self) -> Objective | None:
        """The objective, while it is active."""
        return self.objective if self.objective and self.objective.status == "active" else None

    @property
    def goal_id(self) -> str | None:
        return goal.id if (goal := self.goal) else None

    @property
    def pending_approvals(self) -> list[ToolCall]:
        objective_id = self.objective.id if self.objective else None
        calls = self.conversation.calls
        return [each.call for each in calls if each.awaits_approval and each.serves(objective_id)]

    def chat_limit(self, defaults: Limits | None) -> Limit | None:
        """The limit that a chat turn has reached. It may spend as much as an objective may."""
        limits = self.objective.limits if self.objective else defaults
        return limits.reached_by(self.chat_usage) if limits and self.chat_usage else None

    def admit(self, resource_id: str | None) -> None:
        """Lets in the owner, and trusted callers, who name no `resource_id`."""
        if self.version and resource_id is not None and resource_id != self.resource_id:
            raise AccessDeniedError(
                f"Thread {self.id!r} does not belong to {resource_id!r}. Use another thread id."
            )

    def after(self, *events: Event, now: datetime = EPOCH) -> Self:
        """The thread with these events, which need no envelope, as its next ones."""
        thread = self
        for event in events:
            owners = {"resource_id": thread.resource_id, "agent_id": thread.agent_id}
            thread = thread.apply(event.but(version=thread.version + 1, time=now, **owners))
        return thread

    def apply(self, event: Event) -> Self:
        objective = self.objective and self.objective.apply(event)
        conversation = self.conversation.apply(event)
        run = self.run.apply(event)
        holds_messages, chat_usage = self.holds_messages, self.chat_usage
        if event.usage and not event.objective_id:
            chat_usage = event.usage + chat_usage
        match event:
            case MessageReceived():
                holds_messages, chat_usage = bool(objective and objective.binding_limit()), None
            case Paused():
                holds_messages = event.reason not in _AFTER_A_REPLY
            case ObjectiveSet():
                objective = Objective.start(event, conversation.messages)
                run = run.but(idle=not run.id and (run.idle or not conversation.unread))
            case Cleared():
                objective, holds_messages = None, holds_messages or bool(self.goal)
            case Erased():
                objective, conversation, run = None, Conversation(), Run()
                holds_messages, chat_usage = False, None
        if run.id and not run.pursuing and objective and objective.status == "active":
            run = run.but(pursuing=True)
        return self.but(
            version=event.version,
            head=event.hash,
            resource_id=event.resource_id,
            agent_id=event.agent_id,
            created_at=self.created_at if self.version else event.time,
            updated_at=event.time,
            usage=self.usage + event.usage,
            chat_usage=chat_usage,
            objective=objective,
            conversation=conversation,
            run=run,
            holds_messages=holds_messages,
            erased=isinstance(event, Erased),
        )
