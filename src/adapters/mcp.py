"""The tools of an MCP server, through the official SDK."""

import math
import os
import re
import shlex
from collections.abc import AsyncGenerator, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from ..application.tools import Tool
from ..domain.errors import GoalLoopError, InvalidInputError, describe
from .extras import needs_extra
from .process import Folder, valid_argv

with needs_extra("mcp"):
    from mcp import Client, StdioServerParameters, types

_TIME_TO_ANSWER = 60


@asynccontextmanager
async def mcp_tools(
    server: Sequence[str | os.PathLike[str]] | str | Client,
    *,
    cwd: Folder = None,
    env: Mapping[str, str] | None = None,
    prefix: str = "",
    only: Collection[str] | None = None,
    requires_approval: Collection[str] | bool = False,
    idempotent: Collection[str] | bool = False,
    timeout: float = 600,
) -> AsyncGenerator[list[Tool]]:
    """Connects to a command, a URL or through an unopened `Client`, until the block ends.

    `only`, `requires_approval` and `idempotent` take the server's own names. Its hints about its
    tools are not trusted: a wrong one would repeat a call after a crash.
    """
    client = _client(server, cwd, env)
    connection = AsyncExitStack()
    try:
        try:
            offered = await _list_tools(await connection.enter_async_context(client))
        except Exception as error:
            raise GoalLoopError(
                f"Cannot use the MCP server{_named(server)}: {_why(error)}"
            ) from error
        chosen = _choose("only", True if only is None else only, offered)
        gated = _choose("requires_approval", requires_approval, offered)
        repeatable = _choose("idempotent", idempotent, offered)
        yield [
            Tool(
                _Call(client, name),
                name=re.sub(r"[^\w-]", "_", prefix + name, flags=re.ASCII)[:64],
                description=tool.description or tool.title or name,
                parameters={"properties": {}} | tool.input_schema,
                requires_approval=name in gated,
                idempotent=name in repeatable,
                timeout=timeout,
            )
            for name, tool in offered.items()
            if name in chosen
        ]
    finally:
        # Closed without the block's error, which the SDK's task groups would wrap in a group.
        await connection.aclose()


class _Call:
    """The `Tool` around it keeps the time, so the client's own timeout is lifted."""

    def __init__(self, client: Client, name: str) -> None:
        self._client = client
        self._name = name

    async def __call__(self, /, **arguments: Any) -> object:
        result = await self._client.call_tool(self._name, arguments, math.inf)
        text = "\n".join(map(_as_text, result.content))
        if result.is_error:
            raise GoalLoopError(text or "The MCP server gave no reason.")
        return text or result.structured_content or ""


def _client(server: Any, cwd: Folder, env: Mapping[str, str] | None) -> Client:
    if isinstance(server, Client):
        return server
    if not (isinstance(server, str) and server.startswith(("http://", "https://"))):
        command, *args = valid_argv(server)
        folder = None if cwd is None else os.fspath(cwd)
        server = StdioServerParameters(command=command, args=args, cwd=folder, env=dict(env or {}))
    return Client(server, read_timeout_seconds=_TIME_TO_ANSWER)


async def _list_tools(client: Client) -> dict[str, types.Tool]:
    pages = [await client.list_tools()]
    while cursor := pages[-1].next_cursor:
        pages.append(await client.list_tools(cursor=cursor))
    return {tool.name: tool for page in pages for tool in page.tools}


def _choose(option: str, names: Collection[str] | bool, offered: Collection[str]) -> set[str]:
    """A misspelt name is refused, or a tool would run without the approval that was meant."""
    if isinstance(names, bool):
        return set(offered if names else ())
    chosen = {names} if isinstance(names, str) else set(names)
    if unknown := chosen - set(offered):
        raise InvalidInputError(
            f"{option} names {min(unknown)!r}, but the server's tools are: {', '.join(offered)}."
        )
    return chosen


def _as_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink(uri=uri):
            return f"[resource: {uri}]"
    return f"[{block.type} left out: only text is passed on]"


def _named(server: Any) -> str:
    """Arguments and URLs may hold keys, so only a program is named."""
    return "" if isinstance(server, str | Client) else f" {shlex.quote(os.fspath(server[0]))}"


def _why(error: BaseException) -> str:
    return _why(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else describe(error)
