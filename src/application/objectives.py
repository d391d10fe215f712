"""The control methods. They need no model or tool, and work from any process during a run."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from typing import TypedDict, Unpack, get_args
from uuid import uuid4

from ..domain.errors import InvalidInputError
from ..domain.events import Event, Status
from ..domain.inputs import valid_count, valid_id
from ..domain.objective import Objective
from ..domain.options import Limits, Options, OptionValues, valid_options
from ..domain.thread import Thread
from .chunks import StoredChunk, chunk_of
from .journal import Caller, Decide, Journal
from .projections import ObjectivePage, ObjectiveView, current_view, thread_of

MAX_PAGE = 1000


class Who(TypedDict, total=False):
    """`resource_id` must be the thread's owner. A repeat of an `idempotency_key` writes nothing."""

    resource_id: str | None
    actor: str | None
    idempotency_key: str | None


class Objectives:
    def __init__(
        self, journal: Journal, agent_id: str | None = None, defaults: Limits | None = None
    ) -> None:
        self._journal = journal
        self._agent_id = agent_id if agent_id is None else valid_id("The agent's id", agent_id)
        self._defaults = defaults

    @property
    def default_limits(self) -> Limits:
        """The limits of an objective that sets none of its own."""
        return self._defaults or Limits()

    async def set_objective(
        self,
        text: str,
        *,
        thread_id: str | None,
        message: str | None = None,
        metadata: object = None,
        resource_id: str | None = None,
        actor: str | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[OptionValues],
    ) -> ObjectiveView | None:
        """Sets or replaces the objective. A `message` with it makes the thread due for a worker."""
        self._vet(Options().updated(options))
        events = Objective.set(uuid4().hex, text, options, self._defaults)

        def decide(thread: Thread) -> list[Event]:
            new = thread.after(*events).objective
            described = new.set_metadata(metadata) if new else []
            return (
                events
                + described
                + ([] if message is None else thread.conversation.receive(message))
            )

        who = Who(resource_id=resource_id, actor=actor, idempotency_key=idempotency_key)
        return await self._execute("set_objective", thread_id, decide, who)

    async def get_objective(
        self, *, thread_id: str | None, resource_id: str | None = None
    ) -> ObjectiveView | None:
        if thread_id is None:
            return None
        return current_view(await self._journal.load(thread_id, resource_id))

    async def update_objective_options(
        self,
        *,
        thread_id: str | None,
        metadata: object = ...,
        resource_id: str | None = None,
        actor: str | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[OptionValues],
    ) -> ObjectiveView | None:
        """Writes only the options given. `None` removes the objective's own value."""
        valid_options(options)

        def update(objective: Objective) -> list[Event]:
            if options.keys() - Limits.model_fields.keys():
                self._vet(objective.options.updated(options))
            described = [] if metadata is ... else objective.set_metadata(metadata)
            return objective.update_options(options) + described

        who = Who(resource_id=resource_id, actor=actor, idempotency_key=idempotency_key)
        return await self._execute("update_options", thread_id, _on_objective(update), who)

    async def pause_objective(
        self, *, thread_id: str | None, **who: Unpack[Who]
    ) -> ObjectiveView | None:
        return await self._execute("pause", thread_id, _on_objective(Objective.pause), who)

    async def resume_objective(
        self, *, thread_id: str | None, **who: Unpack[Who]
    ) -> ObjectiveView | None:
        """Raises `BudgetExhaustedError` while a limit still binds."""

        def decide(thread: Thread) -> list[Event]:
            objective = thread.objective
            return objective.resume(self._defaults, idle=thread.run.idle) if objective else []

        return await self._execute("resume", thread_id, decide, who)

    async def clear_objective(self, *, thread_id: str | None, **who: Unpack[Who]) -> None:
        await self._execute("clear", thread_id, _on_objective(Objective.clear), who)

    async def list_objectives(
        self,
        status: Status | None = None,
        resource_id: str | None = None,
        limit: int = 50,
        cursor: str | None = None,
    ) -> ObjectivePage:
        """The store's objectives, newest thread first."""
        statuses = get_args(Status)
        if status is not None and status not in statuses:
            raise InvalidInputError(f"status must be one of {', '.join(statuses)}, not {status!r}.")
        rows = await self._journal.store.page(
            [status] if status else statuses,
            resource_id if resource_id is None else valid_id("resource_id", resource_id),
            _row_number(cursor),
            valid_count("limit", limit, most=MAX_PAGE) + 1,
        )
        views = (current_view(thread_of(state)) for _, state in rows[:limit])
        next_cursor = str(rows[limit - 1][0]) if len(rows) > limit else None
        return ObjectivePage(items=[view for view in views if view], next_cursor=next_cursor)

    async def send_message(self, text: str, *, thread_id: str, **who: Unpack[Who]) -> None:
        """Stores a message for the current or next run. It declines calls that await approval."""
        caller = Caller.of("send_message", self._agent_id, **who)
        await self._journal.execute(thread_id, lambda t: t.conversation.receive(text), caller)

    async def approve(self, call_id: str, *, thread_id: str, **who: Unpack[Who]) -> None:
        await self._answer(call_id, True, thread_id, who)

    async def decline(self, call_id: str, *, thread_id: str, **who: Unpack[Who]) -> None:
        await self._answer(call_id, False, thread_id, who)

    async def watch(
        self, *, thread_id: str, after: int = 0, resource_id: str | None = None
    ) -> AsyncGenerator[StoredChunk]:
        """The stored chunks past version `after`, then new ones, without end."""
        valid_count("after", after, least=0)
        changed = asyncio.Event()
        valid_id("thread_id", thread_id)
        async with self._journal.changes.listen(thread_id, lambda _: changed.set()):
            thread = await self._journal.load(thread_id, resource_id)
            if after < thread.version:
                thread = Thread(id=thread_id)
            while True:
                changed.clear()
                async for event in self._journal.events(thread_id, thread.version):
                    thread = thread.apply(event)
                    thread.admit(resource_id)
                    if event.version > after and (chunk := chunk_of(event, thread)):
                        yield chunk
                await changed.wait()

    def _vet(self, options: Options) -> None:
        """An agent knows its checks and models, so it can refuse more than the domain does."""

    async def _answer(self, call_id: str, approved: bool, thread_id: str, who: Who) -> None:
        caller = Caller.of(f"answer {valid_id('call_id', call_id)}", self._agent_id, **who)
        await self._journal.execute(
            thread_id, lambda t: t.conversation.answer_approval(call_id, approved), caller
        )

    async def _execute(
        self, command: str, thread_id: str | None, decide: Decide, who: Who
    ) -> ObjectiveView | None:
        if thread_id is None:
            return None
        caller = Caller.of(command, self._agent_id, **who)
        return current_view(await self._journal.execute(thread_id, decide, caller))


def _on_objective(command: Callable[[Objective], Sequence[Event]]) -> Decide:
    return lambda thread: command(thread.objective) if thread.objective else ()


def _row_number(cursor: object) -> int | None:
    if cursor is None:
        return None
    if not (isinstance(cursor, str) and cursor.isdecimal() and len(cursor) < 19):
        raise InvalidInputError("cursor must be the next_cursor of an earlier page.")
    return int(cursor)
