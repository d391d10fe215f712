"""The work that the benchmarks share: a goal whose every attempt is a tool call and an answer."""

import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from uuid import uuid4

from goalloop import GoalConfig, OpenAIChat
from tests.support.postgres import free_port


async def run_tests(part: int) -> str:
    """Run the tests."""
    return "".join(f"tests/test_{part}.py::test_number_{n} PASSED\n" for n in range(25))


@contextmanager
def model_server(latency=0):
    port = free_port()
    command = [sys.executable, "-m", "benchmarks.model_server", str(port), str(latency)]
    with subprocess.Popen(command) as server:
        try:
            while not listening(port):
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def sqlite_file():
    with tempfile.TemporaryDirectory() as folder:
        yield f"{folder}/bench.db"


def agent_settings(url, store, api=OpenAIChat):
    return {
        "model": api("agent", base_url=url, api_key="none"),
        "goal": GoalConfig(judge=api("judge", base_url=url, api_key="none"), max_runs=10**6),
        "tools": [run_tests],
        "stall_after": None,
        "store": store,
    }


def new_goal(attempts):
    thread_id = uuid4().hex
    return {"text": f"Goal {thread_id} in {attempts} attempts", "thread_id": thread_id}


async def pursue(agent, attempts):
    goal = new_goal(attempts)
    await agent.set_objective(**goal)
    async for chunk in agent.stream("Start", thread_id=goal["thread_id"]):
        last = chunk
    assert (last.payload.reason, last.payload.objective.runs_used) == ("done", attempts), last
    return goal["thread_id"]


async def median_ms(call, repeats=200):
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        await call()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds) * 1000


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
