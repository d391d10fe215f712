import pytest

from goalloop import Completed, EvaluationRecorded, Objective, Paused, Verdict
from goalloop.domain.events import EvaluationDiscarded, WaitStarted
from goalloop.testing import given


@pytest.mark.parametrize(
    ("decision", "max_runs", "stall_after", "ending"),
    [
        ("done", 1, 1, Completed),
        ("impossible", 1, 1, Paused(reason="impossible")),
        ("waiting", 1, 1, Paused(reason="max_runs")),
        ("waiting", 2, 1, Paused(reason="stalled")),
        ("waiting", 2, None, WaitStarted),
    ],
)
def test_endings_have_an_order(decision, max_runs, stall_after, ending):
    scenario = given("Ship it", max_runs=max_runs)
    scenario.when_judged(Verdict(decision), stall_after=stall_after).then(
        EvaluationRecorded, ending
    )


@pytest.mark.parametrize(
    ("decision", "stands"),
    [("done", False), ("waiting", False), ("continue", True), ("impossible", True)],
)
def test_a_message_overtakes_only_done_and_waiting(decision, stands):
    after = given("Ship it").when_judged(Verdict(decision), overtaken=True)
    assert after.objective.runs_used == stands


def test_a_verdict_cannot_pass_a_limit_that_was_lowered_meanwhile():
    once = given("Ship it").when_judged(Verdict("continue"))
    lowered = once.when(lambda objective: objective.update_options({"max_runs": 1}))
    lowered.when_judged(Verdict("done")).then(EvaluationDiscarded)


def test_what_is_done_can_be_neither_paused_nor_resumed():
    done = given("Ship it", Completed())
    done.when(Objective.pause).then()
    done.when(Objective.resume).then()


def test_an_absurd_wait_is_held_to_a_year():
    waiting = given("Ship it").when_judged(Verdict("waiting", wait_seconds=1e300)).objective
    assert (waiting.due_at - waiting.created_at).days == 365
