"""What the judge saw, and what another judge makes of it."""

import random

import pytest

from goalloop import Audit, Case, EvaluationRecorded, ModelError, Verdict
from goalloop.testing import ScriptedJudge, ScriptedModel, tool_call
from tests.support.server import error, verdict
from tests.support.stored import finish_goal


@pytest.fixture
async def audit(location, opened):
    return await opened(Audit(location))


def dump(size: int, mark: int) -> str:
    return f"{mark} é\0</output>" + "x" * size + f" end of {mark}"


async def stored_cases(audit):
    history = await audit.history("t")
    return [await audit.case("t", e.version) for e in history if hasattr(e, "evaluation")]


async def rejudged_cases(audit):
    second = ScriptedJudge(["done"])
    await audit.rejudge("t", second)
    return second.cases


async def test_a_case_is_what_the_judge_saw_through_trims_and_restarts(audit, location, new_agent):
    chance, judge = random.Random(1), ScriptedJudge(["continue", "continue", "waiting"] * 9)
    marks = iter(range(10_000))

    def reply(request):
        if request.messages[-1].role == "tool":
            return "y" * chance.choice([10, 50_000])
        sizes = chance.choices([5, 700, 9000], k=chance.randint(1, 12))
        return [tool_call("dump", size=size, mark=next(marks)) for size in sizes]

    goal = {"checks": {"lint": lambda case: Verdict("continue", "z" * 30_000)}, "criteria": ["A"]}
    for number in range(9):
        agent = await new_agent([reply], judge, goal=goal, tools=[dump], store=location)
        for _ in range(6):
            await agent.send_message("m" * chance.choice([9, 9000]), thread_id="t")
        if number in (0, 7):
            await agent.set_objective(f"Objective {number}", thread_id="t")
        await agent.run(thread_id="t")

    assert len(judge.cases) == 27
    assert "earlier tool calls or messages are cut" in judge.cases[20].render()
    assert await stored_cases(audit) == judge.cases
    assert await rejudged_cases(audit) == judge.cases


async def test_a_case_that_was_halved_for_a_small_judge_is_kept_so(audit, location, new_agent):
    judge = ScriptedJudge([ModelError("Too long.", "overflow"), "done"])
    calls = [tool_call("dump", size=9000, mark=mark) for mark in range(20)]
    agent = await new_agent([calls, "Done."], judge, tools=[dump], store=location)
    await agent.set_objective("Dump", thread_id="t")
    await agent.run(thread_id="t")

    refused, accepted = judge.cases
    assert len(accepted.render()) < len(refused.render())
    assert await stored_cases(audit) == [accepted]


async def test_failed_and_discarded_evaluations_keep_their_cases(audit, location, new_agent):
    async def overtaken(case):
        await agent.send_message("One more thing", thread_id="t")
        return "done"

    judge = ScriptedJudge([RuntimeError("Broken."), overtaken, "done"])
    agent = await new_agent(judge=judge, store=location)
    await agent.set_objective("Work", thread_id="t")
    await agent.run(thread_id="t")

    assert [case.messages for case in judge.cases] == [[], [], ["One more thing"]]
    assert await stored_cases(audit) == judge.cases
    assert await rejudged_cases(audit) == judge.cases[2:]


async def test_rejudge_sets_new_verdicts_beside_the_old_and_writes_nothing(audit, location, server):
    await finish_goal(location)
    before = await audit.history("t"), await audit.threads()
    judge = server.chat("strict", verdict("continue", "No proof."))

    results = await audit.rejudge("t", judge, prompt="Doubt everything.")

    versions = [event.version for event in before[0] if isinstance(event, EvaluationRecorded)]
    assert [each.version for each in results] == versions
    assert [(r.recorded.decision, r.verdict.reason, r.agrees) for r in results] == [
        ("continue", "No proof.", True),
        ("done", "No proof.", False),
    ]
    assert [each.usage.judge.total_tokens for each in results] == [110, 110]
    assert server.requests["strict"][0]["messages"][0]["content"].startswith("Doubt everything.")
    assert (await audit.history("t"), await audit.threads()) == before


async def test_rejudge_repeats_the_request_and_the_vetoes(new_agent, opened):
    first, second = ScriptedModel([verdict("done")]), ScriptedModel([verdict("done")])
    goal = {"checks": {"tests": lambda case: False}, "max_runs": 1, "prompt": "Be fair."}
    agent = await new_agent(judge=first, goal=goal)
    await agent.set_objective("Work", thread_id="t")
    await agent.run(thread_id="t")
    models = {("second", "acme"): second}
    audit = await opened(Audit(agent.journal.store, models=lambda *key: models[key]))

    (result,) = await audit.rejudge("t", "second", request_context="acme")

    assert second.requests == first.requests
    assert result.verdict.decision == "continue"


async def test_a_scorer_that_fails_on_one_case_still_judges_the_rest(opened):
    def scorer(case: Case):
        return {"The report.": True}[case.answer]

    audit = await opened(Audit(":memory:"))
    await finish_goal(audit.journal.store)

    failed, judged = await audit.rejudge("t", scorer)

    assert (failed.verdict, failed.agrees, failed.error) == (None, False, "KeyError: 'A draft.'")
    assert judged.agrees


async def test_a_judge_with_a_wrong_key_stops_at_the_first_case(opened, server):
    audit = await opened(Audit(":memory:"))
    await finish_goal(audit.journal.store)

    with pytest.raises(ModelError, match="Incorrect API key"):
        await audit.rejudge("t", server.chat("judge", error(401, "Incorrect API key")))

    assert len(server.requests["judge"]) == 1
