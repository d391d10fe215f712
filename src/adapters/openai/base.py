"""What the two APIs share: credentials, prices, and asking again without a schema."""

import os
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from types import EllipsisType
from typing import Any, ClassVar, Protocol
from urllib.parse import urlsplit

from pydantic_core import to_json
lazy import openai

from ...application.ports.model import Message, Reply, Request
from ...domain.errors import InvalidInputError, ModelError, describe
from ...domain.inputs import valid_amount, valid_id
from ...domain.text import clean
from ...domain.usage import Usage
from ..prices import price
lazy from .exchange import exchange
lazy from .senders import pooled, through

OPENAI = "https://api.openai.com/v1"
_FOR_A_CLIENT = {
    *("extra_headers", "extra_query", "default_headers", "default_query"),
    *("http_client", "max_retries", "organization", "project"),
}
_refuse_schemas: set[tuple[str, str]] = set()


class Reader(Protocol):
    """`usage` is as reported so far. `written` is the bytes generated, reasoning included."""

    usage: Usage | None
    written: int

    def add(self, event: Any) -> bool: ...

    def reply(self, marked_whole: bool) -> Reply: ...


class OpenAIModel(ABC):
    """`base_url` and `api_key` default to `OPENAI_BASE_URL` and `OPENAI_API_KEY`.

    Prices are US dollars per million tokens. `timeout` is the longest silence, in seconds. Any
    other keyword, like each entry of `settings`, goes into every request.
    """

    provider = "openai"
    _path: ClassVar[str]
    _items_field: ClassVar[bytes]

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | EllipsisType = ...,
        client: openai.AsyncOpenAI | None = None,
        input_price: float | None = None,
        output_price: float | None = None,
        timeout: float = 300,
        settings: Mapping[str, Any] | None = None,
        **more_settings: Any,
    ) -> None:
        if api_key is not ... and not (isinstance(api_key, str) and api_key.strip()):
            raise InvalidInputError(
                "api_key is empty. Give a key, or leave the argument out to use OPENAI_API_KEY."
            )
        if client and (base_url or api_key is not ...):
            raise InvalidInputError(
                "A client has its own base_url and api_key. Give one or the other."
            )
        if client and not hasattr(client, "__aenter__"):
            raise InvalidInputError("client must be an openai.AsyncOpenAI, also for SyncAgent.")
        self.name = valid_id("The model's name", name)
        self._key = (os.environ.get("OPENAI_API_KEY", "") if api_key is ... else api_key).strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InvalidInputError("The API key holds a line break or another stray character.")
        self._own_key = api_key is not ...
        self._url = str(client.base_url) if client else base_url or _default_url()
        self.address = _address(self._url)
        self._origin = f"{self._path} {self.name}"
        self._client = client
        self._timeout = valid_amount("timeout", timeout)
        self._settings = {**(settings or {}), **more_settings}
        self._settings |= self._settings.pop("extra_body", {})
        if misplaced := ", ".join(sorted(self._settings.keys() & _FOR_A_CLIENT)):
            raise InvalidInputError(
                f"A request has no field {misplaced}. Set that on a client=AsyncOpenAI(...)."
            )
        self._prices = None
        if (input_price, output_price) != (None, None):
            self._prices = (
                valid_amount("input_price", input_price, zero=True),
                valid_amount("output_price", output_price, zero=True),
            )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, base_url={self.address!r})"

    def cost(self, usage: Usage) -> float | None:
        if self._prices is None:
            return price(self.name, usage, self.address)
        return (usage.input_tokens * self._prices[0] + usage.output_tokens * self._prices[1]) / 1e6

    async def complete(
        self, request: Request, on_text: Callable[[str], None] | None = None
    ) -> Reply:
        try:
            return await self._ask_for_schema(request, on_text)
        except ModelError as error:
            # Reasoning is sealed for one account, and a goal may have moved to another.
            if not (error.status == 400 and "encrypted" in str(error).lower()):
                raise
        plain = [replace(message, echo=None) for message in request.messages]
        return await self._ask_for_schema(replace(request, messages=plain), on_text)

    async def _ask_for_schema(
        self, request: Request, on_text: Callable[[str], None] | None
    ) -> Reply:
        if request.schema and (self.name, self.address) not in _refuse_schemas:
            try:
                return await self._ask(request, on_text)
            except ModelError as error:
                if not _may_object_to_schema(error):
                    raise
        reply = await self._ask(Request(request.messages, request.tools), on_text)
        if request.schema:
            _refuse_schemas.add((self.name, self.address))
        return reply

    @abstractmethod
    def _items(self, message: Message) -> Iterator[dict[str, Any]]: ...

    @abstractmethod
    def _body(self, request: Request, stream: bool) -> dict[str, Any]: ...

    @abstractmethod
    def _reader(self, on_text: Callable[[str], None]) -> Reader: ...

    def _echo_of(self, message: Message) -> Any:
        """Reasoning is of use only to the model that wrote it; others refuse it."""
        return message.echo.get(self._origin) if isinstance(message.echo, dict) else None

    async def _ask(self, request: Request, on_text: Callable[[str], None] | None) -> Reply:
        stream = self._settings.get("stream", on_text is not None)
        fields = to_json(_merged(self._body(request, bool(stream)), self._settings))
        items = b",".join(filter(None, map(self._wire, request.messages)))
        body = b'%b,"%b":[%b]}' % (fields[:-1], self._items_field, items)
        exchange, reader = self._exchange, self._reader(on_text or (lambda _: None))
        try:
            try:
                reply = reader.reply(await exchange(body, reader.add))
                return reply if reply.usage else replace(reply, usage=_used(request, reader))
            except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
                why = f"Its reply cannot be read ({describe(error)[:200]}). Check the base URL."
                raise ModelError(why, billed=True) from None
        except ModelError as error:
            error.usage = _used(request, reader) if error.billed else None
            # Providers quote a key that they refuse, and errors are stored.
            key = self._client.api_key if self._client else self._key
            message = str(error).replace(key, "***") if len(key) >= 8 else str(error)
            error.args = (clean(f"Model {self.name} at {self.address} failed. {message}"),)
            raise

    def _wire(self, message: Message) -> bytes:
        """A message is encoded once, however many requests it is in."""
        if (items := message.memo.get(self._origin)) is None:
            items = message.memo[self._origin] = b",".join(map(to_json, self._items(message)))
        return items

    @cached_property
    def _exchange(self) -> Callable[[bytes, Callable[[Any], bool]], Awaitable[bool]]:
        """Made at first use, as the HTTP libraries are slow to import."""
        if self._client:
            return partial(exchange, through(self._client, self._path), self._timeout)
        if not self._key and self.address == OPENAI:
            raise ModelError(
                f"Model {self.name} needs an API key. Set OPENAI_API_KEY, "
                "or OPENAI_BASE_URL for a local server."
            )
        send = pooled(self._url, self._path, self._key or "none", own_key=self._own_key)
        return partial(exchange, send, self._timeout)


