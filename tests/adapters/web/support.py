"""Real servers on loopback, a reader of event streams, and Chromium."""

import asyncio
import json
import shutil
import socket
from contextlib import asynccontextmanager, nullcontext

import uvicorn

from goalloop.web import serve
from tests.support.waiting import until

TOKEN = "test-token"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)


@asynccontextmanager
async def serving(target, port=0):
    """What `goalloop serve` runs. Yields its address."""
    links = []
    task = asyncio.create_task(serve(target, port=port, token=TOKEN, announce=links.append))
    await until(lambda: links or (task.done() and task.result()))
    try:
        yield links[0].removesuffix("/")
    finally:
        task.cancel()
        await asyncio.wait([task])


@asynccontextmanager
async def hosting(app):
    """A host's app. Yields its address."""
    server = uvicorn.Server(uvicorn.Config(app, ws="none", log_config=None))
    server.capture_signals = nullcontext
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        task = asyncio.create_task(server.serve([listener]))
        await until(lambda: server.started)
        try:
            yield url
        finally:
            server.should_exit = True
            await task


async def read_events(response, last=lambda data: False):
    """Each event's fields, up to the one whose data is the `last` or the end of the stream."""
    events, fields = [], {}
    async for line in response.aiter_lines():
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
            continue
        if "data" in fields:
            events.append(fields | {"data": json.loads(fields["data"])})
            if last(events[-1]["data"]):
                break
        fields = {}
    return events


async def launch(playwright):
    quiet = [
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    return await playwright.chromium.launch(executable_path=CHROMIUM, args=quiet)
