import asyncio
import json
import threading

import pytest
from pydantic import TypeAdapter

import goalloop
from goalloop import (
    Agent,
    ChecksJudge,
    Chunk,
    GoalConfig,
    GoalLoopError,
    InvalidInputError,
    IsTaskComplete,
    ModelError,
    RubricScorer,
    Verdict,
    open_store,
)
from goalloop.testing import ScriptedJudge, ScriptedModel, tool_call
from tests.support.goals import T, chunks_of, history, payloads, pursue, text_of
from tests.support.server import verdict
from tests.support.waiting import until


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        *(("Ship", {"max_runs": bad}, "max_runs") for bad in (0, -1, 2.5, True, "3")),
        *(("Ship", {"max_cost": bad}, "max_cost") for bad in (0, float("nan"), float("inf"))),
        ("Ship", {"max_run": 3}, "'max_run' is not an option"),
        ("Ship", {"criteria": "one"}, "list of strings"),
        ("Ship", {"criteria": ["a", " "]}, "blank"),
        ("Ship", {"checks": ["lint"]}, "no check 'lint'"),
        ("Ship", {"judge": "gpt-5"}, "openai/NAME"),
        ("Ship", {"judge": ScriptedJudge(["done"])}, "must be a string"),
        ("Ship", {"metadata": {"a": object()}}, "plain JSON"),
        ("Ship", {"metadata": json.loads("[" * 220 + "]" * 220)}, "nested more than"),
        ("Ship", {"message": ""}, "blank"),
        (" \n", {}, "blank"),
        (None, {}, "must be a string"),
    ],
)
async def test_bad_input_is_refused_and_stores_nothing(new_agent, text, options, cause):
    agent = await new_agent()
    with pytest.raises(InvalidInputError, match=cause) as refusal:
        await agent.set_objective(text, **T, **options)
    assert isinstance(refusal.value, ValueError)
    assert isinstance(refusal.value, GoalLoopError)
    assert await history(agent) == []


@pytest.mark.parametrize(
    "build",
    [
        lambda: Agent(),
        lambda: Agent(model="gpt-5"),
        lambda: Agent(model=3),
        lambda: Agent(model="openai/m", max_steps=0),
        lambda: Agent(model="openai/m", instructions=["be", "brief"]),
        lambda: Agent(model="openai/m", tools=[len, len]),
        lambda: Agent(model="openai/m", tools=[lambda: 1]),
        lambda: Agent(model="openai/m", store="mysql://host/db"),
        lambda: Agent(model="openai/m", goal={"judge": "openai/m"}),
        lambda: GoalConfig(judge="openai/m", max_run=3),
        lambda: GoalConfig(judge="openai/m", checks=[bool]),
        lambda: GoalConfig(judge=ChecksJudge()),
        lambda: GoalConfig(judge=ChecksJudge(), checks={"ok": bool}, criteria=["Tidy"]),
        lambda: IsTaskComplete([]),
        lambda: IsTaskComplete([bool], strategy="most"),
    ],
)
def test_bad_settings_are_refused_when_they_are_given(build):
    with pytest.raises(InvalidInputError):
        build()


def test_every_public_name_imports():
    assert all(getattr(goalloop, name) for name in goalloop.__all__)


async def test_setting_an_objective_starts_every_counter_at_zero(new_agent):
    agent = await new_agent()
    old = (await pursue(agent, max_runs=9, metadata={"ticket": 7})).objective
    new = await agent.set_objective("Next", **T)
    assert (old.metadata, new.metadata) == ({"ticket": 7}, None)
    assert new.id != old.id
    assert (new.status, new.runs_used, new.usage.total_tokens) == ("active", 0, 0)
    assert (new.options.max_runs, new.last_reason) == (None, None)


async def test_an_update_writes_only_what_is_given(new_agent):
    agent = await new_agent()
    await agent.set_objective("Ship it", **T, max_runs=3, prompt="Strictly.", metadata=[1])
    view = await agent.update_objective_options(**T, max_tokens=10, prompt=None)
    assert view.options.model_dump(exclude_none=True) == {"max_runs": 3, "max_tokens": 10}
    assert view.metadata == [1]
    assert (await agent.update_objective_options(**T, metadata=None)).metadata is None


async def test_repeating_a_pause_a_resume_or_a_clear_changes_nothing(new_agent):
    agent = await new_agent()
    await agent.set_objective("Ship it", **T)
    for method in (agent.pause_objective, agent.resume_objective, agent.clear_objective):
        assert await method(**T) == await method(**T)
    types = [event.type for event in await history(agent)]
    assert types == ["ObjectiveSet", "Paused", "Resumed", "Cleared"]


