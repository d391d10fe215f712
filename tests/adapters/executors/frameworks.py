"""The same agent in each framework. As a program, it carries on the goal in store.db."""

import asyncio
import sys
from contextlib import asynccontextmanager

from goalloop import Agent, GoalConfig
from goalloop.testing import ScriptedJudge

INSTRUCTIONS = "You are a scribe."


def pydantic_ai_agent(url, write, pay, model="m", responses=False, **settings):
    from pydantic_ai import Agent, Tool
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    api = OpenAIResponsesModel if responses else OpenAIChatModel
    chat = api(model, provider=OpenAIProvider(base_url=url, api_key="test"))
    tools = [write, Tool(pay, requires_approval=True)]
    return Agent(chat, system_prompt=INSTRUCTIONS, tools=tools, **settings)


def langchain_model(url, model="m", responses=False):
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model=model, base_url=url, api_key="test", use_responses_api=responses)


def langgraph_agent(url, write, pay, checkpointer, model="m", mode="batched", responses=False):
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware

    return create_agent(
        langchain_model(url, model, responses),
        [write, pay],
        system_prompt=INSTRUCTIONS,
        middleware=[HumanInTheLoopMiddleware({"pay": True}, interrupt_mode=mode)],
        checkpointer=checkpointer,
    )


def openai_agent(url, write, pay, model="m", responses=False):
    import agents
    from openai import AsyncOpenAI

    agents.set_tracing_disabled(True)
    api = agents.OpenAIResponsesModel if responses else agents.OpenAIChatCompletionsModel
    return agents.Agent(
        name="Scribe",
        instructions=INSTRUCTIONS,
        model=api(model, AsyncOpenAI(base_url=url, api_key="test")),
        tools=[agents.function_tool(write), agents.function_tool(pay, needs_approval=True)],
    )


@asynccontextmanager
async def executor_of(framework, *parts, **settings):
    if framework == "pydantic-ai":
        from goalloop.adapters.executors.pydantic_ai import PydanticAIExecutor

        yield PydanticAIExecutor(pydantic_ai_agent(*parts, **settings))
    elif framework == "openai-agents":
        from goalloop.adapters.executors.openai_agents import OpenAIAgentsExecutor

        yield OpenAIAgentsExecutor(openai_agent(*parts, **settings))
    else:
        from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

        from goalloop.adapters.executors.langgraph import LangGraphExecutor

        async with AsyncSqliteSaver.from_conn_string("graph.db") as saver:
            yield LangGraphExecutor(langgraph_agent(*parts, saver, **settings))


async def write(text: str) -> str:
    """Write a text."""
    if text == "stuck" and __name__ == "__main__":
        open("stuck", "w").close()
        await asyncio.Future()
    with open("effects", "a") as effects:
        print(text, file=effects)
    return f"wrote-{text}"


async def pay(amount: int) -> str:
    """Pay an amount."""
    return await write(f"paid-{amount}")


async def main(framework, url):
    goal = GoalConfig(judge=ScriptedJudge(["done"]))
    async with (
        executor_of(framework, url, write, pay) as executor,
        Agent("worker", executor=executor, goal=goal, store="store.db", lease_seconds=1) as agent,
    ):
        await agent.run(thread_id="t")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
