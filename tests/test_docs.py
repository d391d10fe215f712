"""What the docs promise besides their Python examples, which run by themselves."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import goalloop
from benchmarks import judge_accuracy
from tests.support.server import verdict

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def test_the_reference_has_every_public_name():
    named = set(re.findall(r"`(\w+)", (ROOT / "docs/reference.md").read_text()))
    assert set(goalloop.__all__) - named == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_s_commands_are_among_those_that_the_manual_runs():
    commands = re.findall(r"^goalloop .* --.*", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert commands
    assert set(commands) <= set((ROOT / "docs/cli.md").read_text().splitlines())


def test_a_judge_s_error_rates_are_measured_on_a_labelled_file(server, tmp_path):
    labels = [True, True, False, False, False]
    messages = [{"role": "assistant", "content": [{"type": "text", "text": "Finished."}]}]
    lines = (json.dumps({"request": "Do", "messages": messages, "succeeded": s}) for s in labels)
    (tmp_path / "labelled.jsonl").write_text("\r\n\r\n".join(lines), "utf-8-sig")
    server.script("judge", *map(verdict, ["done", "continue", "done", "waiting"]), "Prose.")
    arguments = [tmp_path / "labelled.jsonl", "--judge", "openai/judge"]
    command = [sys.executable, "-m", "benchmarks.judge_accuracy", *arguments]
    assert subprocess.check_output(command, cwd=ROOT, text=True).splitlines()[:3] == [
        "false done: 1 of 2 (50%)",
        "false continue: 1 of 2 (50%)",
        "no clear verdict: 1",
    ]


@pytest.mark.parametrize(
    ("fields", "cause"), [({"request": None}, "request"), ({"messages": [{"role": "Bot"}]}, "Bot")]
)
def test_a_labelled_line_that_would_be_misread_is_refused(tmp_path, fields, cause):
    file = tmp_path / "labelled.jsonl"
    file.write_text(json.dumps({"request": "Do", "messages": [], "succeeded": True} | fields))
    with pytest.raises(ValueError, match=f"Line 1 .*{cause}"):
        judge_accuracy.read(file)
