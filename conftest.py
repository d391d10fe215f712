"""Fixtures for the tests and for the examples in the docs."""

import os
from collections import defaultdict
from contextlib import AsyncExitStack

import pytest
from hypothesis import HealthCheck, settings
from sybil import Sybil

from goalloop import Agent, GoalConfig
from goalloop.testing import ScriptedJudge, ScriptedModel
from tests.support import examples, postgres
from tests.support.server import ModelServer, agreeable

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


pytest_collect_file = Sybil(
    parsers=[examples.page_parser], patterns=["*.md"], fixtures=["agreeable_server"]
).pytest()


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("GOALLOOP_NO_SKIPS") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=True)
def _nothing_leaves_this_machine(monkeypatch, tmp_path):
    for name in ("OPENAI_API_KEY", "GOALLOOP_STORE", "GOALLOOP_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{postgres.free_port()}/v1")
    for name in (
        "PYDANTIC_AI_NO_VERSION_CHECK",
        "PYDANTIC_AI_NO_BANNER",
        "OPENAI_AGENTS_DISABLE_TRACING",
    ):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server(monkeypatch, _nothing_leaves_this_machine):
    """Model names such as openai-chat/NAME reach it too, from child processes as well."""
    server = ModelServer()
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    yield server
    server.close()


@pytest.fixture(scope="session")
def postgres_server_url():
    if url := os.environ.get("GOALLOOP_TEST_POSTGRES"):
        yield url
    elif not postgres.find_binaries():
        pytest.skip("PostgreSQL's initdb was not found, and GOALLOOP_TEST_POSTGRES is not set")
    else:
        with postgres.PostgresServer() as server:
            yield server.url


@pytest.fixture
def postgres_url(postgres_server_url):
    url = postgres.new_database(postgres_server_url)
    yield url
    postgres.drop_database(postgres_server_url, url)


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """An empty store of each durable kind."""
    if request.param == "sqlite":
        return str(tmp_path / "store.db")
    return request.getfixturevalue("postgres_url")


@pytest.fixture
async def opened():
    """Opens an agent, a service or a store until the test ends."""
    async with AsyncExitStack() as stack:
        yield stack.enter_async_context


@pytest.fixture
def new_agent(opened):
    """Lists are scripts for the model and the judge. `goal` holds the rest of the `GoalConfig`."""

    async def new_agent(model=("Finished.",), judge=("done",), *, goal=None, **settings):
        model = ScriptedModel(model) if isinstance(model, list | tuple) else model
        judge = ScriptedJudge(judge) if isinstance(judge, list | tuple) else judge
        settings = {"id": "worker", "store": ":memory:", "stall_after": None} | settings
        config = GoalConfig(judge=judge, **(goal or {}))
        return await opened(Agent(model=model, goal=config, **settings))

    return new_agent


@pytest.fixture
def agreeable_server(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    server.scripts = defaultdict(lambda: [agreeable])
    return server
