"""The local server: the API, the inspector and a worker, on loopback behind a token."""

import asyncio
import os
import socket
from collections.abc import Callable
from functools import partial
from secrets import token_urlsafe
from types import FrameType
from typing import Annotated

import uvicorn
from fastapi import Depends, FastAPI, Request, Response
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

from ...agent import Agent
from ...application.worker import Worker
from ...bootstrap import ObjectiveService
from ...domain.errors import GoalLoopError, InvalidInputError
from ...domain.inputs import valid_count
from .access import Operator
from .guard import Guard
from .inspector import inspector_router
from .pages import failure
from .problems import EXPECTED, problem_of
from .router import goal_router

HOST = "127.0.0.1"


async def serve(
    target: Agent | ObjectiveService,
    *,
    port: int,
    token: str | None,
    announce: Callable[[str], None],
) -> None:
    """Serves until SIGINT, SIGTERM or cancellation, with a worker if `target` is an agent.

    `announce` gets the link once the server listens. Only a fresh token is put in the link.
    """
    secret = token or token_urlsafe(32)
    app = local_app(target, secret)
    with _listen(port) as listener:
        link = f"http://{HOST}:{listener.getsockname()[1]}/{'' if token else f'?token={secret}'}"
        server = _Server(app, partial(announce, link))
        serving = asyncio.create_task(server.serve([listener]))
        working = asyncio.create_task(_work(target, server))
        try:
            await asyncio.shield(serving)
        finally:
            server.should_exit = True
            working.cancel()
            await asyncio.wait([serving, working])
        if not working.cancelled():
            working.result()


def local_app(target: Agent | ObjectiveService, token: str) -> FastAPI:
    if not (token.isascii() and token.isprintable() and " " not in token):
        raise InvalidInputError("The token must be printable ASCII with no spaces.")
    # FastAPI's own documentation pages load their scripts from a CDN.
    app = FastAPI(title="goalloop", openapi_url="/api/openapi.json", docs_url=None, redoc_url=None)
    app.include_router(goal_router(target, authenticate=_operator), prefix="/api")
    app.include_router(inspector_router(target), include_in_schema=False)
    app.mount("/static", StaticFiles(packages=[(__package__, "static")]))
    app.add_middleware(Guard, token=token)
    for kind in EXPECTED:
        app.add_exception_handler(kind, _failed)
    return app


async def _operator(_: Annotated[object, Depends(HTTPBearer(auto_error=False))]) -> Operator:
    """The guard has checked the token. The dependency only puts the scheme in the schema."""
    return Operator(actor="web")


async def _failed(request: Request, error: Exception) -> Response:
    response = failure(request, problem_of(error))
    response.headers.update(getattr(error, "headers", None) or {})
    return response


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((HOST, valid_count("port", port, least=0, most=65535)))
    except OSError as error:
        why = os.strerror(error.errno or 0)
        raise GoalLoopError(f"Cannot listen on port {port}: {why}. Choose another port.") from None
    # asyncio sets this only on sockets of its own making. Without it, a reply stalls for 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


class _Server(uvicorn.Server):
    def __init__(self, app: FastAPI, on_listening: Callable[[], None]) -> None:
        # No access log: the link that signs in holds the token.
        config = uvicorn.Config(
            app, ws="none", log_config=None, access_log=False, timeout_graceful_shutdown=5
        )
        super().__init__(config)
        self._on_listening = on_listening
        self.listening = asyncio.Event()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self.listening.set()
        self._on_listening()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Uvicorn's own raises the signal again, which would kill the worker in mid-handover."""
        self.should_exit = True


async def _work(target: Agent | ObjectiveService, server: _Server) -> None:
    if isinstance(target, Agent):
        await server.listening.wait()  # by then the server has the signals, so the worker does not
        try:
            await Worker(target).run()
        finally:
            server.should_exit = True
