"""Event to chunk, for `stream` and `watch` alike. An event gives at most one."""

from typing import Annotated, Literal

from pydantic import Field

from ..domain import events as e
from ..domain.thread import Thread
from ..domain.usage import Ledger
from ..domain.value import Text, Value
from ..domain.verdict import Result
from .projections import ObjectiveView, WaitingFor, current_view, waiting_for


class RunResult(Value):
    """`text` is the last answer and `usage` is this run's alone."""

    text: str
    reason: e.EndReason
    objective: ObjectiveView | None
    usage: Ledger
    waiting_for: WaitingFor | None = None
    pending_approvals: list[e.ToolCall] = Field(default_factory=list)
    error: str | None = None


class TextPayload(Value):
    text: Text


class ToolCallPayload(Value):
    call_id: str
    name: str
    arguments: str


class ToolResultPayload(ToolCallPayload):
    result: str
    failed: bool


class TaskPayload(Value):
    iteration: int
    max_runs: int
    passed: bool
    results: list[Result]
    reason: str
    max_runs_reached: bool


class GoalStartPayload(Value):
    objective: str
    iteration: int
    max_runs: int


class GoalEvaluationPayload(GoalStartPayload):
    """`decision` is `None` when the judge failed. `usage` is the objective's so far."""

    passed: bool
    decision: str | None
    status: e.Status
    pause_reason: e.PauseReason | None
    results: list[Result]
    reason: str
    duration: float
    timed_out: bool
    max_runs_reached: bool
    suppress_feedback: bool
    usage: Ledger


class TextDeltaChunk(Value):
    type: Literal["text-delta"] = "text-delta"
    version: None = None
    payload: TextPayload


class GoalStartChunk(Value):
    type: Literal["goal-start"] = "goal-start"
    version: None = None
    payload: GoalStartPayload


class TextChunk(Value):
    type: Literal["text"] = "text"
    version: int
    payload: TextPayload


class ToolCallChunk(Value):
    type: Literal["tool-call"] = "tool-call"
    version: int
    payload: ToolCallPayload


class ApprovalChunk(Value):
    type: Literal["tool-call-approval"] = "tool-call-approval"
    version: int
    payload: ToolCallPayload


class ToolResultChunk(Value):
    type: Literal["tool-result"] = "tool-result"
    version: int
    payload: ToolResultPayload


class TaskChunk(Value):
    type: Literal["is-task-complete"] = "is-task-complete"
    version: int
    payload: TaskPayload


class GoalChunk(Value):
    type: Literal["goal"] = "goal"
    version: int
    payload: GoalEvaluationPayload


class ObjectiveChunk(Value):
    type: Literal["objective"] = "objective"
    version: int
    payload: ObjectiveView | None


class FinishChunk(Value):
    type: Literal["finish"] = "finish"
    version: int
    payload: RunResult


StoredChunk = (
    TextChunk
    | ToolCallChunk
    | ApprovalChunk
    | ToolResultChunk
    | TaskChunk
    | GoalChunk
    | ObjectiveChunk
    | FinishChunk
)
Chunk = Annotated[TextDeltaChunk | GoalStartChunk | StoredChunk, Field(discriminator="type")]

_CHANGE_THE_OBJECTIVE = {
    *(
        e.ObjectiveSet,
        e.OptionsUpdated,
        e.MetadataSet,
        e.DefaultsChanged,
        e.WaitStarted,
        e.WaitEnded,
    ),
    *(e.Paused, e.Resumed, e.Completed, e.Cleared, e.Erased),
}


def chunk_of(event: e.Event, thread: Thread) -> StoredChunk | None:
    """`thread` is the state just after `event`."""
    version = event.version
    if type(event) in _CHANGE_THE_OBJECTIVE:
        return ObjectiveChunk(version=version, payload=current_view(thread))
    match event:
        case e.ModelReplied(text=text) if text and event.kind != "cut_off":
            return TextChunk(version=version, payload=TextPayload(text=text))
        case e.ToolRequested(call=call):
            return ToolCallChunk(version=version, payload=ToolCallPayload(**vars(call)))
        case e.ToolReturned(call=call):
            returned = ToolResultPayload(**vars(call), result=event.result, failed=event.failed)
            return ToolResultChunk(version=version, payload=returned)
        case e.EvaluationRecorded() | e.EvaluationFailed(final=True):
            return GoalChunk(version=version, payload=_evaluation(event, thread))
        case e.ApprovalRequested(call=call):
            return ApprovalChunk(version=version, payload=ToolCallPayload(**vars(call)))
        case e.TaskChecked():
            passed, last = event.outcome == "passed", event.iteration >= event.max_runs
            task = TaskPayload(**vars(event), passed=passed, max_runs_reached=last)
            return TaskChunk(version=version, payload=task)
        case e.RunEnded():
            return finish_of(event, thread, thread.run.usage)
    return None


def finish_of(event: e.RunEnded, thread: Thread, usage: Ledger) -> FinishChunk:
    result = RunResult(
        text=event.text,
        reason=event.reason,
        objective=current_view(thread),
        usage=usage,
        waiting_for=waiting_for(thread),
        pending_approvals=thread.pending_approvals,
        error=event.error,
    )
    return FinishChunk(version=thread.version, payload=result)


def _evaluation(
    event: e.EvaluationRecorded | e.EvaluationFailed, thread: Thread
) -> GoalEvaluationPayload:
    objective, evaluation = thread.objective, event.evaluation
    assert objective
    if isinstance(event, e.EvaluationRecorded):
        judged = event.verdict.result("judge", evaluation.judge_duration)
        decision, reason = event.outcome.decision, event.outcome.reason
        iteration, pause_reason = objective.runs_used, event.pause_reason
    else:
        decision, reason = None, event.error
        iteration, pause_reason = objective.runs_used + 1, "judge_failed"
        judged = Result(
            name="judge",
            score=0,
            passed=False,
            reason=reason,
            duration=evaluation.judge_duration,
            timed_out=event.timed_out,
        )
    results = [*evaluation.checks, judged]
    return GoalEvaluationPayload(
        objective=objective.text,
        iteration=iteration,
        max_runs=objective.limits.max_runs,
        passed=decision == "done",
        decision=decision,
        status="done" if decision == "done" else "paused" if pause_reason else "active",
        pause_reason=pause_reason,
        results=results,
        reason=reason,
        duration=evaluation.duration,
        timed_out=any(result.timed_out for result in results),
        max_runs_reached=objective.runs_used >= objective.limits.max_runs,
        suppress_feedback=evaluation.suppress_feedback,
        usage=objective.usage,
    )
