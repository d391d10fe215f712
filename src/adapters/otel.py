"""OpenTelemetry spans, named and attributed by the GenAI conventions. They hold no content."""

from collections.abc import Generator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from opentelemetry import trace

from ..application.ports.tracer import SpanKind
from ..domain.errors import RunInterruptedError

_OPERATIONS = {
    "run": "invoke_agent",
    "model": "chat",
    "tool": "execute_tool",
    "evaluation": "evaluate",
}
_SUBJECTS = {"run": "agent_name", "model": "model", "tool": "tool", "evaluation": "judge"}
_ATTRIBUTES = {
    "agent_id": "gen_ai.agent.id",
    "agent_name": "gen_ai.agent.name",
    "thread_id": "gen_ai.conversation.id",
    "provider": "gen_ai.provider.name",
    "model": "gen_ai.request.model",
    "finish_reasons": "gen_ai.response.finish_reasons",
    "input_tokens": "gen_ai.usage.input_tokens",
    "cached_tokens": "gen_ai.usage.cache_read.input_tokens",
    "cache_write_tokens": "gen_ai.usage.cache_creation.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "reasoning_tokens": "gen_ai.usage.reasoning.output_tokens",
    "tool": "gen_ai.tool.name",
    "call_id": "gen_ai.tool.call.id",
    "judge": "gen_ai.evaluation.name",
    "decision": "gen_ai.evaluation.score.label",
    "error": "error.type",
}


class OpenTelemetryTracer:
    """Without a `provider` it uses the global one, from whenever the host sets that."""

    def __init__(self, provider: trace.TracerProvider | None = None) -> None:
        self._provider = provider
        self._tracer = trace.get_tracer("goalloop", tracer_provider=provider)

    def span(self, kind: SpanKind, **facts: Any) -> AbstractContextManager[dict[str, Any]]:
        if isinstance(self._provider or trace.get_tracer_provider(), trace.ProxyTracerProvider):
            return nullcontext(facts)
        return self._span(kind, facts)

    @contextmanager
    def _span(self, kind: SpanKind, facts: dict[str, Any]) -> Generator[dict[str, Any]]:
        # An exception's message may quote a prompt, so only its type is recorded.
        with self._tracer.start_as_current_span(
            f"{_OPERATIONS[kind]} {facts[_SUBJECTS[kind]]}",
            kind=trace.SpanKind.CLIENT if kind == "model" else trace.SpanKind.INTERNAL,
            attributes={"gen_ai.operation.name": _OPERATIONS[kind], **_attributes(facts)},
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield facts
            except Exception as error:
                if not isinstance(error, RunInterruptedError):  # a limit or a pause is no fault
                    facts["error"] = type(error).__name__
                raise
            finally:
                span.set_attributes(_attributes(facts))
                if facts.get("error"):
                    span.set_status(trace.StatusCode.ERROR)


def _attributes(facts: dict[str, Any]) -> dict[str, Any]:
    known = ((name, value) for name, value in facts.items() if value is not None)
    return {_ATTRIBUTES.get(name, f"goalloop.{name}"): value for name, value in known}
