"""The base of all domain values."""

import json
from typing import Annotated, Any, Self, TypeGuard, cast

from pydantic import AfterValidator, BaseModel, ConfigDict, JsonValue
from pydantic.alias_generators import to_camel

from .text import clean

MAX_DEPTH = 100
"""Parsers refuse deep nesting, so what is deeper could be stored but never read."""


def plain_json(value: object) -> JsonValue:
    """A copy that can be stored and read back. Raises `ValueError` or `TypeError`."""
    if value is None:
        return None
    level = [value]
    for _ in range(MAX_DEPTH):
        nested = (
            each.values() if isinstance(each, dict) else each for each in level if _nests(each)
        )
        if not (level := list({id(item): item for each in nested for item in each}.values())):
            text = json.dumps(value, ensure_ascii=False, allow_nan=False)
            return cast(JsonValue, json.loads(clean(text)))
    raise ValueError(f"it is nested more than {MAX_DEPTH} deep")


def _nests(value: object) -> TypeGuard[Any]:
    return isinstance(value, dict | list | tuple)


_set = object.__setattr__
Text = Annotated[str, AfterValidator(clean)]
Json = Annotated[JsonValue, AfterValidator(plain_json)]


class Value(BaseModel):
    """Frozen, snake_case in Python and camelCase in JSON."""

    model_config = ConfigDict(
        frozen=True, alias_generator=to_camel, validate_by_name=True, defer_build=True
    )

    def but(self, **changes: Any) -> Self:
        """`model_copy(update=changes)` at a third of the cost: the folds do little else."""
        copy = object.__new__(type(self))
        _set(copy, "__dict__", {**self.__dict__, **changes})
        _set(copy, "__pydantic_fields_set__", self.__pydantic_fields_set__)
        _set(copy, "__pydantic_extra__", None)
        _set(copy, "__pydantic_private__", None)
        return copy

    def model_dump(self, **settings: Any) -> dict[str, Any]:
        settings.setdefault("by_alias", settings.get("mode") == "json")
        return super().model_dump(**settings)

    def model_dump_json(self, **settings: Any) -> str:
        settings.setdefault("by_alias", True)
        return super().model_dump_json(**settings)
