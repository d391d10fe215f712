"""A Pydantic AI agent. Its message history is the executor's state."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from ...application.ports.executor import NeedsApproval, Turn, reports_usage
from ...application.tools import as_text
from ...domain.calls import UNKNOWN_OUTCOME
from ...domain.case import Evidence
from ...domain.errors import InvalidInputError, describe
from ...domain.events import ToolCall
from ...domain.usage import Usage
from ..extras import needs_extra
from .common import NOT_RUN, or_estimate

with needs_extra("pydantic-ai"):
    from pydantic_ai import (
        ApprovalRequired,
        CallDeferred,
        DeferredToolRequests,
        DeferredToolResults,
        RunContext,
        UsageLimits,
    )
    from pydantic_ai.agent import AbstractAgent
    from pydantic_ai.capabilities import (
        AbstractCapability,
        WrapOutputProcessHandler,
        WrapToolExecuteHandler,
    )
    from pydantic_ai.messages import (
        BaseToolCallPart,
        BaseToolReturnPart,
        ModelMessage,
        ModelMessagesTypeAdapter,
        ModelRequest,
        ModelResponse,
        ToolCallPart,
        ToolReturn,
        ToolReturnPart,
    )
    from pydantic_ai.models import ModelRequestContext
    from pydantic_ai.output import OutputContext

_ANSWERED = "The function returned, and its result is the answer."
"""An output function may only pass on the model's claim, which must not count as evidence."""


@reports_usage
class PydanticAIExecutor:
    """`settings` go to `agent.run`. Unless they name `deps`, the request context is the deps."""

    def __init__(self, agent: AbstractAgent[Any, Any], **settings: Any) -> None:
        if not isinstance(agent, AbstractAgent):
            raise InvalidInputError(f"Expected a Pydantic AI agent, not {type(agent).__name__}.")
        self._agent = agent
        self._capabilities = settings.pop("capabilities", ())
        self._settings = {"usage_limits": UsageLimits(request_limit=None)} | settings

    async def __call__(self, turn: Turn) -> str | NeedsApproval:
        history = ModelMessagesTypeAdapter.validate_python(turn.state or [])
        unanswered = _calls_without_result(history)
        approvals: dict[str, Any] = {
            id: turn.approvals[id] for id in unanswered if id in turn.approvals
        }
        if abandoned := [call for id, call in unanswered.items() if id not in approvals]:
            history.append(ModelRequest([_failure(call, NOT_RUN) for call in abandoned]))
        settings: dict[str, Any] = {"deps": turn.request_context} | self._settings
        try:
            result = await self._agent.run(
                None if turn.checkpointed else turn.prompt,
                message_history=history,
                deferred_tool_results=DeferredToolResults(approvals=approvals)
                if approvals
                else None,
                capabilities=[*self._capabilities, _Reporter(turn)],
                **settings,
            )
        except _AwaitsApproval as waiting:
            return NeedsApproval(waiting.calls)
        await turn.save(state=_as_json(result.all_messages()))
        return as_text(result.output)


class _AwaitsApproval(Exception):
    """Ends the run, so that the agent needs no `DeferredToolRequests` among its output types."""

    def __init__(self, calls: list[ToolCall]) -> None:
        self.calls = calls


class _Reporter(AbstractCapability[Any]):
    """Pydantic AI adds results to its history once all of a reply's calls have finished.

    Until then they are kept in `_results`, where a call in progress has an unknown outcome.
    """

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._results: dict[str, ToolReturnPart] = {}

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        self._results.clear()
        await self._turn.report(state=self._state(ctx), model=_model_name(request_context))
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        reported = Usage(
            input_tokens=response.usage.input_tokens,
            cached_tokens=response.usage.cache_read_tokens,
            cache_write_tokens=response.usage.cache_write_tokens,
            output_tokens=response.usage.output_tokens,
        )
        usage = or_estimate(reported, request_context.messages, response.parts)
        hosted = [_evidence(call, result) for call, result in response.native_tool_calls]
        await self._turn.save(usage=usage, model=_model_name(request_context), tool_calls=hosted)
        return response

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
        **_: Any,
    ) -> Any:
        return await self._execute(ctx, call, partial(handler, args), _shown)

    async def wrap_output_process(
        self,
        ctx: RunContext[Any],
        *,
        output_context: OutputContext,
        output: Any,
        handler: WrapOutputProcessHandler,
    ) -> Any:
        if output_context.has_function and output_context.tool_call:
            run = partial(handler, output)
            return await self._execute(ctx, output_context.tool_call, run, lambda _: _ANSWERED)
        return await handler(output)

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> None:
        if requests.calls:
            raise InvalidInputError(
                f"Nothing here can run the external tool {requests.calls[0].tool_name!r}. "
                "Give the agent a HandleDeferredToolCalls capability for it."
            )
        await self._turn.save(state=self._state(ctx))
        raise _AwaitsApproval(
            [
                ToolCall(call_id=c.tool_call_id, name=c.tool_name, arguments=c.args_as_json_str())
                for c in requests.approvals
            ]
        )

    async def _execute(
        self,
        ctx: RunContext[Any],
        call: ToolCallPart,
        run: Callable[[], Awaitable[Any]],
        shown: Callable[[Any], Any],
    ) -> Any:
        with self._turn.uninterrupted():
            self._results[call.tool_call_id] = _failure(call, UNKNOWN_OUTCOME)
            await self._turn.save(state=self._state(ctx))
            try:
                result = await run()
            except ApprovalRequired, CallDeferred:
                del self._results[call.tool_call_id]
                raise
            except Exception as error:
                await self._finish(ctx, call, _failure(call, describe(error)))
                raise
            value = shown(result)
            await self._finish(ctx, call, ToolReturnPart(call.tool_name, value, call.tool_call_id))
            return result

    async def _finish(self, ctx: RunContext[Any], call: ToolCallPart, part: ToolReturnPart) -> None:
        self._results[call.tool_call_id] = part
        await self._turn.save(state=self._state(ctx), tool_calls=[_evidence(call, part)])

    def _state(self, ctx: RunContext[Any]) -> Any:
        return _as_json([*ctx.messages, *(ModelRequest([part]) for part in self._results.values())])


def _calls_without_result(history: list[ModelMessage]) -> dict[str, ToolCallPart]:
    answered: set[str] = set()
    for message in reversed(history):
        if isinstance(message, ModelResponse):
            return {c.tool_call_id: c for c in message.tool_calls if c.tool_call_id not in answered}
        answered |= {p.tool_call_id for p in message.parts if isinstance(p, ToolReturnPart)}
    return {}


def _shown(result: Any) -> Any:
    """The model reads a `ToolReturn`'s content as well as its value."""
    if not isinstance(result, ToolReturn):
        return result
    content = [result.content] if isinstance(result.content, str) else result.content or ()
    texts = [each for each in content if isinstance(each, str)]
    return [result.return_value, *texts] if texts else result.return_value


def _evidence(call: BaseToolCallPart, result: BaseToolReturnPart) -> Evidence:
    return Evidence(
        name=call.tool_name,
        arguments=call.args_as_json_str(),
        result=result.model_response_str(wrap_if_error=False),
        failed=result.outcome == "failed",
    )


def _failure(call: ToolCallPart, why: str) -> ToolReturnPart:
    return ToolReturnPart(call.tool_name, why, call.tool_call_id, outcome="failed")


def _model_name(request_context: ModelRequestContext) -> str:
    return request_context.model.model_name


def _as_json(messages: list[ModelMessage]) -> Any:
    return ModelMessagesTypeAdapter.dump_python(messages, mode="json")
