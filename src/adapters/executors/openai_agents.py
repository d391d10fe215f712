"""An agent of the OpenAI Agents SDK. Its input items are the executor's state."""

from contextlib import closing
from dataclasses import replace
from typing import Any

from ...application.ports.executor import NeedsApproval, Turn, reports_usage
from ...application.prompts import objective_prompt
from ...application.tools import as_text
from ...domain.calls import UNKNOWN_OUTCOME
from ...domain.case import Evidence
from ...domain.errors import InvalidInputError, ModelError
from ...domain.events import ToolCall
from ...domain.usage import Usage
from ..extras import needs_extra
from .common import NOT_RUN, RunningTools, or_estimate

with needs_extra("openai-agents"):
    from agents import (
        Agent,
        InputGuardrailTripwireTriggered,
        ModelResponse,
        RunConfig,
        RunContextWrapper,
        RunHooks,
        Runner,
        RunState,
        Tool,
        ToolApprovalItem,
        default_tool_error_function,
    )
    from agents.models import get_default_model

_HOSTED = ("code_interpreter_call", "file_search_call", "mcp_call", "web_search_call")
_PAUSED_RUN = "paused_run"
"""While calls wait for approval, the SDK's `RunState` follows the items under this key."""


@reports_usage
class OpenAIAgentsExecutor:
    """The request context is the run's `context`."""

    def __init__(self, agent: Agent[Any], *, run_config: RunConfig | None = None) -> None:
        if not isinstance(agent, Agent):
            raise InvalidInputError(f"Expected an agents.Agent, not {type(agent).__name__}.")
        self._agent = agent
        self._config = run_config or RunConfig()

    async def __call__(self, turn: Turn) -> str | NeedsApproval:
        items = turn.state or []
        paused = items.pop()[_PAUSED_RUN] if items and _PAUSED_RUN in items[-1] else None
        if not turn.checkpointed:
            items.append({"role": "user", "content": _prompt(turn, items)})
        given = await self._answered(paused, turn) if paused and turn.checkpointed else list(items)
        try:
            with closing(RunningTools(turn)) as running:
                reporter = _Reporter(turn, running, items, self._config)
                result = await Runner.run(
                    self._agent,
                    given,
                    context=turn.request_context,
                    hooks=reporter,
                    max_turns=None,
                    run_config=reporter.config,
                )
        except InputGuardrailTripwireTriggered as tripped:
            # Left in the history, the input would trip it at every later attempt.
            if (before := _before_last_input(reporter.items)) is None:
                raise
            await turn.save(state=before)
            return f"The guardrail {tripped.guardrail_result.guardrail.get_name()!r} refused this."
        if result.interruptions:
            paused = _without_context(result.to_state().to_json(context_serializer=lambda _: {}))
            await turn.save(state=[*reporter.items, {_PAUSED_RUN: paused}])
            return NeedsApproval([_as_call(each) for each in result.interruptions])
        await turn.save(state=result.to_input_list(mode="normalized"))
        if result.checkpoint_reason:
            raise ModelError(f"The model stopped before its answer: {result.checkpoint_reason}.")
        return as_text(result.final_output)

    async def _answered(self, paused: dict[str, Any], turn: Turn) -> RunState[Any]:
        context = RunContextWrapper(turn.request_context)
        state = await RunState.from_json(self._agent, paused, context_override=context)
        for each in state.get_interruptions():
            match turn.approvals.get(_as_call(each).call_id):
                case True:
                    state.approve(each)
                case False:
                    state.reject(each)
        return state


