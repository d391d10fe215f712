import json
import shutil
import subprocess
from pathlib import Path

import pytest

from goalloop.testing import tool_call
from tests.support.server import error, verdict

JUDGED = "--thread t --judge openai-chat/judge"


def test_a_goal_goes_through_feedback_to_done(cli, models):
    models("First try.", "Second try.", judge=[verdict("continue", "Too long."), "done"])
    outcome = cli(f"run 'Write a slogan' {JUDGED} --max-runs 5")
    story = ["│ First try.", "continue  run 1 of 5", "Too long.", "│ Second try.", "done  run 2"]
    places = [outcome.out.index(each) for each in story]
    assert (outcome.code, outcome.err, places) == (0, "", sorted(places))
    assert outcome.out.count("First try.") == 1
    assert "runs 2 of 5 · tokens 440 · cost unknown" in outcome.out


def test_a_check_decides_when_there_is_no_judge(cli, models):
    server = models("No need.", tool_call("write_file", path="made", content="x"), "Made it.")
    Path("project").mkdir()
    outcome = cli("run 'Make it' --workspace project --check 'echo looking && test -f made'")
    assert outcome.code == 0
    assert "✗ check echo looking && test -f made" in outcome.out
    assert "looking" in json.dumps(server.requests["agent"][1])
    assert Path("project/made").exists()


def test_the_model_judges_when_nothing_else_can(cli, models):
    models("A slogan.", verdict("done", "It is one."))
    assert "It is one." in cli("run 'Write a slogan'").out


def test_a_failing_check_is_shown_to_overrule_the_judge(cli, models):
    models()
    outcome = cli(f"run Work {JUDGED} --check false --max-runs 1")
    assert outcome.code == 3
    assert "The judge said done, but a check failed." in outcome.out


def test_the_agent_has_no_tools_unless_they_are_given(cli, models):
    server = models()
    cli("run Work --check true")
    assert not server.requests["agent"][0].get("tools")


def test_the_agent_cannot_touch_a_store_in_its_workspace(cli, models):
    models(tool_call("write_file", path="goalloop.db", content=""), "Finished.")
    outcome = cli("run Work --workspace . --check true")
    assert outcome.code == 0
    assert "is private" in outcome.out


