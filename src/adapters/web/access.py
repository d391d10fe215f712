"""Who is calling, and what the host lets them choose."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from fastapi import HTTPException
from pydantic.alias_generators import to_camel

from ...domain.errors import InvalidInputError
from ...domain.inputs import valid_id
from ...domain.options import Limits, valid_options


@dataclass(frozen=True)
class Client:
    """A caller who reaches only the threads of `resource_id`, within the `Allowance`."""

    resource_id: str
    actor: str | None = None
    request_context: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        # To the services, no resource id means a trusted caller. That must never be an accident.
        valid_id("resource_id", self.resource_id)


@dataclass(frozen=True, kw_only=True)
class Operator:
    """A trusted caller, who reaches every thread and may set every option."""

    actor: str | None = None
    request_context: Any = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class Allowance:
    """The options that a `Client` may set, besides criteria. A limit here is the highest value."""

    judges: Collection[str] = ()
    max_runs: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    max_duration: float | None = None
    prompt: bool = False
    checks: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.judges, str):
            raise InvalidInputError("judges must be a list of model names, not one string.")
        valid_options(self._ceilings)

    def admit(self, options: Mapping[str, Any], defaults: Limits, *, new: bool) -> dict[str, Any]:
        """The options to store. A limit left to a default above its ceiling gets the ceiling."""
        for name, value in options.items():
            if refusal := self._refusal(name, value):
                raise HTTPException(403, refusal)
        admitted = dict(options)
        for name, ceiling in self._ceilings.items():
            falls_to_default = options.get(name) is None and (new or name in options)
            default = getattr(defaults, name)
            if falls_to_default and (default is None or default > ceiling):
                admitted[name] = ceiling
        return admitted

    @property
    def _ceilings(self) -> dict[str, float]:
        limits = {name: getattr(self, name) for name in Limits.model_fields}
        return {name: value for name, value in limits.items() if value is not None}

    def _refusal(self, name: str, value: Any) -> str | None:
        if name == "criteria":
            return None
        if not getattr(self, "judges" if name == "judge" else name):
            return f"This server does not let clients set {to_camel(name)}. Leave it out."
        if name == "judge" and value not in (None, *self.judges):
            return f"judge must be one of: {', '.join(self.judges)}."
        if name in self._ceilings and value is not None and value > self._ceilings[name]:
            return f"{to_camel(name)} must be at most {self._ceilings[name]}."
        return None
