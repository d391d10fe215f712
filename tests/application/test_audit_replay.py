"""Whatever has happened to a thread, its log replays to what was live at the time."""

import random
from contextlib import suppress
from datetime import datetime, timedelta, timezone

import pytest

from goalloop import Audit, BudgetExhaustedError, ModelError, Reply, Tool, Usage, Verdict
from goalloop.testing import FakeClock, ScriptedModel, tool_call


async def look() -> str:
    return "Seen \ud800 \0"


@pytest.mark.parametrize("seed", range(5))
async def test_an_untouched_thread_always_verifies_and_replays(seed, new_agent, opened):
    chance = random.Random(seed)
    clock = FakeClock(datetime(2030, 1, 1, tzinfo=timezone(timedelta(hours=5, minutes=30))))
    tools = [
        look,
        Tool(look, name="ask", requires_approval=True),
        Tool(look, name="later", background=True),
    ]
    replies = [*map(tool_call, ["look", "ask", "later", "unknown"]), "An \udfff answer.", "Done."]
    replies += [Reply("Cut", finish="cut_off"), ModelError("Busy.", "outage"), ModelError("No.")]
    verdicts = ["continue", "done", "waiting", Verdict("waiting", wait_seconds=0.1), KeyError()]

    async def reply(request):
        clock.advance(chance.random())
        return chance.choice(replies)

    model = ScriptedModel([reply], usage=Usage(input_tokens=7), input_price=0.1)
    agent = await new_agent(model, [lambda _: chance.choice(verdicts)], tools=tools, clock=clock)
    audit, here = await opened(Audit(agent.journal.store)), {"thread_id": "t"}

    async def approve():
        view = await agent.get_objective(**here)
        for call in view.pending_approvals if view else ():
            await agent.approve(call.call_id, **here)

    commands = [
        lambda: agent.set_objective("Work", max_cost=1, metadata={"n": 1.0, "a": []}, **here),
        lambda: agent.update_objective_options(max_runs=chance.randint(1, 5), **here),
        lambda: agent.pause_objective(**here),
        lambda: agent.resume_objective(**here),
        lambda: agent.clear_objective(**here),
        lambda: audit.erase("t"),
        approve,
        *[lambda: agent.run(chance.choice([None, "Go on"]), **here)] * 5,
    ]
    anchor = None
    for command in [commands[0], *chance.choices(commands, k=40)]:
        with suppress(ModelError, BudgetExhaustedError):
            await command()
        anchor = await audit.verify("t", anchor=anchor)
        assert await audit.objective_at("t", time=clock.now()) == await agent.get_objective(**here)