def test_checks_and_commands_do_not_inherit_the_key(cli, models, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret")
    models(tool_call("shell", command="env > from-shell"), "Finished.")
    assert cli("run Work --shell --yes --check 'env > from-check'").code == 0
    for name in ("from-shell", "from-check"):
        assert "PATH=" in Path(name).read_text()
        assert "sk-very-secret" not in Path(name).read_text()


def test_exec_puts_the_goal_around_another_agent(cli):
    outcome = cli("run Work --exec 'cat >> prompts; echo Tried.' --check 'grep -q failed prompts'")
    assert outcome.code == 0
    assert outcome.out.count("│ Tried.") == 2


def test_a_users_own_agent_uses_the_store_that_is_named(cli, own_agent):
    own_agent()
    assert "│ My answer." in cli("run Work --agent own:agent --thread t --store other.db").out
    assert cli("status t --store other.db --json").json["agentId"] == "mine"


def test_a_store_that_the_agent_would_ignore_is_refused(cli, own_agent):
    own_agent("store='mine.db'")
    outcome = cli("run Work --agent own:agent --store other.db")
    assert outcome.code == 2
    assert "a store of its own" in outcome.err


def test_the_same_command_continues_with_its_counters(cli, models):
    models(judge=["continue", "done"])
    assert cli("run Work --judge openai-chat/judge --max-runs 1 --max-tokens 9000").code == 3
    assert cli("run Work --judge openai-chat/judge --max-runs 2").code == 0
    [goal] = cli("list --json").json["items"]
    assert (goal["runsUsed"], goal["limits"]["maxTokens"]) == (2, 9000)


def test_repeating_a_goal_at_its_limit_spends_nothing(cli, paused, server):
    outcome = cli(f"run 'Write a slogan' {JUDGED} --max-runs 1")
    assert (outcome.code, len(server.requests["agent"])) == (3, 1)
    assert outcome.suggestion("continue") == "resume t --max-runs 2"


def test_another_objective_replaces_the_unfinished_one(cli, paused):
    assert "Replaced" in cli(f"run 'Write a poem' {JUDGED}").err
    assert cli("status t --json").json["runsUsed"] == 1


def test_a_timed_wait_is_sat_out(cli, models):
    models(judge=[verdict("waiting", wait_seconds=0.2), "done"])
    outcome = cli(f"run Deploy {JUDGED}")
    assert outcome.code == 0
    assert "Waiting until" in outcome.out


def test_a_failed_model_is_an_error_that_can_be_resumed(cli, models):
    models(error(401, "Incorrect API key."), "Finished.")
    outcome = cli(f"run Work {JUDGED}")
    assert (outcome.code, outcome.err.count("\n")) == (1, 1)
    assert "Incorrect API key." in outcome.err
    assert cli(outcome.suggestion("continue")).code == 0


def test_json_is_one_chunk_on_each_line(cli, models):
    models()
    chunks = cli(f"run Work {JUDGED} --json").json_lines
    assert {"text-delta", "text", "goal"} < {chunk["type"] for chunk in chunks}
    assert chunks[-1]["payload"]["objective"]["runsUsed"] == 1


def test_durations_have_units(cli, models):
    models()
    cli(f"run Work {JUDGED} --max-duration 1h30m")
    assert cli("status t --json").json["limits"]["maxDuration"] == 5400


SAVED_AS = {
    "clean": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "padded": lambda text: ("\n\n" + text.replace("\n", "  \n") + "\n \n").encode(),
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize("source", ["--file goal.md", "-", ""])
def test_files_read_the_same_however_they_were_saved(cli, models, save, source):
    models(judge=["continue"])
    objective = save("Write a café slogan.\n\nKeep it short.\n")
    Path("goal.md").write_bytes(objective)
    Path("criteria.md").write_bytes(save("- It rhymes\n\n2. It names the café\n- [ ] -1 is fine\n"))
    cli(f"run {source} {JUDGED} --criteria criteria.md --criterion Short --max-runs 1", objective)
    goal = cli("status t --json").json
    assert goal["objective"] == "Write a café slogan.\n\nKeep it short."
    assert goal["options"]["criteria"] == ["Short", "It rhymes", "It names the café", "-1 is fine"]


@pytest.mark.parametrize(
    "text",
    [
        "# Criteria\n\n- Tested\n- Starts with\n  # Acme\n-\n---\nFast",
        "Criteria\n========\n+ [x] Tested\n<!-- to\ndo -->\n+ Starts with # Acme\n\nFast",
        "Criteria\n---\n\n1. Tested\n\nMore\n----\n* Starts with # Acme\n* Fast",
        "Tested\n---\nStarts with # Acme\n---\nFast",
    ],
)
def test_markdown_around_the_criteria_is_dropped(cli, models, text):
    models(judge=["continue"])
    Path("c.md").write_text(text)
    cli(f"run Work {JUDGED} --criteria c.md --max-runs 1")
    criteria = cli("status t --json").json["options"]["criteria"]
    assert criteria == ["Tested", "Starts with # Acme", "Fast"]


@pytest.mark.skipif(not shutil.which("bash"), reason="sh may lack pipefail")
def test_a_pipe_does_not_hide_a_failing_check(cli):
    assert cli("run Work --exec 'yes | head -n1' --check 'false | cat' --max-runs 1").code == 3


def test_a_failure_names_the_users_command(cli):
    assert (
        "`sleep 60` timed out" in cli("run Work --exec 'sleep 60' --check true --timeout 0.1").err
    )


def test_the_objectives_own_words_do_not_pass_a_check(cli):
    line = "run 'Add healthz' --exec 'echo Nothing' --max-runs 1 --check"
    assert cli(f"{line} 'grep -rq healthz .'").code == 3
    assert cli(f"{line} '! grep -r healthz .' --max-runs 2").code == 0


@pytest.mark.parametrize("store", ["goalloop.db", "my [1]/goals*.db"])
def test_git_neither_cleans_nor_adds_the_store(cli, store):
    subprocess.run(["git", "init", "-q"], check=True)
    Path(store).parent.mkdir(exist_ok=True)
    work = "--exec 'git clean -fdq; git add -A' --check 'test -z \"$(git ls-files)\"'"
    assert cli(f"run Tidy --thread t {work} --store '{store}'").code == 0
    assert cli(f"status t --json --store '{store}'").json["status"] == "done"
    patterns = Path(".git/info/exclude").read_text()
    cli(f"run Again --thread t {work} --store '{store}'")
    assert Path(".git/info/exclude").read_text() == patterns


def test_short_lines_of_a_failed_check_are_shown(cli):
    assert (
        "3 != 4" in cli("run Work --exec true --check 'echo 3 != $((4)); false' --max-runs 1").out
    )
