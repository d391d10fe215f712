"""The messages that the agent's model is sent: their order, and what gives way when they overflow.

Between trims the list only grows at its end, so that providers' prompt caches hit.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..domain import events as e
from ..domain.text import clip, fair_share, size
from ..domain.window import Window, make_room
from .ports.model import Message
from .prompts import CONTINUE, STARTED, TRIMMED, Input, input_of

PINNED_MESSAGES = 8
BRIEF_OUTPUT = 200
BRIEF_TEXT = 2000


@dataclass
class _Step:
    """A reply, the inputs from version `start` on that it saw, and its calls' results."""

    start: int
    inputs: list[Input]
    reply: e.ModelReplied
    calls: list[e.ToolCall] = field(default_factory=list)
    results: dict[str, str] = field(default_factory=dict)

    def in_brief(self) -> _Step:
        return _Step(
            self.start,
            [
                each._replace(text=clip(each.text, BRIEF_OUTPUT)) if each.kind == "output" else each
                for each in self.inputs
            ],
            self.reply.but(text=clip(self.reply.text, BRIEF_TEXT)),
            [_shortened(call, BRIEF_TEXT) for call in self.calls],
            {call_id: clip(result, BRIEF_OUTPUT) for call_id, result in self.results.items()},
        )

    def messages(self) -> list[Message]:
        text = self.reply.text if self.reply.text.strip() or self.calls else "(no reply)"
        wire = [call.but(call_id=call.provider_id) for call in self.calls]
        return [
            Message("assistant", text, wire, echo=self.reply.echo),
            *(
                Message("tool", self.results.get(call.call_id, STARTED), call_id=call.provider_id)
                for call in self.calls
            ),
        ]

    def size(self) -> int:
        inputs = Message("user", "".join(each.text for each in self.inputs))
        return inputs.size() + sum(message.size() for message in self.messages())


