"""The command in a pseudo-terminal."""

from pathlib import Path

import pexpect

from goalloop.testing import tool_call
from tests.support.server import Raw


def exit_code(child):
    child.expect(pexpect.EOF)
    child.close()
    return child.exitstatus


def test_a_reply_shows_as_it_streams_and_ctrl_c_prints_how_to_continue(cli, terminal, models):
    delta = {"content": "[bold]Half\x1b[2J a thought"}
    models(Raw([{"choices": [{"index": 0, "delta": delta}]}], hang=True), "Finished.")
    run = terminal("run Work --thread t --check true --max-runs 5 --max-duration 8h")
    run.expect_exact(r"[bold]Half\x1b[2J a thought")
    run.expect_exact("0 of 5")
    run.expect_exact("of 8h")
    run.sendintr()
    run.expect_exact("goalloop resume t")
    assert exit_code(run) == 130
    resumed = cli("resume t --yes")
    assert (resumed.code, resumed.err) == (0, "")


def test_each_command_is_put_to_the_person(terminal, models):
    models(*(tool_call("shell", command=f"touch {name}") for name in ("yes", "no")), "Finished.")
    run = terminal("run Work --shell --check true")
    for name, answer in (("yes", "y"), ("no", "")):
        run.expect_exact(f"command: touch {name}")
        run.expect_exact("[y/N]")
        run.sendline(answer)
    assert exit_code(run) == 0
    assert (Path("yes").exists(), Path("no").exists()) == (True, False)


def test_ctrl_c_at_a_question_leaves_the_call_waiting(cli, terminal, models):
    models(tool_call("shell", command="true"))
    run = terminal("run Work --thread t --shell --check true")
    run.expect_exact("[y/N]")
    run.sendintr()
    assert exit_code(run) == 130
    assert cli("status t --json").json["waitingFor"] == "approval"


def test_resume_shows_the_stored_commands_and_asks_first(cli, terminal, models):
    models()
    cli("run Work --thread t --check 'test -f made' --max-runs 1")
    Path("made").touch()
    for answer, code in (("n", 1), ("y", 0)):
        resume = terminal("resume t --max-runs 2")
        resume.expect_exact("test -f made")
        resume.expect_exact("[y/N]")
        resume.sendline(answer)
        assert exit_code(resume) == code
