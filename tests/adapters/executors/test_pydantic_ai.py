import pytest
from pydantic import BaseModel
from pydantic_ai import CallDeferred, ModelRetry, RunContext, ToolReturn

from goalloop import InvalidInputError
from goalloop.adapters.executors.pydantic_ai import PydanticAIExecutor
from goalloop.testing import ScriptedJudge, tool_call
from goalloop.testing.contracts.executor import ApprovalExecutorContract
from tests.adapters.executors.frameworks import pay, pydantic_ai_agent
from tests.adapters.executors.staging import OnTheServer
from tests.support.goals import pursue


class TestContract(OnTheServer, ApprovalExecutorContract):
    def new_executor(self, stage):
        return PydanticAIExecutor(pydantic_ai_agent(self.url, stage.write, stage.pay))


async def test_tools_get_the_request_context_as_deps(server, new_agent):
    async def whoami(ctx: RunContext[str]) -> str:
        return f"tenant-{ctx.deps}"

    server.script("m", tool_call("whoami"), "Finished.")
    executor = PydanticAIExecutor(pydantic_ai_agent(server.url, whoami, pay))
    await (await new_agent(None, executor=executor)).run("Go", request_context="acme")
    assert server.requests["m"][-1]["messages"][-1]["content"] == "tenant-acme"


async def test_a_retry_is_failed_evidence_and_structured_output_is_json(server, new_agent):
    class Total(BaseModel):
        pages: int

    async def count() -> int:
        raise ModelRetry("No such book.")

    server.script("m", tool_call("count"), tool_call("final_result", pages=3))
    executor = PydanticAIExecutor(pydantic_ai_agent(server.url, count, pay, output_type=Total))
    agent = await new_agent(None, judge := ScriptedJudge(["done"]), executor=executor)
    await agent.set_objective("Count", thread_id="t")
    assert (await agent.run(thread_id="t")).text == '{"pages": 3}'
    [evidence] = judge.cases[0].evidence
    assert evidence.failed
    assert "No such book." in evidence.result


async def test_an_external_tool_is_refused_by_name(server, new_agent):
    async def elsewhere() -> str:
        raise CallDeferred

    server.script("m", tool_call("elsewhere"))
    executor = PydanticAIExecutor(pydantic_ai_agent(server.url, elsewhere, pay))
    with pytest.raises(InvalidInputError, match="external tool 'elsewhere'"):
        await (await new_agent(None, executor=executor)).run("Go")


async def test_the_judge_sees_a_tool_s_content_and_an_output_function(server, new_agent):
    async def check() -> ToolReturn:
        return ToolReturn("Ran.", content="3 tests failed.")

    async def publish(title: str) -> object:
        return Exception("Neither JSON nor proof.")

    server.script("m", tool_call("check"), tool_call("final_result", title="it"))
    executor = PydanticAIExecutor(pydantic_ai_agent(server.url, check, pay, output_type=publish))
    await pursue(await new_agent(None, judge := ScriptedJudge(["done"]), executor=executor))
    checked, published = judge.cases[0].evidence
    assert "3 tests failed." in checked.result
    assert (published.name, published.failed) == ("final_result", False)
    assert "proof" not in published.result
