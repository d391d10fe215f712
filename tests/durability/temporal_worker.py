"""The errand on a Temporal worker. Run as a module, it works until it is killed."""

import asyncio
import json
import sys

from temporalio.client import Client
from temporalio.worker import Worker

from goalloop.adapters.temporal import GoalActivities, GoalWorkflow
from tests.durability.errand import errand_agent


def temporal_worker(client, queue, agent, **settings):
    """With no cache, a workflow replays at every step, which shows that it is deterministic."""
    activities = GoalActivities(agent, **settings).all
    return Worker(
        client,
        task_queue=queue,
        workflows=[GoalWorkflow],
        activities=activities,
        max_cached_workflows=0,
    )


async def main(location, *, address, queue, **settings):
    async with errand_agent(location, **settings) as agent:
        await temporal_worker(await Client.connect(address), queue, agent).run()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], **json.loads(sys.argv[2])))
