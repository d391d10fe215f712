"""Builds the case from the log: the same window and limit always give the same case."""

from collections.abc import Sequence
from typing import NamedTuple

from ..domain.case import Case, Entry, Evidence, Omission, UserMessage
from ..domain.events import Event, MessageReceived, ToolReturned
from ..domain.text import clip, fair_share
from ..domain.verdict import Result
from ..domain.window import Window, make_room

CASE_LIMIT = 120_000
"""The characters in a case, besides its objective and criteria, which are never cut."""

SMALLEST_CASE_LIMIT = 3000
LONGEST_SPAN = 4000
"""The events that a window spans, which bounds what a new run has to read."""

_FIRST_MESSAGES, _LAST_MESSAGES = 8, 32
_EARLIER_WORK = Omission.model_construct(
    note="Work from before this objective was set is left out, and proves nothing about it."
)


class _Item(NamedTuple):
    version: int
    brief: Entry
    whole: Entry


class Dossier:
    def __init__(self, window: Window, set_at: int, limit: int = CASE_LIMIT) -> None:
        self.window = window
        self.set_at = set_at
        self.limit = limit
        self._pinned: list[tuple[int, UserMessage]] = []
        self._items: list[_Item] = []

    def add(self, event: Event) -> None:
        version = event.version
        if isinstance(event, MessageReceived):
            text = clip(event.text, self.limit // 8)
            message = UserMessage(text=text, before_objective=version < self.set_at)
            if version < self.window.start:
                self._pinned.append((version, message))
            else:
                self._items.append(_Item(version, message, message))
        elif isinstance(event, ToolReturned) and event.requested > self.set_at:
            brief = _evidence(event, self.limit // 200, self.limit // 400)
            in_brief = version < self.window.whole_from
            whole = brief if in_brief else _evidence(event, self.limit // 30, self.limit // 20)
            self._items.append(_Item(version, brief, whole))

    def trim(self, seen: int) -> None:
        """Moves the window on in one large block, if the case up to version `seen` is too large."""
        budget = self.limit // 2 - sum(len(entry.rendered) for entry in self._preface())
        if sum(len(item.whole.rendered) for item in self._items) > budget:
            sizes = [(len(item.brief.rendered), len(item.whole.rendered)) for item in self._items]
            keep, whole = make_room(sizes, budget)
            self._move(self._items[keep].version, self._items[whole].version)
        if seen - self.window.start > LONGEST_SPAN:
            self._move(seen - LONGEST_SPAN // 2, self.window.whole_from)

    def case(self, objective: str, criteria: Sequence[str], answer: str) -> Case:
        return Case.model_construct(
            objective=objective,
            criteria=list(criteria),
            record=[*self._preface(), *[item.whole for item in self._items]],
            checks=[],
            answer=answer,
            answer_limit=self.limit // 5,
        )

    def fit(self, checks: Sequence[Result]) -> list[Result]:
        cap = fair_share((len(check.reason) for check in checks), self.limit // 10)
        return [check.but(reason=clip(check.reason, cap)) for check in checks]

    def _move(self, start: int, whole_from: int) -> None:
        dropped = [item for item in self._items if item.version < start]
        messages = [(i.version, i.whole) for i in dropped if isinstance(i.whole, UserMessage)]
        before = len(self._pinned) + len(dropped)
        self._pinned += messages
        del self._pinned[_FIRST_MESSAGES:-_LAST_MESSAGES]
        self._items = [
            item._replace(whole=item.brief) if item.version < whole_from else item
            for item in self._items[len(dropped) :]
        ]
        self.window = Window(
            start=start,
            whole_from=max(whole_from, self.window.whole_from),
            pinned=tuple(version for version, _ in self._pinned),
            omitted=self.window.omitted + before - len(self._pinned),
        )

    def _preface(self) -> list[Entry]:
        cap = fair_share((len(message.text) for _, message in self._pinned), self.limit // 8)
        entries: list[Entry] = [_EARLIER_WORK] if self.set_at > 1 else []
        entries += [
            UserMessage(text=clip(each.text, cap), before_objective=each.before_objective)
            for _, each in self._pinned
        ]
        if omitted := self.window.omitted:
            entries.append(Omission(note=f"{omitted} earlier tool calls or messages are cut."))
        return entries


def _evidence(event: ToolReturned, for_arguments: int, for_result: int) -> Evidence:
    return Evidence(
        name=clip(event.call.name, 100),
        arguments=clip(event.call.arguments, for_arguments),
        result=clip(event.result, for_result),
        failed=event.failed,
    )
