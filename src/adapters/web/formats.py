"""Numbers, times and states as people read them."""

import json
from contextlib import suppress
from datetime import UTC, datetime

from ...application.projections import ObjectiveView
from ...domain.usage import Ledger, Usage

PAUSE_REASONS = {
    "user": "on request",
    "max_runs": "at its limit of runs",
    "max_tokens": "at its token limit",
    "max_cost": "at its cost limit",
    "max_duration": "at its time limit",
    "max_steps": "after too many steps in one attempt",
    "stalled": "because its attempts kept repeating",
    "impossible": "because the judge found it impossible",
    "judge_failed": "because the judge failed",
    "model_failed": "because the model failed",
    "crashed": "because its runs kept dying",
}


def count(number: float) -> str:
    if number >= 999_950:
        return f"{number / 1e6:,.2f}".rstrip("0").removesuffix(".") + "M"
    if number >= 10_000:
        return f"{number / 1e3:.1f}".removesuffix(".0") + "k"
    return f"{number:,.0f}"


def dollars(amount: float) -> str:
    if 0 < amount < 0.0001:
        return "<$0.0001"
    return f"${amount:.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def cost(usage: Ledger | Usage) -> str:
    if not usage.unpriced_tokens:
        return dollars(usage.cost)
    return f"over {dollars(usage.cost)}" if usage.cost else "unknown"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 59.5:
        return f"{seconds:.1f}".removesuffix(".0") + "s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m {rest}s".removesuffix(" 0s")
    return f"{minutes // 60:,}h {minutes % 60}m".removesuffix(" 0m")


def moment(time: datetime) -> str:
    """The page's script replaces this with the reader's local time."""
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def headline(text: str, limit: int = 160) -> str:
    """The first line, cut to fit."""
    line = text.strip().partition("\n")[0].strip()
    return line if len(line) <= limit else line[: limit - 1] + "…"


def indented(arguments: str) -> str:
    """Invisible characters are spelled out, so that what a person approves is what they read."""
    with suppress(ValueError, RecursionError):  # a model's arguments need not be JSON
        arguments = json.dumps(json.loads(arguments), indent=2, ensure_ascii=False)
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in arguments)


def state(view: ObjectiveView) -> str:
    """The status, with an active objective that waits set apart."""
    return "waiting" if view.status == "active" and view.waiting_for else view.status
