"""Commands, verdicts and reloads, checked against a model of a few lines."""

import asyncio
import tempfile
from dataclasses import dataclass

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from goalloop import Agent, BudgetExhaustedError, GoalConfig
from goalloop.application.projections import current_view
from goalloop.domain.events import EvaluationRecorded
from goalloop.domain.thread import Thread
from goalloop.testing import ScriptedJudge, ScriptedModel
from tests.support.goals import T, history

DEFAULT_LIMIT = 3
LIMITS = st.none() | st.integers(1, 5)
DECISIONS = st.sampled_from(["continue", "done", "waiting", "impossible"])


@dataclass
class Expected:
    limit: int
    status: str = "active"
    runs: int = 0


class GoalLoop(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.runner = asyncio.Runner()
        self.do = self.runner.run
        self.agent = self.expected = self.live = None
        self.reload()

    def teardown(self):
        self.do(self.agent.close())
        self.runner.close()
        self.folder.cleanup()

    async def judge(self, case):
        if self.clears:
            await self.agent.clear_objective(**T)
        return next(self.decisions, "continue")

    @rule()
    def reload(self):
        if self.agent:
            self.do(self.agent.close())
        self.agent = Agent(
            model=ScriptedModel(["Ok."]),
            goal=GoalConfig(judge=ScriptedJudge([self.judge]), max_runs=DEFAULT_LIMIT),
            stall_after=None,
            store=f"{self.folder.name}/store.db",
        )

    @rule(limit=LIMITS)
    def set(self, limit):
        self.live = self.do(self.agent.set_objective("Ship it", **T, max_runs=limit))
        self.expected = Expected(limit or DEFAULT_LIMIT)

    @rule(limit=LIMITS)
    def update(self, limit):
        self.live = self.do(self.agent.update_objective_options(**T, max_runs=limit))
        if self.expected:
            self.expected.limit = limit or DEFAULT_LIMIT

    @rule()
    def pause(self):
        self.live = self.do(self.agent.pause_objective(**T))
        if self.expected and self.expected.status == "active":
            self.expected.status = "paused"

    @rule()
    def resume(self):
        expected = self.expected
        if expected and expected.status == "paused" and expected.runs >= expected.limit:
            with pytest.raises(BudgetExhaustedError):
                self.do(self.agent.resume_objective(**T))
        elif not expected or expected.status != "active":
            self.live = self.do(self.agent.resume_objective(**T))
            if expected and expected.status == "paused":
                expected.status = "active"

    @rule()
    def clear(self):
        self.expected = self.live = self.do(self.agent.clear_objective(**T))

    @rule(decisions=st.lists(DECISIONS, max_size=4), clears=st.sampled_from([False, False, True]))
    def run(self, decisions, clears):
        self.decisions, self.clears = iter(decisions), clears
        self.live = self.do(self.agent.run("Go", **T)).objective
        expected, script = self.expected, iter(decisions)
        while expected and expected.status == "active":
            if expected.runs >= expected.limit:
                expected.status = "paused"
            elif clears:
                expected = self.expected = None
            else:
                decision = next(script, "continue")
                expected.runs += 1
                expected.status = {"done": "done", "impossible": "paused"}.get(decision, "active")
                if decision == "waiting" and expected.runs < expected.limit:
                    break

    @invariant()
    def the_replay_the_row_the_live_state_and_the_model_agree(self):
        replayed = Thread(id="t")
        for event in self.do(history(self.agent)):
            replayed = replayed.apply(event)
            if isinstance(event, EvaluationRecorded):
                assert replayed.objective.runs_used <= replayed.objective.limits.max_runs
        view = self.do(self.agent.get_objective(**T))
        assert replayed == self.do(self.agent.journal.load("t"))
        assert view == current_view(replayed) == self.live
        assert self.expected == (
            view and Expected(view.limits.max_runs, view.status, view.runs_used)
        )


TestGoalLoop = GoalLoop.TestCase
TestGoalLoop.settings = settings(max_examples=40, stateful_step_count=25)
