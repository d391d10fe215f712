"""The default executor: one model call."""

from collections.abc import Callable
from functools import partial

from ..domain.errors import ModelError
from ..domain.events import Event, HistoryTrimmed, ModelReplied, ToolRequested
from ..domain.text import BYTES_PER_TOKEN, clean, clip
from .blueprint import Blueprint
from .live_run import LiveRun
from .meter import Meter
from .ports.model import Message, Reply, Request
from .prompts import objective_prompt
from .tools import new_call_id
from .transcript import Transcript


class ModelStep:
    def __init__(
        self, agent: Blueprint, run: LiveRun, meter: Meter, on_text: Callable[[str], None]
    ) -> None:
        self._agent = agent
        self._run = run
        self._meter = meter
        self._on_text = on_text
        self._budget = agent.context_tokens * BYTES_PER_TOKEN
        self._transcript: Transcript | None = None
        self._sent, self._seen = Request([]), 0

    async def take(self) -> None:
        assert self._agent.model
        run, model = self._run, await self._meter.model(self._agent.model)
        transcript = self._transcript = self._transcript or await self._load()
        refused_size = None
        while True:
            try:
                request = partial(self._request, transcript)
                reply = await self._meter.complete(model, request, self._on_text)
                break
            except ModelError as error:
                size = self._sent.size()
                if error.kind != "overflow" or (refused_size and size >= refused_size):
                    raise
                refused_size, self._budget = size, min(size, self._budget) * 2 // 3
        # A trim is stored only with a reply, so that a failure costs the agent no history.
        moved = transcript.window != run.thread.conversation.window
        trims = [HistoryTrimmed(window=transcript.window)] if moved else []
        await run.record(*trims, *_facts(reply, self._seen, model.name))

    async def _load(self) -> Transcript:
        transcript = Transcript(self._run.thread.conversation.window)
        await self._run.replay(transcript.window, transcript.add)
        return transcript

    def _request(self, transcript: Transcript) -> Request:
        system = self._system()
        room = self._budget - self._agent.tools_size - sum(message.size() for message in system)
        room = max(room, self._budget // 8)
        if (window := transcript.plan(room)) != transcript.window:
            transcript.trim(window)
        self._seen = self._run.thread.version
        self._sent = Request([*system, *transcript.messages(room)], self._agent.tools.specs)
        return self._sent

    def _system(self) -> list[Message]:
        goal = self._run.thread.goal
        objective = goal and objective_prompt(clip(goal.text, max(self._budget * 2 // 3, 1000)))
        text = "\n\n".join(part for part in (clean(self._agent.instructions), objective) if part)
        return [Message("system", text)] if text else []


def _facts(reply: Reply, seen: int, model: str) -> list[Event]:
    replied = ModelReplied(text=reply.text, seen=seen, model=model, echo=reply.echo)
    if reply.finish == "cut_off":
        return [replied.but(kind="cut_off", echo=None)]
    if not reply.calls:
        return [replied]
    calls = (ToolRequested(call=call.but(call_id=new_call_id())) for call in reply.calls)
    return [replied.but(kind="tool_calls"), *calls]