class Transcript:
    def __init__(self, window: Window) -> None:
        self.window = window
        self._pinned: list[Input] = []
        self._notes: Input | None = None
        self._steps: list[_Step] = []
        self._unseen: list[Input] = []
        self._wire_ids: set[str | None] = set()
        self._restart()

    def add(self, event: e.Event) -> None:
        match event:
            case e.ModelReplied() if event.seen >= self.window.start:
                self._add_step(event)
            case e.ToolRequested() if self._steps:
                self._steps[-1].calls.append(self._for_the_wire(event.call))
            case e.ToolReturned(background=False) if self._steps:
                self._steps[-1].results[event.call.call_id] = event.result
        if new := input_of(event):
            if new.version in self.window.pinned:
                self._pinned.append(new)
            if new.kind == "notes":
                self._notes = new
            elif new.version >= self.window.start:
                self._unseen.append(new)

    def messages(self, budget: int) -> list[Message]:
        """Within `budget` bytes as far as cutting each text to its head and tail can get them."""
        messages, total = self._render(budget)
        return messages if total <= budget else _squeezed(messages, budget)

    def plan(self, budget: int) -> Window:
        """The window as it is while that fits, else one with room to grow."""
        if not self._steps or self._render(budget)[1] <= budget:
            return self.window
        sizes = [(step.in_brief().size(), step.size()) for step in self._steps]
        others = sum(size(each.text) for each in (*self._pinned, *self._unseen))
        keep, whole = make_room(sizes, max(budget - others, budget // 4))
        whole_from = max(self._steps[whole].start, self.window.whole_from)
        dropped = [*self._pinned, *(each for step in self._steps[:keep] for each in step.inputs)]
        kept = [*(each for step in self._steps[keep:] for each in step.inputs), *self._unseen]
        pinned = [each for each in dropped if each.kind == "message"][-PINNED_MESSAGES:]
        if not any(each.kind == "feedback" for each in kept):
            pinned += [each for each in dropped if each.kind == "feedback"][-1:]
        if self._notes:
            pinned.append(self._notes)
        versions = tuple(sorted(each.version for each in pinned))
        return Window(start=self._steps[keep].start, whole_from=whole_from, pinned=versions)

    def trim(self, window: Window) -> None:
        inputs = {*self._pinned, *(each for step in self._steps for each in step.inputs)}
        inputs |= {self._notes} if self._notes else set()
        self._pinned = sorted(each for each in inputs if each.version in window.pinned)
        self.window = window
        self._steps = [self._fitted(step) for step in self._steps if step.start >= window.start]
        self._wire_ids = {call.provider_id for step in self._steps for call in step.calls}
        self._restart()

    def _add_step(self, reply: e.ModelReplied) -> None:
        start = self.window.start
        if self._steps:
            self._steps[-1] = self._fitted(self._steps[-1])
            start = self._steps[-1].reply.seen + 1
        self._steps.append(
            _Step(start, [i for i in self._unseen if i.version <= reply.seen], reply)
        )
        self._unseen = [each for each in self._unseen if each.version > reply.seen]

    def _fitted(self, step: _Step) -> _Step:
        return step.in_brief() if step.start < self.window.whole_from else step

    def _for_the_wire(self, call: e.ToolCall) -> e.ToolCall:
        """Servers refuse repeated ids, and some fail for ever on arguments that are not JSON."""
        usable = call.provider_id and call.provider_id not in self._wire_ids
        wire_id = call.provider_id if usable else call.call_id[-9:]
        self._wire_ids.add(wire_id)
        return sendable(call).but(provider_id=wire_id)

    def _restart(self) -> None:
        self._shown: list[Message] = []
        self._shown_steps = self._shown_size = 0

    def _render(self, budget: int) -> tuple[list[Message], int]:
        for step in self._steps[self._shown_steps :]:
            new = [*self._user_turn(step.inputs, budget), *step.messages()]
            self._shown += new
            self._shown_size += sum(message.size() for message in new)
        self._shown_steps = len(self._steps)
        last = self._user_turn(self._unseen, budget)
        return self._shown + last, self._shown_size + sum(message.size() for message in last)

    def _user_turn(self, inputs: Sequence[Input], budget: int) -> list[Message]:
        """Strict chat templates want one user message between replies, and none after a result."""
        texts = [each.text for each in inputs]
        if not self._shown and (self.window.start or self._pinned):
            cap = fair_share((size(each.text) for each in self._pinned), budget // 2)
            texts = [*(_cut(each.text, cap) for each in self._pinned), TRIMMED, *texts]
        message = Message("user", "\n\n".join(texts) or CONTINUE)
        if self._shown and self._shown[-1].role == "tool":
            return [Message("assistant", "Noted."), message] if texts else []
        return [message]


def sendable(call: e.ToolCall) -> e.ToolCall:
    try:
        if isinstance(json.loads(call.arguments), dict):
            return call
    except ValueError, RecursionError:
        pass
    return call.but(arguments="{}")


def _cut(text: str, cap: int) -> str:
    return clip(text, cap * len(text) // max(size(text), 1))


def _shortened(call: e.ToolCall, cap: int) -> e.ToolCall:
    if size(call.arguments) <= cap:
        return call
    shortened = {"shortened": _cut(call.arguments, cap // 3)}
    return call.but(arguments=json.dumps(shortened, ensure_ascii=False))


def _squeezed(messages: list[Message], budget: int) -> list[Message]:
    texts = [m.content for m in messages] + [c.arguments for m in messages for c in m.calls]
    sizes = [size(text) for text in texts]
    framing = sum(message.size() for message in messages) - sum(sizes)
    cap = max(fair_share(sizes, budget - framing), BRIEF_OUTPUT // 2)
    return [
        replace(m, content=_cut(m.content, cap), calls=[_shortened(c, cap) for c in m.calls])
        for m in messages
    ]
