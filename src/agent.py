"""`Agent`: a thin front over the services."""

from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing, asynccontextmanager
from typing import Any, Unpack

from injector import Injector

from .adapters.openai import model_named, resolve_name
from .application.blueprint import Blueprint
from .application.chunks import Chunk, RunResult
from .application.config import GoalConfig
from .application.journal import Caller
from .application.meter import ModelSpec
from .application.objectives import Objectives
from .application.order import Order, RunOptions
from .application.ports.clock import Clock
from .application.ports.executor import Executor
from .application.ports.model import ModelNames
from .application.runs import Runs
from .application.tool_use import update_working_memory
from .application.tools import Tool, Toolbox
from .bootstrap import ObjectiveService, Ports, Service, StoreSpec
from .domain.options import Options


class Agent(Objectives, Service):
    """A model with tools, or an `executor` around another agent, that pursues objectives."""

    def __init__(
        self,
        id: str = "agent",
        *,
        name: str | None = None,
        instructions: str = "",
        model: ModelSpec | None = None,
        executor: Executor | None = None,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        goal: GoalConfig | None = None,
        store: StoreSpec = None,
        models: ModelNames | None = None,
        working_memory: bool = False,
        max_steps: int = 100,
        stall_after: int | None = 5,
        context_tokens: int = 100_000,
        lease_seconds: float = 15,
        clock: Clock | None = None,
        injector: Injector | None = None,
    ) -> None:
        ports = Ports(injector, store)
        memory = [Tool(update_working_memory, idempotent=True)] if working_memory else []
        self.id = id
        self.name = name or id
        self.lease_seconds = lease_seconds
        self._blueprint = Blueprint(
            id=id,
            name=self.name,
            instructions=instructions,
            model=model,
            executor=executor,
            tools=Toolbox([*tools, *memory]),
            working_memory=working_memory,
            goal=goal or GoalConfig(),
            names=models or ports.names,
            prices=ports.prices,
            max_steps=max_steps,
            stall_after=stall_after,
            context_tokens=context_tokens,
            lease_seconds=lease_seconds,
        )
        self._vet_names(model, goal and goal.judge)
        journal = self._connect(ports.store, clock or ports.clock)
        super().__init__(journal, id, goal.limits if goal else None)
        self._tracer = ports.tracer
        self._runs = Runs(self._blueprint, self.journal, self._tracer)

    async def stream(
        self, message: str | None = None, **options: Unpack[RunOptions]
    ) -> AsyncGenerator[Chunk]:
        """Runs and yields chunks. With no message it carries on where the thread stands."""
        async with aclosing(self.stream_batches(message, **options)) as batches:
            async for batch in batches:
                for chunk in batch:
                    yield chunk
                batch.clear()  # or the collector walks every run's read chunks until its next

    async def stream_batches(
        self, message: str | None = None, **options: Unpack[RunOptions]
    ) -> AsyncGenerator[list[Chunk]]:
        """`stream` for a reader in another thread: each list holds the chunks that are ready."""
        order = Order.of(self.id, message, **options)
        async with self._runs_for(order) as runs, aclosing(runs.stream(order)) as batches:
            async for batch in batches:
                yield batch

    async def run(self, message: str | None = None, **options: Unpack[RunOptions]) -> RunResult:
        """Runs to the end, and returns what the `finish` chunk would hold."""
        order = Order.of(self.id, message, **options)
        async with self._runs_for(order) as runs:
            return await runs.run(order)

    async def take_up(
        self, thread_id: str, request_context: Any = None, *, grace: float = 25
    ) -> RunResult:
        """A worker's run: only if the thread is due, and handed over when it is cancelled."""
        order = Order(thread_id, Caller(), None, request_context, grace=grace, only_if_due=True)
        return await self._runs.run(order)

    async def close(self) -> None:
        """Cancels the runs in progress, and frees their threads."""
        await self._runs.close()
        await super().close()

    @asynccontextmanager
    async def _runs_for(self, order: Order) -> AsyncGenerator[Runs]:
        if order.thread_id is not None:
            yield self._runs
            return
        async with ObjectiveService(":memory:", clock=self.journal.clock) as scratch:
            yield Runs(self._blueprint, scratch.journal, self._tracer)

    def _vet(self, options: Options) -> None:
        self._vet_names(options.judge)
        self._blueprint.goal.vet(options)

    def _vet_names(self, *models: object) -> None:
        for model in models:
            if isinstance(model, str) and self._blueprint.names is resolve_name:
                model_named(model)
