import pytest
from agents import GuardrailFunctionOutput, RunConfig, RunContextWrapper, input_guardrail

from goalloop import Audit, ModelError
from goalloop.adapters.executors.openai_agents import OpenAIAgentsExecutor
from goalloop.testing import ScriptedJudge, tool_call
from goalloop.testing.contracts.executor import ApprovalExecutorContract
from tests.adapters.executors.frameworks import openai_agent, pay, write
from tests.adapters.executors.staging import OnTheServer
from tests.support.goals import pursue
from tests.support.server import error


class TestContract(OnTheServer, ApprovalExecutorContract):
    responses = False

    def new_executor(self, stage):
        agent = openai_agent(self.url, stage.write, stage.pay, responses=self.responses)
        return OpenAIAgentsExecutor(agent)


class TestContractOnResponses(TestContract):
    responses = True


@pytest.mark.parametrize("way", ["handoff", "tool"])
async def test_another_agents_approved_call_gets_the_new_runs_context(server, new_agent, way):
    keys = []

    async def pay(context: RunContextWrapper[dict], amount: int) -> str:
        keys.append(context.context["key"])
        return "Paid."

    cashier = openai_agent(server.url, write, pay, "cashier").clone(name="Cashier")
    front = openai_agent(server.url, write, pay)
    if way == "handoff":
        front.handoffs = [cashier]
        server.script("m", tool_call("transfer_to_cashier"))
    else:
        front.tools = [cashier.as_tool("cashier", "Pays.")]
        server.script("m", tool_call("cashier", input="Pay"), "Finished.")
    server.script("cashier", tool_call("pay", amount=5).but(provider_id="own"), "Finished.")
    agent = await new_agent(None, executor=OpenAIAgentsExecutor(front), store="store.db")

    waiting = await agent.run("Go", thread_id="t", request_context={"key": "old-s3cr3t"})
    await agent.approve(waiting.pending_approvals[0].call_id, thread_id="t")
    result = await agent.run(thread_id="t", request_context={"key": "new-s3cr3t"})

    assert (result.text, keys) == ("Finished.", ["new-s3cr3t"])
    async with Audit("store.db") as audit:
        assert "s3cr3t" not in "".join([line async for line in audit.export("t")])


@pytest.mark.parametrize("parallel", [True, False])
async def test_an_input_that_trips_a_guardrail_is_left_behind(server, new_agent, parallel):
    @input_guardrail(run_in_parallel=parallel)
    async def manners(context, agent, items):
        return GuardrailFunctionOutput(None, tripwire_triggered="Darn" in str(items))

    server.script("m", "Finished.")
    guarded = openai_agent(server.url, write, pay).clone(input_guardrails=[manners])
    judge = ScriptedJudge(["continue", "done"])
    agent = await new_agent(None, judge, executor=OpenAIAgentsExecutor(guarded))
    await pursue(agent, "Write the almanac", "Darn you")
    assert [case.answer for case in judge.cases] == [
        "The guardrail 'manners' refused this.",
        "Finished.",
    ]
    assert str(server.requests["m"][-1]).count("Write the almanac") == 1


async def test_an_input_filter_costs_a_resumed_attempt_no_history(server, new_agent):
    def shorten(data):
        given.append(data.model_data.input)
        data.model_data.input = [{"role": "user", "content": "In short"}]
        return data.model_data

    given, config = [], RunConfig(call_model_input_filter=shorten)
    server.script("m", tool_call("write", text="a"), error(401, "Bad key."), "Finished.")
    executor = OpenAIAgentsExecutor(openai_agent(server.url, write, pay), run_config=config)
    agent = await new_agent(None, executor=executor)
    with pytest.raises(ModelError):
        await pursue(agent)
    await agent.resume_objective(thread_id="t")
    await agent.run(thread_id="t")
    assert "wrote-a" in str(given[1])
    assert given[2] == given[1]


async def test_a_tool_that_raises_is_failed_evidence(server, new_agent):
    async def deploy() -> str:
        raise OSError

    server.script("m", tool_call("deploy"), "Deployed.")
    executor = OpenAIAgentsExecutor(openai_agent(server.url, deploy, pay))
    await pursue(await new_agent(None, judge := ScriptedJudge(["done"]), executor=executor))
    assert [each.failed for each in judge.cases[0].evidence] == [True]


async def test_a_guardrail_that_trips_after_a_tool_has_run_loses_no_work(server, new_agent):
    @input_guardrail(run_in_parallel=False)
    async def secrets(context, agent, items):
        return GuardrailFunctionOutput(None, tripwire_triggered="wrote-a" in str(items))

    server.script("m", tool_call("write", text="a"), error(401, "Bad key."))
    guarded = openai_agent(server.url, write, pay).clone(input_guardrails=[secrets])
    agent = await new_agent(None, executor=OpenAIAgentsExecutor(guarded))
    with pytest.raises(ModelError, match="Bad key"):
        await pursue(agent)
    await agent.resume_objective(thread_id="t")
    with pytest.raises(ModelError, match="Guardrail"):
        await agent.run(thread_id="t")
