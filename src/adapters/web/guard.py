"""Keeps the local server to its owner: this machine's names, its own origin, and the token."""

from secrets import compare_digest
from urllib.parse import quote, unquote, urlencode

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .pages import failure
from .problems import problem

_LOOPBACK = ("127.0.0.1", "localhost")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = self._intercept(Request(scope)) or self._app
        return await answer(scope, receive, send_with_headers)

    def _intercept(self, request: Request) -> Response | None:
        host, path = request.headers.get("host", ""), request.scope["path"]
        name, _, port = host.partition(":")
        if name.lower() not in _LOOPBACK or (port and not port.isdecimal()):
            return problem(403, "Reach this server as 127.0.0.1 or localhost.").response()
        if request.headers.get("origin") not in (None, f"http://{host}"):
            return problem(403, "Requests from other origins are refused.").response()
        # Cookies ignore ports, so two servers on one machine need a name each.
        cookie = f"goalloop_{port}"
        if path in ("/", "/goal", "/case") and self._is_token(request.query_params.get("token")):
            return self._sign_in(request, cookie)
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if (
            path.startswith("/static/")
            or (scheme.lower() == "bearer" and self._is_token(bearer))
            or self._is_token(unquote(request.cookies.get(cookie, "")))
        ):
            return None
        refusal = problem(401, "This needs the server's token, as a bearer or a cookie.")
        response = failure(request, refusal)
        response.headers["WWW-Authenticate"] = "Bearer"
        return response

    def _sign_in(self, request: Request, cookie: str) -> Response:
        """Moves the token from the address bar to a cookie."""
        rest = urlencode([each for each in request.query_params.items() if each[0] != "token"])
        response = RedirectResponse(f"{request.scope['path']}?{rest}".removesuffix("?"), 303)
        response.set_cookie(cookie, quote(self._token, safe=""), httponly=True, samesite="strict")
        return response

    def _is_token(self, offered: str | None) -> bool:
        return compare_digest((offered or "").encode(), self._token.encode())
