import os
import re
import sys
from pathlib import Path

from goalloop.testing import tool_call
from tests.support.server import verdict

MANUAL = Path(__file__).parents[3] / "docs/cli.md"


def test_the_manuals_examples_work_in_order(cli, server, monkeypatch):
    monkeypatch.delenv("GOALLOOP_MODEL")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    Path("test_it.py").write_text("def test_it(): assert True")
    chore = [tool_call("shell", command="touch done"), "Created."]
    server.script(
        "gpt-5.6-sol", "They pass.", "Coffee.", "Coffee, outside.", *chore, verdict("done")
    )
    server.script("gpt-5.6-terra", verdict("continue"), verdict("done"))
    lines = "".join(re.findall(r"```sh\n(.*?)```", MANUAL.read_text(), re.DOTALL)).splitlines()
    codes = [cli(line.removeprefix("goalloop ")).code for line in lines]
    assert codes == [0, 0, 3, 0, 0, 4, *[0] * 10]
