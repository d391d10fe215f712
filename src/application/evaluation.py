"""The goal step: the checks and the judge, applied to a candidate answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..domain.case import Case
from ..domain.errors import InvalidInputError, ModelError, describe
from ..domain.events import (
    Evaluation,
    EvaluationDiscarded,
    EvaluationFailed,
    EvaluationRecorded,
    EvaluationSkipped,
    Event,
)
from ..domain.options import Options
from ..domain.thread import Thread
from ..domain.verdict import Result, Verdict
from .blueprint import Blueprint
from .callables import name_of
from .chunks import GoalStartChunk, GoalStartPayload
from .examiner import Examiner, why
from .judges import DEFAULT_PROMPT, ModelJudge
from .live_run import LiveRun
from .meter import Meter, resolve
from .ports.judge import Judge
from .tools import ToolContext


async def judge_for(
    agent: Blueprint, options: Options, meter: Meter, context: ToolContext
) -> Judge | None:
    config = agent.goal
    found = await resolve(options.judge or config.judge, agent.names, context.request_context)
    if found is None:
        return None
    if config.scorer or hasattr(found, "evaluate"):
        return config.scorer or found
    tools = (config.judge_tools, context) if config.judge_tools.specs else None
    return ModelJudge(await meter.model(found), options.prompt, tools)


@dataclass
class Evaluator:
    agent: Blueprint
    run: LiveRun
    examiner: Examiner
    context: ToolContext
    announce: Callable[[GoalStartChunk], None]

    async def evaluate(self) -> None:
        run, seen = self.run, self.run.thread
        goal, candidate = seen.goal, seen.conversation.answer
        if not (goal and candidate):
            return
        options = goal.options.over(self.agent.goal.options).but(**vars(goal.limits))
        if (judge := await self._judge(options)) is None:
            await run.record(EvaluationSkipped())
            return
        dossier, answer = await self.examiner.dossier(), await run.answer()
        if run.thread is not seen:
            return
        iteration, began = goal.runs_used + 1, run.clock.monotonic()
        with run.tracer.span("evaluation", judge=name_of(judge), iteration=iteration) as facts:
            limit = goal.limits.max_runs
            start = GoalStartPayload(objective=goal.text, iteration=iteration, max_runs=limit)
            self.announce(GoalStartChunk(payload=start))
            dossier.trim(seen.version)
            case = dossier.case(goal.text, options.criteria or (), answer)
            checks = dossier.fit([await self._check(name, case) for name in options.checks or ()])
            default_prompt = DEFAULT_PROMPT if isinstance(judge, ModelJudge) else None
            evaluation = Evaluation(
                set_at=goal.set_at,
                seen=seen.version,
                answer=candidate.version,
                window=dossier.window,
                case_limit=dossier.limit,
                judge=name_of(judge),
                options=options.but(prompt=options.prompt or default_prompt),
                checks=checks,
                suppress_feedback=self.agent.goal.suppress_feedback,
            )
            await self._try_judging(judge, case.but(checks=checks), evaluation, began, facts)

    async def _judge(self, options: Options) -> Judge | None:
        try:
            return await judge_for(self.agent, options, self.examiner.meter, self.context)
        except Exception as error:
            return _Unresolved(f"The judge could not be resolved: {describe(error)}")

    async def _check(self, name: str, case: Case) -> Result:
        if check := self.agent.goal.checks.get(name):
            return await self.examiner.score(name, check, case.but(criteria=[]))
        return Result(name=name, score=0, passed=False, reason="It is no longer registered.")

    async def _try_judging(
        self, judge: Judge, case: Case, evaluation: Evaluation, began: float, facts: dict[str, Any]
    ) -> None:
        """Tries until there is a verdict or the objective gives up on the judge."""
        while True:
            answer, duration = await self.examiner.ask(judge, case)
            overflow = isinstance(answer, ModelError) and answer.kind == "overflow"
            if overflow and self.examiner.shrink_case():
                return
            timed = evaluation.but(duration=self.examiner.ms_since(began), judge_duration=duration)
            first, *_ = await self.run.decide(partial(self._outcome, timed, answer, facts))
            if not isinstance(first, EvaluationFailed) or first.final:
                return

    def _outcome(
        self,
        evaluation: Evaluation,
        answer: Verdict | Exception,
        facts: dict[str, Any],
        thread: Thread,
    ) -> Sequence[Event]:
        if (objective := thread.objective) is None:
            verdict = answer if isinstance(answer, Verdict) else None
            return [EvaluationDiscarded(evaluation=evaluation, verdict=verdict, why="cleared")]
        if isinstance(answer, Exception):
            return objective.record_failure(
                evaluation,
                why(answer),
                timed_out=isinstance(answer, TimeoutError),
                hopeless=isinstance(answer, ModelError | InvalidInputError),
            )
        first, *_ = events = objective.record_verdict(
            evaluation,
            answer,
            now=self.run.clock.now(),
            overtaken=thread.conversation.last_message > evaluation.seen,
            fingerprint=thread.conversation.fingerprint,
            stall_after=self.agent.stall_after,
        )
        if isinstance(first, EvaluationRecorded):
            facts["decision"] = first.outcome.decision
        return events


@dataclass
class _Unresolved:
    why: str
    name = "unresolved"

    async def evaluate(self, case: Case, meter: Meter) -> Verdict:
        raise InvalidInputError(self.why)
