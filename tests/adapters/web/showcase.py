"""A store with a goal in each state. `python -m tests.adapters.web.showcase DIR` photographs it."""

import asyncio
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from playwright.async_api import async_playwright

from goalloop import Agent, CriterionResult, GoalConfig, Tool, Usage, Verdict
from goalloop.testing import FakeClock, ScriptedJudge, ScriptedModel, tool_call
from tests.adapters.web.support import TOKEN, launch, serving

CRITERIA = ["GET /health answers 200", "It answers 503 when the database is down"]


def judged(decision, reason, *evidence):
    criteria = [
        CriterionResult(name=name, passed=passed, evidence=text)
        for name, (passed, text) in zip(CRITERIA, evidence, strict=False)
    ]
    return Verdict(decision, reason, criteria=criteria)


@asynccontextmanager
async def showcase():
    clock = FakeClock(datetime.now(UTC) - timedelta(hours=1))

    def edit_file(path: str) -> str:
        clock.advance(41)
        return f"Edited {path}."

    def shell(command: str) -> str:
        return f"Ran {command}."

    def tests(case):
        clock.advance(2.3)
        return Verdict("continue", "1 failed, 41 passed")

    replies = [
        *(tool_call("edit_file", path="app/routes.py"), "I added the /health route."),
        *(tool_call("edit_file", path="tests/test_health.py"), "It has tests now."),
        tool_call("edit_file", path="app/routes.py"),
        tool_call("edit_file", path="app/db.py"),
        "The route now pings the database before it answers.",
        tool_call("shell", command="alembic upgrade head"),
        "Finished.",
    ]
    works = (True, "test_health_ok passes.")
    verdicts = [
        judged("continue", "The route exists, but nothing tests it."),
        judged("continue", "Only the healthy case is handled.", works, (False, "No such code.")),
        judged(
            "continue",
            "A refused connection escapes as a 500. Catch it and answer 503.",
            works,
            (False, "test_health_db_down got 500."),
        ),
        Verdict("done", "The changelog lists all 14 merged changes."),
        Verdict("waiting", "Which region should the bucket be in?"),
        Verdict("continue", "Two of the nine flaky tests still fail one time in ten."),
    ]
    usage = Usage(input_tokens=24_000, output_tokens=1_900)
    goal = GoalConfig(
        judge=ScriptedJudge(verdicts),
        checks={"tests": tests},
    )
    model = ScriptedModel(replies, usage=usage, input_price=4, output_price=20)
    tools = [edit_file, Tool(shell, requires_approval=True)]
    settings = {"store": ":memory:", "clock": clock, "stall_after": None}
    async with Agent("builder", model=model, tools=tools, goal=goal, **settings) as agent:
        limits = {"max_runs": 10, "max_cost": 2, "max_tokens": 500_000, "max_duration": 600}
        await agent.set_objective(
            "Add and test a /health endpoint", thread_id="api/health", criteria=CRITERIA, **limits
        )
        await agent.run("Use the existing connection pool.", thread_id="api/health", actor="ada")
        for thread_id, objective, options in [
            ("release-notes", "Write the changelog for 2.4", {"resource_id": "acme"}),
            ("infra/backups", "Move the nightly backups to object storage", {"max_cost": 5}),
            ("ci/flaky", "Make the flaky integration tests pass reliably", {"max_runs": 4}),
        ]:
            await agent.set_objective(objective, thread_id=thread_id, checks=[], **options)
            await agent.run(thread_id=thread_id)
        await agent.set_objective("Upgrade the service to Python 3.13", thread_id="upgrade")
        yield agent


async def photograph(folder):
    async with showcase() as agent, serving(agent) as url, async_playwright() as playwright:
        browser = await launch(playwright)
        for look, width, height, scheme in [
            ("wide", 1200, 940, "light"),
            ("phone", 390, 844, "dark"),
        ]:
            size = {"width": width, "height": height}
            page = await browser.new_page(viewport=size, color_scheme=scheme)
            for name, path in [
                ("locked", "/"),
                ("goals", f"/?token={TOKEN}"),
                ("goal", "/goal?thread=api/health"),
                ("case", "/case?thread=api/health&version=25"),
                ("paused", "/goal?thread=ci/flaky"),
                ("past", "/goal?thread=api/health&version=12"),
                ("new", "/goal?thread=upgrade"),
                ("none", "/?owner=nobody"),
            ]:
                await page.goto(url + path)
                if name in ("goal", "paused"):
                    await page.get_by_text("Live", exact=True).wait_for()
                await page.screenshot(path=folder / f"{name}-{look}.png", full_page=look == "phone")


if __name__ == "__main__":
    asyncio.run(photograph(Path(sys.argv[1])))
