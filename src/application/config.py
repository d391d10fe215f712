"""How an agent's goals are judged and limited."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from ..domain.errors import InvalidInputError
from ..domain.inputs import valid_amount, valid_count
from ..domain.options import Limits, Options
from .judges import ChecksJudge, as_judge
from .meter import ModelSpec
from .ports.judge import Judge, Scorer
from .ports.model import Model
from .tools import Tool, Toolbox


class GoalConfig:
    """The agent's defaults. An objective's own options override them."""

    def __init__(
        self,
        *,
        judge: ModelSpec | Judge | None = None,
        prompt: str | None = None,
        criteria: Sequence[str] | None = None,
        checks: Mapping[str, Scorer] | None = None,
        max_runs: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        max_duration: float | None = None,
        scorer: Scorer | None = None,
        judge_tools: Iterable[Tool | Callable[..., Any]] = (),
        judge_timeout: float = 120,
        suppress_feedback: bool = False,
        **unknown: None,
    ) -> None:
        if not isinstance(checks, Mapping | None):
            raise InvalidInputError('checks must be named: checks={"tests": CommandCheck(...)}.')
        if not (isinstance(judge, str | Model | Judge | None) or callable(judge)):
            raise InvalidInputError(f"judge must be a model, a Judge or a function, not {judge!r}.")
        if judge is None and (scorer or checks):
            raise InvalidInputError(
                "Nothing is evaluated without a judge. Add judge=, a model to ask, "
                "or judge=ChecksJudge() to decide by checks or a scorer alone."
            )
        self.judge = judge
        self.checks = {name: as_judge(check) for name, check in (checks or {}).items()}
        self.scorer = None if scorer is None else as_judge(scorer)
        self.judge_tools = Toolbox(judge_tools)
        self.judge_timeout = valid_amount("judge_timeout", judge_timeout)
        self.suppress_feedback = suppress_feedback
        self.options = Options().updated(
            {
                "prompt": prompt,
                "criteria": criteria,
                "checks": list(self.checks),
                "max_runs": max_runs,
                "max_tokens": max_tokens,
                "max_cost": max_cost,
                "max_duration": max_duration,
                **unknown,
            }
        )
        self.limits = self.options.limits(Limits())
        if any(t.requires_approval or t.background for t in self.judge_tools.traits.values()):
            raise InvalidInputError("A judge's tool cannot need approval or run in the background.")
        self.vet(Options())

    def vet(self, own: Options) -> None:
        """Refuses an objective's options that these defaults could never judge."""
        resolved = own.over(self.options)
        for name in set(resolved.checks or ()) - self.checks.keys():
            known = ", ".join(self.checks) or "none"
            raise InvalidInputError(f"The agent has no check {name!r}. Its checks are: {known}.")
        if isinstance(self.judge, ChecksJudge) and not (own.judge or self.scorer):
            ChecksJudge.require(resolved.checks or (), resolved.criteria)


class IsTaskComplete:
    """The one-call form of a goal: scorers judge each answer of this run, with no objective."""

    def __init__(
        self, scorers: Sequence[Scorer], strategy: Literal["all", "any"] = "all", max_runs: int = 5
    ) -> None:
        if not isinstance(scorers, list | tuple) or not scorers:
            raise InvalidInputError("scorers must be a list of at least one scorer.")
        if strategy not in ("all", "any"):
            raise InvalidInputError(f'strategy must be "all" or "any", not {strategy!r}.')
        self.scorers = [as_judge(scorer) for scorer in scorers]
        self.strategy = strategy
        self.max_runs = valid_count("max_runs", max_runs)
