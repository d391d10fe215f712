"""One page of a thread's events, grouped into attempts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ...domain import events as e
from .outline import Mark

ATTEMPTS_A_PAGE = 10
EVENTS_A_PAGE = 400

_WORK = (
    *(e.ModelReplied, e.ToolRequested, e.ToolReturned, e.CallFailed, e.JudgeLooked),
    *(e.TaskChecked, e.EvaluationFailed, e.EvaluationDiscarded, e.EvaluationSkipped),
)
_NOTES = (
    *(e.ObjectiveSet, e.OptionsUpdated, e.Paused, e.Resumed, e.Completed, e.Cleared, e.Erased),
    *(e.WaitStarted, e.MessageReceived, e.ApprovalRequested, e.ApprovalAnswered),
)


@dataclass
class Attempt:
    """Work toward no objective is a chat turn, and has no `number`."""

    version: int
    number: int | None
    steps: list[e.Event] = field(default_factory=list)
    verdict: e.EvaluationRecorded | None = None


def page_start(marks: Sequence[Mark], until: int) -> int:
    """The version after which the page that ends at `until` begins."""
    earlier = [mark for mark in marks if mark.version <= until]
    if len(earlier) > ATTEMPTS_A_PAGE + 1:
        start = earlier[-ATTEMPTS_A_PAGE - 1].version
    else:
        start = earlier[0].version - 1 if earlier else 0
    return max(start, until - EVENTS_A_PAGE)


def timeline(events: Sequence[e.Event], runs_before: int) -> list[Attempt | e.Event]:
    """Attempts, and what happened between them, newest first."""
    entries: list[Attempt | e.Event] = []
    attempt, runs = None, runs_before
    for event in _worth_showing(events):
        if isinstance(event, (*_WORK, e.EvaluationRecorded)):
            number = runs + 1 if event.objective_id else None
            if attempt is None or (number and not attempt.number):
                entries.append(attempt := Attempt(event.version, number))
        elif isinstance(event, e.MessageReceived) and attempt and not attempt.number:
            attempt = None
        if attempt is None:
            entries.append(event)
        elif isinstance(event, e.EvaluationRecorded):
            attempt.verdict, attempt, runs = event, None, runs + 1
        else:
            attempt.steps.append(event)
    return entries[::-1]


def _worth_showing(events: Sequence[e.Event]) -> Iterable[e.Event]:
    """A tool's result stands in for its request, and a reply with no text says nothing."""
    returned = {event.call.call_id for event in events if isinstance(event, e.ToolReturned)}
    for event in events:
        match event:
            case e.ToolRequested(call=call) if call.call_id in returned:
                pass
            case e.ModelReplied(text=""):
                pass
            case _ if isinstance(event, (*_WORK, *_NOTES, e.EvaluationRecorded)):
                yield event
