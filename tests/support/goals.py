"""Shorthand for tests that drive a goal on the thread "t"."""

import asyncio
import json
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).parents[3] / "shared" / "data"
T = {"thread_id": "t"}


async def pursue(agent, objective="Ship it", message="Go", **options):
    await agent.set_objective(objective, **T, **options)
    return await agent.run(message, **T)


async def chunks_of(agent, message=None, **settings):
    return [chunk async for chunk in agent.stream(message, **T | settings)]


def payloads(chunks, kind):
    return [chunk.payload for chunk in chunks if chunk.type == kind]


def text_of(request):
    return "\n".join(message.content for message in request.messages)


async def history(agent):
    return [event async for event in agent.journal.events("t")]


async def forever(_=None):
    await asyncio.Event().wait()


def assert_suits_strict_templates(messages):
    """`messages` are in the form of Chat Completions."""
    roles = [message["role"] for message in messages]
    assert "system" not in roles[1:]
    talk = [role for role in roles if role != "system"]
    assert talk[0] == "user"
    assert talk[-1] in ("user", "tool")
    unanswered, ids = [], []
    for before, message in zip([None, *roles], messages, strict=False):
        role = message["role"]
        assert (before, role) not in [("user", "user"), ("tool", "user"), ("assistant",) * 2]
        if role == "tool":
            assert message["tool_call_id"] == unanswered.pop(0)
            continue
        assert not unanswered
        assert message["content"].strip() or message.get("tool_calls")
        for call in message.get("tool_calls", ()):
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
            unanswered.append(call["id"])
            ids.append(call["id"])
    assert not unanswered
    assert len(ids) == len(set(ids))


def shared_data(name):
    if not (SHARED_DATA / name).exists():
        pytest.skip(f"The public data set {name} is not beside this checkout")
    return (SHARED_DATA / name).read_text()
