import asyncio
from pathlib import Path

import pytest

from goalloop import ObjectiveService
from goalloop.adapters.cli.stores import Address
from goalloop.testing import tool_call
from tests.support.server import verdict


@pytest.mark.parametrize("limit", ["--max-runs 1", "--max-tokens 50", "--max-duration 0.001s"])
def test_the_printed_command_continues_a_goal_at_its_limit(cli, models, limit):
    models(judge=["continue"])
    first = cli(f"run Work --thread 'my goal' --judge openai-chat/judge --store 'a b.db' {limit}")
    before = cli("status 'my goal' --store 'a b.db' --json").json
    assert first.code == cli(first.suggestion("continue")).code == 3
    after = cli("status 'my goal' --store 'a b.db' --json").json
    assert after["activeDurationMs"] > before["activeDurationMs"]
    assert after["limits"] != before["limits"]


def test_no_flag_is_repeated_even_from_another_folder(cli, models, monkeypatch, tmp_path):
    models("Not yet.", tool_call("write_file", path="made", content=""), "Made it.")
    cli("run Work --thread t --workspace . --check 'test -f made' --max-runs 1")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert cli("resume t --max-runs 2 --yes --store ../goalloop.db").code == 0
    assert (tmp_path / "made").exists()


def test_stored_commands_are_shown_and_not_run_without_consent(cli, models):
    models()
    cli("run Work --thread t --shell --yes --check 'echo >> ran; false' --max-runs 1")
    outcome = cli("resume t --max-runs 2")
    assert outcome.code == 2
    assert "--yes" in outcome.err
    assert "echo >> ran; false" in outcome.out
    assert "any command, without asking" in outcome.out
    assert Path("ran").read_text() == "\n"
    assert cli("status t --json").json["limits"]["maxRuns"] == 1


def test_a_stored_module_is_not_imported_without_consent(cli, own_agent, start):
    own_agent()
    assert cli("run Work --thread t --agent own:agent --max-runs 1").code == 3
    Path("own.py").write_text("open('imported', 'w')")
    assert start("resume t --max-runs 2").wait() == 2
    assert not Path("imported").exists()


def test_an_agent_with_its_own_store_is_resumed_by_name(cli, own_agent):
    own_agent("store='mine.db'")
    first = cli("run Work --thread t --agent own:agent --max-runs 1")
    assert cli(first.suggestion("continue")).code == 0


def test_another_model_takes_over(cli, paused, server):
    server.script("better", "A better try.")
    assert "A better try." in cli("resume t --max-runs 2 --model openai/better").out


def test_a_finished_goal_is_left_alone(cli, paused, server):
    cli("resume t --max-runs 2")
    assert (cli("resume t").code, len(server.requests["agent"])) == (0, 2)


def test_a_programs_goal_is_left_to_its_workers(cli):
    async def set_and_pause():
        async with ObjectiveService(agent_id="theirs") as objectives:
            await objectives.set_objective("Work", thread_id="t")
            await objectives.pause_objective(thread_id="t")

    asyncio.run(set_and_pause())
    goal = cli("resume t --max-runs 7 --json").json
    assert (goal["status"], goal["agentId"], goal["limits"]["maxRuns"]) == ("active", "theirs", 7)


@pytest.mark.parametrize(("answer", "runs"), [("approve", True), ("decline", False)])
def test_a_command_waits_for_a_person(cli, models, answer, runs):
    models(tool_call("shell", command="touch made"), "Finished.")
    first = cli("run Work --thread t --shell --check true")
    assert first.code == cli("resume t --yes").code == 4
    assert "command: touch made" in first.out
    assert cli(first.suggestion(answer)).code == cli("resume t --yes").code == 0
    assert Path("made").exists() == runs


def test_the_only_waiting_call_needs_no_id(cli, models):
    models([tool_call("shell", command="true"), tool_call("shell", command="false")], "Finished.")
    cli("run Work --thread t --shell --check true")
    first = cli("status t --json").json["pendingApprovals"][0]["callId"]
    assert first in cli("approve t").err
    assert cli(f"decline t {first}").code == cli("approve t").code == 0
    assert "No call" in cli("approve t").err


def test_a_question_waits_for_a_message(cli, models):
    server = models("Which colour?", "Blue it is.", judge=[verdict("waiting", "It asks."), "done"])
    first = cli("run Paint --thread t --judge openai-chat/judge")
    assert first.code == 4
    assert cli(first.suggestion("answer").replace("YOUR ANSWER", "Blue")).code == 0
    assert cli(first.suggestion("continue")).code == 0
    assert "Blue" in server.requests["agent"][-1]["messages"][-1]["content"]


@pytest.mark.parametrize("url", ["postgresql://me:hunter2@db/x", "postgres:///x?password=hunter2"])
def test_a_printed_command_hides_the_stores_password(url):
    assert url.replace("hunter2", "***") in Address("t", url).command("resume")


def test_the_printed_command_works_for_a_thread_that_looks_like_a_flag(cli, models):
    models(judge=["continue", "done"])
    first = cli("run Work --thread=-x --judge openai-chat/judge --max-runs 1")
    assert cli(first.suggestion("continue")).code == 0


def test_a_message_to_a_done_goal_is_read_by_the_printed_command(cli, models):
    server = models()
    cli("run Work --thread t --check true")
    advice = cli("send t 'Add a logo'").out
    assert "is done" in advice
    assert cli(advice.partition("goalloop ")[2] + " --check true").code == 0
    assert "Add a logo" in str(server.requests["agent"][-1])


def test_a_programs_goal_at_its_limit_stays_paused(cli, own_agent):
    own_agent()
    cli("run Work --thread t --agent own:agent --max-runs 1")
    asyncio.run(ObjectiveService().update_objective_options(thread_id="t", metadata={}))
    outcome = cli("resume t")
    assert (outcome.code, "workers" in outcome.err) == (3, False)
