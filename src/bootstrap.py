"""The composition root: the one place that chooses adapters for the ports."""

# Ports are protocols, which mypy will not have as keys.
# mypy: disable-error-code="type-abstract"

from importlib.util import find_spec
from os import PathLike
from typing import Self
from weakref import WeakValueDictionary

from injector import Binder, Injector, InstanceProvider, Module, provider, singleton

from .adapters.clock import SystemClock
from .adapters.openai import resolve_name
from .adapters.prices import price
from .adapters.store import open_store
from .application.audit import AuditTrail
from .application.journal import Journal
from .application.objectives import Objectives
from .application.ports.clock import Clock
from .application.ports.model import ModelNames, Prices
from .application.ports.store import EventStore
from .application.ports.tracer import NoTracer, Tracer
from .domain.errors import InvalidInputError
lazy from .adapters.otel import OpenTelemetryTracer

StoreSpec = str | PathLike[str] | EventStore | None


class Service:
    """Opens at first use. Closing it closes a store that it opened, and no shared one."""

    def _connect(self, store: StoreSpec, clock: Clock | None) -> Journal:
        self.journal = Journal(_store(store), clock or SystemClock())
        self._owns_store = self.journal.store is not store
        return self.journal

    async def __aenter__(self) -> Self:
        await self.journal.store.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self.journal.close()
        if self._owns_store:
            await self.journal.store.close()


class ObjectiveService(Objectives, Service):
    """The control methods alone. Workers of `agent_id` take up the threads that it creates."""

    def __init__(
        self, store: StoreSpec = None, *, agent_id: str | None = None, clock: Clock | None = None
    ) -> None:
        super().__init__(self._connect(store, clock), agent_id)


class Audit(AuditTrail, Service):
    """The history of a store's threads. `models` resolves the name of a judge for `rejudge`."""

    def __init__(
        self,
        store: StoreSpec = None,
        *,
        models: ModelNames | None = None,
        clock: Clock | None = None,
    ) -> None:
        super().__init__(self._connect(store, clock), models or resolve_name)


class GoalLoopModule(Module):
    """Binds the ports and services. A later module can rebind any of them.

    The services share one `EventStore`, which the host closes.
    """

    def __init__(self, store: StoreSpec = None, *, agent_id: str | None = None) -> None:
        self._store = store
        self._agent_id = agent_id
        self._services = WeakValueDictionary[tuple[int, int], ObjectiveService]()

    def configure(self, binder: Binder) -> None:
        binder.bind(Clock, InstanceProvider(SystemClock()))
        binder.bind(ModelNames, InstanceProvider(resolve_name))
        binder.bind(Prices, InstanceProvider(price))

    @singleton
    @provider
    def store(self) -> EventStore:
        return _store(self._store)

    @singleton
    @provider
    def tracer(self) -> Tracer:
        if find_spec("opentelemetry") and find_spec("opentelemetry.trace"):
            return OpenTelemetryTracer()
        return NoTracer()

    @provider
    def objectives(self, store: EventStore, clock: Clock) -> ObjectiveService:
        """One for each store, whose watchers share a feed. A singleton would ignore a child's."""
        new = ObjectiveService(store, agent_id=self._agent_id, clock=clock)
        return self._services.setdefault((id(store), id(clock)), new)

    @provider
    def audit(self, store: EventStore, names: ModelNames, clock: Clock) -> Audit:
        return Audit(store, models=names, clock=clock)


class Ports:
    """What an agent needs, from a host's injector or else from the default module."""

    def __init__(self, injector: Injector | None, store: StoreSpec) -> None:
        if injector and not _has_our_module(injector):
            raise InvalidInputError("The injector lacks goalloop's ports. Install GoalLoopModule.")
        get = (injector or Injector([GoalLoopModule()])).get
        self.store = get(EventStore) if injector and store is None else store
        self.clock = get(Clock)
        self.names = get(ModelNames)
        self.prices = get(Prices)
        self.tracer = get(Tracer)


def _has_our_module(injector: Injector | None) -> bool:
    if injector is None:
        return False
    return injector.binder.has_binding_for(Prices) or _has_our_module(injector.parent)


def _store(store: StoreSpec) -> EventStore:
    if store is None or isinstance(store, str | PathLike):
        return open_store(store)
    if not hasattr(store, "wakeups"):
        raise InvalidInputError(f"store must be a path, a URL or a store, not {type(store)}.")
    return store
