"""How the loop drives an agent that somebody else has built."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol, TypedDict, Unpack

from ...domain.case import Evidence
from ...domain.events import ToolCall
from ...domain.usage import Usage


class Progress(TypedDict, total=False):
    """What an executor reports. All of it is stored at once, or none."""

    state: Any
    """Any JSON. Of a list, only the end that changed is written again."""
    tool_calls: Sequence[Evidence]
    """Finished calls, which the judge sees as evidence."""
    usage: Usage
    """One model call's. With no `cost`, it is priced as `model`."""
    model: str
    """Name it before its call too: under `max_cost`, an unknown price is then refused in time."""


class Turn(Protocol):
    """One attempt of an agent that keeps its own history."""

    thread_id: str | None
    resource_id: str | None
    request_context: Any
    objective: str | None
    prompt: str
    """The objective in its tag when it is new, then only new messages and feedback."""
    state: Any
    """The JSON that the executor had last reported when this turn began."""
    resuming: bool
    """This attempt was begun before, and a crash, a pause or an approval broke it off."""
    checkpointed: bool
    """`state` was reported during this attempt, so the agent has already been given `prompt`."""
    approvals: Mapping[str, bool]
    """The answers to the last `NeedsApproval` not yet acted on, by the executor's own call ids."""

    async def briefing(self) -> str:
        """In place of `prompt`, for an agent that keeps no history: all that it needs to know."""

    async def report(self, **progress: Unpack[Progress]) -> None:
        """Stores `progress`, then raises `RunInterruptedError` at a limit or a pause."""

    async def save(self, **progress: Unpack[Progress]) -> None:
        """Stores `progress` and goes on, for places where stopping would lose work."""

    def write(self, text: str) -> None:
        """Shows text to the run's reader as it is written."""

    def uninterrupted(self) -> AbstractContextManager[None]:
        """A pause waits for this block, or keeps it from starting. Wrap a tool and its `save`."""


@dataclass(frozen=True)
class NeedsApproval:
    """Ends the step until a person has answered each call. `call_id` is the executor's own."""

    calls: Sequence[ToolCall]


Executor = Callable[[Turn], Awaitable[str | NeedsApproval] | str | NeedsApproval]


def reports_usage[E](executor: E) -> E:
    """Declares that an executor reports its model calls, which `max_tokens` and `max_cost` need."""
    executor.reports_usage = True  # type: ignore[attr-defined]
    return executor
