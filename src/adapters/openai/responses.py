"""The Responses API. The provider stores nothing, so its reasoning travels in our requests."""

from collections.abc import Callable, Iterator
from typing import Any

from ...application.ports.model import Message, Reply, Request, ToolSpec
from ...domain.errors import ModelError
from ...domain.events import ToolCall
from ...domain.text import clean, size
from ...domain.usage import Usage
from .base import OpenAIModel, usage_of
from .failures import failure

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class OpenAIResponses(OpenAIModel):
    _path = "/responses"
    _items_field = b"input"

    def _body(self, request: Request, stream: bool) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": self.name,
            "store": False,
            "stream": stream,
            "include": ["reasoning.encrypted_content"],
        }
        if request.tools:
            body["tools"] = [_tool(tool) for tool in request.tools]
        if request.schema:
            form = {"type": "json_schema", "name": "verdict", "strict": True}
            body["text"] = {"format": form | {"schema": request.schema}}
        return body

    def _items(self, message: Message) -> Iterator[dict[str, Any]]:
        if message.role == "tool":
            yield {
                "type": "function_call_output",
                "call_id": message.call_id,
                "output": message.content,
            }
            return
        echo = self._echo_of(message) or {}
        yield from echo.get("reasoning", ())
        if message.content:
            phase = {"phase": echo["phase"]} if echo.get("phase") else {}
            yield {"role": message.role, "content": message.content, **phase}
        for call in message.calls:
            yield {
                "type": "function_call",
                "call_id": call.call_id,
                "name": call.name,
                "arguments": call.arguments,
            }

    def _reader(self, on_text: Callable[[str], None]) -> _Reader:
        return _Reader(on_text, self._origin)


def _tool(tool: ToolSpec) -> dict[str, Any]:
    described = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", **described, "strict": False}


class _Reader:
    def __init__(self, on_text: Callable[[str], None], origin: str) -> None:
        self._on_text = on_text
        self._origin = origin
        self._streamed = False
        self._items: list[dict[str, Any]] = []
        self._response: dict[str, Any] | None = None
        self.usage: Usage | None = None
        self.written = 0

    def add(self, event: dict[str, Any]) -> bool:
        kind = event.get("type")
        if isinstance(delta := event.get("delta"), str):
            self.written += size(delta)
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            self._streamed = True
            self._on_text(event["delta"])
        elif kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in _ENDINGS:
            self._end({"status": kind.removeprefix("response.")} | event["response"])
        elif kind == "error" or event.get("error"):
            raise failure(event)
        elif kind is None:
            self._end(event)
        return kind in _ENDINGS

    def reply(self, marked_whole: bool) -> Reply:
        response = self._finished()
        items = response["output"] or self._items
        messages = [item for item in items if item["type"] == "message"]
        parts = [part for message in messages for part in message["content"]]
        text = clean("\n\n".join(filter(None, map(_text_of, messages))))
        if text and not self._streamed:
            self._on_text(text)
        reasoning = [
            {name: item.get(name) or [] for name in ("type", "id", "summary", "encrypted_content")}
            for item in items
            if item["type"] == "reasoning" and item.get("encrypted_content")
        ]
        calls = [
            ToolCall(
                name=i["name"], arguments=i.get("arguments") or "{}", provider_id=i.get("call_id")
            )
            for i in items
            if i["type"] == "function_call"
        ]
        echo = {"reasoning": reasoning, "phase": messages[-1].get("phase") if messages else None}
        refused = any(part["type"] == "refusal" for part in parts)
        cut_off = response.get("status") == "incomplete"
        return Reply(
            text=text,
            calls=calls,
            usage=self.usage,
            finish="cut_off" if cut_off else "refusal" if refused else "stop",
            echo={self._origin: echo} if any(echo.values()) else None,  # type: ignore[dict-item]
        )

    def _end(self, response: dict[str, Any]) -> None:
        self._response = response
        self.usage = usage_of(response.get("usage"), "input_tokens", "output_tokens")
        if not self.usage:
            self.written = max(self.written, size(str(response.get("output") or self._items)))

    def _finished(self) -> dict[str, Any]:
        if (response := self._response) is None:
            raise ModelError("Its stream ended before the reply did.", "outage", billed=True)
        status = response.get("status")
        if response.get("error") or status == "failed":
            raise failure(response.get("error"))
        if status in ("queued", "in_progress", "cancelled"):
            raise ModelError(f"Its reply is {status}. Background mode is not supported.")
        if (response.get("incomplete_details") or {}).get("reason") == "content_filter":
            raise ModelError("The provider's content filter stopped the reply.", billed=True)
        return response


def _text_of(message: dict[str, Any]) -> str:
    return "".join(part.get("text") or part.get("refusal") or "" for part in message["content"])
