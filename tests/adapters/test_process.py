import asyncio
import subprocess
import sys
import tracemalloc
from pathlib import Path

import psutil
import pytest
import uvloop

from goalloop import Agent, ChecksJudge, CommandCheck, GoalConfig, InvalidInputError
from goalloop.adapters.process import run_command
from goalloop.testing import ScriptedModel
from tests.support.goals import T, chunks_of, payloads, pursue
from tests.support.waiting import until

FAMILY = """
import os, subprocess, sys, time
sleep = [sys.executable, "-c", "import time; time.sleep(600)"]
children = [subprocess.Popen(sleep, start_new_session=away) for away in (False, True)]
children.append(subprocess.Popen(sleep, env={}))
with open("pids.tmp", "w") as file:
    print(os.getpid(), *(child.pid for child in children), file=file)
os.rename("pids.tmp", "pids")
print("started", flush=True)
time.sleep(int(sys.argv[1]))
"""


def python(code, *arguments, **settings):
    return CommandCheck([sys.executable, "-c", code, *arguments], **settings)


async def checked(new_agent, check):
    agent = await new_agent(judge=ChecksJudge(), goal={"checks": {"tests": check}})
    await agent.set_objective("Ship it", **T, max_runs=1)
    (goal,) = payloads(await chunks_of(agent, "Go"), "goal")
    return goal


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_a_command_passes_by_its_exit_code_in_its_own_folder(new_agent, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "ready").touch()
    assert (await checked(new_agent, python("open('ready')", cwd=tmp_path / "app"))).passed
    failed = await checked(new_agent, python("open('ready')"))
    assert not failed.passed
    assert "Exit code 1" in failed.reason
    assert "FileNotFoundError" in failed.reason


async def test_a_command_can_read_the_answer_and_the_answer_stays_text(new_agent, tmp_path):
    check = CommandCheck(["sh", "-c", 'printf %s "$GOALLOOP_ANSWER" > answer'])
    agent = await new_agent(["$(touch ran)\0; é"], ChecksJudge(), goal={"checks": {"save": check}})
    assert (await pursue(agent)).reason == "done"
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("answer", "$(touch ran); é")
    ]


@pytest.mark.parametrize(
    ("half", "script", "reason"),
    [
        (60_000, '! echo "$GOALLOOP_ANSWER" | grep TODO', "paused"),
        (60_000, 'echo "$GOALLOOP_ANSWER" | grep TODO', "done"),
        (70_000, '! echo "$GOALLOOP_ANSWER" | grep TODO', "paused"),
        (70_000, "true", "done"),
    ],
)
async def test_a_command_never_passes_on_a_part_of_the_answer(new_agent, half, script, reason):
    checks = {"tidy": CommandCheck(["sh", "-c", script])}
    agent = await new_agent(["TODO".center(2 * half, "x")], ChecksJudge(), goal={"checks": checks})
    assert (await pursue(agent, max_runs=1)).reason == reason


async def test_a_missing_program_vetoes_and_a_shell_string_is_refused(new_agent):
    assert "no-such-program" in (await checked(new_agent, CommandCheck(["no-such-program"]))).reason
    with pytest.raises(InvalidInputError, match="list of arguments"):
        CommandCheck("pytest -q")


