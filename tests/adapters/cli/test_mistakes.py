import os
from pathlib import Path

import pytest

from goalloop.adapters.cli import main


def assert_one_line(outcome, code, advice):
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (code, "", 1), outcome
    assert advice in outcome.err


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("stats t", "Did you mean 'status'"),
        ("status", "Missing argument"),
        ("run", "objective is blank"),
        ("run Work --max-run 3", "--max-runs"),
        ("run Work --max-runs 0", "1 or more"),
        ("run Work --max-cost nan", "finite"),
        ("run Work --max-duration soon", "8h"),
        ("run Work --thread ''", "--thread is blank"),
        ("run Work --model gpt-5", "openai/NAME"),
        ("run Work --judge gpt-5", "openai/NAME"),
        ("run Work --max-cost 5", "no known price"),
        ("run Work --workspace missing", "not a folder"),
        ("run Work --check 'pytset -q'", "pytset is not on PATH"),
        ("run Work --check 'CI=1 pytset -q'", "pytset is not on PATH"),
        ("rejudge t --judge gpt-5", "openai/NAME"),
        ("verify t --anchor zz", "must be a head"),
        ("run Work --check ./tset.sh", "./tset.sh is no program"),
        ("run Work --check 'test (x'", "cannot parse"),
        ("run Work --max-cost lots", "plain number"),
        ("run Work --agent script:agent", "__main__"),
        ("run Work --check ''", "blank"),
        ("run Work --exec '' --check true", "blank"),
        ("run Work --exec cat", "--judge"),
        ("run Work --exec cat --model openai/x", "only one of"),
        ("run Work --exec cat --check true --max-cost 5", "--max-duration"),
        ("run Work --agent own:agent --shell", "its own tools"),
        ("run Work --store mysql://db", "postgresql://"),
        ("run Work --file utf16.txt", "not both"),
        ("run --file missing.md", "Cannot read missing.md"),
        ("run --file utf16.txt", "Save it as UTF-8"),
        ("run Work --criteria empty.txt", "no criteria"),
        ("worker own.py", "module:name"),
        ("worker missing:agent", "No module named 'missing'"),
        ("worker os:sep", "Name a goalloop.Agent"),
        ("worker own:agent", "ZeroDivisionError"),
    ],
)
def test_a_bad_command_line_gets_one_line_and_stores_nothing(cli, line, advice):
    Path("utf16.txt").write_text("Work", encoding="utf-16")
    Path("empty.txt").touch()
    Path("script.py").write_text("raise SystemExit(0)")
    Path("own.py").write_text("1 / 0")
    assert_one_line(cli(line), 2, advice)
    assert not Path("goalloop.db").exists()


ON_A_THREAD = [
    *("status nope", "watch nope", "history nope", "export nope", "verify nope", "resume nope"),
    *("rejudge nope --judge openai/x", "send nope Hello", "pause nope", "approve nope"),
    *("decline nope", "erase nope"),
]


@pytest.mark.parametrize("line", [*ON_A_THREAD, "list", "clear nope"])
def test_only_starting_a_goal_creates_a_store(cli, line):
    assert_one_line(cli(line), 1, "There is no store at")
    assert os.listdir() == []


def test_an_unknown_thread_is_named(cli, paused):
    for line in ON_A_THREAD:
        assert_one_line(cli(line), 1, "'nope'")


def test_a_file_that_is_no_store_is_left_as_it_is(cli):
    Path("notes.txt").write_text("My notes. " * 100)
    assert_one_line(cli("run Work --store notes.txt"), 1, "not a goalloop store")
    assert Path("notes.txt").read_text() == "My notes. " * 100


def test_a_closed_standard_input_is_no_objective(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", None)
    assert main(["run"]) == 2
    assert "Give an objective" in capsys.readouterr().err


@pytest.mark.parametrize("line", ["run -", "restore -", "erase t"])
def test_a_closed_standard_input_reads_as_an_empty_one(cli, paused, monkeypatch, capsys, line):
    empty = cli(line)
    monkeypatch.setattr("sys.stdin", None)
    assert (main(line.split()), capsys.readouterr().err) == (empty.code, empty.err)
    assert empty.code
