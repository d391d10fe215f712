"""Every program in examples/, run as a process against the loopback server."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.support.stored import on_disk

EXAMPLES = Path(__file__).parents[1] / "examples"
TESTED_CLOSELY = {"tenants.py", "sync_jobs.py"}


def run(name):
    done = subprocess.run([sys.executable, EXAMPLES / name], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout


@pytest.mark.parametrize("name", sorted({p.name for p in EXAMPLES.glob("*.py")} - TESTED_CLOSELY))
def test_an_example_reaches_its_goal(agreeable_server, name):
    assert "done" in run(name)


def test_each_tenant_spends_its_own_key_and_is_billed_once(agreeable_server, monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", "acme-key")
    monkeypatch.setenv("GLOBEX_API_KEY", "globex-key")

    first, second = run("tenants.py"), run("tenants.py")

    assert {"acme: done", "globex: done"} <= set(first.splitlines())
    assert "does not belong to 'globex'" in first
    bills = re.findall(r"(\w+) owes .* for (\d+) tokens", first + second)
    assert bills == [("acme", "220"), ("globex", "220"), ("acme", "440"), ("globex", "440")]
    calls = zip(agreeable_server.headers, agreeable_server.requests["gpt-5.6-terra"], strict=True)
    about_anvils = Counter((sent["authorization"], "anvil" in str(body)) for sent, body in calls)
    assert about_anvils == {("Bearer acme-key", True): 4, ("Bearer globex-key", False): 4}
    stored = on_disk(Path())
    assert b"anvil" in stored
    assert b"acme-key" not in stored


def test_a_job_delivered_twice_is_done_once(agreeable_server):
    assert run("sync_jobs.py") == "done done\nWrite a haiku about queues: done, 1 judged\n"
    assert len(agreeable_server.requests["gpt-5.6-terra"]) == 2
