"""What holds for all three frameworks, beyond the contract."""

import asyncio
import json
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest

from goalloop import Audit, InvalidInputError, ModelError, ThreadBusyError
from goalloop.testing import ScriptedJudge, tool_call
from tests.adapters.executors import frameworks
from tests.support.goals import pursue
from tests.support.server import Raw, error
from tests.support.waiting import until

MODULES = {"pydantic-ai": "pydantic_ai", "langgraph": "langgraph", "openai-agents": "agents"}
pytestmark = pytest.mark.parametrize("framework", MODULES)


@pytest.fixture
def new_goal(framework, server, opened, new_agent):
    async def new_goal(*replies, model="m", judge=("done",), **options):
        server.script(model, *replies)
        parts = server.url, frameworks.write, frameworks.pay
        executor = await opened(frameworks.executor_of(framework, *parts, model=model))
        agent = await new_agent(None, judge, executor=executor, store="store.db")
        await agent.set_objective("Write the almanac", thread_id="t", **options)
        return agent

    return new_goal


def writes(*texts):
    return [tool_call("write", text=text) for text in texts]


async def is_stored(text, framework):
    if framework == "langgraph":
        with closing(sqlite3.connect("graph.db")) as graph:
            return text in str(graph.execute("SELECT value FROM writes").fetchall())
    async with Audit("store.db") as audit:
        return any([text in line async for line in audit.export("t")])


async def test_a_killed_process_repeats_no_finished_call(framework, server, new_goal):
    agent = await new_goal(writes("a"), writes("b", "stuck"), "Finished.")
    program = [sys.executable, frameworks.__file__, framework, server.url]
    child = await asyncio.create_subprocess_exec(*program)
    try:
        await until(Path("stuck").exists, seconds=120)
        await until(lambda: is_stored("wrote-b", framework))
    finally:
        child.kill()
        await child.wait()

    async def taken_over():
        with suppress(ThreadBusyError):
            return await agent.run(thread_id="t")

    assert (await until(taken_over)).reason == "done"
    sent = json.dumps(server.requests["m"][-1]["messages"])
    once = [frameworks.INSTRUCTIONS, "Write the almanac", "wrote-a", "wrote-b"]
    assert [sent.count(text) for text in once] == [1, 1, 1, 1]
    assert len(server.requests["m"]) == 3
    if framework == "langgraph":
        assert Path("effects").read_text().split() == ["a", "b", "stuck"]
    else:
        assert Path("effects").read_text().split() == ["a", "b"]
        assert "The outcome is unknown" in sent


async def test_a_pause_cancels_the_model_call_and_a_resume_asks_again(server, new_goal):
    agent = await new_goal(Raw(hang=True), "Finished.")
    run = asyncio.create_task(agent.run(thread_id="t"))
    await until(lambda: server.requests["m"])
    await agent.pause_objective(thread_id="t")
    assert (await run).reason == "paused"
    await agent.resume_objective(thread_id="t")
    assert (await agent.run(thread_id="t")).reason == "done"
    first, second = server.requests["m"]
    assert first["messages"] == second["messages"]


async def test_a_provider_error_pauses_and_loses_no_work(new_goal):
    agent = await new_goal(writes("a"), error(401, "Bad key."), "Finished.")
    with pytest.raises(ModelError, match="Bad key"):
        await agent.run(thread_id="t")
    await agent.resume_objective(thread_id="t")
    assert (await agent.run(thread_id="t")).reason == "done"
    assert Path("effects").read_text() == "a\n"


async def test_calls_are_priced_and_max_cost_binds(server, new_goal):
    agent = await new_goal(writes("a"), model="gpt-4o", max_cost=0.0005)
    result = await agent.run(thread_id="t")
    assert (result.objective.pause_reason, result.usage.total_tokens) == ("max_cost", 220)
    assert result.usage.cost == pytest.approx(0.0007)


async def test_max_cost_with_an_unknown_price_is_refused_before_any_call(server, new_goal):
    agent = await new_goal("Finished.", max_cost=1)
    with pytest.raises(InvalidInputError, match="price of 'm' is unknown"):
        await agent.run(thread_id="t")
    assert not server.requests


async def test_usage_that_the_provider_leaves_out_is_estimated(new_goal):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": "Hi"},
        "finish_reason": "stop",
    }
    reply = {"id": "1", "object": "chat.completion", "created": 1, "model": "m"}
    agent = await new_goal(Raw(reply | {"choices": [choice]}))
    usage = (await agent.run(thread_id="t")).usage
    assert usage.estimated
    assert usage.total_tokens > 0


