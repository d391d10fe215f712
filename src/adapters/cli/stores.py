"""Opens a store that must exist, and names it in the commands that we suggest."""

import os
import re
import shlex
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from ...application.objectives import Objectives
from ...application.projections import ObjectiveView
from ...bootstrap import Audit, ObjectiveService
from ...domain.errors import InvalidInputError
from ..store import open_store

_PASSWORD = re.compile(r"(://[^:/@]*:).*(?=@)|([?&]\w*password=)[^&]*")


@asynccontextmanager
async def objectives_in(location: str | None) -> AsyncGenerator[ObjectiveService]:
    async with open_store(location, create=False) as store, ObjectiveService(store) as objectives:
        yield objectives


@asynccontextmanager
async def audit_of(location: str | None) -> AsyncGenerator[Audit]:
    async with open_store(location, create=False) as store, Audit(store) as audit:
        yield audit


async def objective_of(objectives: Objectives, thread: str) -> ObjectiveView:
    if view := await objectives.get_objective(thread_id=thread):
        return view
    raise InvalidInputError(
        f"Thread {thread!r} has no objective in this store. `goalloop list` shows those that do."
    )


def actor() -> str:
    return f"cli:{os.environ.get('USER', '')}".removesuffix(":")


@dataclass(frozen=True)
class Address:
    """How a later command finds this thread. A user's own `agent` may bring `agents_store`."""

    thread: str
    store: str | None = None
    agent: str | None = None
    agents_store: str | None = None

    def command(self, name: str, *arguments: str) -> str:
        operands, flags = [self.thread, *arguments], []
        if name == "run":
            operands, flags = [*arguments], ["--thread", self.thread]
        elif name == "resume":
            agent = ["--agent", self.agent] if self.agent else []
            operands, flags = [self.thread], [*arguments, *agent]
        if store := self.store or (self.agents_store if name != "resume" else None):
            flags += ["--store", _PASSWORD.sub(r"\1\2***", store)]
        looks_like_a_flag = any(each.startswith("-") for each in operands)
        words = [*flags, "--", *operands] if looks_like_a_flag else [*operands, *flags]
        return shlex.join(["goalloop", name, *words])
