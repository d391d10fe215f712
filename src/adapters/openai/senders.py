"""Posts a request: on the pool that all models share, or through a user's own client."""

import asyncio
import json
import os
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2
lazy import openai

from ...domain.errors import describe

Send = Callable[[bytes], Awaitable[httpx2.Response]]
_CONNECT = 10
_LONGEST_HEADER = 100_000
_SDK_SETTINGS = ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_CUSTOM_HEADERS")
_pools: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, object]] = {}


def through(client: openai.AsyncOpenAI, path: str) -> Send:
    """A user's client may sign, route or refresh each request, so it makes each one itself."""
    timeout = httpx2.Timeout(None, connect=_CONNECT)
    options: openai.RequestOptions = {"max_retries": 0, "timeout": timeout}

    async def send(body: bytes) -> httpx2.Response:
        try:
            return await client.post(
                path, cast_to=httpx2.Response, body=json.loads(body), stream=True, options=options
            )
        except openai.APIStatusError as error:
            return error.response
        except openai.APIConnectionError as error:
            raise ConnectionError(describe(error.__cause__ or error)) from None

    return send


def pooled(base_url: str, path: str, api_key: str, *, own_key: bool) -> Send:
    """The environment's project and headers go with the environment's key, and with no other."""
    base = httpx2.URL(base_url)
    folder, mark, query = base.raw_path.partition(b"?")
    url = base.copy_with(raw_path=folder.rstrip(b"/") + path.encode() + mark + query)
    headers = {"Content-Type": "application/json", "User-Agent": "goalloop"}
    if not own_key and any(map(os.environ.get, _SDK_SETTINGS)):
        headers = _sdk_headers(api_key)
    if not url.userinfo:
        headers["Authorization"] = f"Bearer {api_key}"
    address, proxy, request = str(url), _proxy_for(url), httpx2.Request("POST", url)

    async def send(body: bytes) -> httpx2.Response:
        pool = await _shared_pool()
        reply = await pool.post(address, data=body, headers=headers, proxy=proxy)
        return httpx2.Response(
            reply.status, headers=reply.raw_headers, stream=_Body(reply), request=request
        )

    return send


def _sdk_headers(api_key: str) -> dict[str, str]:
    """Importing the SDK is slow and nearly doubles the heap, so only its settings call for it."""
    unused = httpx2.AsyncClient(transport=httpx2.AsyncBaseTransport())
    headers = openai.AsyncOpenAI(api_key=api_key, http_client=unused).default_headers
    return {name: value for name, value in headers.items() if isinstance(value, str)}


class _Body(httpx2.AsyncByteStream):
    def __init__(self, reply: aiohttp.ClientResponse) -> None:
        self._reply = reply

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._reply.content.iter_any()

    async def aclose(self) -> None:
        self._reply.release()


def _proxy_for(url: httpx2.URL) -> str | None:
    """aiohttp's `trust_env` would look this up in a thread at every call."""
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


async def _shared_pool() -> aiohttp.ClientSession:
    """One pool for each event loop, so that a model object is cheap enough to make per call."""
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        for closed in [each for each in list(_pools) if each.is_closed()]:
            _pools.pop(closed, None)  # closed by hand, with no shutdown
        keeper = _until_shutdown(loop)
        _pools[loop] = await anext(keeper), keeper
    return _pools[loop][0]


async def _until_shutdown(
    loop: asyncio.AbstractEventLoop,
) -> AsyncGenerator[aiohttp.ClientSession]:
    """A loop closes its suspended generators when it shuts down, and so closes the pool."""
    pool = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=httpx2.create_ssl_context()),
        cookie_jar=aiohttp.DummyCookieJar(),  # tenants share the pool
        timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT),
        auto_decompress=False,
        max_field_size=_LONGEST_HEADER,
    )
    try:
        yield pool
    finally:
        _pools.pop(loop, None)
        await pool.close()
