"""A backend for many tenants. Each spends its own API key, and is billed from the event log.

It needs ACME_API_KEY and GLOBEX_API_KEY in the environment.
"""

import asyncio
import os
import sqlite3
from contextlib import closing
from dataclasses import dataclass

from goalloop import AccessDeniedError, Agent, Audit, GoalConfig, OpenAIResponses, open_store


@dataclass(frozen=True)
class Tenant:
    """The request context. It reaches resolvers and tools, and is never stored."""

    id: str

    @property
    def api_key(self) -> str:
        return os.environ[f"{self.id.upper()}_API_KEY"]


def model_for(name: str, tenant: Tenant) -> OpenAIResponses:
    return OpenAIResponses(name, api_key=tenant.api_key)


class Billing:
    """One line for each event that cost something. The last line is also the place to resume."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute(
            "CREATE TABLE IF NOT EXISTS charges"
            " (position INTEGER PRIMARY KEY, tenant TEXT, tokens INTEGER, cost REAL)"
        )

    async def catch_up(self, audit: Audit) -> None:
        """A service would leave out `wait=False`, and keep this running in a task."""
        (last,) = self._database.execute("SELECT max(position) FROM charges").fetchone()
        async for event in audit.follow(last or 0, wait=False):
            if usage := event.usage:
                charge = event.position, event.resource_id, usage.total_tokens, usage.cost
                with self._database:
                    self._database.execute("INSERT INTO charges VALUES (?, ?, ?, ?)", charge)

    def totals(self) -> list[tuple[str, int, float]]:
        query = "SELECT tenant, sum(tokens), sum(cost) FROM charges GROUP BY tenant ORDER BY tenant"
        return self._database.execute(query).fetchall()


async def pursue(agent: Agent, tenant: Tenant, objective: str) -> None:
    thread_id = f"{tenant.id}/launch"
    await agent.set_objective(objective, thread_id=thread_id, resource_id=tenant.id)
    result = await agent.run(thread_id=thread_id, resource_id=tenant.id, request_context=tenant)
    print(f"{tenant.id}: {result.reason}")


async def main() -> None:
    goal = GoalConfig(judge="gpt-5.6-terra", max_runs=5, max_cost=0.50)
    async with (
        open_store("tenants.db") as store,
        Agent(model="gpt-5.6-terra", models=model_for, goal=goal, store=store) as agent,
        Audit(store) as audit,
    ):
        await asyncio.gather(
            pursue(agent, Tenant("acme"), "Write a slogan of five words for an anvil"),
            pursue(agent, Tenant("globex"), "Name a new soft drink"),
        )
        try:
            await agent.get_objective(thread_id="acme/launch", resource_id="globex")
        except AccessDeniedError as error:
            print(error)

        with closing(sqlite3.connect("billing.db")) as database:
            billing = Billing(database)
            await billing.catch_up(audit)
            for tenant, tokens, cost in billing.totals():
                print(f"{tenant} owes ${cost:.6f} for {tokens} tokens")


if __name__ == "__main__":
    asyncio.run(main())
