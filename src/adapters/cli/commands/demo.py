"""`demo`."""

import os
import sys
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory

from ....agent import Agent
from ....application.config import GoalConfig
from ...process import CommandCheck
from ...workspace import Workspace
from .. import demo_project as project
from .. import flags
from ..exits import ExitCode
from ..introduction import introduction
from ..pursuit import Pursuit
from ..recipe import default_model
from ..stores import Address, objective_of
from ..terminal import remark, say


async def demo(store: flags.Store = None, as_json: flags.Json = False) -> ExitCode:
    """Watch an agent add an endpoint to a tiny app, in a temporary folder."""
    name = default_model() if os.environ.get("OPENAI_API_KEY") else None
    (remark if as_json else say)(
        f"This demo uses {name} as its model and judge.\n"
        if name
        else "The model and the judge are scripted, as OPENAI_API_KEY is not set.\n"
        "The loop, the tools, the tests and the store are real.\n"
    )
    with TemporaryDirectory(prefix="goalloop-demo-") as temporary:
        folder, thread = Path(temporary, "app"), f"demo-{token_hex(3)}"
        project.write(folder)
        tests = CommandCheck([sys.executable, "-B", "-m", "unittest"], cwd=folder)
        async with Agent(
            "demo",
            instructions="You are a careful programmer. Do not change the tests.",
            model=name or project.scripted_model(),
            tools=Workspace(folder).file_tools(),
            goal=GoalConfig(judge=name or project.scripted_judge(), checks={"tests": tests}),
            store=store or os.environ.get("GOALLOOP_STORE") or Path(temporary, "goalloop.db"),
        ) as agent:
            await agent.set_objective(
                project.OBJECTIVE, thread_id=thread, max_runs=5, max_tokens=100_000
            )
            if not as_json:
                facts = [("workspace", str(folder)), ("check", "python -m unittest")]
                say(introduction(await objective_of(agent, thread), facts))
            return await Pursuit(agent, Address(thread), as_json, resumable=False).to_the_end()
