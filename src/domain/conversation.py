"""Where the conversation stands. It holds no history, so its size does not grow with the log."""

from hashlib import blake2b
from typing import Self

from .calls import OpenCall
from .errors import InvalidInputError
from .events import (
    ApprovalAnswered,
    ApprovalRequested,
    AttemptStarted,
    EvaluationRecorded,
    EvaluationSkipped,
    Event,
    HistoryTrimmed,
    MessageReceived,
    ModelReplied,
    ObjectiveSet,
    RunStarted,
    StateSaved,
    StepReported,
    TaskChecked,
    TaskOutcome,
    ToolRequested,
    ToolReturned,
    ToolStarted,
)
from .inputs import MAX_MESSAGE, valid_text
from .value import Value
from .window import Window

RECENT_MESSAGES = 5


class Answer(Value):
    """A finished reply that calls no tool, with nothing new for the agent since."""

    version: int
    objective_id: str | None = None
    task: TaskOutcome | None = None
    unjudged: bool = False


class Attempt(Value):
    """An executor's attempt that has begun and not yet returned an answer."""

    version: int
    seen: int
    objective_id: str | None = None
    checkpointed: bool = False


class Conversation(Value):
    """Numbers here are versions, but for `steps` (since the last message) and `fingerprint`."""

    messages: tuple[int, ...] = ()
    last_input: int = 0
    seen: int = 0
    last_reply: int = 0
    replied_for: str | None = None
    steps: int = 0
    answer: Answer | None = None
    calls: tuple[OpenCall, ...] = ()
    fingerprint: int = 0
    window: Window = Window.model_construct()
    attempt: Attempt | None = None
    state_from: int | None = None

    @property
    def last_message(self) -> int:
        return self.messages[-1] if self.messages else 0

    @property
    def unread(self) -> bool:
        return self.last_message > self.seen

    @property
    def owes_reply(self) -> bool:
        """Whether a chat turn has begun or is called for."""
        in_chat = self.last_reply > 0 and self.replied_for is None
        return self.unread or (in_chat and (self.answer is None or bool(self.calls)))

    # Commands

    def receive(self, text: str) -> list[Event]:
        message = MessageReceived(text=valid_text("The message", text, MAX_MESSAGE))
        return [*self.decline_pending(), message]

    def decline_pending(self) -> list[Event]:
        pending = [each.call.call_id for each in self.calls if each.awaits_approval]
        return [ApprovalAnswered(call_id=call_id, approved=False) for call_id in pending]

    def answer_approval(self, call_id: str, approved: bool) -> list[Event]:
        for each in self.calls:
            if each.call.call_id == call_id and each.awaits_approval:
                return [ApprovalAnswered(call_id=call_id, approved=approved)]
            if each.call.call_id == call_id and each.approved == approved:
                return []
        raise InvalidInputError(
            f"No tool call {call_id!r} waits for approval. "
            "It may have been answered already, or declined by a new message."
        )

    # The fold

    def apply(self, event: Event) -> Self:  # noqa: C901
        match event:
            case ModelReplied():
                return self._replied(event)
            case ToolRequested(call=call):
                new = OpenCall(call=call, requested=event.version, objective_id=event.objective_id)
                return self.but(calls=(*self.calls, new))
            case ToolStarted():
                return self._call(event.call_id, started=event.version, background=event.background)
            case ToolReturned():
                return self._returned(event)
            case EvaluationRecorded():
                return self.but(answer=None, fingerprint=0)
            case ObjectiveSet():
                return self.but(fingerprint=0)
            case MessageReceived():
                messages = (*self.messages, event.version)[-RECENT_MESSAGES:]
                return self.but(messages=messages, last_input=event.version, answer=None, steps=0)
            case ApprovalRequested():
                return self._call(event.call.call_id, asked=True)
            case ApprovalAnswered():
                return self._call(event.call_id, approved=event.approved)
            case TaskChecked(outcome="retry", objective_id=None):
                return self.but(answer=None, steps=0)
            case TaskChecked() if self.answer:
                return self.but(answer=self.answer.but(task=event.outcome))
            case EvaluationSkipped() | RunStarted() if self.answer:
                unjudged = isinstance(event, EvaluationSkipped)
                return self.but(answer=self.answer.but(unjudged=unjudged))
            case HistoryTrimmed():
                return self.but(window=event.window)
            case AttemptStarted():
                new_attempt = Attempt(
                    version=event.version, seen=event.seen, objective_id=event.objective_id
                )
                return self.but(attempt=new_attempt, calls=(), answer=None)
            case StateSaved():
                return self.but(
                    state_from=self.state_from if event.appended else event.version,
                    attempt=self.attempt and self.attempt.but(checkpointed=True),
                )
            case StepReported():
                return self.but(steps=self.steps + 1)
        return self

    def _replied(self, event: ModelReplied) -> Self:
        final = event.kind == "answer"
        answer = None
        if final and self.last_input <= event.seen:
            answer = Answer(version=event.version, objective_id=event.objective_id)
        return self.but(
            seen=event.seen,
            last_reply=event.version,
            replied_for=event.objective_id,
            steps=self.steps + 1,
            answer=answer,
            calls=tuple(each for each in self.calls if each.background),
            attempt=self.attempt if event.kind == "needs_approval" else None,
            fingerprint=self._mixed_with(event.text) if final else self.fingerprint,
        )

    def _returned(self, event: ToolReturned) -> Self:
        call = event.call
        return self.but(
            calls=tuple(each for each in self.calls if each.call.call_id != call.call_id),
            last_input=event.version if event.background else self.last_input,
            answer=None,
            fingerprint=self._mixed_with(call.name, call.arguments, event.result),
        )

    def _call(self, call_id: str, **changes: object) -> Self:
        calls = (c.but(**changes) if c.call.call_id == call_id else c for c in self.calls)
        return self.but(calls=tuple(calls))

    def _mixed_with(self, *parts: str) -> int:
        # A sum, because concurrent calls finish in any order. 48 bits stay exact in JavaScript.
        digest = blake2b("\0".join(parts).encode(), digest_size=6).digest()
        return (self.fingerprint + int.from_bytes(digest)) % 2**48
