"""An objective's options, and how they resolve."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Literal, TypedDict

from .errors import InvalidInputError
from .inputs import (
    MAX_CRITERIA,
    MAX_OBJECTIVE,
    valid_amount,
    valid_count,
    valid_id,
    valid_list,
    valid_text,
)
from .usage import Ledger
from .value import Value

Limit = Literal["max_runs", "max_tokens", "max_cost", "max_duration"]


class OptionValues(TypedDict, total=False):
    """The options as keyword arguments."""

    judge: str | None
    prompt: str | None
    criteria: Sequence[str] | None
    checks: Sequence[str] | None
    max_runs: int | None
    max_tokens: int | None
    max_cost: float | None
    max_duration: float | None


_VALIDATORS: dict[str, Callable[[str, object], object]] = {
    "judge": valid_id,
    "prompt": partial(valid_text, limit=MAX_OBJECTIVE),
    "criteria": partial(valid_list, most=MAX_CRITERIA, limit=MAX_OBJECTIVE),
    "checks": partial(valid_list, most=MAX_CRITERIA, limit=MAX_OBJECTIVE),
    "max_runs": valid_count,
    "max_tokens": valid_count,
    "max_cost": valid_amount,
    "max_duration": valid_amount,
}


def valid_options(given: Mapping[str, object]) -> dict[str, object]:
    for name in given.keys() - _VALIDATORS.keys():
        raise InvalidInputError(f"{name!r} is not an option. Use one of: {', '.join(_VALIDATORS)}.")
    return {
        name: None if value is None else _VALIDATORS[name](name, value)
        for name, value in given.items()
    }


class Limits(Value):
    """The limits in force. `max_cost` is in US dollars and `max_duration` in active seconds."""

    max_runs: int = 50
    max_tokens: int | None = None
    max_cost: float | None = None
    max_duration: float | None = None

    def reached_by(self, usage: Ledger, active_ms: float = 0.0) -> Limit | None:
        if self.max_tokens and usage.total_tokens >= self.max_tokens:
            return "max_tokens"
        if self.max_cost and usage.cost >= self.max_cost:
            return "max_cost"
        if self.max_duration and active_ms >= self.max_duration * 1000:
            return "max_duration"
        return None


class Options(Value):
    """One layer of options. `None` leaves an option to the layer below."""

    judge: str | None = None
    prompt: str | None = None
    criteria: list[str] | None = None
    checks: list[str] | None = None
    max_runs: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    max_duration: float | None = None

    def updated(self, given: Mapping[str, object]) -> Options:
        return self.but(**valid_options(given))

    def over(self, defaults: Options) -> Options:
        return defaults.but(
            **{name: value for name, value in vars(self).items() if value is not None}
        )

    def limits(self, defaults: Limits) -> Limits:
        return Limits(**{name: getattr(self, name) or default for name, default in defaults})

    def judges_like(self, other: Options) -> bool:
        """Whether a verdict under these options holds under the others."""
        mine = self.prompt, self.criteria, self.checks
        return mine == (other.prompt, other.criteria, other.checks)
