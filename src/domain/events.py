"""Every fact that a thread's log can hold. These classes are the storage format."""

from datetime import UTC, datetime
from typing import ClassVar, Literal

from pydantic import computed_field

from .options import Limit, Limits, Options
from .usage import Ledger, Role
from .value import Json, Text, Value
from .verdict import Result, Verdict
from .window import Window

Status = Literal["active", "paused", "done"]
PauseReason = Literal[
    "user", Limit, "max_steps", "stalled", "impossible", "judge_failed", "model_failed", "crashed"
]
EndReason = Literal[
    "done",
    "paused",
    "waiting",
    "cleared",
    "no_judge",
    "answered",
    "failed",
    "cancelled",
    "handed_over",
]
TaskOutcome = Literal["passed", "retry", "failed"]
EPOCH = datetime.fromtimestamp(0, UTC)


class Event(Value):
    """A fact and its envelope, which is filled in when the fact is stored.

    `active_ms` and `usage` are what a run spent on `objective_id` since its previous event.
    """

    schema_version: ClassVar[int] = 1

    thread_id: str = ""
    version: int = 0
    time: datetime = EPOCH
    resource_id: str | None = None
    agent_id: str | None = None
    actor: str | None = None
    command_id: str = ""
    key: str | None = None
    objective_id: str | None = None
    active_ms: float | None = None
    usage: Ledger | None = None
    previous: str = ""
    hash: str = ""
    position: int | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def type(self) -> str:
        return self.__class__.__name__


# The objective


class ObjectiveSet(Event):
    text: Text
    options: Options
    defaults: Limits


class OptionsUpdated(Event):
    """`options` are all of the objective's own after the update, and `changed` names the news."""

    options: Options
    changed: list[str]


class MetadataSet(Event):
    """The caller's own data about the objective, which goalloop never interprets."""

    metadata: Json = None


class DefaultsChanged(Event):
    """The agent's limits, kept so that a process with no agent can resolve the objective's."""

    defaults: Limits


class Evaluation(Value):
    """What a judge was asked: the case as pointers into the log, and the resolved options."""

    set_at: int
    seen: int
    answer: int
    window: Window
    case_limit: int
    judge: Text
    options: Options
    checks: list[Result]
    suppress_feedback: bool = False
    duration: float = 0.0
    judge_duration: float = 0.0


class EvaluationRecorded(Event):
    """`verdict` is the judge's own, and `outcome` is what stands after the vetoes."""

    evaluation: Evaluation
    verdict: Verdict
    outcome: Verdict
    fingerprint: int
    pause_reason: PauseReason | None = None


class EvaluationFailed(Event):
    """One try at judging failed. After a `final` one the objective pauses."""

    evaluation: Evaluation
    error: Text
    timed_out: bool
    final: bool


class EvaluationDiscarded(Event):
    evaluation: Evaluation
    verdict: Verdict | None = None
    why: str


class EvaluationSkipped(Event):
    """No judge resolved."""


class WaitStarted(Event):
    until: datetime | None = None


class WaitEnded(Event):
    pass


class Paused(Event):
    reason: PauseReason
    detail: Text | None = None


class Resumed(Event):
    pass


class Completed(Event):
    pass


class Cleared(Event):
    pass


# The conversation


class ToolCall(Value):
    """`arguments` is JSON text as the model wrote it. `call_id` is ours; providers reuse theirs."""

    call_id: Text = ""
    name: Text
    arguments: Text = "{}"
    provider_id: Text | None = None
    echo: Json = None


class MessageReceived(Event):
    text: Text


class ModelReplied(Event):
    """`seen` is the last version in the request. `echo` is what the provider wants sent back."""

    text: Text
    seen: int
    kind: Literal["answer", "tool_calls", "cut_off", "needs_approval"] = "answer"
    model: Text | None = None
    echo: Json = None


class ToolRequested(Event):
    call: ToolCall


class ApprovalRequested(Event):
    call: ToolCall


class ApprovalAnswered(Event):
    call_id: str
    approved: bool


class ToolStarted(Event):
    call_id: str
    background: bool = False


class ToolReturned(Event):
    """`requested` is the version at which the call was asked for."""

    call: ToolCall
    requested: int
    result: Text
    failed: bool = False
    background: bool = False


class NotesSaved(Event):
    text: Text


class HistoryTrimmed(Event):
    window: Window


class TaskChecked(Event):
    """The result of `is_task_complete`."""

    outcome: TaskOutcome
    iteration: int
    max_runs: int
    results: list[Result]
    reason: Text


class AttemptStarted(Event):
    """An executor was handed everything up to `seen`."""

    seen: int


class StateSaved(Event):
    """An executor's state: whole, or as items `appended` to the last list, less its `dropped`."""

    state: Json = None
    appended: bool = False
    dropped: int = 0


class StepReported(Event):
    """An executor made a model call."""

    model: Text | None = None


# The run


class RunStarted(Event):
    run_id: str


class RunEnded(Event):
    run_id: str
    reason: EndReason
    text: Text = ""
    error: Text | None = None


class CallFailed(Event):
    role: Role
    model: Text
    error: Text


class JudgeLooked(Event):
    """The judge used one of its own tools."""

    call: ToolCall
    result: Text
    failed: bool = False


class UsageRecorded(Event):
    """Carries usage that has no other fact to travel with."""


# Erasure


class Blanked(Event):
    """What is left of an erased event: its place in the log and its usage."""


class Erased(Event):
    """`remains` is the hash of the blanked events, which their own hashes no longer cover."""

    remains: str = ""
