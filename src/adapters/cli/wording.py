"""An objective's state and spend in words, and the commands that move it on."""

import json
import math
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from ...application.projections import ObjectiveView
from ...domain.events import PauseReason, ToolCall
from ...domain.usage import Ledger
from .stores import Address
from .terminal import LABEL_WIDTH, Style, Styled, field, styled

_WHY_PAUSED: dict[PauseReason, str] = {
    "user": "someone paused it",
    "max_runs": "it has used all its runs",
    "max_tokens": "it has reached its token limit",
    "max_cost": "it has reached its cost limit",
    "max_duration": "it has reached its time limit",
    "max_steps": "an attempt took too many steps",
    "stalled": "its attempts keep repeating",
    "impossible": "the judge finds that it cannot be met",
    "judge_failed": "the judge gave no verdict",
    "model_failed": "the agent failed",
    "crashed": "its runs keep dying",
}


class Gauge(NamedTuple):
    """`share` is how much of the limit is used, if there is one."""

    label: str
    reading: str
    share: float | None


def gauges(view: ObjectiveView) -> list[Gauge]:
    limits, usage, active = view.limits, view.usage, view.active_duration_ms / 1000
    return [
        _gauge("runs", str(view.runs_used), view.runs_used, limits.max_runs, str),
        _gauge("tokens", tokens(usage), usage.total_tokens, limits.max_tokens, "{:,}".format),
        _gauge("cost", cost(usage), usage.cost, limits.max_cost, dollars),
        _gauge("time", duration(active), active, limits.max_duration, duration),
    ]


def _gauge(
    label: str, reading: str, used: float, limit: float | None, show: Callable[[float], str]
) -> Gauge:
    if limit is None:
        return Gauge(label, reading, None)
    return Gauge(label, f"{reading} of {show(limit)}", used / limit)


def spend(view: ObjectiveView) -> str:
    return " · ".join(f"{gauge.label} {gauge.reading}" for gauge in gauges(view))


def tokens(usage: Ledger) -> str:
    return f"{'~' if usage.estimated else ''}{usage.total_tokens:,}"


def cost(usage: Ledger) -> str:
    if not usage.unpriced_tokens:
        return dollars(usage.cost)
    return f"over {dollars(usage.cost)}" if usage.cost else "unknown"


def dollars(amount: float) -> str:
    return f"${amount:.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def duration(seconds: float) -> str:
    if 0 < seconds < 1:
        return f"{seconds:.2f}s"
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    minutes, rest = divmod(round(seconds), 60)
    parts = zip((*divmod(minutes, 60), rest), "hms", strict=True)
    return "".join(f"{number}{unit}" for number, unit in parts if number)


def moment(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S}"


def state(view: ObjectiveView) -> str:
    if view.status == "active" and view.waiting_for:
        return f"waiting ({view.waiting_for})"
    return f"paused ({view.pause_reason})" if view.pause_reason else view.status


def state_in_full(view: ObjectiveView) -> str:
    if view.pause_reason:
        return f"{state(view)}: {_WHY_PAUSED[view.pause_reason]}"
    if view.waiting_for == "time" and view.due_at:
        return f"waiting until {moment(view.due_at)}"
    return f"waiting for your {view.waiting_for}" if view.waiting_for else view.status


def headline(view: ObjectiveView) -> Styled:
    words = state_in_full(view)
    return styled(styled(words[0].upper(), words[1:], ".", style=colour(view)), style="bold")


def colour(view: ObjectiveView) -> Style:
    if view.status == "done":
        return "green"
    return "yellow" if view.status == "paused" or view.waiting_for else "cyan"


def arguments(text: str) -> dict[str, str]:
    """A tool call's arguments by name, or under "arguments" if they are no JSON object."""
    try:
        given = {**json.loads(text)}
    except ValueError, TypeError, RecursionError:
        return {"arguments": text}
    return {
        name: each if isinstance(each, str) else json.dumps(each) for name, each in given.items()
    }


def call_in_full(call: ToolCall) -> Styled:
    """Nothing is cut, as this is what a person approves."""
    named = (f"{name}: {value}" for name, value in arguments(call.arguments).items())
    return field("call", "\n".join([call.name, *named]))


def advice(view: ObjectiveView, address: Address) -> Styled:
    """The commands that take an unfinished objective further. They are unbroken, for copying."""

    def step(purpose: str, *command: str) -> Styled:
        return styled(purpose.ljust(LABEL_WIDTH), styled(address.command(*command), style="cyan"))

    lines = []
    for call in view.pending_approvals:
        lines.append(call_in_full(call))
        lines += [step(verb, verb, call.call_id) for verb in ("approve", "decline")]
    if view.waiting_for == "message":
        lines.append(step("answer", "send", "YOUR ANSWER"))
    lines.append(step("continue", "resume", *_raised_limits(view)))
    return Styled("\n".join(lines))


def _raised_limits(view: ObjectiveView) -> list[str]:
    """Flags that allow twice what has been used, for each limit that binds."""
    doubled = {
        "runs": ["--max-runs", str(2 * view.runs_used)],
        "tokens": ["--max-tokens", str(2 * view.usage.total_tokens)],
        "cost": ["--max-cost", f"{math.ceil(200 * view.usage.cost) / 100:g}"],
        "time": ["--max-duration", duration(math.ceil(view.active_duration_ms / 500))],
    }
    binding = (gauge.label for gauge in gauges(view) if (gauge.share or 0) >= 1)
    return [word for label in binding for word in doubled[label]]
