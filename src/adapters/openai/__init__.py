"""OpenAI's Responses and Chat Completions APIs, and servers compatible with them."""

import os
from functools import lru_cache
from typing import Any

from ...application.ports.model import Model
from ...domain.errors import InvalidInputError
from .chat import OpenAIChat
from .responses import OpenAIResponses

__all__ = ["OpenAIChat", "OpenAIResponses", "model_named", "resolve_name"]

_APIS: dict[str, type[OpenAIChat | OpenAIResponses]] = {
    "openai": OpenAIResponses,
    "openai-chat": OpenAIChat,
}


def model_named(name: str) -> Model:
    return _model(name, os.environ.get("OPENAI_BASE_URL"), os.environ.get("OPENAI_API_KEY"))


async def resolve_name(name: str, request_context: Any, /) -> Model:
    return model_named(name)


@lru_cache(maxsize=128)
def _model(name: str, *environment: str | None) -> Model:
    api, _, model = name.partition("/")
    if api not in _APIS or not model:
        raise InvalidInputError(
            f"{name!r} is not a model name. Use openai/NAME for the Responses API, "
            "or openai-chat/NAME for Chat Completions."
        )
    return _APIS[api](model)
