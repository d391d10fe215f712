import asyncio
from contextlib import ExitStack

import pytest

from goalloop import Audit, ObjectiveService, Worker
from tests.durability import errand
from tests.support.waiting import until


@pytest.fixture
async def control(location, opened):
    """The control methods, on a connection of their own."""
    return await opened(ObjectiveService(location, agent_id="agent"))


@pytest.fixture
async def audit(location, opened):
    return await opened(Audit(location))


@pytest.fixture
async def new_errand(location, opened, control):
    """Sets the errand's objective, and gives a function that opens agents for it."""
    await control.set_objective("Pay the bill", message="Go", **errand.THREAD)
    return lambda **settings: opened(errand.errand_agent(location, **settings))


@pytest.fixture
def child_at(location, new_errand):
    """Starts a process on the errand, and returns it once it is inside the named call."""
    with ExitStack() as stack:

        async def start(call, **settings):
            before = errand.calls().count(call)
            child = errand.Child(errand.__name__, location, hold_at=call, **settings)
            stack.enter_context(child)
            await until(lambda: errand.calls().count(call) > before, 60)
            return child

        yield start


@pytest.fixture
async def start_worker(opened):
    tasks = []

    def start(agents, **settings):
        worker = Worker(agents, **{"grace": 0.1} | settings)
        tasks.append(asyncio.create_task(worker.run()))
        return worker, tasks[-1]

    yield start
    for task in tasks:
        task.cancel()
    outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    assert not [outcome for outcome in outcomes if isinstance(outcome, Exception)]
