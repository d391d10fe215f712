"""Typed functions as tools. Whatever goes wrong in a call becomes a result for the model."""

import asyncio
import inspect
import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from secrets import token_hex
from typing import Annotated, Any, NamedTuple, TypeAliasType, Union, get_args, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PydanticUserError,
    create_model,
)
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from ..domain.calls import ToolTraits
from ..domain.errors import InvalidInputError, describe
from ..domain.events import ToolCall
from ..domain.inputs import MAX_TOOL_RESULT, valid_amount
from ..domain.text import clean, clip
from .callables import call, name_of
from .ports.model import ToolSpec


@dataclass(frozen=True)
class ToolContext:
    """`call_id` is unique and survives a restart, so it can serve as an idempotency key."""

    thread_id: str | None
    resource_id: str | None
    request_context: Any = field(repr=False)
    call_id: str


class Outcome(NamedTuple):
    result: str
    failed: bool = False


class Tool:
    """`parameters`, a JSON schema, replaces the one from the signature and turns validation off."""

    def __init__(
        self,
        fn: Callable[..., Any],
        *,
        idempotent: bool = False,
        requires_approval: bool = False,
        background: bool = False,
        timeout: float = 600,
        name: str | None = None,
        description: str | None = None,
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        if not callable(fn):
            raise InvalidInputError(f"A tool must be a function or a Tool, not {fn!r}.")
        described = fn.func if isinstance(fn, partial) else fn
        self.fn = fn
        self.name = name or name_of(described)
        if not re.fullmatch(r"[\w-]{1,64}", self.name, re.ASCII):
            raise InvalidInputError(
                f"Providers refuse the tool name {self.name!r}. "
                "Pass Tool(fn, name=...) with up to 64 letters, digits, _ or -."
            )
        self.traits = ToolTraits(idempotent, requires_approval, background)
        self.timeout = valid_amount("timeout", timeout)
        self._signature: _Signature | None = None
        if parameters is None:
            self._signature = _Signature(self.name, fn)
            parameters = self._signature.schema
        self.spec = ToolSpec(self.name, description or inspect.getdoc(described) or "", parameters)

    async def invoke(self, arguments: str, context: ToolContext) -> Outcome:
        try:
            values = self._values(arguments if arguments.strip() else "{}", context)
        except Exception as error:
            return Outcome(clip(f"Not run. {describe(error)}", 2000), failed=True)
        try:
            async with asyncio.timeout(self.timeout) as deadline:
                return Outcome(as_text(await call(self.fn, **values)))
        except Exception as error:
            if deadline.expired():
                late = f"Timed out after {self.timeout:g} s. It may have had its effect even so."
                return Outcome(late, failed=True)
            return Outcome(as_text(f"Error: {describe(error)}"), failed=True)

    def _values(self, arguments: str, context: ToolContext) -> dict[str, Any]:
        if self._signature:
            return self._signature.bind(arguments, context)
        return {**json.loads(arguments)}


class Toolbox:
    def __init__(self, tools: Iterable[Tool | Callable[..., Any]]) -> None:
        self._tools: dict[str, Tool] = {}
        for each in tools:
            tool = each if isinstance(each, Tool) else Tool(each)
            if tool.name in self._tools:
                raise InvalidInputError(f"Two tools are named {tool.name!r}. Rename one.")
            self._tools[tool.name] = tool
        self.specs = [tool.spec for tool in self._tools.values()]
        self.traits = {name: tool.traits for name, tool in self._tools.items()}

    async def invoke(self, request: ToolCall, context: ToolContext) -> Outcome:
        if tool := self._tools.get(request.name):
            return await tool.invoke(request.arguments, context)
        known = ", ".join(self._tools) or "none"
        return Outcome(f"Unknown tool {request.name!r}. The tools are: {known}.", failed=True)


def new_call_id() -> str:
    return f"call_{token_hex(12)}"


def as_text(value: object) -> str:
    if not isinstance(value, str):
        try:
            plain = to_jsonable_python(value, fallback=str, bytes_mode="base64")
            value = json.dumps(plain, ensure_ascii=False)
        except (ValueError, TypeError) as error:  # an error here would invite a repeat
            value = f"It succeeded, but its result cannot be written as JSON: {describe(error)}"
    return clean(clip(value, MAX_TOOL_RESULT))


def _is_context(kind: Any) -> bool:
    if isinstance(kind, TypeAliasType):
        return _is_context(kind.__value__)
    if get_origin(kind) in (Annotated, Union):
        return any(map(_is_context, get_args(kind)))
    return kind is ToolContext


def _builds_context(schema: object) -> bool:
    """Whether a validator's schema makes a `ToolContext`, even from a field that it hides."""
    if isinstance(schema, dict | list | tuple):
        return any(map(_builds_context, schema.values() if isinstance(schema, dict) else schema))
    return isinstance(schema, type) and issubclass(schema, ToolContext)


class _Untitled(GenerateJsonSchema):
    """Titles repeat the names, and would be billed at every call."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class _Signature:
    def __init__(self, name: str, fn: Callable[..., Any]) -> None:
        self._context_names: list[str] = []
        self._names: dict[str, str] = {}
        self._defaulted_by_field: set[str] = set()
        try:
            self._model = self._model_of(fn)
            self.schema = self._model.model_json_schema(schema_generator=_Untitled)
            if _builds_context(self._model.__pydantic_core_schema__):
                raise ValueError("ToolContext must be a parameter of its own, or a model fills it")
        except (PydanticUserError, NameError, ValueError) as error:
            why = str(error).splitlines()[0]
            raise InvalidInputError(f"Cannot describe the parameters of {name}: {why}") from error
        self.schema.pop("title", None)

    def bind(self, arguments: str, context: ToolContext) -> dict[str, Any]:
        parsed = self._model.model_validate_json(arguments)
        given = parsed.model_fields_set | self._defaulted_by_field
        values = {self._names[key]: getattr(parsed, key) for key in given}
        return values | dict.fromkeys(self._context_names, context)

    def _model_of(self, fn: Callable[..., Any]) -> type[BaseModel]:
        fields: dict[str, Any] = {}
        bound = fn.keywords if isinstance(fn, partial) else {}
        for name, each in inspect.signature(fn, eval_str=True).parameters.items():
            kind = Any if each.annotation is each.empty else each.annotation
            if each.kind is each.POSITIONAL_ONLY:
                raise ValueError(f"{name} is positional-only")
            if _is_context(kind):
                self._context_names.append(name)
            elif name not in bound and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                # Fields go by alias, so that a parameter may be called `json` or `schema`.
                key = f"field_{len(fields)}"
                self._names[key] = name
                default = ... if each.default is each.empty else each.default
                if isinstance(default, FieldInfo):
                    kind, default = Annotated[kind, default], ...
                    self._defaulted_by_field.add(key)
                fields[key] = (kind, Field(default, alias=name))
        return create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)
