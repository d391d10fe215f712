"""The `Objective` aggregate. A command returns events, and `apply` returns the next state."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Self

from pydantic import JsonValue

from .errors import BudgetExhaustedError
from .events import (
    Cleared,
    Completed,
    DefaultsChanged,
    Evaluation,
    EvaluationDiscarded,
    EvaluationFailed,
    EvaluationRecorded,
    EvaluationSkipped,
    Event,
    MessageReceived,
    MetadataSet,
    ModelReplied,
    ObjectiveSet,
    OptionsUpdated,
    Paused,
    PauseReason,
    Resumed,
    Status,
    StepReported,
    WaitEnded,
    WaitStarted,
)
from .inputs import MAX_OBJECTIVE, valid_json, valid_text
from .options import Limit, Limits, Options
from .usage import NO_USAGE, Ledger
from .value import Value
from .verdict import Verdict
from .window import Window

JUDGE_TRIES = 3
LONGEST_WAIT = timedelta(days=365)


class Objective(Value):
    """`set_at` is the version that set it. A verdict counts only if it saw `stale_before`."""

    id: str
    text: str
    options: Options
    defaults: Limits
    limits: Limits
    set_at: int
    stale_before: int
    window: Window
    created_at: datetime
    updated_at: datetime
    metadata: JsonValue = None
    status: Status = "active"
    pause_reason: PauseReason | None = None
    waiting: bool = False
    due_at: datetime | None = None
    last_reason: str | None = None
    runs_used: int = 0
    usage: Ledger = NO_USAGE
    active_ms: float = 0.0
    steps: int = 0
    judge_failures: int = 0
    fingerprint: int | None = None
    repeats: int = 0

    # Commands

    @staticmethod
    def set(
        id: str, text: str, options: Mapping[str, object], defaults: Limits | None = None
    ) -> list[Event]:
        text = valid_text("The objective", text, MAX_OBJECTIVE)
        own = Options().updated(options)
        return [
            ObjectiveSet(objective_id=id, text=text, options=own, defaults=defaults or Limits())
        ]

    def update_options(self, given: Mapping[str, object]) -> list[Event]:
        options = self.options.updated(given)
        changed = [name for name, value in options if value != getattr(self.options, name)]
        return self._own(OptionsUpdated(options=options, changed=changed)) if changed else []

    def set_metadata(self, metadata: object) -> list[Event]:
        data = valid_json("metadata", metadata, MAX_OBJECTIVE)
        return [] if data == self.metadata else self._own(MetadataSet(metadata=data))

    def adopt(self, defaults: Limits | None) -> list[Event]:
        if defaults is None or defaults == self.defaults:
            return []
        return self._own(DefaultsChanged(defaults=defaults))

    def pause(self, reason: PauseReason = "user", detail: str | None = None) -> list[Event]:
        return self._own(Paused(reason=reason, detail=detail)) if self.status == "active" else []

    def resume(self, defaults: Limits | None = None, *, idle: bool = False) -> list[Event]:
        """Resuming an active objective matters only when it is `idle`, which workers leave be."""
        if self.status == "done" or (self.status == "active" and not idle):
            return []
        resolved = self.with_defaults(defaults or self.defaults)
        if limit := resolved.limit_reached():
            raise resolved.exhausted(limit)
        return self.adopt(defaults) + self._own(Resumed())

    def clear(self) -> list[Event]:
        return self._own(Cleared())

    def record_verdict(
        self,
        evaluation: Evaluation,
        verdict: Verdict,
        *,
        now: datetime,
        overtaken: bool = False,
        fingerprint: int = 0,
        stall_after: int | None = None,
    ) -> list[Event]:
        """`overtaken` says that a user's message came after what the judge saw."""
        outcome = verdict.after_vetoes(evaluation.options.criteria or (), evaluation.checks)
        why = self._why_stale(evaluation)
        if overtaken and outcome.decision in ("done", "waiting"):
            why = why or "a message overtook it"
        if why:
            return [EvaluationDiscarded(evaluation=evaluation, verdict=verdict, why=why)]

        stalled = stall_after is not None and self._repeats_with(fingerprint) >= stall_after
        pause_reason = self._pause_reason_after(outcome, stalled)
        recorded = EvaluationRecorded(
            evaluation=evaluation,
            verdict=verdict,
            outcome=outcome,
            fingerprint=fingerprint,
            pause_reason=pause_reason,
        )
        if outcome.decision == "done":
            return self._own(recorded, Completed())
        if pause_reason:
            return self._own(recorded, Paused(reason=pause_reason))
        if outcome.decision == "waiting":
            return self._own(recorded, WaitStarted(until=_end_of_wait(outcome, now)))
        return self._own(recorded)

    def record_failure(
        self, evaluation: Evaluation, error: str, *, timed_out: bool, hopeless: bool
    ) -> list[Event]:
        if why := self._why_stale(evaluation):
            return [EvaluationDiscarded(evaluation=evaluation, why=why)]
        final = hopeless or self.judge_failures + 1 >= JUDGE_TRIES
        failed = EvaluationFailed(
            evaluation=evaluation, error=error, timed_out=timed_out, final=final
        )
        return self._own(failed) + (self.pause("judge_failed", error) if final else [])

    # Rules

    def limit_reached(self) -> Limit | None:
        runs_are_used_up = self.runs_used >= self.limits.max_runs
        return self.overspent() or ("max_runs" if runs_are_used_up else None)

    def overspent(self, more_ms: float = 0.0) -> Limit | None:
        """The token, cost or duration limit that forbids another model call."""
        return self.limits.reached_by(self.usage, self.active_ms + more_ms)

    def binding_limit(self) -> Limit | None:
        """The one that holds it paused, and forbids a chat turn too."""
        return self.overspent() if self.status == "paused" else None

    def exhausted(self, limit: Limit) -> BudgetExhaustedError:
        return BudgetExhaustedError(
            f"The objective has reached its {limit} of {getattr(self.limits, limit)}. "
            f"Raise {limit}, then resume it."
        )

    def with_defaults(self, defaults: Limits) -> Self:
        return self.but(defaults=defaults, limits=self.options.limits(defaults))

    def _why_stale(self, evaluation: Evaluation) -> str | None:
        if self.status != "active" or evaluation.seen < self.stale_before:
            return "the objective changed"
        if self.runs_used >= self.limits.max_runs:
            return "max_runs was lowered"
        return None

    def _pause_reason_after(self, outcome: Verdict, stalled: bool) -> PauseReason | None:
        if outcome.decision == "done":
            return None
        if outcome.decision == "impossible":
            return "impossible"
        if self.runs_used + 1 >= self.limits.max_runs:
            return "max_runs"
        return "stalled" if stalled else None

    def _repeats_with(self, fingerprint: int) -> int:
        return self.repeats + 1 if fingerprint == self.fingerprint else 1

    def _own(self, *events: Event) -> list[Event]:
        return [event.but(objective_id=self.id) for event in events]

    # The fold

    @classmethod
    def start(cls, event: ObjectiveSet, earlier_messages: tuple[int, ...] = ()) -> Self:
        return cls(
            id=event.objective_id or "",
            text=event.text,
            options=event.options,
            defaults=event.defaults,
            limits=event.options.limits(event.defaults),
            set_at=event.version,
            stale_before=event.version,
            window=Window(start=event.version, pinned=earlier_messages),
            created_at=event.time,
            updated_at=event.time,
        )

    def apply(self, event: Event) -> Self:
        if self.waiting and isinstance(event, MessageReceived):
            return self.but(waiting=False, due_at=None, updated_at=event.time)
        if event.objective_id != self.id:
            return self
        return self.but(
            updated_at=event.time,
            usage=self.usage + event.usage,
            active_ms=self.active_ms + (event.active_ms or 0),
            **self._changes(event),
        )

    def _changes(self, event: Event) -> dict[str, object]:  # noqa: C901
        match event:
            case ModelReplied() | StepReported():
                return {"steps": self.steps + 1}
            case EvaluationRecorded():
                return {
                    "runs_used": self.runs_used + 1,
                    "last_reason": event.outcome.reason,
                    "window": event.evaluation.window,
                    "fingerprint": event.fingerprint,
                    "repeats": self._repeats_with(event.fingerprint),
                    "steps": 0,
                    "judge_failures": 0,
                }
            case EvaluationSkipped():
                return {"steps": 0}
            case EvaluationFailed():
                return {"judge_failures": self.judge_failures + 1}
            case OptionsUpdated(options=options):
                still_holds = options.judges_like(self.options)
                return {
                    "options": options,
                    "limits": options.limits(self.defaults),
                    "stale_before": self.stale_before if still_holds else event.version,
                }
            case DefaultsChanged(defaults=defaults):
                return {"defaults": defaults, "limits": self.options.limits(defaults)}
            case MetadataSet():
                return {"metadata": event.metadata}
            case WaitStarted():
                return {"waiting": True, "due_at": event.until}
            case WaitEnded():
                return {"waiting": False, "due_at": None}
            case Paused():
                return {
                    "status": "paused",
                    "pause_reason": event.reason,
                    "last_reason": event.detail or self.last_reason,
                    "stale_before": event.version,
                    "waiting": False,
                    "due_at": None,
                }
            case Resumed():
                counts = {"steps": 0, "repeats": 0, "judge_failures": 0}
                return {"status": "active", "pause_reason": None, **counts}
            case Completed():
                return {"status": "done"}
        return {}


def _end_of_wait(verdict: Verdict, now: datetime) -> datetime | None:
    if verdict.wait_seconds is None:
        return None
    return now + timedelta(seconds=min(verdict.wait_seconds, LONGEST_WAIT.total_seconds()))
