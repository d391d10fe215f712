"""Every model call goes through a meter, which checks the budget, retries and counts."""

import asyncio
import logging
import random
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import asynccontextmanager
from typing import Any, Protocol

from ..domain.errors import InvalidInputError, ModelError, UnenforceableLimitError, describe
from ..domain.events import CallFailed, Event
from ..domain.text import clip, size
from ..domain.usage import Ledger, Role, Usage
from .callables import call
from .ports.clock import Clock
from .ports.model import Message, Model, ModelNames, Reply, Request
from .ports.tracer import Tracer

logger = logging.getLogger(__name__)

ModelSpec = str | Model | Callable[[Any], Any]
PATIENCE = 600.0
PATIENCE_WITH_A_STRANGER = 5.0
_answered: set[tuple[str, str]] = set()


class Account(Protocol):
    """What a meter spends from."""

    clock: Clock
    tracer: Tracer

    async def allow_call(self, model: Model) -> None: ...

    def charge(self, usage: Ledger) -> None: ...

    async def record(self, *events: Event) -> object: ...


async def resolve(spec: object, names: ModelNames, request_context: Any) -> Any:
    """What a name, an object or a function of the request context stands for, if anything."""
    if callable(spec) and not hasattr(spec, "complete") and not hasattr(spec, "evaluate"):
        spec = await call(spec, request_context)
    return await call(names, spec, request_context) if isinstance(spec, str) else spec


def require_price(model: str, cost: float | None) -> None:
    if cost is None:
        raise UnenforceableLimitError(
            f"max_cost cannot be enforced: the price of {model!r} is unknown. "
            "Give the model input_price and output_price, or use max_tokens instead."
        )


class Meter:
    def __init__(self, account: Account, role: Role, names: ModelNames, context: Any) -> None:
        self._account = account
        self._role = role
        self._names = names
        self._context = context
        self._timeout: tuple[asyncio.Timeout, float] | None = None

    async def model(self, spec: ModelSpec) -> Model:
        model = await resolve(spec, self._names, self._context)
        if not hasattr(model, "complete"):
            raise InvalidInputError(f"A model resolved to {type(model).__name__}, not to a Model.")
        return model  # type: ignore[no-any-return]

    async def complete(
        self,
        model: Model,
        request: Request | Callable[[], Request],
        on_text: Callable[[str], None] | None = None,
    ) -> Reply:
        """Raises `RunInterruptedError` at a limit, and `ModelError` once retrying is no use.

        A `request` that is a function is made anew for each try.
        """
        clock, identity = self._account.clock, (model.name, model.address)
        give_up_at = None
        backoff = _backoff()
        while True:
            await self._account.allow_call(model)
            try:
                reply = await self._call(
                    model, request() if callable(request) else request, on_text
                )
            except ModelError as error:
                patience = PATIENCE if identity in _answered else PATIENCE_WITH_A_STRANGER
                give_up_at = give_up_at or clock.monotonic() + patience
                delay = max(next(backoff), error.retry_after or 0)
                if error.kind != "outage" or clock.monotonic() + delay > give_up_at:
                    raise
                logger.warning("%s failed, trying again in %.1f s: %s", model.name, delay, error)
                await self._sit_out(delay)
            else:
                _answered.add(identity)
                return reply

    async def record(self, event: Event) -> None:
        await self._account.record(event)

    @asynccontextmanager
    async def within(self, seconds: float) -> AsyncGenerator[None]:
        """A timeout that starts afresh after an outage, so that an outage is not a slow reply."""
        async with asyncio.timeout(seconds) as timeout:
            self._timeout = timeout, seconds
            try:
                yield
            finally:
                self._timeout = None

    async def _sit_out(self, delay: float) -> None:
        if self._timeout:
            timeout, seconds = self._timeout
            timeout.reschedule(asyncio.get_running_loop().time() + delay + seconds)
        await self._account.clock.sleep(delay)

    async def _call(
        self, model: Model, request: Request, on_text: Callable[[str], None] | None
    ) -> Reply:
        heard: list[str] = []

        def hear(text: str) -> None:
            heard.append(text)
            if on_text:
                on_text(text)

        who = {"model": model.name, "provider": getattr(model, "provider", None)}
        with self._account.tracer.span("model", role=self._role, **who) as facts:
            try:
                reply: Reply = await call(model.complete, request, on_text and hear)
            except (Exception, asyncio.CancelledError) as error:
                if isinstance(error, ModelError) and error.usage:
                    self._charge(model, error.usage)
                elif getattr(error, "billed", True):
                    self._charge(model, Usage.estimate(request.size(), size("".join(heard))))
                why = clip(describe(error), 4000)
                await self.record(CallFailed(role=self._role, model=model.name, error=why))
                raise
            usage = reply.usage
            if usage is None or not usage.total_tokens:
                said = Message("assistant", reply.text, reply.calls, echo=reply.echo)
                usage = Usage.estimate(request.size(), said.size())
            facts.update(vars(self._charge(model, usage)), finish_reasons=[reply.finish])
            return reply

    def _charge(self, model: Model, usage: Usage) -> Usage:
        usage = usage.priced(model.cost(usage))
        self._account.charge(Ledger(**{self._role: usage}))
        return usage


def _backoff() -> Iterator[float]:
    delay = 0.25
    while True:
        yield delay * random.uniform(0.75, 1.25)
        delay = min(delay * 2, 30)
