"""Every failure as problem details (RFC 9457), with no handler in the host's app."""

import logging
import math
from collections.abc import Callable, Coroutine, Mapping
from http.client import responses
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.types import Message, Receive

from ...domain import errors
from ...domain.value import Text, Value

logger = logging.getLogger(__name__)

MAX_BODY = 4 * 2**20
MEDIA_TYPE = "application/problem+json"
NO_THREAD = "There is no such thread. Check its id."
EXPECTED = (errors.GoalLoopError, RequestValidationError, HTTPException)


class Problem(Value):
    type: str = "about:blank"
    title: str
    status: int
    detail: Text
    code: str | None = None

    def response(self, headers: Mapping[str, str] | None = None) -> Response:
        return Response(self.model_dump_json(), self.status, headers, MEDIA_TYPE)


def problem(status: int, detail: str, code: str | None = None) -> Problem:
    return Problem(title=responses.get(status, "Error"), status=status, detail=detail, code=code)


def problem_of(error: Exception) -> Problem:
    match error:
        case HTTPException():
            return problem(error.status_code, str(error.detail))
        case RequestValidationError():
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}." for e in error.errors()[:10])
            return problem(422, " ".join(faults), "invalid_input")
        case errors.InvalidInputError():
            return problem(422, str(error), "invalid_input")
        case errors.AccessDeniedError():
            return problem(404, NO_THREAD)
        case errors.BudgetExhaustedError():
            return problem(409, str(error), "budget_exhausted")
        case errors.ThreadBusyError():
            return problem(409, str(error), "thread_busy")
        case errors.ModelError():
            return problem(502, str(error), "model_failed")
    # The rest can name the host's files and servers, so their text stays in the host's log.
    logger.error("A request failed: %s", errors.describe(error))
    if isinstance(error, errors.StoreError):
        return problem(503, "The store is not available. The server's log says why.")
    return problem(500, "The request failed. The server's log says why.")


def response_to(error: Exception) -> Response:
    headers = error.headers if isinstance(error, HTTPException) else None
    if isinstance(error, errors.ThreadBusyError):
        headers = {"Retry-After": str(math.ceil(error.retry_after))}
    return problem_of(error).response(headers)


class ProblemRoute(APIRoute):
    """A route that bounds its body and answers its own errors."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle(request: Request) -> Response:
            try:
                return await handler(Request(request.scope, _bounded(request.receive)))
            except EXPECTED as error:
                return response_to(error)

        return handle


def _bounded(receive: Receive) -> Receive:
    size = 0

    async def counting() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > MAX_BODY:
            raise HTTPException(413, f"The body must have at most {MAX_BODY:,} bytes.")
        return message

    return counting
