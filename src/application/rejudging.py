"""Rebuilds stored cases, and puts them to another judge."""

from typing import Any

from ..domain.case import Case
from ..domain.errors import InvalidInputError, ModelError, describe
from ..domain.events import (
    Blanked,
    Evaluation,
    EvaluationRecorded,
    Event,
    ModelReplied,
    ObjectiveSet,
)
from ..domain.inputs import MAX_OBJECTIVE, valid_text
from ..domain.thread import Thread
from ..domain.usage import NO_USAGE, Ledger
from ..domain.value import Value
from ..domain.verdict import Verdict
from .dossier import Dossier
from .journal import Journal
from .judges import ModelJudge, as_judge, ask
from .meter import Meter
from .ports.clock import Clock
from .ports.model import Model, ModelNames
from .ports.tracer import NoTracer, Tracer

_TIMEOUT = 120


class Rejudgement(Value):
    """Both verdicts are after the vetoes. With no clear new one, there is an `error`."""

    version: int
    recorded: Verdict
    verdict: Verdict | None = None
    error: str | None = None
    usage: Ledger

    @property
    def agrees(self) -> bool:
        return self.verdict is not None and self.verdict.decision == self.recorded.decision


class Tally:
    """An account with no limit and no log, for judging outside a run."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.tracer: Tracer = NoTracer()
        self.usage = NO_USAGE

    async def allow_call(self, model: Model) -> None:
        pass

    def charge(self, usage: Ledger) -> None:
        self.usage += usage

    async def record(self, *events: Event) -> None:
        pass


class StoredCases:
    """Given a thread's evaluations in order, it reads a window once for all that share it."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._dossier: Dossier | None = None
        self._objective = ""
        self._seen = 0

    async def of(self, event: Event) -> Case:
        evaluation: Evaluation | None = getattr(event, "evaluation", None)
        if isinstance(event, Blanked):
            raise _erased(event.thread_id)
        if evaluation is None:
            raise InvalidInputError(f"Version {event.version} is {event.type}, not an evaluation.")
        dossier = await self._dossier_for(event.thread_id, evaluation)
        # Read last, so that an erase while the window was being read cannot go unnoticed.
        answer = await self._event(event.thread_id, evaluation.answer, ModelReplied)
        case = dossier.case(self._objective, evaluation.options.criteria or (), answer.text)
        return case.but(checks=evaluation.checks)

    async def _dossier_for(self, thread_id: str, evaluation: Evaluation) -> Dossier:
        shape = evaluation.window, evaluation.set_at, evaluation.case_limit
        dossier = self._dossier
        if dossier and (dossier.window, dossier.set_at, dossier.limit) == shape:
            news = self._journal.events(thread_id, self._seen, evaluation.seen)
        else:
            self._objective = (await self._event(thread_id, evaluation.set_at, ObjectiveSet)).text
            self._dossier = dossier = Dossier(*shape)
            news = self._journal.window(thread_id, evaluation.window, evaluation.seen)
        async for event in news:
            dossier.add(event)
        self._seen = evaluation.seen
        return dossier

    async def _event[E: Event](self, thread_id: str, version: int, kind: type[E]) -> E:
        event = await self._journal.event(thread_id, version)
        if not isinstance(event, kind):
            raise _erased(thread_id)
        return event


async def rejudge(
    journal: Journal,
    thread: Thread,
    judge: Any,
    prompt: str | None,
    names: ModelNames,
    request_context: Any,
) -> list[Rejudgement]:
    """Raises if the model fails on the very first case, which points at its set-up."""
    scorer = None if isinstance(judge, str | Model) else as_judge(judge)
    if prompt is not None:
        valid_text("prompt", prompt, MAX_OBJECTIVE)
        if scorer:
            raise InvalidInputError("Only a model takes a prompt. Give a model, or drop prompt=.")
    cases = StoredCases(journal)
    results: list[Rejudgement] = []
    async for event in journal.events(thread.id, until=thread.version):
        if not isinstance(event, EvaluationRecorded):
            continue
        case, tally = await cases.of(event), Tally(journal.clock)
        meter = Meter(tally, "judge", names, request_context)
        guidance = prompt or event.evaluation.options.prompt
        asked = scorer or ModelJudge(await meter.model(judge), guidance)
        result = Rejudgement(version=event.version, recorded=event.outcome, usage=NO_USAGE)
        try:
            verdict = await ask(asked, case, meter, _TIMEOUT)
            result = result.but(verdict=verdict.after_vetoes(case.criteria, case.checks))
        except Exception as error:
            if isinstance(error, ModelError) and not results:
                raise
            result = result.but(error=describe(error))
        results.append(result.but(usage=tally.usage))
    return results


def _erased(thread_id: str) -> InvalidInputError:
    return InvalidInputError(f"Thread {thread_id!r} has been erased, and its cases with it.")
