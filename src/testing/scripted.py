"""A model and a judge that follow a script. The last entry repeats."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, get_args
from uuid import uuid4

from ..application.callables import call
from ..application.meter import Meter
from ..application.ports.model import Reply, Request
from ..domain.case import Case
from ..domain.errors import InvalidInputError
from ..domain.events import ToolCall
from ..domain.usage import Usage
from ..domain.verdict import CriterionResult, Decision, Verdict


def tool_call(name: str, /, **arguments: object) -> ToolCall:
    return ToolCall(name=name, arguments=json.dumps(arguments))


class _Script:
    def __init__(self, entries: Sequence[Any]) -> None:
        if isinstance(entries, str) or not entries:
            raise InvalidInputError("A script is a list with at least one entry.")
        self._entries = list(entries)
        self._played = 0

    async def next(self, seen: object) -> Any:
        entry = self._entries[min(self._played, len(self._entries) - 1)]
        self._played += 1
        if callable(entry):
            entry = await call(entry, seen)
        if isinstance(entry, Exception):
            raise entry
        return entry


class ScriptedModel:
    """An entry is an answer, a `tool_call` or a list of them, a `Reply`, an exception to raise,
    or a function of the `Request` that returns one of those. `requests` keeps what it was sent.
    """

    def __init__(
        self,
        replies: Sequence[Any],
        *,
        name: str = "scripted",
        usage: Usage | None = None,
        input_price: float = 0,
        output_price: float = 0,
    ) -> None:
        self.name = name
        self.address = f"script:{uuid4().hex}"
        self.requests: list[Request] = []
        self._script = _Script(replies)
        self._usage = usage
        self._prices = input_price, output_price

    async def complete(
        self, request: Request, on_text: Callable[[str], None] | None = None
    ) -> Reply:
        self.requests.append(request)
        match await self._script.next(request):
            case Reply() as reply:
                pass
            case str(text):
                reply = Reply(text)
            case ToolCall() as one:
                reply = Reply(calls=[one])
            case [*calls]:
                reply = Reply(calls=calls)
            case other:
                raise InvalidInputError(f"{other!r} is not a reply.")
        if on_text and reply.text:
            on_text(reply.text)
        return replace(reply, usage=reply.usage or self._usage)

    def cost(self, usage: Usage) -> float:
        return (usage.input_tokens * self._prices[0] + usage.output_tokens * self._prices[1]) / 1e6


class ScriptedJudge:
    """An entry is a decision, a bool, a `Verdict`, an exception to raise, or a function of the
    `Case` that returns one of those. A plain `done` meets all criteria. `cases` keeps what it saw.
    """

    name = "scripted"

    def __init__(self, verdicts: Sequence[Any]) -> None:
        self.cases: list[Case] = []
        self._script = _Script(verdicts)

    async def evaluate(self, case: Case, meter: Meter) -> Verdict:
        self.cases.append(case)
        entry = await self._script.next(case)
        if isinstance(entry, Verdict):
            return entry
        decision: Any = ("continue", "done")[entry] if isinstance(entry, bool) else entry
        if decision not in get_args(Decision):
            raise InvalidInputError(f"{entry!r} is not a decision.")
        met = [CriterionResult(name=name, passed=True) for name in case.criteria]
        return Verdict(
            decision, f"Scripted: {decision}.", criteria=met if decision == "done" else []
        )
