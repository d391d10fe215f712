from typing import Annotated

import httpx
import pytest
from fastapi import FastAPI, Header, HTTPException

from goalloop.web import Client, goal_router
from tests.adapters.web.support import BEARER, hosting, serving


async def tenant(x_tenant: Annotated[str | None, Header()] = None):
    if x_tenant is None:
        raise HTTPException(401, "Sign in first.", {"WWW-Authenticate": "Tenant"})
    return Client(x_tenant, actor=f"user of {x_tenant}", request_context={"tenant": x_tenant})


def host_app(agent, authenticate=tenant, allow=None):
    """It has no error handlers."""
    app = FastAPI()
    app.include_router(goal_router(agent, authenticate=authenticate, allow=allow), prefix="/v1")
    return app


def acme(url, **settings):
    return httpx.AsyncClient(base_url=f"{url}/v1", headers={"X-Tenant": "acme"}, **settings)


@pytest.fixture
def mounted(opened):
    """A tenant's client of a host's app."""

    async def mounted(agent, **settings):
        transport = httpx.ASGITransport(host_app(agent, **settings), raise_app_exceptions=False)
        return await opened(acme("http://127.0.0.1", transport=transport))

    return mounted


@pytest.fixture
def hosted(opened):
    """The same over a socket, so that it can stream and disconnect."""

    async def hosted(agent):
        return await opened(acme(await opened(hosting(host_app(agent))), timeout=60))

    return hosted


@pytest.fixture
def served(opened):
    """A client of the local server that holds its token."""

    async def served(target):
        url = await opened(serving(target))
        return await opened(httpx.AsyncClient(base_url=url, headers=BEARER, timeout=60))

    return served
