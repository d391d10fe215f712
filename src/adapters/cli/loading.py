"""Imports a user's own agent."""

import os
import pkgutil
import re
import sys

from ...agent import Agent
from ...domain.errors import describe
from ..store import open_store
from .exits import UsageError


def load_agent(name: str, store: str | None, folder: str = ".") -> Agent:
    """`name` is `module:attribute`. The module is sought in `folder` first."""
    if not re.fullmatch(r"[\w.]+:[\w.]+", name):
        raise UsageError(f"{name!r} names no agent. Write module:name, as in myapp.agents:worker.")
    if store:
        os.environ["GOALLOOP_STORE"] = store
    sys.path.insert(0, os.path.abspath(folder))
    try:
        agent = pkgutil.resolve_name(name)
    except SystemExit:
        raise UsageError(
            f'Importing {name} exits. Put its script under `if __name__ == "__main__":`.'
        ) from None
    except Exception as error:
        raise UsageError(f"Cannot load {name}: {describe(error)}") from None
    if not isinstance(agent, Agent):
        raise UsageError(f"{name} is a {type(agent).__name__}. Name a goalloop.Agent.")
    if store and getattr(agent.journal.store, "location", None) != open_store(store).location:
        raise UsageError(f"{name} has a store of its own. Leave out --store, or its store=.")
    return agent
