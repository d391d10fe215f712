"""`goal_router`: the routes, behind a host's authentication."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request

from ...agent import Agent
from ...bootstrap import Audit, ObjectiveService
from ...domain.errors import InvalidInputError
from . import routes
from .access import Allowance, Client, Operator
from .call import Call
from .streams import DetachedRuns


def goal_router(
    agent: Agent | ObjectiveService,
    *,
    authenticate: Callable[..., Any],
    allow: Allowance | None = None,
) -> APIRouter:
    """A router to include in a FastAPI app. With an `ObjectiveService` it starts no runs.

    `authenticate` is a FastAPI dependency that returns a `Client` or an `Operator`. It refuses a
    request by raising `HTTPException` or returning `None`.
    """
    if not callable(authenticate):
        raise InvalidInputError("authenticate must be a FastAPI dependency that returns a Client.")
    audit, runs, allowance = Audit(agent.journal.store), DetachedRuns(), allow or Allowance()

    async def admit(request: Request, caller: Annotated[object, Depends(authenticate)]) -> None:
        if caller is None:
            raise HTTPException(401, "This request needs authentication.")
        if not isinstance(caller, Client | Operator):
            raise TypeError(f"authenticate must return a Client, not {type(caller).__name__}.")
        request.state.goalloop_call = Call(agent, audit, runs, allowance, caller)

    router = APIRouter(tags=["goals"], dependencies=[Depends(admit)], lifespan=runs.lifespan)
    router.include_router(routes.controls)
    if isinstance(agent, Agent):
        router.include_router(routes.running)
    return router
