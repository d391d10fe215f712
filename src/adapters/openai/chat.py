"""Chat Completions, with the liberties that compatible servers take."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from ...application.ports.model import Message, Reply, Request
from ...domain.errors import ModelError
from ...domain.events import ToolCall
from ...domain.text import clean, size
from ...domain.usage import Usage
from .base import OpenAIModel, usage_of
from .failures import failure
from .thinking import Answer

_TOO_LONG = ("length", "model_length", "max_tokens", "model_context_window_exceeded")
_BROKEN_OFF = ("abort", "cancelled", "insufficient_system_resource", "network_error")


class OpenAIChat(OpenAIModel):
    _path = "/chat/completions"
    _items_field = b"messages"

    def _body(self, request: Request, stream: bool) -> dict[str, Any]:
        body: dict[str, Any] = {"model": self.name}
        if stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        if request.tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
        if request.schema:
            schema = {"name": "verdict", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body

    def _items(self, message: Message) -> Iterator[dict[str, Any]]:
        wire: dict[str, Any] = {"role": message.role, "content": message.content}
        if message.call_id:
            wire["tool_call_id"] = message.call_id
        if message.calls:
            wire["tool_calls"] = [_call(call) for call in message.calls]
        yield wire | (self._echo_of(message) or {})

    def _reader(self, on_text: Callable[[str], None]) -> _Reader:
        return _Reader(on_text, self._origin)


def _call(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": call.arguments}
    wire = {"id": call.call_id, "type": "function", "function": function}
    return wire | {"extra_content": call.echo} if call.echo else wire


class _Reader:
    """Folds a stream's chunks. A whole reply reads as a stream of one."""

    def __init__(self, on_text: Callable[[str], None], origin: str) -> None:
        self._origin = origin
        self._answer = Answer(on_text)
        self._calls: list[dict[str, Any]] = []
        self._reasoning: list[str] = []
        self._details: list[dict[str, Any]] = []
        self._finish: str | None = None
        self._refused = self._has_choice = False
        self.usage: Usage | None = None
        self.written = 0

    def add(self, chunk: dict[str, Any]) -> bool:
        if usage := chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage"):
            self._add_usage(usage)
        if chunk.get("error") or chunk.get("object") == "error":
            raise failure(chunk)
        for choice in (chunk.get("choices") or ())[:1]:
            if usage := choice.get("usage"):
                self._add_usage(usage)
            if choice.get("error") or choice.get("finish_reason") == "error":
                raise failure(choice)
            self._has_choice = True
            self._finish = (choice.get("finish_reason") or "").lower() or self._finish
            self._add_delta(choice.get("delta") or choice.get("message") or {})
        return False  # usage may follow the last choice

    def reply(self, marked_whole: bool) -> Reply:
        if not (self._finish or marked_whole) or self._finish in _BROKEN_OFF:
            raise ModelError("Its stream ended before the reply did.", "outage", billed=True)
        if not self._has_choice:
            raise ModelError("Its reply holds no choices. Check the base URL.")
        if (self._finish or "").startswith("content_filter"):
            raise ModelError("The provider's content filter stopped the reply.", billed=True)
        calls = [
            ToolCall(
                name=call["name"],
                arguments="".join(call["arguments"]) or "{}",
                provider_id=call["id"],
                echo=call.get("echo"),
            )
            for call in self._calls
        ]
        echo = {"reasoning_content": "".join(self._reasoning), "reasoning_details": self._details}
        echo = {name: value for name, value in echo.items() if value and calls}
        text = clean(self._answer.finish())
        cut_off = self._finish in _TOO_LONG or self._answer.still_thinking
        return Reply(
            text=text,
            calls=calls,
            usage=self.usage,
            finish="cut_off" if cut_off else "refusal" if self._refused else "stop",
            echo={self._origin: echo} if echo else None,  # type: ignore[dict-item]
        )

    def _add_usage(self, reported: Any) -> None:
        self.usage = usage_of(reported, "prompt_tokens", "completion_tokens") or self.usage

    def _add_delta(self, delta: dict[str, Any]) -> None:
        content = delta.get("content")
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        thought = delta.get("reasoning_content") or delta.get("reasoning") or ""
        self.written += size(f"{content or ''}{delta.get('refusal') or ''}{thought}")
        if content:
            self._answer.add(content)
        if refusal := delta.get("refusal"):
            self._refused = True
            self._answer.add(refusal)
        if reasoning := delta.get("reasoning_content"):
            self._reasoning.append(reasoning)
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        for part in delta.get("tool_calls") or ():
            self._add_call(part)

    def _add_detail(self, detail: dict[str, Any]) -> None:
        last = self._details[-1] if self._details else {}
        same_block = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if not same_block or "data" in detail:
            self._details.append(detail)
            return
        for key, value in detail.items():
            if value:
                last[key] = (last.get(key) or "") + value if key in ("text", "summary") else value

    def _add_call(self, part: dict[str, Any]) -> None:
        function = part.get("function") or {}
        name, index, id = function.get("name"), part.get("index"), part.get("id") or None
        earlier = [call for call in self._calls if index is None or call["index"] == index]
        call = next((each for each in reversed(earlier) if id in (None, each["id"])), None)
        call = call or (earlier[-1] if earlier and not name else None)
        if call is None or (name and call["name"] and _is_whole(call)):
            call = {"index": index, "id": id, "name": "", "arguments": []}
            self._calls.append(call)
        call["name"] = name or call["name"]
        call["echo"] = part.get("extra_content") or call.get("echo")
        if (arguments := function.get("arguments")) is not None:
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            call["arguments"].append(text)
            self.written += size(text)


def _is_whole(call: dict[str, Any]) -> bool:
    """Where a server gives no index, or the same one, a name after a whole call starts the next."""
    arguments = "".join(call["arguments"])
    if not arguments.rstrip().endswith("}"):
        return not arguments and call["index"] is None
    try:
        json.loads(arguments)
    except ValueError:
        return False
    return True