async def test_a_command_gets_no_api_key_and_cannot_wait_for_input(new_agent, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    code = "import os, sys; print(os.getenv('OPENAI_API_KEY'), os.getenv('A'), [sys.stdin.read()])"
    goal = await checked(new_agent, python(code, env={"A": "given"}))
    assert goal.results[0].reason.endswith("None given ['']")


async def test_output_is_bounded_however_much_is_printed(new_agent):
    code = "import os\nos.write(1, b'HEAD\\xff')\nfor _ in range(200): os.write(1, b'x' * 10**6)\nexit('TAIL')"  # noqa: E501
    tracemalloc.start()
    reason = (await checked(new_agent, python(code))).results[0].reason
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert reason.startswith("Exit code 1.\nHEAD\ufffd")
    assert reason.endswith("TAIL")
    assert (len(reason) < 11_000, peak < 30_000_000) == (True, True)


@pytest.mark.parametrize("ending", ["exits", "times out", "is cancelled"])
async def test_no_process_is_left_behind(new_agent, tmp_path, ending):
    seconds, timeout = "0" if ending == "exits" else "600", 4 if ending == "times out" else 600
    checking = asyncio.create_task(checked(new_agent, python(FAMILY, seconds, timeout=timeout)))
    await until((tmp_path / "pids").exists)
    if ending == "is cancelled":
        checking.cancel()
        await asyncio.wait([checking])
    else:
        goal = await checking
        assert (goal.passed, goal.timed_out) == (ending == "exits", ending == "times out")
        assert "started" in goal.results[0].reason
    await until(lambda: all(is_gone(int(pid)) for pid in (tmp_path / "pids").read_text().split()))


async def test_a_command_dies_with_a_process_that_is_killed(tmp_path):
    command = ["sh", "-c", "sleep 600 & echo $$ $! > pids.tmp; mv pids.tmp pids; wait"]
    code = f"import asyncio, goalloop.adapters.process as p; asyncio.run(p.run_command({command}))"
    with subprocess.Popen([sys.executable, "-c", code]) as parent:
        await until((tmp_path / "pids").exists)
        await until(lambda: len(psutil.Process(parent.pid).children()) == 2)
        parent.kill()
    await until(lambda: all(is_gone(int(pid)) for pid in (tmp_path / "pids").read_text().split()))


async def test_our_key_is_masked_where_a_command_finds_it_by_itself(new_agent, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-found-in-a-dotenv")
    goal = await checked(new_agent, python("print('KEY=sk-found-in-a-dotenv')"))
    assert goal.results[0].reason.endswith("KEY=***")


@pytest.mark.parametrize(
    "command",
    [
        "grep -rq healthz .",
        'test -n "$(grep -Rl --exclude=*.md -- healthz "$PWD")"',
        "find . -type f | xargs grep -q healthz",
        "grep -sq healthz *",
        "sh search.sh",
        "grep -rq --include '*' healthz .",
        "bash -lc 'grep -rq healthz .'",
        "command -p grep -rq healthz .",
        "cat * | grep -aq healthz",
        f"{sys.executable} search.py",
    ],
)
@pytest.mark.parametrize("store", [None, "my [1] store"])
async def test_a_check_finds_the_work_and_not_the_objective(new_agent, command, store):
    Path("search.sh").write_text("grep -rq health[z] .")
    Path("search.py").write_text(
        "from pathlib import Path\n"
        "assert any('health' + 'z' in p.read_text(errors='ignore') for p in Path().iterdir())"
    )
    Path("notes.md").write_text("healthz" if "*." in command else "")
    checks = {"found": CommandCheck(["sh", "-c", command])}
    agent = await new_agent(judge=ChecksJudge(), goal={"checks": checks}, store=store)
    assert (await pursue(agent, "Add healthz", max_runs=1)).reason == "paused"
    Path("app.py").write_text("healthz")
    assert (await pursue(agent, "Add healthz", max_runs=1)).reason == "done"


async def test_grep_does_not_find_the_stores_header(new_agent):
    checks = {"found": CommandCheck(["grep", "-riq", "sqlite", "."])}
    agent = await new_agent(judge=ChecksJudge(), goal={"checks": checks}, store=None)
    assert (await pursue(agent, max_runs=1)).reason == "paused"


async def test_a_build_may_remember_the_grep_that_it_found(new_agent):
    checks = {"configure": CommandCheck(["sh", "-c", "command -v grep >found"])}
    await pursue(await new_agent(judge=ChecksJudge(), goal={"checks": checks}, store=None))
    grep = Path("found").read_text().strip()
    assert subprocess.run([grep, "-q", "grep", "found"]).returncode == 0
    assert subprocess.run([grep, "-q", "^$", "found"]).returncode == 1


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
@pytest.mark.parametrize(
    ("check", "reason"),
    [
        (CommandCheck(["sh", "-c", "echo Not $((1 + 1)); false"]), "Not 2"),
        (CommandCheck(["no-such-program"]), "no-such-program"),
        (CommandCheck(["true"], cwd="no-such-folder"), "no-such-folder"),
    ],
)
def test_a_check_is_the_same_on_either_event_loop(run, check, reason):
    async def evaluate():
        goal = GoalConfig(judge=ChecksJudge(), checks={"tests": check})
        async with Agent(model=ScriptedModel(["Done."]), goal=goal, store=":memory:") as agent:
            return (await pursue(agent, max_runs=1)).objective

    assert reason in run(evaluate()).last_reason


def test_commands_that_end_at_once_pass_on_uvloop():
    async def outcomes():
        return await asyncio.gather(*(run_command(["true"], input="unread") for _ in range(20)))

    assert {finished.code for finished in uvloop.run(outcomes())} == {0}
