import asyncio
import json
import os

import pytest

from goalloop import InvalidInputError, ToolContext
from goalloop.adapters.workspace import Workspace


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "project"
    (root / "src").mkdir(parents=True)
    (root / "src/app.py").write_text("one = 1\ntwo = 2\nthree = 3\n")
    (root / ".git").mkdir()
    (root / ".git/config").write_text("secret")
    (root / "store.db").write_text("secret")
    (tmp_path / "outside.txt").write_text("secret")
    (root / "file-link").symlink_to(tmp_path / "outside.txt")
    (root / "folder-link").symlink_to(tmp_path)
    (root / "dangling-link").symlink_to(tmp_path / "new.txt")
    return root


@pytest.fixture
def workspace(root):
    return Workspace(root, private=[root / "store.db"])


@pytest.mark.parametrize(
    "path",
    [
        "../outside.txt",
        "src/../../outside.txt",
        "{outside}/outside.txt",
        "file-link",
        "folder-link/outside.txt",
        "dangling-link",
        "../project-sibling/file",
        ".git/config",
        ".GIT/hooks/pre-commit",
        "store.db",
    ],
)
def test_no_file_tool_reaches_outside_or_into_what_is_private(workspace, tmp_path, path):
    path = path.format(outside=tmp_path)
    for use in (
        lambda: workspace.read_file(path),
        lambda: workspace.write_file(path, "changed"),
        lambda: workspace.edit_file(path, "secret", "changed"),
        lambda: workspace.list_files(path),
        lambda: workspace.search_files("secret", path),
    ):
        with pytest.raises(InvalidInputError, match="outside the workspace"):
            use()
    assert (tmp_path / "outside.txt").read_text() == "secret"
    assert sorted(os.listdir(tmp_path)) == ["outside.txt", "project"]


def test_listing_and_searching_pass_over_what_is_out_of_reach(workspace):
    assert workspace.list_files() == "src/app.py"
    assert workspace.search_files("secret") == "No matches."


def test_a_link_that_stays_inside_is_followed(workspace, root):
    (root / "alias").symlink_to(root / "src")
    assert workspace.read_file("alias/app.py").startswith("one = 1")


def test_search_names_the_file_and_line_and_skips_what_is_not_text(workspace, root):
    (root / "image.png").write_bytes(b"\x89two")
    os.mkfifo(root / "pipe")
    assert workspace.search_files("TWO") == "src/app.py:2: two = 2"


def test_a_long_listing_says_that_there_is_more(workspace, root):
    (root / "many.txt").write_text("match\n" * 1000)
    assert workspace.search_files("match").endswith("[There are more. Narrow the search.]")


def test_a_part_of_a_file_says_where_to_go_on(workspace):
    part = workspace.read_file("src/app.py", first_line=2, max_lines=1)
    assert part == "two = 2\n[1 more lines. Go on with first_line=3.]"


def test_writing_creates_folders(workspace, root):
    workspace.write_file("docs/new/page.md", "héllo")
    assert (root / "docs/new/page.md").read_bytes() == "héllo".encode()


@pytest.mark.parametrize(("old", "count"), [("four", 0), (" = ", 3)])
def test_an_edit_must_match_exactly_once(workspace, root, old, count):
    with pytest.raises(InvalidInputError, match=f"occurs {count} times"):
        workspace.edit_file("src/app.py", old, "x")
    assert "x" not in (root / "src/app.py").read_text()


def test_an_edit_keeps_windows_line_endings(workspace, root):
    (root / "dos.txt").write_bytes(b"a\r\nb\r\nc\r\n")
    workspace.edit_file("dos.txt", "a\nb", "a\nnew\nb")
    assert (root / "dos.txt").read_bytes() == b"a\r\nnew\r\nb\r\nc\r\n"


async def test_edits_of_one_file_in_one_step_are_all_kept(workspace, root):
    (root / "list.txt").write_text("".join(f"<{number}>" for number in range(40)))
    edit = next(tool for tool in workspace.file_tools() if tool.name == "edit_file")
    edits = ({"path": "list.txt", "old": f"<{number}>", "new": "x"} for number in range(40))
    context = ToolContext("t", None, None, "call")
    await asyncio.gather(*(edit.invoke(json.dumps(each), context) for each in edits))
    assert (root / "list.txt").read_text() == "x" * 40


async def test_the_shell_starts_in_the_workspace_without_our_key(workspace, root, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    result = await workspace.shell('echo "$PWD key=$OPENAI_API_KEY" && exit 3')
    assert result == f"Exit code 3.\n{root.resolve()} key="


async def test_a_command_that_hangs_is_ended(root):
    assert "Timed out" in await Workspace(root, command_timeout=0.1).shell("sleep 600")


def test_the_shell_needs_approval_by_default(workspace):
    assert workspace.shell_tool().traits.requires_approval


def test_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(InvalidInputError, match="not a folder"):
        Workspace(tmp_path / "missing")


def test_our_secrets_are_masked_and_not_overwritten_by_the_mask(workspace, root, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-a-very-long-secret")
    (root / ".env").write_text("API_KEY=sk-a-very-long-secret\nA=1\n")
    assert workspace.search_files("api") == ".env:1: API_KEY=***"
    assert workspace.read_file(".env") == "API_KEY=***\nA=1\n"
    with pytest.raises(InvalidInputError, match="edit_file"):
        workspace.write_file(".env", "API_KEY=***\nA=2\n")
    workspace.edit_file(".env", "A=1", "A=2")
    assert (root / ".env").read_text() == "API_KEY=sk-a-very-long-secret\nA=2\n"


def test_a_change_keeps_the_mode_and_does_not_follow_a_hard_link(workspace, root, tmp_path):
    outside = tmp_path / "outside.txt"
    outside.chmod(0o750)
    for name in ("written", "edited"):
        (root / name).hardlink_to(outside)
    workspace.write_file("written", "changed")
    workspace.edit_file("edited", "secret", "changed")
    assert outside.read_text() == "secret"
    for file in (root / "written", root / "edited"):
        assert (file.read_text(), file.stat().st_mode & 0o777) == ("changed", 0o750)


@pytest.mark.parametrize(("old", "after"), [("b\nc", b"a\r\nx\ny\r\n"), ("a\nb\nc", b"x\r\ny\r\n")])
def test_an_edit_matches_across_mixed_line_endings(workspace, root, old, after):
    (root / "mixed.txt").write_bytes(b"a\r\nb\nc\r\n")
    workspace.edit_file("mixed.txt", old, "x\ny")
    assert (root / "mixed.txt").read_bytes() == after


def test_a_page_ends_at_the_size_limit(workspace, root):
    line = "x" * 99 + "\n"
    (root / "wide.txt").write_text(line * 900)
    hint = "[400 more lines. Go on with first_line=501.]"
    assert workspace.read_file("wide.txt") == line * 500 + hint
