"""Refuses, before any call, a limit that could not be enforced."""

from ..domain.usage import Usage
from .blueprint import Blueprint
from .config import IsTaskComplete
from .evaluation import judge_for
from .executor_step import require_usage
from .judges import ModelJudge, RubricScorer
from .live_run import LiveRun
from .meter import Meter, require_price
from .tools import ToolContext


async def preflight(
    agent: Blueprint, run: LiveRun, meter: Meter, context: ToolContext, task: IsTaskComplete | None
) -> None:
    if (goal := run.thread.goal) is None:
        return
    if agent.executor:
        require_usage(agent.executor, goal.options.limits(agent.goal.limits))
    options = goal.options.over(agent.goal.options)
    if not options.max_cost:
        return
    judges = [
        await judge_for(agent, options, meter, context),
        *map(agent.goal.checks.get, options.checks or ()),
        *(task.scorers if task else ()),
    ]
    asked = [judge.model for judge in judges if isinstance(judge, ModelJudge | RubricScorer)]
    for spec in filter(None, [agent.model, *asked]):
        model = await meter.model(spec)
        require_price(model.name, model.cost(Usage()))
