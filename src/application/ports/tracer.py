from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, Protocol, runtime_checkable

SpanKind = Literal["run", "model", "tool", "evaluation"]


@runtime_checkable
class Tracer(Protocol):
    def span(self, kind: SpanKind, **facts: Any) -> AbstractContextManager[dict[str, Any]]:
        """Gives the facts back, for the traced code to add to. They hold no message content."""


class NoTracer:
    def span(self, kind: SpanKind, **facts: Any) -> AbstractContextManager[dict[str, Any]]:
        return nullcontext(facts)
