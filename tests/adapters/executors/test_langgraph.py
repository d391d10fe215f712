import operator
from itertools import count
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from goalloop import InvalidInputError, ModelError
from goalloop.adapters.executors.langgraph import LangGraphExecutor
from goalloop.testing import ScriptedJudge, tool_call
from goalloop.testing.contracts.executor import ApprovalExecutorContract
from tests.adapters.executors.frameworks import langchain_model, langgraph_agent
from tests.adapters.executors.staging import OnTheServer
from tests.support.goals import pursue
from tests.support.server import error


class TestContract(OnTheServer, ApprovalExecutorContract):
    mode = "batched"

    def setup_method(self):
        self.saver = InMemorySaver()

    def new_executor(self, stage):
        graph = langgraph_agent(self.url, stage.write, stage.pay, self.saver, mode=self.mode)
        return LangGraphExecutor(graph)


class TestContractWithAnInterruptForEachCall(TestContract):
    mode = "per_call"


def executor_of(node, state=MessagesState, **settings):
    graph = StateGraph(state).add_node("work", node).add_edge(START, "work")
    return LangGraphExecutor(graph.compile(**{"checkpointer": InMemorySaver()} | settings))


def say(text):
    return {"messages": [("ai", text)]}


@pytest.mark.parametrize("answer", ["approve", "decline"])
async def test_any_interrupt_is_an_approval_that_resumes_with_a_bool(new_agent, answer):
    agent = await new_agent(None, executor=executor_of(lambda _: say(str(interrupt("Ship it?")))))
    [asked] = (await agent.run("Go", thread_id="t")).pending_approvals
    assert (asked.name, asked.arguments) == ("interrupt", '{"value": "Ship it?"}')
    await getattr(agent, answer)(asked.call_id, thread_id="t")
    assert (await agent.run(thread_id="t")).text == str(answer == "approve")


async def test_each_interrupt_in_a_node_gets_an_answer_of_its_own(new_agent):
    executor = executor_of(lambda _: say(f"{interrupt('Build?')} {interrupt('Ship?')}"))
    agent = await new_agent(None, executor=executor)
    result = await agent.run("Go", thread_id="t")
    for answer in (agent.approve, agent.decline):
        await answer(result.pending_approvals[0].call_id, thread_id="t")
        result = await agent.run(thread_id="t")
    assert result.text == "True False"


async def test_a_limit_stops_a_loop_inside_one_sync_node(server, new_agent):
    def ponder(state):
        while True:
            model.invoke("More")

    server.script("m", "Hmm.")
    model = langchain_model(server.url)
    agent = await new_agent(None, executor=executor_of(ponder))
    await agent.set_objective("Think", thread_id="t", max_tokens=200)
    assert (await agent.run(thread_id="t")).objective.pause_reason == "max_tokens"
    assert len(server.requests["m"]) == 2


async def test_blocking_calls_in_an_async_node_are_reported(server, new_agent):
    @tool
    def look(at: str) -> str:
        """Look."""
        return f"saw-{at}"

    async def block(state):
        look.invoke({"at": "sky"})
        return {"messages": [langchain_model(server.url).invoke("Hi")]}

    server.script("m", "Finished.")
    agent = await new_agent(None, judge := ScriptedJudge(["done"]), executor=executor_of(block))
    await agent.set_objective("Look", thread_id="t")
    assert (await agent.run(thread_id="t")).usage.total_tokens == 110
    assert [each.result for each in judge.cases[0].evidence] == ["saw-sky"]


async def test_a_checkpointer_that_lost_the_thread_is_named(new_agent):
    saver = InMemorySaver()
    agent = await new_agent(None, executor=executor_of(lambda _: say("Hi."), checkpointer=saver))
    await agent.run("Hello", thread_id="t")
    saver.delete_thread("t")
    with pytest.raises(InvalidInputError, match="checkpointer has lost thread 't'"):
        await agent.run("Again", thread_id="t")


async def test_a_breakpoint_is_not_taken_for_an_answer(new_agent):
    executor = executor_of(lambda _: say("Hi."), interrupt_before=["work"])
    with pytest.raises(InvalidInputError, match="stopped before 'work'"):
        await (await new_agent(None, executor=executor)).run("Go", thread_id="t")


