import asyncio
import sys
from pathlib import Path

import psutil
import pytest

from goalloop import InvalidInputError, ModelError, Verdict
from goalloop.adapters.executors.command import CommandExecutor
from goalloop.testing.contracts.executor import ExecutorContract
from tests.adapters.executors.staging import OnTheServer
from tests.support.goals import pursue
from tests.support.waiting import until

ASK_THE_MODEL = """
import http.client, json, sys
body = {"model": "m", "messages": [{"role": "user", "content": sys.stdin.read()}]}
server = http.client.HTTPConnection(sys.argv[1].split("/")[2])
server.request("POST", "/v1/chat/completions", json.dumps(body))
print("Thinking...", file=sys.stderr)
print(json.load(server.getresponse())["choices"][0]["message"]["content"])
"""


class TestContract(OnTheServer, ExecutorContract):
    def new_executor(self, stage):
        return CommandExecutor([sys.executable, "-c", ASK_THE_MODEL, self.url])


@pytest.fixture
def new_goal(new_agent):
    async def new_goal(argv, **settings):
        agent = await new_agent(None, executor=CommandExecutor(argv, **settings))
        await agent.set_objective("Write the almanac", thread_id="t")
        return agent

    return new_goal


@pytest.mark.parametrize(
    ("argv", "why"),
    [
        (["sh", "-c", "echo Done; echo No login >&2; exit 3"], "sh exited with code 3.\nNo login"),
        (["no-such-agent"], "Cannot start no-such-agent"),
    ],
)
async def test_a_command_that_fails_gives_no_answer(new_goal, argv, why):
    agent = await new_goal(argv)
    with pytest.raises(ModelError, match=why):
        await agent.run(thread_id="t")
    view = await agent.get_objective(thread_id="t")
    assert (view.pause_reason, view.runs_used) == ("model_failed", 0)


async def test_a_command_past_its_timeout_fails(new_goal):
    agent = await new_goal(["sleep", "60"], timeout=0.1)
    with pytest.raises(ModelError, match=r"timed out after 0\.1 s"):
        await agent.run(thread_id="t")


async def test_it_runs_in_its_folder_with_only_the_keys_it_is_given(new_goal, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "ours")
    Path("work").mkdir()
    script = 'echo "${PWD##*/} $OWN_KEY [$OPENAI_API_KEY]"'
    agent = await new_goal(["sh", "-c", script], cwd="work", env={"OWN_KEY": "theirs"})
    assert (await agent.run(thread_id="t")).text == "work theirs []"


async def test_a_pause_ends_the_command_and_a_resume_briefs_it_anew(new_goal):
    script = "if [ -e pid ]; then cat; else echo $$ > new; mv new pid; sleep 60; fi"
    agent = await new_goal(["sh", "-c", script])
    run = asyncio.create_task(agent.run("Use blue ink", thread_id="t"))
    await until(Path("pid").exists)
    await agent.pause_objective(thread_id="t")
    assert (await run).reason == "paused"
    await until(lambda: not psutil.pid_exists(int(Path("pid").read_text())))

    await agent.resume_objective(thread_id="t")
    result = await agent.run("And be brief", thread_id="t")
    assert result.text.endswith("almanac</current-objective>\n\nUse blue ink\n\nAnd be brief")


async def test_a_chat_turn_is_not_given_a_paused_goal_s_feedback(new_agent):
    agent = await new_agent(
        None, [Verdict("continue", "Add a map.")], executor=CommandExecutor(["cat"])
    )
    await pursue(agent, max_runs=1)
    said = (await agent.run("What time is it?", thread_id="t")).text
    assert said.endswith("What time is it?")
    assert "Add a map." not in said


async def test_a_token_limit_is_refused_before_the_command_runs(new_goal):
    agent = await new_goal(["touch", "ran"])
    await agent.update_objective_options(thread_id="t", max_tokens=100)
    with pytest.raises(InvalidInputError, match="reports no usage"):
        await agent.run(thread_id="t")
    assert not Path("ran").exists()


def test_a_shell_line_is_refused():
    with pytest.raises(InvalidInputError, match="list of arguments"):
        CommandExecutor("agent --print")
