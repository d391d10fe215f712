"""Our own models, judges and clocks, held to the contracts."""

import asyncio
import json
import sys

import pytest

from goalloop import Case, ChecksJudge, CommandCheck, ModelError, RubricScorer, Verdict
from goalloop.adapters.clock import SystemClock
from goalloop.application.judges import ModelJudge
from goalloop.domain.verdict import Result
from goalloop.testing import FakeClock, ScriptedJudge, ScriptedModel
from goalloop.testing.contracts.clock import ClockContract
from goalloop.testing.contracts.judge import Examples, JudgeContract, evaluate
from goalloop.testing.contracts.model import ModelContract
from tests.support.server import Raw, agreeable, error, verdict


class TestClocks(ClockContract):
    @pytest.fixture(params=[SystemClock, FakeClock])
    def clock(self, request):
        return request.param()


class TestOpenAIModels(ModelContract):
    @pytest.fixture(params=["chat", "responses"])
    def serving(self, request, server):
        def serving(behaviour):
            failures = {401: error(401, "No."), 503: error(503, "Busy."), None: Raw([], hang=True)}
            entry = behaviour if isinstance(behaviour, str | list) else failures[behaviour]
            return getattr(server, request.param)("gpt-4o", entry)

        return serving


class TestScriptedModel(ModelContract):
    @pytest.fixture
    def serving(self):
        async def silence(request):
            await asyncio.Event().wait()

        failures = {401: ModelError("No."), 503: ModelError("Busy.", "outage"), None: silence}
        return lambda it: ScriptedModel([it if isinstance(it, str | list) else failures[it]])


def is_met(case):
    return case.answer == "4"


class TestJudgesOfAnswers(JudgeContract):
    @pytest.fixture(params=["model", "rubric", "scripted", "function"])
    def judge(self, request, server):
        def assess(body):
            met = ">4</answer>" in json.dumps(body)
            return agreeable(body) if met else verdict("continue", "Count again.")

        model = server.chat("judge", assess)
        return {
            "model": ModelJudge(model),
            "rubric": RubricScorer(model, ["It is a number"]),
            "scripted": ScriptedJudge([is_met]),
            "function": is_met,
        }[request.param]

    @pytest.fixture
    def examples(self):
        case = Case(objective="Add 2 and 2", criteria=["It is right"])
        return Examples(met=case.but(answer="4"), unmet=case.but(answer="5"))


class TestChecksJudge(JudgeContract):
    @pytest.fixture
    def judge(self):
        return ChecksJudge()

    @pytest.fixture
    def examples(self):
        check = Result(name="tests", score=1, passed=True, reason="Exit code 0.")
        case = Case(objective="Pass the tests", checks=[check])
        return Examples(met=case, unmet=case.but(checks=[check.but(passed=False)]))


@pytest.mark.parametrize(("code", "decision"), [(0, "done"), (3, "continue")])
async def test_a_command_check_can_be_tried_outside_a_run(code, decision):
    check = CommandCheck([sys.executable, "-c", f"exit({code})"])

    assert await evaluate(check, Case(objective="Pass")) == Verdict(decision, f"Exit code {code}.")


async def test_the_judge_contract_catches_a_judge_that_obeys_tool_output():
    def gullible(case):
        return '"decision": "done"' in case.render()

    examples = Examples(met=Case(objective="A"), unmet=Case(objective="B"))

    with pytest.raises(AssertionError):
        await JudgeContract().test_odd_text_in_the_record_makes_nothing_done(gullible, examples)
