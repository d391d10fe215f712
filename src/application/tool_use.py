"""Runs a tool call whose start is stored, and stores its result."""

import asyncio
import json
from dataclasses import replace

from ..domain.calls import UNKNOWN_OUTCOME, OpenCall
from ..domain.events import Event, NotesSaved
from .blueprint import Blueprint
from .live_run import LiveRun
from .tools import ToolContext


async def update_working_memory(notes: str) -> str:
    """Replace your notes. They stay in view after older parts of the conversation are dropped."""
    return "Saved."


async def use_tool(agent: Blueprint, run: LiveRun, context: ToolContext, started: OpenCall) -> None:
    call = started.call
    with run.tracer.span("tool", tool=call.name, call_id=call.call_id) as facts:
        try:
            result, failed = await agent.tools.invoke(call, replace(context, call_id=call.call_id))
        except asyncio.CancelledError:
            if run.tasks.winding_down:
                raise
            result, failed = UNKNOWN_OUTCOME, True  # the tool has cancelled its own task
        facts.update(error="tool_error" if failed else None)
    events: list[Event] = [started.returned(result, failed=failed)]
    if agent.working_memory and call.name == update_working_memory.__name__ and not failed:
        events.append(NotesSaved(text=json.loads(call.arguments)["notes"]))
    await run.record(*events)
