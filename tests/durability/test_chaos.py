import asyncio

import pytest

from benchmarks import chaos
from goalloop import open_store
from tests.support.postgres import PostgresServer, find_binaries
from tests.support.waiting import until

pytestmark = pytest.mark.skipif(not find_binaries(), reason="PostgreSQL's initdb was not found")


async def test_100_runs_sit_out_a_database_restart_with_no_worker(tmp_path):
    async def pursue(thread_id):
        await agent.set_objective("Charge", thread_id=thread_id)
        await agent.run("Go", thread_id=thread_id)

    with PostgresServer() as server:
        async with open_store(server.url) as store, chaos.build_agent(store, tmp_path) as agent:
            runs = asyncio.gather(*(pursue(f"goal-{number}") for number in range(100)))
            await until(chaos.Tally(tmp_path / "effects").read)
            server.stop()
            await asyncio.sleep(0.5)
            server.start()
            await runs
            facts, violations = await chaos.account(store, tmp_path)
    assert violations == dict.fromkeys(violations, 0)
    assert (facts["goals_done"], facts["effects"]) == (100, 100 * chaos.ATTEMPTS)


async def test_100_goals_outlast_kills_freezes_and_a_database_restart():
    facts, violations = await chaos.run(chaos.Plan(goals=100, workers=2, kills=6, freezes=1))
    assert violations == dict.fromkeys(violations, 0)
    assert (facts["goals_done"], facts["kills"], facts["database_restarts"]) == (100, 6, 1)
    assert facts["runs_taken_over"] > 0
