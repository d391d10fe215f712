"""A LangGraph graph with a `messages` key. Its own checkpointer keeps its history."""

from contextlib import closing
from typing import Any, Literal, NamedTuple

from ...application.ports.executor import NeedsApproval, Turn, reports_usage
from ...application.tools import as_text
from ...domain.calls import UNKNOWN_OUTCOME
from ...domain.errors import InvalidInputError, describe
from ...domain.events import ToolCall
from ...domain.usage import Usage
from ..extras import needs_extra
from .common import NOT_RUN, RunningTools, or_estimate

with needs_extra("langgraph"):
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, convert_to_messages
    from langchain_core.runnables import RunnableConfig
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.pregel import Pregel
    from langgraph.types import Command, Interrupt, StateSnapshot

    from .langchain import Reporter


class _Mark(NamedTuple):
    """The executor's state. `checkpoint` is the one from before an attempt that is `starting`.

    `tool_error` is what a tool raised, if that stopped the graph.
    """

    stage: Literal["starting", "running", "asking", "estimated"] = "starting"
    calls_models: bool = False
    checkpoint: str | None = None
    tool_error: str | None = None


@reports_usage
class LangGraphExecutor:
    """The graph runs under our `thread_id`, with the request context as its `context`."""

    def __init__(self, graph: Pregel[Any, Any, Any, Any]) -> None:
        if not (isinstance(graph, Pregel) and graph.checkpointer and "messages" in graph.channels):
            raise InvalidInputError(
                "LangGraphExecutor needs a graph that has `messages` in its state "
                "and was compiled with a checkpointer."
            )
        self._graph = graph

    async def __call__(self, turn: Turn) -> str | NeedsApproval:
        graph, mark = self._graph, _Mark(**turn.state or {})
        config = RunnableConfig(configurable={"thread_id": turn.thread_id or "scratch"})
        if turn.thread_id is None:
            graph = graph.copy({"checkpointer": InMemorySaver()})
            given: Any = {"messages": [HumanMessage(await turn.briefing())]}
        else:
            given = await _input(turn, mark, await graph.aget_state(config))
        with closing(RunningTools(turn)) as running:
            reporter = Reporter(turn, running, state=_Mark("running", True)._asdict())
            reporting = config | RunnableConfig(callbacks=[reporter])
            try:
                await graph.ainvoke(
                    given, reporting, context=turn.request_context, durability="sync"
                )
            except Exception as error:
                if error in reporter.tool_errors:
                    raised = _Mark(
                        "running",
                        mark.calls_models or reporter.saw_a_model,
                        tool_error=describe(error),
                    )
                    await turn.save(state=raised._asdict())
                raise
        after = await graph.aget_state(config)
        calls_models = mark.calls_models or reporter.saw_a_model
        await turn.save(
            state=_Mark("asking" if after.interrupts else "running", calls_models)._asdict()
        )
        if after.interrupts:
            return NeedsApproval([call for each in after.interrupts for call in _calls(each)])
        if after.next:
            raise InvalidInputError(
                f"The graph stopped before {after.next[0]!r}. To ask for approval, use interrupt()."
            )
        *earlier, last = convert_to_messages(after.values["messages"])
        if not (calls_models or (turn.checkpointed and mark.stage == "estimated")):
            # Its nodes may call a provider's SDK themselves, and no limit would ever bind.
            usage = or_estimate(Usage(), earlier, last.content)
            await turn.save(state=_Mark("estimated", False)._asdict(), usage=usage)
        said = "" if isinstance(last, HumanMessage) else str(last.text)
        structured = after.values.get("structured_response")
        return as_text(said if said and isinstance(last, AIMessage) else structured or said)


async def _input(turn: Turn, mark: _Mark, now: StateSnapshot) -> Any:
    checkpoint = now.config["configurable"].get("checkpoint_id")
    begun = (mark.stage, mark.checkpoint) != ("starting", checkpoint)
    if begun and not checkpoint:
        raise InvalidInputError(
            f"The graph's checkpointer has lost thread {turn.thread_id!r}, and starting again "
            "would repeat its tools. Use a checkpointer that outlasts the process."
        )
    if not (begun and turn.checkpointed):
        await turn.save(state=_Mark("starting", mark.calls_models, checkpoint)._asdict())
        why = NOT_RUN if now.interrupts else UNKNOWN_OUTCOME
        return {"messages": [*_results(now, why), HumanMessage(turn.prompt)]}
    if mark.tool_error:  # to run its node again would repeat the call, and fail in the same way
        why = f"A tool in this step failed, and may have had its effect: {mark.tool_error}"
        results = _results(now, why)
        return {"messages": results} if any(each.content == why for each in results) else None
    if mark.stage != "asking":
        return None
    # Answers are given once: LangGraph would pass a repeated one to the node's next question.
    await turn.save(state=_Mark("running", mark.calls_models)._asdict())
    answers = {
        each.id: _answer(each, turn)
        for each in now.interrupts
        if all(call.call_id in turn.approvals for call in _calls(each))
    }
    return Command(resume=answers) if answers else None


def _results(now: StateSnapshot, why: str) -> list[ToolMessage]:
    """New input drops a step that was broken off, and providers refuse a call with no result."""
    results: dict[str | None, ToolMessage] = {}
    messages = convert_to_messages(now.values.get("messages", []) if now.tasks else [])
    for message in reversed(messages):
        if isinstance(message, ToolMessage):
            results[message.tool_call_id] = message
        elif isinstance(message, AIMessage):
            ids = [call["id"] for call in message.tool_calls]
            return [
                results.get(id) or ToolMessage(why, tool_call_id=id, status="error") for id in ids
            ]
    return []


def _calls(interrupt: Interrupt) -> list[ToolCall]:
    match interrupt.value:
        case {"action_requests": actions}:  # LangChain's HumanInTheLoopMiddleware
            pass
        case {"type": "tool_approval"} as action:  # the same, in its per-call mode
            actions = [action]
        case value:
            actions = [{"name": "interrupt", "args": {"value": value}}]
    return [
        ToolCall(call_id=f"{interrupt.id}:{n}", name=each["name"], arguments=as_text(each["args"]))
        for n, each in enumerate(actions)
    ]


def _answer(interrupt: Interrupt, turn: Turn) -> object:
    approved = [turn.approvals[call.call_id] for call in _calls(interrupt)]
    decisions = [{"type": "approve" if each else "reject"} for each in approved]
    match interrupt.value:
        case {"action_requests": _}:
            return {"decisions": decisions}
        case {"type": "tool_approval"}:
            return decisions[0]
    return approved[0]
