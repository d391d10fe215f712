"""`SyncAgent` in real processes that fork, are interrupted, and exit."""

import signal
import subprocess
import sys
import threading
from textwrap import dedent

import pytest

from goalloop import GoalConfig, SyncAgent
from goalloop.testing import ScriptedJudge, ScriptedModel


def start(program):
    """A process with an agent on the loopback server, and no `with`."""
    opening = """
        import os, sys, time
        from goalloop import GoalConfig, SyncAgent
        goal = GoalConfig(judge="openai/judge")
        agent = SyncAgent(model="openai-chat/model", goal=goal, store=os.environ.get("STORE"))
    """
    command = [sys.executable, "-c", dedent(opening) + dedent(program)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_parent_and_children_all_work_after_a_fork(agreeable_server, location, monkeypatch):
    monkeypatch.setenv("STORE", location)
    process = start("""
        import gc, warnings
        warnings.filterwarnings("ignore", "This process .* is multi-threaded")
        def pursue(name):
            agent.set_objective("Work", thread_id=name)
            assert agent.run(thread_id=name).reason == "done"

        pursue("before")
        inherited = agent.watch(thread_id="before")
        next(inherited)
        for name in "ab":
            if os.fork() == 0:
                del inherited
                pursue(name)
                gc.collect()
                sys.exit()
        pursue("during")
        codes = [os.wait()[1] for _ in "ab"]
        pursue("after")
        print(codes, next(inherited).type, len(agent.list_objectives("done").items))
    """)

    assert process.communicate() == ("[0, 0] text 5\n", "")


def test_a_child_has_the_tools_that_were_given_as_a_generator(agreeable_server):
    process = start("""
        def look(): ...
        agent = SyncAgent(model="openai-chat/model", tools=(tool for tool in [look]))
        if os.fork() == 0:
            sys.exit(agent.run("Look").reason != "answered")
        print(os.wait()[1])
    """)

    assert process.communicate() == ("0\n", "")
    assert len(agreeable_server.requests["model"][0]["tools"]) == 1


def test_a_script_that_never_closes_exits_quietly(agreeable_server):
    process = start("""
        agent.set_objective("Work", thread_id="t")
        unfinished = agent.stream(thread_id="t")
        print(next(unfinished).type)
    """)

    assert (process.communicate(), process.returncode) == (("text-delta\n", ""), 0)


@pytest.mark.parametrize("call", ["agent.run(thread_id='t')", "list(agent.stream(thread_id='t'))"])
def test_ctrl_c_frees_the_thread_before_the_script_dies(server, call):
    asked = threading.Event()
    server.script("model", lambda body: asked.set() or (server.closing.wait() and "Too late."))
    heir = SyncAgent(model=ScriptedModel(["Done."]), goal=GoalConfig(judge=ScriptedJudge(["done"])))
    heir.set_objective("Work", thread_id="t")
    process = start(f"import signal; signal.signal(2, signal.default_int_handler); {call}")
    assert asked.wait(60)

    process.send_signal(signal.SIGINT)

    assert process.communicate()[1].endswith("KeyboardInterrupt\n")
    assert heir.run(thread_id="t").reason == "done"
    heir.close()
