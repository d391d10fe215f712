"""A durable goal around a Pydantic AI agent, which is used as it is.

It needs the extra [pydantic-ai], and OPENAI_API_KEY in the environment. Stop it at any point and
start it again: it carries on, and repeats no finished tool call.
"""

import asyncio
from pathlib import Path

import pydantic_ai

from goalloop import Agent, GoalConfig, PydanticAIExecutor

THREAD = "limerick"
POEM = Path("limerick.txt")

poet = pydantic_ai.Agent("openai:gpt-5.6-sol", instructions="You write verse, and save it.")


@poet.tool_plain
def save_poem(text: str) -> str:
    """Save the poem, in place of the last one."""
    POEM.write_text(text)
    return f"Saved {len(text.splitlines())} lines."


async def main() -> None:
    goal = GoalConfig(judge="openai/gpt-5.6-terra", max_runs=5, max_cost=0.50)
    async with Agent(
        "poet", executor=PydanticAIExecutor(poet), goal=goal, store="poet.db"
    ) as agent:
        if await agent.get_objective(thread_id=THREAD) is None:
            await agent.set_objective("Save a limerick that never uses a 'z'", thread_id=THREAD)
        async for chunk in agent.stream(thread_id=THREAD):
            if chunk.type == "goal":
                print(f"Attempt {chunk.payload.iteration}: {chunk.payload.reason}")
            elif chunk.type == "finish":
                print(f"{chunk.payload.reason}, for ${chunk.payload.usage.cost:.4f}")


if __name__ == "__main__":
    asyncio.run(main())