async def test_the_history_is_not_stored_again_at_every_step(new_goal, opened):
    steps = [writes("landmark"), *(writes(str(number)) for number in range(8)), "Finished."]
    await (await new_goal(*steps, judge=("continue", "continue", "done"))).run(thread_id="t")
    audit = await opened(Audit("store.db"))
    assert 1 <= sum(["wrote-landmark" in line async for line in audit.export("t")]) <= 4


def test_a_missing_extra_is_one_line(framework, monkeypatch):
    adapter = f"goalloop.adapters.executors.{framework.replace('-', '_')}"
    monkeypatch.delitem(sys.modules, adapter, raising=False)
    for name in [name for name in sys.modules if name.split(".")[0] == MODULES[framework]]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, MODULES[framework], None)
    with pytest.raises(ImportError, match=rf"Install goalloop with the extra \[{framework}\]"):
        __import__(adapter)


@pytest.mark.parametrize(
    "odd", ["a\0b\ud800", {"mean": float("nan")}, b"\xff"], ids=["text", "nan", "bytes"]
)
async def test_no_tool_result_breaks_the_thread(framework, server, opened, new_agent, odd):
    async def measure() -> object:
        """Measure."""
        return odd

    server.script("m", tool_call("measure"), "Finished.")
    executor = await opened(frameworks.executor_of(framework, server.url, measure, frameworks.pay))
    agent = await new_agent(None, executor=executor)
    with suppress(ModelError):  # some frameworks cannot send it themselves
        await agent.run("Measure", thread_id="t")
    assert (await agent.run("Again", thread_id="t")).text == "Finished."


async def test_an_approval_does_not_pass_to_a_call_with_the_same_id(framework, new_goal):
    five, seven = (tool_call("pay", amount=n).but(provider_id="call_0") for n in (5, 7))
    agent = await new_goal(five, seven, "Finished.")
    [asked] = (await agent.run(thread_id="t")).pending_approvals
    await agent.approve(asked.call_id, thread_id="t")
    with suppress(ModelError):  # the Agents SDK refuses a reused id
        await agent.run(thread_id="t")
    assert Path("effects").read_text() == "paid-5\n"


async def test_only_langgraph_repeats_an_approved_call_that_was_cut_short(
    framework, server, opened, new_agent
):
    starts = []

    async def pay(amount: int) -> str:
        """Pay."""
        starts.append(amount)
        return await asyncio.Future() if len(starts) == 1 else "Paid."

    server.script("m", tool_call("pay", amount=5), "Finished.")
    executor = await opened(frameworks.executor_of(framework, server.url, frameworks.write, pay))
    agent = await new_agent(None, executor=executor)
    [asked] = (await agent.run("Pay", thread_id="t")).pending_approvals
    await agent.approve(asked.call_id, thread_id="t")
    run = asyncio.create_task(agent.run(thread_id="t"))
    await until(lambda: starts)
    run.cancel()
    await asyncio.wait([run])
    assert (await agent.run(thread_id="t")).text == "Finished."
    assert starts == ([5, 5] if framework == "langgraph" else [5])


@pytest.mark.parametrize(
    ("arguments", "outcome"),
    [
        ('{"suite": "unit"}', {"output": "3 failed", "status": "completed"}),
        ("", {"error": {"type": "mcp_tool_execution_error", "content": "3 failed"}}),
    ],
)
async def test_the_judge_sees_the_tools_that_the_provider_ran(
    framework, server, opened, new_agent, arguments, outcome
):
    ran = {"type": "mcp_call", "id": "mcp_1", "server_label": "ci", "name": "run_tests"}
    ran |= {"arguments": arguments} | outcome
    text = {"type": "output_text", "text": "All pass.", "annotations": []}
    said = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
    reply = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m"}
    server.script(
        "m", Raw(reply | {"status": "completed", "output": [ran, said | {"content": [text]}]})
    )
    parts = server.url, frameworks.write, frameworks.pay
    executor = await opened(frameworks.executor_of(framework, *parts, responses=True))
    await pursue(await new_agent(None, judge := ScriptedJudge(["done"]), executor=executor))
    [evidence] = judge.cases[0].evidence
    assert ("unit" in evidence.arguments) == bool(arguments)
    assert "3 failed" in evidence.result
