import pytest

from goalloop import (
    BudgetExhaustedError,
    Completed,
    EvaluationRecorded,
    Objective,
    OptionsUpdated,
    Paused,
    Resumed,
    Verdict,
)
from goalloop.testing import given


def test_each_command_sees_the_events_before_it():
    paused = (
        given("Ship it", max_runs=1)
        .when_judged(Verdict("continue", "No tests."))
        .then(EvaluationRecorded, Paused(reason="max_runs"))
    )
    with pytest.raises(BudgetExhaustedError):
        paused.when(Objective.resume)

    done = (
        paused.when(lambda objective: objective.update_options({"max_runs": 2}))
        .then(OptionsUpdated)
        .when(Objective.resume)
        .then(Resumed)
        .when_judged("done")
        .then(EvaluationRecorded, Completed)
    )

    assert (done.objective.status, done.objective.runs_used) == ("done", 2)


def test_given_events_are_folded_first():
    scenario = given("Ship it", Paused(reason="stalled")).when(Objective.pause).then()

    assert scenario.objective.pause_reason == "stalled"


@pytest.mark.parametrize("wrong", [[], [Resumed], [Paused(reason="stalled")], [Paused, Paused]])
def test_then_fails_on_other_events(wrong):
    with pytest.raises(AssertionError, match="but the command gave"):
        given("Ship it").when(Objective.pause).then(*wrong)


def test_then_fails_without_a_command():
    with pytest.raises(AssertionError, match="Call when"):
        given("Ship it").then()
