"""No later command drops a goal's checks or limits unasked."""

import asyncio
from pathlib import Path

import pytest

from goalloop import ObjectiveService
from goalloop.testing import tool_call

FAILING = "run Fix --thread t --check false --max-runs 1"


def assert_refused(cli, line, advice):
    before = cli("status t --json").json
    outcome = cli(line)
    assert (outcome.code, outcome.err.count("\n")) == (2, 1), outcome
    assert advice in outcome.err
    assert cli("status t --json").json == before


def test_the_checks_are_stored_for_any_agent_to_see(cli, models):
    models()
    cli(FAILING)
    assert cli("status t --json").json["options"]["checks"] == ["false"]


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("run Fix --thread t --workspace .", "has --check"),
        ("run Fix --thread t --check false", "has --workspace"),
        ("run Fix --thread t --agent own:agent", "agent 'cli'"),
        ("resume t --agent own:agent", "agent 'cli'"),
    ],
)
def test_checks_and_the_workspace_are_not_dropped(cli, models, own_agent, line, advice):
    models()
    own_agent()
    cli(f"{FAILING} --workspace .")
    assert_refused(cli, f"{line} --max-runs 3", advice)


@pytest.mark.parametrize("line", ["resume t --model openai-chat/agent", "run Fix --thread t"])
def test_a_programs_goal_is_not_run_without_its_agent(cli, models, line):
    async def set_it():
        async with ObjectiveService(agent_id="theirs") as objectives:
            await objectives.set_objective("Fix", thread_id="t")

    models()
    asyncio.run(set_it())
    assert_refused(cli, line, "checks and limits")


def test_judging_flags_that_are_left_out_stay(cli, models):
    models(judge=["continue"])
    cli(f"{FAILING} --judge openai-chat/judge --criterion Tested --prompt Strict")
    outcome = cli("run Fix --thread t --check true --max-runs 2")
    assert outcome.code == 3
    assert "Replaced the check: false" in outcome.err
    options = cli("status t --json").json["options"]
    kept = options["judge"], options["criteria"], options["prompt"]
    assert kept == ("openai-chat/judge", ["Tested"], "Strict")


def test_a_stored_limit_that_cannot_hold_is_refused_until_it_is_removed(cli, server):
    server.script("gpt-5.6-sol", "Tried.")
    cli(f"{FAILING} --model openai/gpt-5.6-sol --max-cost 5")
    again = "run Fix --thread t --exec 'echo ok' --check true --max-runs 2"
    assert_refused(cli, again, "--max-cost none")
    assert cli(f"{again} --max-cost none").code == 0


def test_an_approved_command_does_not_move_to_another_folder(cli, models):
    models(tool_call("shell", command="touch made"), "Finished.")
    Path("other").mkdir()
    line = "run Fix --thread t --shell --check true --workspace"
    cli(f"{line} .")
    cli("approve t")
    assert_refused(cli, f"{line} other", "A command waits")


def test_yes_covers_the_command_that_waits(cli, models):
    models(tool_call("shell", command="touch made"), "Finished.")
    line = "run Fix --shell --check 'test -f made'"
    assert (cli(line).code, cli(f"{line} --yes").code) == (4, 0)


def test_the_default_model_does_not_take_a_goal_over(cli, server):
    server.script("cheap", "Tried.")
    cli(f"{FAILING} --model openai-chat/cheap")
    assert cli("run Fix --thread t --check true --max-runs 2").code == 0
    assert len(server.requests["cheap"]) == 2
    cli(f"{FAILING} --exec 'echo ok'")
    assert_refused(cli, "run Fix --thread t --check true --max-runs 2", "has --exec")


def test_the_shell_is_not_dropped_with_a_command_approved(cli, models):
    models(tool_call("shell", command="touch made"), "Finished.")
    cli(f"{FAILING} --shell")
    cli("approve t")
    assert_refused(cli, FAILING, "has --shell")


def test_the_timeout_stays_until_another_is_given(cli):
    line = "run Fix --thread t --exec 'sleep 0.5' --check true"
    assert "timed out" in cli(f"{line} --timeout 0.1").err
    assert "timed out" in cli(line).err
    assert cli("resume t --timeout 1m --yes").code == 0


def test_the_advice_on_an_own_agents_unknown_price_leads_out(cli, models):
    models()
    Path("own.py").write_text(
        "from goalloop import Agent, GoalConfig\n"
        "agent = Agent(model='openai-chat/agent', goal=GoalConfig(judge='openai-chat/judge'))\n"
    )
    refused = cli("run Fix --agent own:agent --max-cost 1")
    assert (refused.code, "--max-cost none" in refused.err) == (2, True)
    assert cli("run Fix --agent own:agent --max-cost none").code == 0


def test_the_printed_commands_find_an_agents_own_store(cli):
    Path("own.py").write_text(
        "from goalloop import Agent, GoalConfig\n"
        "from goalloop.testing import ScriptedJudge, ScriptedModel\n"
        "goal = GoalConfig(judge=ScriptedJudge(['waiting', 'done']))\n"
        "agent = Agent(model=ScriptedModel(['Which?']), goal=goal, store='own.db')\n"
    )
    waiting = cli("run Fix --agent own:agent")
    assert cli(waiting.suggestion("answer")).code == 0
    assert cli(waiting.suggestion("continue")).code == 0