def test_a_graph_with_no_checkpointer_is_refused():
    with pytest.raises(InvalidInputError, match="checkpointer"):
        executor_of(lambda _: say("Hi."), checkpointer=None)


@pytest.mark.parametrize("failure", ["node", "model"])
async def test_an_answer_is_given_once_though_the_node_fails_after_it(server, new_agent, failure):
    def work(_):
        build = interrupt("Build?")
        if failure == "node" and next(tries) == 0:
            raise OSError("No disk.")
        if failure == "model":
            langchain_model(server.url).invoke("Build")
        return say(f"{build} {interrupt('Ship?')}")

    tries = count()
    server.script("m", error(401, "Bad key."), "Built.")
    agent = await new_agent(None, executor=executor_of(work))
    [build] = (await pursue(agent)).pending_approvals
    await agent.approve(build.call_id, thread_id="t")
    with pytest.raises(ModelError):
        await agent.run(thread_id="t")
    await agent.resume_objective(thread_id="t")
    [ship] = (await agent.run(thread_id="t")).pending_approvals
    assert "Ship?" in ship.arguments
    await agent.decline(ship.call_id, thread_id="t")
    assert (await agent.run(thread_id="t")).text == "True False"


async def test_a_graph_that_calls_no_langchain_model_still_meets_its_limits(new_agent):
    agent = await new_agent(None, ["continue"], executor=executor_of(lambda _: say("x" * 3000)))
    result = await pursue(agent, max_tokens=2000)
    assert (result.objective.pause_reason, result.usage.estimated) == ("max_tokens", True)
    with pytest.raises(InvalidInputError, match="max_cost cannot be enforced"):
        await pursue(agent, max_cost=1)


async def test_a_failure_inside_a_command_is_failed_evidence(new_agent):
    @tool
    def deploy() -> Command:
        """Deploy."""
        refusal = ToolMessage("No such host.", tool_call_id="1", status="error")
        return Command(update={"messages": [refusal]})

    executor = executor_of(lambda _: deploy.invoke({}) and say("Deployed."))
    await pursue(await new_agent(None, judge := ScriptedJudge(["done"]), executor=executor))
    assert [(each.result, each.failed) for each in judge.cases[0].evidence] == [
        ("No such host.", True)
    ]


async def test_messages_may_be_plain_dicts(new_agent):
    class State(TypedDict):
        messages: Annotated[list, operator.add]

    executor = executor_of(lambda _: {"messages": [{"role": "assistant", "content": "Hi."}]}, State)
    assert (await (await new_agent(None, executor=executor)).run("Go", thread_id="t")).text == "Hi."


async def test_an_attempt_that_asked_for_approval_is_estimated_too(new_agent):
    agent = await new_agent(
        None, executor=executor_of(lambda _: interrupt("Go?") and say("x" * 3000))
    )
    [asked] = (await pursue(agent)).pending_approvals
    await agent.approve(asked.call_id, thread_id="t")
    assert (await agent.run(thread_id="t")).usage.total_tokens >= 1000


async def test_a_canned_reply_between_model_calls_is_free(server, new_agent):
    def work(_):
        return say(
            "Canned." if next(attempts) else langchain_model(server.url, "gpt-4o").invoke("Hi").text
        )

    attempts = count()
    server.script("gpt-4o", "Hello.")
    agent = await new_agent(None, ["continue", "done"], executor=executor_of(work))
    result = await pursue(agent, max_cost=5)
    assert (result.text, result.usage.total_tokens) == ("Canned.", 110)


async def test_after_a_tool_has_raised_a_resume_tells_the_model_and_repeats_nothing(
    server, new_agent
):
    calls = []

    def pay() -> str:
        """Pays."""
        calls.append("pay")
        raise OSError("The bank is closed")

    server.script("m", tool_call("pay"), "I could not pay.")
    graph = create_agent(langchain_model(server.url), [pay], checkpointer=InMemorySaver())
    agent = await new_agent(None, executor=LangGraphExecutor(graph))
    with pytest.raises(ModelError, match="bank is closed"):
        await pursue(agent)
    await agent.resume_objective(thread_id="t")
    assert (await agent.run(thread_id="t")).text == "I could not pay."
    assert calls == ["pay"]
    sent = server.requests["m"][-1]["messages"]
    assert [message["role"] for message in sent] == ["user", "assistant", "tool"]
    assert "bank is closed" in sent[-1]["content"]
