from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, runtime_checkable

from pydantic import JsonValue

from ...domain.events import ToolCall
from ...domain.text import size
from ...domain.usage import Usage

_FRAMING = 40


@dataclass(frozen=True, slots=True)
class Message:
    """A `tool` message answers the call `call_id`. `echo` is the `Reply.echo` of this message.

    A message is sent many times over, so a model may keep its wire form in `memo`.
    """

    role: Literal["system", "user", "assistant", "tool"]
    content: str
    calls: Sequence[ToolCall] = ()
    call_id: str | None = None
    echo: JsonValue = None
    memo: dict[str, bytes] = field(default_factory=dict, init=False, repr=False, compare=False)

    def size(self) -> int:
        calls = sum(_FRAMING + size(call.name) + size(call.arguments) for call in self.calls)
        echo = len(str(self.echo)) // 2 if self.echo else 0
        return _FRAMING + size(self.content) + calls + echo


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    parameters: Mapping[str, Any]

    def size(self) -> int:
        return _FRAMING + size(f"{self.name}{self.description}{self.parameters}")


@dataclass(frozen=True, slots=True)
class Request:
    """`schema` asks for a reply in that JSON schema, where the server can enforce one."""

    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    schema: Mapping[str, Any] | None = None

    def size(self) -> int:
        return sum(each.size() for each in self.messages) + sum(each.size() for each in self.tools)


@dataclass(frozen=True, slots=True)
class Reply:
    """`usage` is `None` if the provider gave none. `echo` comes back in later requests."""

    text: str = ""
    calls: Sequence[ToolCall] = ()
    usage: Usage | None = None
    finish: Literal["stop", "cut_off", "refusal"] = "stop"
    echo: JsonValue = None


@runtime_checkable
class Model(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def address(self) -> str:
        """Where the model is served. With `name`, it tells one model from another."""

    async def complete(self, request: Request, on_text: Callable[[str], None] | None) -> Reply:
        """One call with no retries, raising `ModelError`. It streams to `on_text` if given."""

    def cost(self, usage: Usage) -> float | None:
        """US dollars, or `None` if the price is unknown."""


class ModelNames(Protocol):
    def __call__(self, name: str, request_context: Any, /) -> Any:
        """The `Model` with that name, `None`, or an awaitable of either."""


class Prices(Protocol):
    def __call__(self, model: str, usage: Usage, /) -> float | None:
        """US dollars, or `None` if the price is unknown."""
