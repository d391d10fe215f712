"""What judges and checks answer, and what can veto a `done`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field, StrictBool

from .value import Text, Value

Decision = Literal["done", "continue", "waiting", "impossible"]


class CriterionResult(Value):
    name: Text
    passed: StrictBool
    evidence: Text = ""


class Result(Value):
    """How one check or judge scored an answer. `duration` is in milliseconds."""

    name: Text
    score: float
    passed: bool
    reason: Text
    duration: float = 0.0
    timed_out: bool = False


class Verdict(Value):
    """A judge's answer. A `waiting` with no `wait_seconds` lasts until a message comes."""

    decision: Decision
    reason: Text = ""
    wait_seconds: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    criteria: list[CriterionResult] = Field(default_factory=list)
    score: float | None = Field(default=None, ge=0, le=1)

    def __init__(self, decision: Decision, reason: str = "", **details: Any) -> None:
        super().__init__(**{"decision": decision, "reason": reason} | details)

    def result(self, name: str, duration: float) -> Result:
        passed = self.decision == "done"
        score = float(passed) if self.score is None else self.score
        return Result(name=name, score=score, passed=passed, reason=self.reason, duration=duration)

    def after_vetoes(self, criteria: Sequence[str], checks: Sequence[Result] = ()) -> Verdict:
        """The verdict that counts: no `done` while anything fails, and the reason says what."""
        done = self.decision == "done"
        vetoes = [
            *(f"Check {each.name!r} failed: {each.reason}" for each in checks if not each.passed),
            *(f"Not met: {c.name}. {c.evidence}".strip() for c in self.criteria if not c.passed),
            *(f"Not shown: {each}" for each in (self._missing(criteria) if done else ())),
        ]
        if not vetoes:
            return self
        if done:
            return self.but(decision="continue", reason="\n".join(vetoes), score=None)
        return self.but(reason="\n".join([self.reason, *vetoes]).strip())

    def _missing(self, criteria: Sequence[str]) -> list[str]:
        """A name may be loosely spelt, unless it could then stand for two criteria."""
        exact = {each.name for each in self.criteria}
        loose, alike = set(map(_plain, exact)), Counter(map(_plain, criteria))
        return [
            each
            for each in criteria
            if each not in exact and not (_plain(each) in loose and alike[_plain(each)] == 1)
        ]


def _plain(name: str) -> str:
    return " ".join(name.replace("&lt;", "<").casefold().split()).rstrip(".")
