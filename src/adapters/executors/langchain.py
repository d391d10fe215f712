"""Reports LangChain's model and tool calls to a turn."""

import asyncio
import threading
from collections.abc import Coroutine, Sequence
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.outputs import LLMResult
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

from ...application.ports.executor import Turn
from ...application.tools import as_text
from ...domain.case import Evidence
from ...domain.errors import describe
from ...domain.usage import Usage
from .common import RunningTools, or_estimate


class Reporter(BaseCallbackHandler):
    """Not async, because LangChain ignores what an async handler raises under a sync node."""

    raise_error = True

    def __init__(self, turn: Turn, running: RunningTools, *, state: object) -> None:
        self.saw_a_model = False
        self.tool_errors: list[BaseException] = []
        self._turn = turn
        self._state = state
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.current_thread()
        self._running = running
        self._models: dict[UUID, tuple[str, object]] = {}
        self._tools: dict[UUID, tuple[str, str]] = {}

    def on_chat_model_start(
        self, serialized: Any, messages: Sequence[object], *, run_id: UUID, **details: Any
    ) -> None:
        model = (details.get("metadata") or {}).get("ls_model_name") or "unknown"
        self._models[run_id] = model, messages
        self.saw_a_model = True
        self._wait_for(self._turn.report(state=self._state, model=model))

    on_llm_start = on_chat_model_start  # type: ignore[assignment]

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        model, sent = self._models.pop(run_id)
        reply = getattr(response.generations[0][0], "message", None)
        counts = getattr(reply, "usage_metadata", None) or {}
        of_input = counts.get("input_token_details", {})
        reported = Usage(
            input_tokens=counts.get("input_tokens", 0),
            cached_tokens=of_input.get("cache_read") or 0,
            cache_write_tokens=of_input.get("cache_creation") or 0,
            output_tokens=counts.get("output_tokens", 0),
        )
        usage = or_estimate(reported, sent, response.generations)
        hosted = _hosted_calls(reply) if reply else []
        self._wait_for(self._turn.save(usage=usage, model=model, tool_calls=hosted))

    def on_tool_start(
        self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **details: Any
    ) -> None:
        inputs = details.get("inputs")
        self._tools[run_id] = serialized["name"], as_text(input_str if inputs is None else inputs)
        self._wait_for(self._start_tool(run_id))

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        if isinstance(output, Command) and isinstance(output.update, dict):
            messages = output.update.get("messages", ())
            output = next((each for each in messages if isinstance(each, ToolMessage)), output)
        result = str(output.text) if isinstance(output, BaseMessage) else as_text(output)
        failed = isinstance(output, ToolMessage) and output.status == "error"
        self._wait_for(self._end_tool(run_id, result, failed))

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self.tool_errors.append(error)
        unfinished = isinstance(error, GraphBubbleUp | asyncio.CancelledError)
        self._wait_for(self._end_tool(run_id, None if unfinished else describe(error), True))

    async def _start_tool(self, run_id: UUID) -> None:
        self._running.start(run_id)

    async def _end_tool(self, run_id: UUID, result: str | None, failed: bool) -> None:
        name, arguments = self._tools.pop(run_id)
        try:
            if result is not None:
                call = Evidence(name=name, arguments=arguments, result=result, failed=failed)
                await self._turn.save(tool_calls=[call])
        finally:
            self._running.end(run_id)

    def _wait_for(self, work: Coroutine[Any, Any, None]) -> None:
        """A blocking call in an async node holds up the event loop, so there it cannot wait."""
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        if threading.current_thread() is not self._loop_thread:
            future.result()


def _hosted_calls(reply: BaseMessage) -> list[Evidence]:
    """Tools that the provider ran itself, such as a web search."""
    blocks = reply.content_blocks
    calls = {each.get("id"): each for each in blocks if each["type"] == "server_tool_call"}
    return [
        Evidence(
            name=call.get("name", "unknown"),
            arguments=as_text(call.get("args", {})),
            result=as_text(each.get("output") or each.get("extras") or each.get("status", "")),
            failed=each.get("status") != "success",
        )
        for each in blocks
        if each["type"] == "server_tool_result" and (call := calls.get(each.get("tool_call_id")))
    ]