class _Reporter(RunHooks[Any]):
    """`items` can always be sent again: each call has an output, which says how far it got."""

    def __init__(
        self, turn: Turn, running: RunningTools, items: list[Any], config: RunConfig
    ) -> None:
        self.items = items
        self._turn = turn
        self._running = running
        self._filter = config.call_model_input_filter
        self.config = config
        if self._filter:
            self.config = replace(config, call_model_input_filter=self._before_filter)
        self._unfiltered: list[Any] = []

    async def on_llm_start(
        self, context: Any, agent: Agent[Any], system_prompt: str | None, input_items: list[Any]
    ) -> None:
        self._running.close()
        self.items = self._unfiltered or list(input_items)
        await self._turn.report(state=self.items, model=self._model_name(agent))

    async def on_llm_end(self, context: Any, agent: Agent[Any], response: ModelResponse) -> None:
        reply: list[Any] = response.to_input_items()
        reported = Usage(
            input_tokens=response.usage.input_tokens,
            cached_tokens=response.usage.input_tokens_details.cached_tokens or 0,
            output_tokens=response.usage.output_tokens,
        )
        usage = or_estimate(reported, self.items, reply)
        calls = [each["call_id"] for each in reply if each.get("type") == "function_call"]
        self.items += [*reply, *(_output(call_id, NOT_RUN) for call_id in calls)]
        hosted = [_hosted_call(each) for each in reply if each.get("type") in _HOSTED]
        await self._turn.save(usage=usage, model=self._model_name(agent), tool_calls=hosted)

    async def on_tool_start(self, context: Any, agent: Agent[Any], tool: Tool) -> None:
        self._running.start(id(context))
        self._set_output(context, UNKNOWN_OUTCOME)
        await self._turn.save(state=list(self.items))

    async def on_tool_end(
        self, context: Any, agent: Agent[Any], tool: Tool, result: object
    ) -> None:
        arguments = getattr(context, "tool_arguments", "{}")
        text = as_text(result)
        failed = text == default_tool_error_function(context, Exception())
        call = Evidence(name=tool.name, arguments=arguments, result=text, failed=failed)
        self._set_output(context, call.result)
        await self._turn.save(state=list(self.items), tool_calls=[call])
        self._running.end(id(context))

    def _before_filter(self, data: Any) -> Any:
        """A filter shapes one request. The history is what it was given."""
        assert self._filter
        self._unfiltered = list(data.model_data.input)
        return self._filter(data)

    def _set_output(self, context: Any, text: str) -> None:
        call_id = getattr(context, "tool_call_id", None)
        for index, item in reversed(list(enumerate(self.items))):
            if item.get("type") == "function_call_output" and item["call_id"] == call_id:
                self.items[index] = _output(item["call_id"], text)
                return

    def _model_name(self, agent: Agent[Any]) -> str:
        model = self.config.model or agent.model or get_default_model()
        return model if isinstance(model, str) else str(getattr(model, "model", "unknown"))


def _prompt(turn: Turn, items: list[Any]) -> str:
    """The objective is said again if the history has lost it, as with a refused input."""
    objective = objective_prompt(turn.objective) if turn.objective else ""
    if objective in turn.prompt or any(objective in str(item.get("content")) for item in items):
        return turn.prompt
    return f"{objective}\n\n{turn.prompt}"


def _before_last_input(items: list[Any]) -> list[Any] | None:
    """`None` once a tool has been called for it: an agent that forgot that would call it again."""
    for index, item in reversed(list(enumerate(items))):
        if item.get("role") == "user":
            return items[:index]
        if item.get("type", "").endswith("_call"):
            break
    return None


def _hosted_call(item: dict[str, Any]) -> Evidence:
    """A tool that the provider ran itself."""
    given = next(filter(None, map(item.get, ("arguments", "action", "code", "queries"))), "{}")
    got = next(filter(None, map(item.get, ("error", "output", "outputs", "results", "status"))), "")
    return Evidence(
        name=item.get("name") or item["type"].removesuffix("_call"),
        arguments=as_text(given),
        result=as_text(got),
        failed=bool(item.get("error")) or item.get("status") == "failed",
    )


def _output(call_id: str, text: str) -> dict[str, str]:
    return {"type": "function_call_output", "call_id": call_id, "output": text}


def _as_call(item: ToolApprovalItem) -> ToolCall:
    return ToolCall(
        call_id=item.call_id or "", name=item.name or "unknown", arguments=item.arguments or "{}"
    )


def _without_context(value: Any) -> Any:
    """The SDK writes a context that is a mapping into its state, and into each nested run's."""
    if isinstance(value, list):
        return [_without_context(each) for each in value]
    if not isinstance(value, dict):
        return value
    kept = value | {"context": {}} if "context_meta" in value else value
    return {key: _without_context(each) for key, each in kept.items()}
