"""Given these events, when this command, then those events: no store and no event loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from ..domain.events import Evaluation, Event, ObjectiveSet
from ..domain.objective import Objective
from ..domain.options import Limits, Options
from ..domain.thread import Thread
from ..domain.verdict import Decision, Result, Verdict

_OBJECTIVE_ID = "objective"


@dataclass(frozen=True)
class Scenario:
    thread: Thread
    events: Sequence[Event] | None = None

    @property
    def objective(self) -> Objective:
        assert self.thread.objective, "There is no objective."
        return self.thread.objective

    def when(self, command: Callable[[Objective], Sequence[Event]]) -> Self:
        events = command(self.objective)
        return type(self)(self.thread.after(*events), events)

    def when_judged(
        self, verdict: Verdict | Decision, checks: Sequence[Result] = (), **rules: Any
    ) -> Self:
        """Records a verdict on the thread as it stands. `rules` go to `record_verdict`."""
        evaluation, now = self.evaluation(checks), self.thread.updated_at
        given = Verdict(verdict) if isinstance(verdict, str) else verdict
        return self.when(lambda goal: goal.record_verdict(evaluation, given, now=now, **rules))

    def evaluation(self, checks: Sequence[Result] = ()) -> Evaluation:
        return Evaluation(
            set_at=self.objective.set_at,
            seen=self.thread.version,
            answer=self.thread.version,
            window=self.objective.window,
            case_limit=0,
            judge="scenario",
            options=self.objective.options,
            checks=list(checks),
        )

    def then(self, *expected: Event | type[Event]) -> Self:
        """A class matches any event of that type, and an event one with the fields that it sets."""
        assert self.events is not None, "Call when() before then()."
        as_many = len(expected) == len(self.events)
        matches = as_many and all(map(_matches, self.events, expected, strict=True))
        assert matches, f"Expected {list(expected)}, but the command gave {list(self.events)}."
        return self


def given(objective: str, *events: Event, **options: object) -> Scenario:
    """An objective with these options, and the events that have happened to it since."""
    first = ObjectiveSet(text=objective, options=Options().updated(options), defaults=Limits())
    history = (event.but(objective_id=_OBJECTIVE_ID) for event in (first, *events))
    return Scenario(Thread(id="thread").after(*history))


def _matches(event: Event, expected: Event | type[Event]) -> bool:
    if isinstance(expected, type):
        return isinstance(event, expected)
    fields = expected.model_fields_set
    return type(event) is type(expected) and all(
        getattr(event, name) == getattr(expected, name) for name in fields
    )