async def test_objectives_are_listed_in_pages_by_status_and_owner(new_agent, location):
    agent = await new_agent(store=location)
    await agent.run("Just a chat", thread_id="chat")
    for n in range(5):
        await agent.set_objective("Ship it", thread_id=f"t{n}", resource_id=f"owner{n % 2}")
    await agent.pause_objective(thread_id="t2")

    async def listed(**filters):
        page = await agent.list_objectives(**filters)
        return [view.thread_id for view in page.items], page.next_cursor

    first, cursor = await listed(limit=3)
    assert (first, await listed(cursor=cursor)) == (["t4", "t3", "t2"], (["t1", "t0"], None))
    assert await listed(status="paused") == (["t2"], None)
    assert await listed(status="active", resource_id="owner0", limit=2) == (["t4", "t0"], None)
    for bad in ({"status": "finished"}, {"cursor": "x"}, {"limit": 0}):
        with pytest.raises(InvalidInputError):
            await agent.list_objectives(**bad)


async def test_the_store_defaults_to_the_environment_then_to_a_file(monkeypatch, tmp_path):
    async with Agent(model="openai/m"):
        assert (tmp_path / "goalloop.db").exists()
    monkeypatch.setenv("GOALLOOP_STORE", "other.db")
    async with Agent(model="openai/m"):
        assert (tmp_path / "other.db").exists()


async def test_agents_share_a_store_that_outlives_each(new_agent):
    store = open_store(":memory:")
    async with await new_agent(store=store) as first:
        await first.set_objective("Ship it", **T)
    assert (await (await new_agent(store=store)).run(**T)).reason == "done"


async def test_models_and_judges_resolve_from_the_request_context(new_agent):
    threads = []

    def model_for(context):
        threads.append(threading.current_thread())
        return ScriptedModel([f"For {context['tenant']}."])

    async def judge_for(context):
        return "by-name"

    def named(name, context):
        assert (name, context) == ("by-name", {"tenant": "acme"})
        return ScriptedModel([verdict("done")])

    agent = await new_agent(model_for, judge_for, models=named)
    await agent.set_objective("Ship it", **T)
    result = await agent.run(**T, request_context={"tenant": "acme"})
    assert (result.reason, result.text) == ("done", "For acme.")
    assert threading.current_thread() not in threads


async def test_an_objective_s_judge_overrides_the_agent_s(new_agent, server):
    server.script("strict", verdict("impossible"))
    result = await pursue(await new_agent(), judge="openai-chat/strict")
    assert result.objective.pause_reason == "impossible"


async def test_a_resolver_that_raises_pauses_the_objective(new_agent):
    def broken(context):
        raise KeyError("tenant")

    view = (await pursue(await new_agent(judge=broken))).objective
    assert (view.pause_reason, "KeyError" in view.last_reason) == ("judge_failed", True)
    agent = await new_agent(broken)
    with pytest.raises(ModelError, match="KeyError"):
        await pursue(agent)
    assert (await agent.get_objective(**T)).pause_reason == "model_failed"


async def test_chunks_are_typed_versioned_and_the_same_in_a_watch(new_agent):
    def look():
        return "seen"

    agent = await new_agent([tool_call("look"), "Done."], tools=[look])
    before = await agent.set_objective("Ship it", **T)
    chunks = await chunks_of(agent, "Go")

    assert [chunk.type for chunk in chunks] == [
        *("tool-call", "tool-result", "text-delta", "text"),
        *("goal-start", "goal", "objective", "finish"),
    ]
    stored = [chunk for chunk in chunks if chunk.version]
    assert [chunk.version for chunk in stored] == sorted({chunk.version for chunk in stored})
    assert json.loads(chunks[1].model_dump_json())["payload"]["callId"] == chunks[0].payload.call_id
    assert [TypeAdapter(Chunk).validate_json(c.model_dump_json()) for c in chunks] == chunks
    watch = agent.watch(**T, after=before.version)
    assert [await anext(watch) for _ in stored] == stored
    await watch.aclose()


async def test_a_run_does_not_outpace_its_reader(new_agent):
    used = []

    async def deploy():
        used.append(True)

    agent = await new_agent([tool_call("deploy"), "Done."], tools=[deploy])
    stream = agent.stream("Go", **T)
    assert (await anext(stream)).type == "tool-call"
    await asyncio.sleep(0.05)
    assert not used
    assert (await anext(stream)).type == "tool-result"
    await stream.aclose()


