"""Secrets, ownership, idempotency keys and input limits."""

import asyncio
import logging

import pytest

from goalloop import (
    AccessDeniedError,
    InvalidInputError,
    ObjectiveService,
    ToolContext,
    Verdict,
)
from goalloop.testing import tool_call
from tests.durability.errand import THREAD, calls

WRITES = {
    "set": lambda agent, **who: agent.set_objective("Another", **who),
    "update": lambda agent, **who: agent.update_objective_options(max_runs=7, **who),
    "pause": lambda agent, **who: agent.pause_objective(**who),
    "resume": lambda agent, **who: agent.resume_objective(**who),
    "clear": lambda agent, **who: agent.clear_objective(**who),
    "send": lambda agent, **who: agent.send_message("Hello", **who),
}
OTHER_METHODS = [
    lambda agent, **who: agent.get_objective(**who),
    lambda agent, **who: agent.run("Hello", **who),
    lambda agent, **who: agent.approve("call", **who),
    lambda agent, **who: agent.decline("call", **who),
    lambda agent, **who: anext(agent.stream("Hello", **who)),
    lambda agent, **who: anext(agent.watch(**who)),
]


async def test_secrets_are_neither_stored_nor_logged(new_agent, location, server, audit, caplog):
    async def whoami(context: ToolContext):
        return repr(context)

    caplog.set_level(logging.DEBUG, "goalloop")
    model = server.chat("model", "Finished.", api_key="secret-key")
    for each in (model, [tool_call("whoami"), "Finished."]):
        agent = await new_agent(each, tools=[whoami], store=location)
        await agent.set_objective("Ship", **THREAD)
        result = await agent.run("Go", request_context={"token": "secret-token"}, **THREAD)
        assert result.reason == "done"
    stored = [line async for line in audit.export("t")], await agent.journal.store.load("t")
    assert "secret-" not in f"{stored}{caplog.text}"


@pytest.mark.parametrize("owner", ["ann", None])
async def test_a_stranger_can_neither_use_nor_claim_a_thread(owner, new_agent, location, audit):
    agent = await new_agent(store=location)
    await agent.set_objective("Ship", resource_id=owner, **THREAD)
    for method in (*WRITES.values(), *OTHER_METHODS):
        with pytest.raises(AccessDeniedError):
            await method(agent, resource_id="bob", **THREAD)
    assert len(await audit.history("t")) == 1
    assert not (await agent.list_objectives(resource_id="bob")).items
    for caller in (owner, None):
        assert (await agent.run("Go", resource_id=caller, **THREAD)).objective.resource_id == owner


async def test_of_two_who_create_a_thread_at_once_one_owns_it(location, opened, audit):
    services = {name: await opened(ObjectiveService(location)) for name in ("ann", "bob")}
    outcomes = await asyncio.gather(
        *(each.set_objective(name, resource_id=name, **THREAD) for name, each in services.items()),
        return_exceptions=True,
    )
    (event,) = await audit.history("t")
    assert event.resource_id == event.text
    assert sum(isinstance(outcome, AccessDeniedError) for outcome in outcomes) == 1


async def test_a_repeated_key_writes_nothing_whatever_came_between(control, audit, subtests):
    for name, write in WRITES.items():
        await control.set_objective("Ship", thread_id=name)
        await write(control, thread_id=name, actor="ann", idempotency_key="key")
        assert (await audit.history(name))[-1].actor == "ann"
        await control.set_objective("Ship again", thread_id=name)
        before = await audit.history(name)
        await write(control, thread_id=name, idempotency_key="key")
        with subtests.test(name):
            assert await audit.history(name) == before


async def test_a_key_sent_from_several_places_at_once_writes_once(location, opened, audit):
    services = [await opened(ObjectiveService(location)) for _ in range(5)]
    await asyncio.gather(*(s.send_message("Hi", idempotency_key="k", **THREAD) for s in services))
    assert len(await audit.history("t")) == 1


async def test_a_job_delivered_again_gets_the_result_and_calls_nothing(new_errand, audit):
    agent = await new_errand()
    first = await agent.run("Now", idempotency_key="job", **THREAD)
    history, made = await audit.history("t"), calls()
    again = await agent.run("Now", idempotency_key="job", **THREAD)
    assert (again.reason, again.text) == (first.reason, first.text) == ("done", "Paid.")
    assert (await audit.history("t"), calls()) == (history, made)


async def test_a_keyed_run_with_nothing_to_do_leaves_the_thread_free(new_errand):
    agent = await new_errand(lease_seconds=600)
    await agent.run(**THREAD)
    await agent.run(idempotency_key="job", **THREAD)
    assert (await agent.run("Thanks", **THREAD)).reason == "answered"


async def test_input_at_a_limit_is_stored_and_past_it_is_refused(control, audit):
    def set_objective(text="Ship", thread_id="t", **options):
        return control.set_objective(text, thread_id=thread_id, **options)

    for limit, write in [
        (255, lambda n: set_objective(thread_id="🎯" * n)),
        (255, lambda n: set_objective(thread_id="owned", resource_id="🎯" * n)),
        (255, lambda n: set_objective(actor="🎯" * n)),
        (255, lambda n: set_objective(idempotency_key="🎯" * n)),
        (100_000, lambda n: set_objective("x" * n)),
        (100_000, lambda n: set_objective(prompt="x" * n)),
        (100, lambda n: set_objective(criteria=[f"Criterion {i}" for i in range(n)])),
        (1_000_000, lambda n: control.send_message("x" * n, **THREAD)),
    ]:
        before = await audit.threads()
        with pytest.raises(InvalidInputError, match=f"{limit:,}"):
            await write(limit + 1)
        assert await audit.threads() == before
        await write(limit)
        assert await audit.threads() != before


@pytest.mark.parametrize("twin", ["a\ufffe", "a\uffff", "a\ud800"])
async def test_an_id_that_a_store_could_confuse_with_another_is_refused(control, twin):
    await control.set_objective("Ship", thread_id="a\ufffd", resource_id="a\ufffd")
    with pytest.raises(InvalidInputError, match="invalid Unicode"):
        await control.get_objective(thread_id=twin)
    with pytest.raises(InvalidInputError, match="invalid Unicode"):
        await control.list_objectives(resource_id=twin)


async def test_a_huge_tool_result_keeps_its_head_and_tail(new_agent, location, audit):
    async def dump():
        return f"HEAD{'x' * 2_000_000}TAIL"

    agent = await new_agent([tool_call("dump"), "Finished."], tools=[dump], store=location)
    await agent.run("Go", **THREAD)
    (result,) = [event.result for event in await audit.history("t") if event.type == "ToolReturned"]
    assert (result[:4], result[-4:]) == ("HEAD", "TAIL")
    assert len(result) <= 1_000_000


async def test_no_text_makes_a_thread_unwritable_or_unreadable(new_agent, location, audit):
    awkward = "NUL \0 lone \ud800 \udfff noncharacter \uffff quote ' \\u0000 %s 🎯"

    async def echo(text: str):
        return awkward

    async def fail():
        raise ValueError(awkward)

    replies = [[tool_call("echo", text="\0"), tool_call("fail"), tool_call(awkward)], awkward]
    verdicts = [Verdict("continue", awkward), Verdict("done", awkward)]
    agent = await new_agent(replies, verdicts, tools=[echo, fail], store=location)
    await agent.set_objective(awkward, **THREAD)
    assert (await agent.run(awkward, **THREAD)).reason == "done"
    assert "🎯" in (await agent.get_objective(**THREAD)).last_reason
    assert await audit.verify("t") == (await audit.history("t"))[-1].hash
