"""Spend against each limit, with its chart as coordinates in a box of 100 by 100."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ...application.projections import ObjectiveView
from . import formats
from .outline import Mark

_MOST_POINTS = 120
_HEADROOM = 1.08


@dataclass(frozen=True)
class Budget:
    """`values` are the totals at each evaluation and now. `option` is the limit's name in JSON."""

    title: str
    option: str
    field: str
    step: str
    values: Sequence[float]
    limit: float | None
    used: str
    allowed: str

    @property
    def reached(self) -> bool:
        return self.limit is not None and self.values[-1] >= self.limit

    @property
    def suggestion(self) -> float:
        """A new limit: twice the old one, or twice the spend if that is past even this."""
        doubled, spent = 2 * (self.limit or 0), self.values[-1]
        amount = doubled if doubled > spent else math.ceil(2 * spent)
        return int(amount) if amount == int(amount) else amount

    @property
    def points(self) -> str:
        last = len(self.values) - 1
        shown = [*range(0, last, last // _MOST_POINTS + 1), last]
        return " ".join(f"{100 * i / last:.1f},{self.height(self.values[i])}" for i in shown)

    def height(self, value: float) -> float:
        top = max(self.values[-1], self.limit or 0) * _HEADROOM or 1
        return round(100 - 100 * value / top, 1)


def budgets_of(view: ObjectiveView, marks: Sequence[Mark]) -> list[Budget]:
    usage, limits, seconds = view.usage, view.limits, view.active_duration_ms / 1000
    now = Mark(view.version, view.runs_used, usage.total_tokens, usage.cost, seconds)
    spent_since = len(marks) == 1 or now.tokens > marks[-1].tokens
    marks = [*marks, now] if spent_since else [*marks[:-1], now]
    return [
        Budget(
            title="Runs",
            option="maxRuns",
            field="Run limit",
            step="1",
            values=[mark.runs for mark in marks],
            limit=limits.max_runs,
            used=formats.count(view.runs_used),
            allowed=formats.count(limits.max_runs),
        ),
        Budget(
            title="Cost",
            option="maxCost",
            field="Cost limit ($)",
            step="any",
            values=[mark.cost for mark in marks],
            limit=limits.max_cost,
            used=formats.cost(usage),
            allowed=formats.dollars(limits.max_cost or 0),
        ),
        Budget(
            title="Tokens",
            option="maxTokens",
            field="Token limit",
            step="1",
            values=[mark.tokens for mark in marks],
            limit=limits.max_tokens,
            used=("about " if usage.estimated else "") + formats.count(usage.total_tokens),
            allowed=formats.count(limits.max_tokens or 0),
        ),
        Budget(
            title="Active time",
            option="maxDuration",
            field="Time limit (s)",
            step="any",
            values=[mark.seconds for mark in marks],
            limit=limits.max_duration,
            used=formats.duration(seconds),
            allowed=formats.duration(limits.max_duration or 0),
        ),
    ]
