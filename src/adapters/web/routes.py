"""The routes. Each ends in a word of its own, so a thread's id may hold anything, slashes too."""

from typing import Annotated, Any

from fastapi import APIRouter, Header, HTTPException, Query
from sse_starlette import EventSourceResponse

from ...agent import Agent
from ...application.objectives import MAX_PAGE
from ...application.projections import ObjectivePage, ObjectiveView
from ...domain.case import Case
from ...domain.events import Status
from .bodies import HistoryPage, NewMessage, NewObjective, NewRun, OptionChanges, StreamEvent
from .call import ExistingThread, ThisCall, ThreadId, Writer
from .problems import MEDIA_TYPE, Problem, ProblemRoute
from .streams import event_stream

THREAD = "/threads/{thread_id:path}"
GRACE_SECONDS = 25
"""What a tool in progress gets when the app stops, before its run is handed over to workers."""

PageSize = Annotated[int, Query(ge=1, le=MAX_PAGE)]
Version = Annotated[int, Query(ge=0, le=2**53)]

_PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "description": "The request was refused.",
        "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema(mode="serialization")}},
    }
}
_EVENTS: dict[int | str, dict[str, Any]] = {
    200: {"model": StreamEvent, "content": {"text/event-stream": {"schema": {"type": "object"}}}}
}
controls = APIRouter(route_class=ProblemRoute, responses=_PROBLEMS)
running = APIRouter(route_class=ProblemRoute, responses=_PROBLEMS)


@controls.get("/objectives")
async def list_objectives(
    call: ThisCall, status: Status | None = None, limit: PageSize = 50, cursor: str | None = None
) -> ObjectivePage:
    """The caller's objectives, newest thread first."""
    return await call.goals.list_objectives(status, call.owner, limit, cursor)


@controls.get(f"{THREAD}/objective")
async def get_objective(
    call: ThisCall, thread_id: ExistingThread, version: Version | None = None
) -> ObjectiveView:
    """The objective as it is, or as it was at an earlier version of the thread."""
    if version is None:
        return _found(await call.goals.get_objective(thread_id=thread_id, resource_id=call.owner))
    return _found(await call.audit.objective_at(thread_id, version=version, resource_id=call.owner))


@controls.put(f"{THREAD}/objective")
async def set_objective(
    call: ThisCall, thread_id: ThreadId, body: NewObjective, who: Writer
) -> ObjectiveView:
    """Sets or replaces the objective, with all counters at zero. Starts no run."""
    view = await call.goals.set_objective(
        body.objective, thread_id=thread_id, message=body.message, **who, **call.options(body)
    )
    return _found(view)


@controls.patch(f"{THREAD}/objective")
async def update_objective_options(
    call: ThisCall, thread_id: ExistingThread, body: OptionChanges, who: Writer
) -> ObjectiveView:
    """Changes options. It never changes the status."""
    options = call.options(body)
    return _found(await call.goals.update_objective_options(thread_id=thread_id, **who, **options))


@controls.delete(f"{THREAD}/objective", status_code=204)
async def clear_objective(call: ThisCall, thread_id: ExistingThread, who: Writer) -> None:
    await call.goals.clear_objective(thread_id=thread_id, **who)


@controls.post(f"{THREAD}/objective/pause")
async def pause_objective(call: ThisCall, thread_id: ExistingThread, who: Writer) -> ObjectiveView:
    return _found(await call.goals.pause_objective(thread_id=thread_id, **who))


@controls.post(f"{THREAD}/objective/resume")
async def resume_objective(call: ThisCall, thread_id: ExistingThread, who: Writer) -> ObjectiveView:
    """Answers 409 while a limit still binds."""
    return _found(await call.goals.resume_objective(thread_id=thread_id, **who))


@controls.post(f"{THREAD}/messages", status_code=204)
async def send_message(call: ThisCall, thread_id: ThreadId, body: NewMessage, who: Writer) -> None:
    """Stores a message for the current or next run. It declines calls that await approval."""
    await call.goals.send_message(body.text, thread_id=thread_id, **who)


@controls.post(f"{THREAD}/approvals/{{call_id}}/approve", status_code=204)
async def approve(call: ThisCall, thread_id: ExistingThread, call_id: str, who: Writer) -> None:
    await call.goals.approve(call_id, thread_id=thread_id, **who)


@controls.post(f"{THREAD}/approvals/{{call_id}}/decline", status_code=204)
async def decline(call: ThisCall, thread_id: ExistingThread, call_id: str, who: Writer) -> None:
    await call.goals.decline(call_id, thread_id=thread_id, **who)


@controls.get(f"{THREAD}/history")
async def history(
    call: ThisCall, thread_id: ExistingThread, after: Version = 0, limit: PageSize = 100
) -> HistoryPage:
    """The thread's events past version `after`. Each also has the fields of its type."""
    events = await call.audit.history(
        thread_id, after=after, limit=limit + 1, resource_id=call.owner
    )
    next_after = events[limit - 1].version if len(events) > limit else None
    return HistoryPage(items=events[:limit], next_after=next_after)


@controls.get(f"{THREAD}/evaluations/{{version}}/case")
async def get_case(call: ThisCall, thread_id: ExistingThread, version: int) -> Case:
    """What the judge saw at the evaluation that was stored as `version`."""
    return await call.audit.case(thread_id, version, resource_id=call.owner)


@controls.get(f"{THREAD}/chunks", response_class=EventSourceResponse, responses=_EVENTS)
async def watch(
    call: ThisCall,
    thread_id: ExistingThread,
    after: Version = 0,
    last_event_id: Annotated[int | None, Header(ge=0, le=2**53)] = None,
) -> EventSourceResponse:
    """The stored chunks past `Last-Event-ID`, or else `after`, then new ones, without end."""
    after = after if last_event_id is None else last_event_id
    return event_stream(call.goals.watch(thread_id=thread_id, after=after, resource_id=call.owner))


@running.post(f"{THREAD}/runs", response_class=EventSourceResponse, responses=_EVENTS)
async def start_run(
    call: ThisCall, thread_id: ThreadId, who: Writer, body: NewRun | None = None
) -> EventSourceResponse:
    """Starts a run and streams its chunks. The run goes on if the connection is lost."""
    assert isinstance(call.goals, Agent)
    view = await call.goals.get_objective(thread_id=thread_id, resource_id=call.owner)
    # A paused one too: even a chat turn would make the thread this agent's.
    if view and view.status != "done" and view.agent_id not in (None, call.goals.id):
        raise HTTPException(
            409,
            f"This objective has the checks and limits of agent {view.agent_id!r}. "
            "Run it with that agent, or set a new objective.",
        )
    run = call.goals.stream(
        body.message if body else None,
        thread_id=thread_id,
        request_context=call.caller.request_context,
        grace=GRACE_SECONDS,
        **who,
    )
    return event_stream(await call.runs.start(run))


def _found(view: ObjectiveView | None) -> ObjectiveView:
    if view is None:
        raise HTTPException(404, "The thread has no objective. Set one first.")
    return view
