import asyncio
from contextlib import aclosing

import pytest

from tests.durability.simulation import THREAD, TOKENS_A_REPLY, VERDICTS, World


async def undisturbed():
    async with aclosing(World()) as world:
        await world.drive()
    return world


async def test_the_simulated_goal_uses_tools_an_approval_waits_and_messages():
    world = await undisturbed()
    log = await world.check()
    assert [name for name, _ in world.tool_runs] == ["look_up", "email", "index", "pay"]
    assert [each.text for each in log["MessageReceived"]] == ["[go]", "[meanwhile]", "[password]"]
    assert [bool(each.until) for each in log["WaitStarted"]] == [True, False]


@pytest.mark.parametrize("side", ["before", "after"])
async def test_a_crash_at_any_append_loses_at_most_the_call_in_progress(side, subtests):
    for number in range((await undisturbed()).appends):
        async with aclosing(World(crash_at=(number, side))) as world:
            await world.drive()
        with subtests.test(append=number):
            log = await world.check()
            replies = len(log["ModelReplied"])
            lost_calls = len(world.requests) - replies + world.judgements - len(VERDICTS)
            assert [process.alive for process in world.processes] == [False, True]
            assert lost_calls <= 1
            assert not any("ToolReturned" in stored for _, stored in world.tool_runs)
            assert (await world.thread()).objective.usage.total_tokens == replies * TOKENS_A_REPLY


async def meddle(world):
    """Returns the messages that it sent, and the last value that it gave each option."""
    user, sent, options = world.user, [], {}
    for number in range(100, 112):
        await world.delay(25)
        match world.random.choice(["message", "option", "pause", "freeze", "freeze", "kill"]):
            case "message":
                sent.append(f"[message {number}]")
                await user.send_message(sent[-1], **THREAD)
            case "option":
                option = {world.random.choice(["max_runs", "max_duration"]): number * 1000}
                if await user.update_objective_options(**option, **THREAD):
                    options |= option
            case "pause":
                await user.pause_objective(**THREAD)
            case "freeze":
                await world.lapse_lease()
            case "kill" if world.processes:
                world.random.choice(world.processes[-2:]).alive = False
    return sent, options


async def race(seed):
    async with aclosing(World(seed=seed)) as world:
        await world.user.set_objective("Pay", message="[go]", idempotency_key="go", **THREAD)
        (sent, options), *_ = await asyncio.gather(meddle(world), world.drive(), world.drive())
        await world.drive()
    return world, sent, options


@pytest.mark.parametrize("seed", range(100))
async def test_two_runners_and_control_calls_lose_and_repeat_nothing(seed):
    world, sent, options = await race(seed)
    log = await world.check()
    own = (await world.user.get_objective(**THREAD)).options
    assert set(sent) <= {message.text for message in log["MessageReceived"]}
    assert {name: getattr(own, name) for name in options} == options


async def test_a_seed_replays_the_same_history():
    first, second = [await (await race(7))[0].audit.history("t") for _ in range(2)]
    assert [event.type for event in first] == [event.type for event in second]
