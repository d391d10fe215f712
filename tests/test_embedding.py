"""goalloop inside a host's own injector, and its domain with nothing around it."""

from datetime import UTC, datetime

import pytest
from injector import Injector, InstanceProvider, inject

from goalloop import (
    Agent,
    Audit,
    Clock,
    EventStore,
    GoalConfig,
    GoalLoopModule,
    InvalidInputError,
    ModelNames,
    Objective,
    ObjectiveService,
    Prices,
    Usage,
    open_store,
    reports_usage,
)
from goalloop.testing import FakeClock, ScriptedJudge, ScriptedModel
from tests.support.server import verdict


def host(port, adapter):
    """An injector in which a module after ours rebinds one port."""

    def rebind(binder):
        binder.bind(port, InstanceProvider(adapter) if callable(adapter) else adapter)

    return Injector([GoalLoopModule(":memory:"), rebind])


class Desk:
    @inject
    def __init__(self, objectives: ObjectiveService, audit: Audit, store: EventStore):
        self.objectives, self.audit, self.store = objectives, audit, store


async def test_a_hosts_services_and_agents_share_one_store(location, opened):
    injector = Injector([GoalLoopModule(location, agent_id="worker")])
    desk = injector.get(Desk)
    await opened(desk.store)
    goal = GoalConfig(judge=ScriptedJudge(["done"]))

    view = await desk.objectives.set_objective("Work", thread_id="t", message="Begin")
    async with Agent("worker", model=ScriptedModel(["Done."]), goal=goal, injector=injector) as it:
        await it.take_up("t")

    assert view.agent_id == "worker"
    assert (await desk.audit.threads())[0].objective.status == "done"
    assert injector.get(Desk).objectives is desk.objectives


async def test_a_rebound_store_serves_the_services_and_the_agent(opened):
    store = await opened(open_store(":memory:"))
    injector = host(EventStore, store)

    await injector.get(ObjectiveService).send_message("Hello", thread_id="a")
    async with Agent(model=ScriptedModel(["Hi"]), injector=injector) as agent:
        await agent.run("Hello", thread_id="b")

    assert await store.thread_ids("", 9) == ["a", "b"]
    assert len(await injector.get(Audit).threads()) == 2


async def test_each_child_injector_s_services_use_its_own_store():
    def own_store(binder):
        binder.bind(EventStore, open_store(":memory:"))

    parent = Injector([GoalLoopModule(":memory:")])
    desks = [parent.get(Desk), *(parent.create_child_injector(own_store).get(Desk) for _ in "ab")]
    for number, desk in enumerate(desks):
        await desk.objectives.send_message("Hello", thread_id=str(number))

    seen = [[thread.thread_id for thread in await desk.audit.threads()] for desk in desks]
    assert seen == [["0"], ["1"], ["2"]]


async def test_a_rebound_clock_times_every_event():
    clock = FakeClock()
    injector = host(Clock, clock)

    await injector.get(ObjectiveService).send_message("Hello", thread_id="t")
    async with Agent(model=ScriptedModel(["Hi"]), injector=injector) as agent:
        await agent.run(thread_id="t")
    await injector.get(Audit).erase("t")

    assert {event.time for event in await injector.get(Audit).history("t")} == {clock.now()}


async def test_rebound_names_serve_the_model_the_judge_and_rejudging():
    models = {"fast": ScriptedModel(["Done."]), "wise": ScriptedModel([verdict("done")])}
    injector = host(ModelNames, lambda name, request_context: models[name])

    async with Agent(model="fast", injector=injector) as agent:
        await agent.set_objective("Work", thread_id="t", judge="wise")
        result = await agent.run(thread_id="t")
    (again,) = await injector.get(Audit).rejudge("t", "wise")

    assert (result.reason, again.agrees, len(models["wise"].requests)) == ("done", True, 2)


async def test_rebound_prices_cost_an_executors_calls():
    @reports_usage
    async def attempt(turn):
        await turn.report(usage=Usage(input_tokens=3), model="house-model")
        return "Done."

    injector = host(Prices, lambda model, usage: usage.input_tokens * 0.5)

    async with Agent(executor=attempt, injector=injector) as agent:
        assert (await agent.run("Hello", thread_id="t")).usage.cost == 1.5


async def test_an_agents_own_arguments_outrank_the_injector():
    injector, own = host(Clock, FakeClock()), FakeClock(datetime(1999, 1, 1, tzinfo=UTC))
    settings = {"injector": injector, "clock": own, "store": ":memory:"}

    async with Agent(model=ScriptedModel(["Hi"]), **settings) as agent:
        view = await agent.set_objective("Work", thread_id="t")

    assert view.created_at == own.now()
    assert await injector.get(Audit).threads() == []


async def test_a_child_injector_uses_its_parents_ports():
    parent = Injector([GoalLoopModule(":memory:")])

    async with Agent(model=ScriptedModel(["Hi"]), injector=parent.create_child_injector()) as agent:
        await agent.run("Hello", thread_id="t")

    assert len(await parent.get(Audit).threads()) == 1


def test_an_injector_without_the_module_and_a_store_that_is_none_are_refused():
    with pytest.raises(InvalidInputError, match="Install GoalLoopModule"):
        Agent(model=ScriptedModel(["Hi"]), injector=Injector())
    with pytest.raises(InvalidInputError, match="store must be"):
        ObjectiveService(store=7)


def test_the_aggregate_needs_no_store_and_no_event_loop(tmp_path):
    (first,) = Objective.set("goal-1", "Ship it", {"max_runs": 3})
    objective = Objective.start(first)

    (paused,) = objective.pause()
    stored = type(paused).model_validate_json(paused.model_dump_json())

    assert (objective.status, objective.apply(stored).status) == ("active", "paused")
    assert objective.limits.max_runs == 3
    assert list(tmp_path.iterdir()) == []