async def test_text_streams_before_the_reply_is_whole(new_agent):
    class Dawdling(ScriptedModel):
        async def complete(self, request, on_text):
            on_text("Hel")
            await until(lambda: heard)
            return await super().complete(request, None)

    heard = []
    async for chunk in (await new_agent(Dawdling(["Hello"]))).stream("Hi"):
        heard.append(chunk.payload.text)
    assert heard == ["Hel", "Hello", "Hello"]


@pytest.mark.parametrize(
    ("strategy", "passes", "reason"),
    [("all", [False, False, True], "answered"), ("any", [False, True], "answered")],
)
async def test_is_task_complete_loops_with_no_objective(new_agent, strategy, passes, reason):
    def has_a(case):
        return "a" in case.answer or Verdict("continue", "Needs an a.")

    model = ScriptedModel(["x", "a", "ab"])
    agent = await new_agent(model)
    task = IsTaskComplete([has_a, lambda case: "b" in case.answer], strategy)
    chunks = await chunks_of(agent, "Write ab", thread_id=None, is_task_complete=task)
    assert [each.passed for each in payloads(chunks, "is-task-complete")] == passes
    assert "Needs an a." in model.requests[1].messages[-1].content
    assert (chunks[-1].payload.reason, payloads(chunks, "goal")) == (reason, [])


async def test_is_task_complete_gives_up_at_its_own_limit(new_agent):
    model = ScriptedModel(["No."])
    agent = await new_agent(model)
    result = await agent.run("Try", **T, is_task_complete=IsTaskComplete([lambda case: False]))
    assert (result.reason, len(model.requests)) == ("failed", 5)
    assert (await agent.run(**T)).reason == "failed"
    assert len(model.requests) == 5


async def test_an_answer_that_was_never_checked_is_checked_by_the_next_run(new_agent):
    agent = await new_agent(["Bad.", "Good."])
    task = IsTaskComplete([lambda case: case.answer == "Good."])
    async for chunk in agent.stream("Try", **T, is_task_complete=task):
        if chunk.type == "text":
            break
    result = await agent.run(**T, is_task_complete=task)
    assert (result.reason, result.text) == ("answered", "Good.")


async def test_a_resolver_s_validation_error_does_not_store_the_request_context(new_agent):
    agent = await new_agent(lambda context: TypeAdapter(int).validate_python(context))
    with pytest.raises(ModelError, match="valid integer"):
        await agent.run("Hi", **T, request_context="sk-secret")
    assert "sk-secret" not in repr(await history(agent))


async def test_a_bad_message_does_not_end_a_stream_in_progress(new_agent):
    agent = await new_agent(instructions="A lone \ud800 surrogate")
    async for chunk in agent.stream("Hi", **T):
        with pytest.raises(InvalidInputError):
            await agent.run(" ", **T)
        last = chunk
    assert last.payload.reason == "answered"


async def test_a_rubric_is_a_checklist_for_a_model(new_agent):
    def replying(passed):
        return verdict("done", criteria=[{"name": "Rhymes", "passed": passed, "evidence": "End."}])

    judge = ScriptedModel([verdict("done"), replying(False), replying(True)])
    task = IsTaskComplete([RubricScorer(judge, ["Rhymes"])])
    chunks = await chunks_of(await new_agent(), "A poem", is_task_complete=task)
    assert [each.passed for each in payloads(chunks, "is-task-complete")] == [False, False, True]
    assert "<objective>A poem</objective>\n<criterion>Rhymes" in text_of(judge.requests[0])
    assert chunks[-1].payload.usage.judge.total_tokens > 0


async def test_with_an_objective_both_give_feedback_and_the_goal_decides(new_agent):
    model = ScriptedModel(["Try."])
    agent = await new_agent(model, [Verdict("continue", "From the judge."), "done"])
    await agent.set_objective("Ship it", **T)
    task = IsTaskComplete([lambda case: Verdict("continue", "From the scorer.")])
    chunks = await chunks_of(agent, "Go", is_task_complete=task)
    kinds = [chunk.type for chunk in chunks if chunk.type in ("is-task-complete", "goal")]
    assert kinds == ["is-task-complete", "goal"] * 2
    feedback = model.requests[1].messages[-1].content
    assert feedback.index("From the scorer.") < feedback.index("From the judge.")
    assert chunks[-1].payload.reason == "done"
