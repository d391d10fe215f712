"""One request and its reply, whole or streamed, with a bound on silence and on length."""

import asyncio
import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import aiohttp
import httpx2

from ...domain.errors import ModelError, describe
from .failures import failure
from .senders import Send

OnEvent = Callable[[Any], bool]
"""Returns whether the event is the reply's last."""
LONGEST_REPLY = 64_000_000
_LINGER = 0.5
_DROPPED = (httpx2.RequestError, aiohttp.ClientError, OSError)
_USERINFO_OR_QUERY = re.compile(r"(?<=://)\S*@|\?[^\s']*")


async def exchange(send: Send, silence: float, body: bytes, on_event: OnEvent) -> bool:
    """Passes on a stream's events, or the one JSON reply. Returns whether it was marked whole."""
    response = None
    try:
        async with asyncio.timeout(silence) as deadline:
            response = await send(body)
            try:
                if not response.is_success:
                    raise failure(await response.aread(), response.status_code, response.headers)
                if "text/event-stream" in response.headers.get("content-type", "").lower():
                    return await _read_stream(response, deadline, silence, on_event)
                on_event(json.loads(await response.aread()))
                return True
            finally:
                await response.aclose()
    except _DROPPED as error:
        if deadline.expired():
            raise ModelError(f"It was silent for {silence:g} s.", "outage", billed=True) from None
        why = f"The connection failed: {_USERINFO_OR_QUERY.sub('', describe(error))}"
        raise ModelError(why, "outage", billed=response is not None) from None


async def _read_stream(
    response: httpx2.Response, deadline: asyncio.Timeout, silence: float, on_event: OnEvent
) -> bool:
    now, length = asyncio.get_running_loop().time, 0
    extended = now()
    response.encoding = "utf-8"  # as event streams are, whatever their header says
    events = aiter(httpx2.EventSource(response, max_event_size=LONGEST_REPLY))
    async for event in events:
        if (length := length + len(event.data)) > LONGEST_REPLY:
            raise ModelError("Its reply does not end.", billed=True)
        if event.data.startswith("[DONE]") or (event.data and on_event(json.loads(event.data))):
            # Reading to the end frees the connection for reuse. The reply is whole either way.
            deadline.reschedule(None)
            with suppress(*_DROPPED):
                async with asyncio.timeout(_LINGER):
                    async for _ in events:
                        pass
            return True
        if now() - extended > silence / 20:
            extended = now()
            deadline.reschedule(extended + silence)
    return False
