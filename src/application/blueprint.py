"""An agent's settings, checked once."""

from dataclasses import dataclass
from functools import cached_property

from ..domain.errors import InvalidInputError
from ..domain.inputs import valid_amount, valid_count
from .config import GoalConfig
from .meter import ModelSpec
from .ports.executor import Executor
from .ports.model import Model, ModelNames, Prices
from .tools import Toolbox


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    id: str
    name: str
    instructions: str
    model: ModelSpec | None
    executor: Executor | None
    tools: Toolbox
    working_memory: bool
    goal: GoalConfig
    names: ModelNames
    prices: Prices
    max_steps: int
    stall_after: int | None
    context_tokens: int
    lease_seconds: float

    def __post_init__(self) -> None:
        if (self.model is None) == (self.executor is None):
            raise InvalidInputError(
                "Give an agent model= or executor=, and not both. "
                "For the control methods alone, use ObjectiveService."
            )
        runs_on = self.executor if self.model is None else self.model
        if not (callable(runs_on) or isinstance(self.model, str | Model)):
            raise InvalidInputError(f"{runs_on!r} is not a model, a model's name or a function.")
        if self.executor and (self.tools.specs or self.instructions):
            raise InvalidInputError("An executor brings its own instructions and tools. Drop ours.")
        if not isinstance(self.instructions, str):
            raise InvalidInputError("instructions must be one string.")
        if not isinstance(self.goal, GoalConfig):
            raise InvalidInputError(f"goal must be a GoalConfig, not {type(self.goal).__name__}.")
        valid_count("max_steps", self.max_steps)
        valid_count("context_tokens", self.context_tokens)
        valid_amount("lease_seconds", self.lease_seconds)
        if self.stall_after is not None:
            valid_count("stall_after", self.stall_after, least=2)

    @cached_property
    def tools_size(self) -> int:
        return sum(spec.size() for spec in self.tools.specs)
