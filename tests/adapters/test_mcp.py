"""Against a real server, on stdio and on loopback."""

import asyncio
import socket
import sys
from pathlib import Path

import psutil
import pytest
from mcp import Client
from mcp.server import MCPServer

from goalloop import GoalLoopError, InvalidInputError, ToolContext
from goalloop.adapters.mcp import mcp_tools
from goalloop.testing import ScriptedJudge, ScriptedModel, tool_call
from tests.support.postgres import free_port
from tests.support.waiting import until

SERVER = '''
import os, sys
import anyio
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("library")

@server.tool(name="shelf.add")
def add(title: str) -> str:
    """Add a book."""
    with open("shelf", "a") as shelf:
        shelf.write(title)
    return f"Added {title}."

@server.tool()
def burn() -> str:
    raise ToolError("Not allowed.")

@server.tool()
def cover() -> Image:
    return Image(data=b"pixels", format="png")

@server.tool()
def whoami() -> str:
    return f"{os.getpid()} {os.getenv('OWN_KEY')} {os.getenv('OPENAI_API_KEY')}"

@server.tool()
async def hang() -> str:
    await anyio.sleep_forever()

@server.tool()
def die() -> str:
    os._exit(1)

server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
'''
COMMAND = [sys.executable, "-c", SERVER]


async def use(tools, name, arguments="{}"):
    [tool] = [each for each in tools if each.name == name]
    return await tool.invoke(arguments, ToolContext("t", None, None, "call"))


def in_process():
    def read() -> str:
        return "Read."

    def write() -> str:
        return "Written."

    server = MCPServer("library")
    server.add_tool(read)
    server.add_tool(write)
    return Client(server)


async def test_an_agent_uses_a_servers_tool_once_it_is_approved(new_agent):
    model = ScriptedModel([tool_call("shelf_add", title="Almanac"), "Finished."])
    async with mcp_tools(COMMAND, only=["shelf.add"], requires_approval=["shelf.add"]) as tools:
        agent = await new_agent(model, judge := ScriptedJudge(["done"]), tools=tools)
        await agent.set_objective("Shelve the almanac", thread_id="t")
        [asked] = (await agent.run(thread_id="t")).pending_approvals
        assert not Path("shelf").exists()
        await agent.approve(asked.call_id, thread_id="t")
        assert (await agent.run(thread_id="t")).reason == "done"
    [spec] = model.requests[0].tools
    assert (spec.description, spec.parameters["required"]) == ("Add a book.", ["title"])
    assert [each.result for each in judge.cases[0].evidence] == ["Added Almanac."]
    assert Path("shelf").read_text() == "Almanac"


async def test_whatever_goes_wrong_in_a_call_is_a_result():
    async with mcp_tools(COMMAND, timeout=3) as tools:
        assert await use(tools, "cover") == ("[image left out: only text is passed on]", False)
        for name, why in [("burn", "Not allowed."), ("shelf_add", "title"), ("hang", "Timed out")]:
            result, failed = await use(tools, name)
            assert failed
            assert why in result
        assert (await use(tools, "die")).failed
        assert (await use(tools, "cover")).failed


async def test_the_server_gets_no_key_of_ours_and_ends_with_the_block(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "ours")
    async with mcp_tools(COMMAND, env={"OWN_KEY": "theirs"}) as tools:
        pid, *keys = (await use(tools, "whoami")).result.split()
    assert keys == ["theirs", "None"]
    assert not psutil.pid_exists(int(pid))


async def test_an_error_in_the_block_comes_out_as_it_is():
    with pytest.raises(LookupError):
        async with mcp_tools(COMMAND):
            raise LookupError


async def test_a_server_is_reached_by_its_url():
    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    port = free_port()
    child = await asyncio.create_subprocess_exec(*COMMAND, str(port))
    try:
        await until(listens)
        async with mcp_tools(f"http://127.0.0.1:{port}/mcp") as tools:
            assert await use(tools, "shelf_add", '{"title": "Atlas"}') == ("Added Atlas.", False)
    finally:
        child.kill()
        await child.wait()


async def test_a_ready_client_takes_a_prefix_and_traits_by_name():
    async with mcp_tools(in_process(), prefix="lib_", idempotent=["read"]) as tools:
        traits = {tool.name: tool.traits.idempotent for tool in tools}
        assert traits == {"lib_read": True, "lib_write": False}
        assert await use(tools, "lib_write") == ("Written.", False)


async def test_a_misspelt_name_is_refused():
    with pytest.raises(InvalidInputError, match="names 'wirte', but the server's tools are: read"):
        async with mcp_tools(in_process(), requires_approval=["wirte"]):
            pass


@pytest.mark.parametrize("program", ["no-such-server", "true"])
async def test_a_server_that_does_not_start_is_named(program):
    with pytest.raises(GoalLoopError, match=f"Cannot use the MCP server {program}"):
        async with mcp_tools([program]):
            pass
