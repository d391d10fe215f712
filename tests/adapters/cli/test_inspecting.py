from pathlib import Path

import pytest

from tests.support.server import verdict


def test_status_says_where_a_goal_stands_and_how_to_go_on(cli, paused):
    outcome = cli("status t")
    for fact in ("Write a slogan", "paused (max_runs)", "1 of 1", "220", "Not yet."):
        assert fact in outcome.out
    assert outcome.suggestion("continue") == "resume t --max-runs 2"


def test_the_store_may_come_from_the_environment(cli, models, monkeypatch, location):
    models()
    monkeypatch.setenv("GOALLOOP_STORE", location)
    cli("run Work --thread t --check true")
    assert cli("status t --json").json["status"] == "done"
    assert not Path("goalloop.db").exists()


def test_list_filters_and_pages(cli, paused):
    cli("run 'Write a poem' --thread u --check true")
    assert [row.split()[:2] for row in cli("list").out.splitlines()] == [
        ["THREAD", "STATUS"],
        ["u", "done"],
        ["t", "paused"],
    ]
    assert [each["threadId"] for each in cli("list --status paused --json").json["items"]] == ["t"]
    cursor = cli("list --limit 1 --json").json["nextCursor"]
    assert f"--cursor {cursor}" in cli("list --limit 1").err
    assert "Write a slogan" in cli(f"list --cursor {cursor}").out


def test_clearing_keeps_the_history(cli, paused):
    assert cli("clear t").code == cli("clear t").code == 0
    assert "No goals yet" in cli("list").out
    assert cli("history t --json").json[-1]["type"] == "Cleared"


def test_history_shows_each_event_and_the_case_of_a_verdict(cli, paused):
    [row] = [each for each in cli("history t").out.splitlines() if "EvaluationRecorded" in each]
    assert row.endswith("continue: Not yet.")
    assert "First try.</answer>" in cli(f"history t --case {row.split()[0]}").out


def test_watch_replays_past_earlier_objectives_and_ends_with_the_current_one(cli, models):
    models("One.", "Two.")
    cli("run First --thread t --check true")
    version = cli("status t --json").json["version"]
    cli("run Second --thread t --check true")
    assert cli("watch t").out.count("Done.") == 2
    later = cli(f"watch t --after {version} --json").json_lines
    assert [each["payload"]["text"] for each in later if each["type"] == "text"] == ["Two."]


def test_rejudge_compares_the_verdicts(cli, paused, server):
    server.script("lenient", verdict("done", "Good enough."))
    table = cli("rejudge t --judge openai-chat/lenient").out
    assert table.splitlines()[1].split()[1:] == ["continue", "done", "Good", "enough."]
    assert "0 of 1 agree" in table
    [result] = cli("rejudge t --judge openai-chat/lenient --json").json
    assert result["verdict"]["decision"] == "done"


@pytest.mark.parametrize("source", ["t.jsonl", "-"])
def test_an_export_saved_on_windows_moves_the_thread(cli, paused, source):
    saved = cli("export t").out.replace("\n", "\r\n\r\n").encode("utf-8-sig")
    Path("t.jsonl").write_bytes(saved)
    head = cli("verify t").out.strip()
    assert cli(f"restore {source} --store new.db --anchor {head}", saved).code == 0
    assert cli("verify t --store new.db --json").json == {"threadId": "t", "head": head}
    assert cli("resume t --store new.db --max-runs 2").code == 0


def test_an_export_prints_the_anchor_for_its_restore(cli, paused):
    anchor = cli("export t -o t.jsonl").err.split()[-1]
    assert cli(f"restore t.jsonl --store new.db --anchor {anchor}").code == 0
    assert anchor == cli("verify t").out.strip()


def test_an_export_never_overwrites_a_file(cli, paused):
    assert cli("export t -o t.jsonl").code == 0
    assert Path("t.jsonl").read_text() == cli("export t").out
    assert "t.jsonl exists" in cli("export t -o t.jsonl").err


def test_an_edited_export_is_refused_and_leaves_no_store(cli, paused):
    edited = cli("export t").out.replace("Not yet.", "Perfect.").encode()
    outcome = cli("restore - --store new.db", edited)
    assert outcome.code == 1
    assert "does not match its hash" in outcome.err
    assert not Path("new.db").exists()


def test_erasing_needs_consent(cli, paused):
    assert cli("erase t").code == 2
    assert "slogan" in cli("export t").out
    assert cli("erase t --yes").code == 0
    assert "slogan" not in cli("export t").out


def test_markup_and_escape_sequences_stay_text(cli, models):
    text = "[red]x[/nope] \x1b]0;title\x07 \x9b2J \u202e"
    models(f"{text}\n✓ done", judge=[verdict("continue", text)])
    commands = [f"run '{text}' --thread t --judge openai-chat/judge --max-runs 1"]
    for command in [*commands, "status t", "list", "history t"]:
        shown = cli(command).out
        assert r"[red]x[/nope] \x1b]0;title\x07 \x9b2J \u202e" in shown
        assert shown.replace("\n", "").isprintable()
        assert "\n✓ done" not in shown
    assert cli("status t --json").json["objective"] == text


def test_an_export_may_begin_with_a_byte_order_mark_on_a_blank_line(cli, paused):
    saved = ("\r\n" + cli("export t").out).encode("utf-8-sig")
    assert cli("restore - --store other.db", saved).code == 0


def test_watch_ends_on_a_done_goal_whose_run_was_killed(cli, models):
    models()
    cli("run Work --thread t --check true")
    cut = "".join(cli("export t").out.splitlines(keepends=True)[:-1])
    cli("restore - --store other.db", cut.encode())
    assert cli("watch t --store other.db").out.count("Done.") == 1
