"""The command as a process: signals, other processes, and what it loads."""

import re
import signal
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path
from urllib.request import Request, urlopen

import psutil
import pytest

from goalloop.testing import tool_call
from tests.support.server import Raw

SILENCE = Raw([], hang=True)


def read_until(process, text):
    for line in process.stdout:
        if text in line:
            return line
    pytest.fail(f"The process ended without printing {text!r}.")


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_demo_says_first_that_it_is_scripted_and_leaves_nothing_behind(start, tmp_path):
    demo = start("demo", TMPDIR=str(tmp_path), PYTHONIOENCODING="ascii")
    output = demo.stdout.read()
    assert demo.wait() == 0
    assert "scripted" in output.splitlines()[0]
    assert output.index("FAILED") < output.index("done  run 2 of 5")
    assert "\x1b" not in output
    assert list(tmp_path.iterdir()) == []


def test_the_demo_uses_the_configured_model_when_there_is_a_key(cli, models, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    fix = tool_call("edit_file", path="app.py", old='"/":', new='"/health": {"status": "ok"}, "/":')
    models(fix, "Added.", '{"reason": "Tests pass.", "decision": "done"}')
    outcome = cli("demo --store kept.db")
    assert outcome.out.startswith("This demo uses openai-chat/agent")
    assert cli("list --store kept.db --json").json["items"][0]["status"] == "done"


def test_version_and_help(cli):
    assert cli("--version").out == f"goalloop {version('goalloop')}\n"
    assert "rejudge" in cli("--help").out
    assert "--max-cost" in cli("run --help").out


@pytest.mark.parametrize(
    ("typed", "offer"), [("goalloop rej", "rejudge"), ("goalloop run --wo", "--workspace")]
)
def test_the_shell_completes_commands_and_flags(start, typed, offer):
    position = str(typed.count(" "))
    process = start("", _GOALLOOP_COMPLETE="complete_bash", COMP_WORDS=typed, COMP_CWORD=position)
    assert process.stdout.read().split() == [offer]


def test_status_loads_nothing_that_only_a_run_needs(paused):
    script = "import sys; from goalloop.adapters.cli import main; main(); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script, "status", "t"], text=True)
    assert not {"rich", "openai", "genai_prices", "fastapi", "psutil"} & set(output.split())


def test_sigterm_ends_the_commands_of_a_run(start, models):
    models(tool_call("shell", command="echo $$ > pid.new; mv pid.new pid; exec sleep 600"))
    run = start("run Work --thread t --shell --yes --check true")
    wait_for(Path("pid").exists)
    run.terminate()
    read_until(run, "goalloop resume t")
    assert run.wait() == 130
    assert not psutil.pid_exists(int(Path("pid").read_text()))


def test_pause_from_another_process_ends_the_run(cli, start, models):
    server = models(SILENCE)
    run = start("run Work --thread t --check true")
    wait_for(lambda: server.requests["agent"])
    assert "Paused" in cli("pause t").out
    assert run.wait() == 3


@pytest.fixture
def holder(start, models):
    """A run of thread t that hangs in its first model call, on a short lease."""
    Path("own.py").write_text(
        "from goalloop import Agent, GoalConfig\n"
        "goal = GoalConfig(judge='openai-chat/judge')\n"
        "agent = Agent(model='openai-chat/agent', goal=goal, lease_seconds=4)\n"
    )
    server = models(SILENCE, "Finished.")
    run = start("run Work --thread t --agent own:agent")
    wait_for(lambda: server.requests["agent"])
    return run


def test_a_dead_runs_lease_is_sat_out(cli, holder):
    holder.kill()
    assert cli("resume t --yes").code == 0


def test_a_live_run_is_left_alone(cli, holder):
    outcome = cli("resume t --yes")
    assert outcome.code == 1
    assert "goalloop watch t" in outcome.err
    assert holder.poll() is None


def test_watch_follows_another_process_until_the_goal_is_cleared(cli, paused, start):
    watch = start("watch t")
    read_until(watch, "Paused")
    cli("clear t")
    assert watch.wait() == 0


def test_a_worker_takes_up_a_message_and_stops_on_sigterm(cli, start, own_agent):
    own_agent()
    cli("run Work --thread t --agent own:agent --max-runs 1")
    worker = start("worker own:agent")
    cli("send t Hello")
    read_until(worker, "ended: answered")
    worker.terminate()
    assert worker.wait() == 0


def test_serve_answers_with_the_token_in_its_link(paused, start):
    serve = start("serve --port 0")
    link = re.search(r"(http://\S+)/\?token=(\S+)", read_until(serve, "http://"))
    headers = {"Authorization": f"Bearer {link[2]}"}
    with urlopen(Request(f"{link[1]}/api/threads/t/objective", headers=headers)) as response:
        assert b"Write a slogan" in response.read()
    serve.send_signal(signal.SIGINT)
    assert serve.wait() == 0


def test_a_core_install_runs_the_demo_and_names_the_extra_that_serve_needs():
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['pytest', 'fastapi', 'psycopg']));"
        "from goalloop.adapters.cli import main; print(main(['demo']), main(['serve']))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == "0 1"
    assert done.stderr.endswith("Install goalloop with the extra [web].\n")


def test_nothing_is_written_under_a_live_run(cli, holder):
    assert cli("run Other --thread t --exec 'echo no' --check false").code == 1
    assert cli("status t --json").json["objective"] == "Work"


def test_a_closed_output_stops_the_run_and_says_how_to_continue():
    agent = "until test -f closed; do sleep 0.05; done; echo Tried."
    argv = [sys.executable, "-m", "goalloop", "run", "Work", "--thread", "t", "--check", "false"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*argv, "--exec", agent], text=True, **pipes) as run:
        read_until(run, "judge")
        run.stdout.close()
        Path("closed").touch()
        assert "goalloop resume t" in run.stderr.read()
    assert run.returncode == 1