def usage_of(reported: Any, input: str, output: str) -> Usage | None:
    """`input` and `output` are the API's names for the two counts."""
    if not isinstance(reported, dict):
        return None
    inputs = reported.get(f"{input}_details") or {}
    # Some servers leave reasoning out of the output count, but not out of the total or the bill.
    beyond_input = (reported.get("total_tokens") or 0) - (reported.get(input) or 0)
    usage = Usage(
        input_tokens=reported.get(input) or 0,
        cached_tokens=inputs.get("cached_tokens") or reported.get("prompt_cache_hit_tokens") or 0,
        cache_write_tokens=inputs.get("cache_write_tokens") or 0,
        output_tokens=max(reported.get(output) or 0, beyond_input),
        reasoning_tokens=(reported.get(f"{output}_details") or {}).get("reasoning_tokens") or 0,
    )
    return usage if usage.total_tokens else None


def _used(request: Request, reader: Reader) -> Usage:
    """A count from early in a stream that broke off misses what came after it."""
    reported, estimate = reader.usage, Usage.estimate(request.size(), reader.written)
    if reported and reported.output_tokens * 2 < estimate.output_tokens:
        return reported.but(output_tokens=estimate.output_tokens, estimated=True)
    return reported or estimate


def _address(base_url: str) -> str:
    """The URL without its password or query."""
    with suppress(ValueError):
        url = urlsplit(base_url)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}".rstrip("/")
    raise InvalidInputError(
        "The base URL must look like http://localhost:8080/v1, with any password percent-encoded."
    )


def _default_url() -> str:
    return os.environ.get("OPENAI_BASE_URL") or OPENAI


def _merged(body: dict[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """A setting of `None` removes a field that a server refuses."""
    for name, value in settings.items():
        if value is None:
            body.pop(name, None)
        elif isinstance(value, dict) and isinstance(body.get(name), dict):
            body[name] = body[name] | value
        else:
            body[name] = value
    return body


def _may_object_to_schema(error: ModelError) -> bool:
    names_it = any(word in str(error) for word in ("response_format", "json_schema"))
    return error.kind != "overflow" and (names_it or error.status in (400, 422, 501))
