"""What model calls used and cost."""

from typing import Any, Literal

from pydantic import ConfigDict, NonNegativeFloat, NonNegativeInt, computed_field, model_validator

from .text import BYTES_PER_TOKEN
from .value import Value

Role = Literal["agent", "judge"]
_TOTAL = ("total_tokens", "totalTokens")


class Usage(Value):
    """Cached tokens are a part of the input, and reasoning tokens a part of the output.

    `cost` is in US dollars, and leaves out the `unpriced_tokens` of models with no known price.
    """

    model_config = ConfigDict(extra="forbid")

    input_tokens: NonNegativeInt = 0
    cached_tokens: NonNegativeInt = 0
    cache_write_tokens: NonNegativeInt = 0
    output_tokens: NonNegativeInt = 0
    reasoning_tokens: NonNegativeInt = 0
    cost: NonNegativeFloat = 0.0
    unpriced_tokens: NonNegativeInt = 0
    estimated: bool = False

    @computed_field  # type: ignore[prop-decorator]
    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @model_validator(mode="before")
    @classmethod
    def _total_is_derived(cls, given: Any) -> Any:
        """A misnamed count is refused, as it would count as nothing. A dumped total reads back."""
        if isinstance(given, dict) and given.keys() & {"input_tokens", "inputTokens"}:
            return {name: n for name, n in given.items() if name not in _TOTAL}
        return given

    @staticmethod
    def estimate(input_size: int, output_size: int) -> Usage:
        """For a call that sent and received that many bytes, and reported nothing."""
        return Usage(
            input_tokens=input_size // BYTES_PER_TOKEN,
            output_tokens=output_size // BYTES_PER_TOKEN,
            estimated=True,
        )

    def priced(self, cost: float | None) -> Usage:
        return self.but(unpriced_tokens=self.total_tokens) if cost is None else self.but(cost=cost)

    def __add__(self, other: Usage) -> Usage:
        if other is _NOTHING:
            return self
        return self.but(
            input_tokens=self.input_tokens + other.input_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            reasoning_tokens=self.reasoning_tokens + other.reasoning_tokens,
            cost=self.cost + other.cost,
            unpriced_tokens=self.unpriced_tokens + other.unpriced_tokens,
            estimated=self.estimated or other.estimated,
        )


_NOTHING = Usage.model_construct()


class Ledger(Value):
    """The agent's and the judge's usage, and their totals."""

    agent: Usage = _NOTHING
    judge: Usage = _NOTHING

    @computed_field  # type: ignore[prop-decorator]
    @property
    def total_tokens(self) -> int:
        return self.agent.total_tokens + self.judge.total_tokens

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cost(self) -> float:
        return self.agent.cost + self.judge.cost

    @computed_field  # type: ignore[prop-decorator]
    @property
    def unpriced_tokens(self) -> int:
        return self.agent.unpriced_tokens + self.judge.unpriced_tokens

    @computed_field  # type: ignore[prop-decorator]
    @property
    def estimated(self) -> bool:
        return self.agent.estimated or self.judge.estimated

    def __add__(self, other: Ledger | None) -> Ledger:
        if other is None:
            return self
        return self.but(agent=self.agent + other.agent, judge=self.judge + other.judge)


NO_USAGE = Ledger.model_construct()
