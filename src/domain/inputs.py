"""What callers may pass in. Anything else is refused before it is stored."""

import json
import math
import re

from pydantic import JsonValue

from .errors import InvalidInputError
from .text import clean
from .value import plain_json

MAX_ID = 255
MAX_OBJECTIVE = 100_000
MAX_MESSAGE = 1_000_000
MAX_CRITERIA = 100
MAX_TOOL_RESULT = 1_000_000
# A store may turn the last two into U+FFFD, which would make different ids the same.
_NOT_IN_AN_ID = re.compile(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]")


def valid_text(name: str, value: object, limit: int) -> str:
    if not isinstance(value, str):
        raise InvalidInputError(f"{name} must be a string, not {type(value).__name__}.")
    if len(value) > limit:
        raise InvalidInputError(
            f"{name} has {len(value):,} characters. Shorten it to at most {limit:,}."
        )
    if not value.strip():
        raise InvalidInputError(f"{name} is blank. Give it some text.")
    return clean(value)


def valid_id(name: str, value: object) -> str:
    text = valid_text(name, value, MAX_ID)
    if text != value or _NOT_IN_AN_ID.search(text):
        raise InvalidInputError(f"{name} holds a control character or invalid Unicode: {value!r}.")
    return text


def valid_count(name: str, value: object, least: int = 1, most: int = 2**53) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise InvalidInputError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    if value > most:
        raise InvalidInputError(f"{name} must be at most {most:,}.")
    return value


def valid_amount(name: str, value: object, *, zero: bool = False) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InvalidInputError(f"{name} must be a number, not {value!r}.")
    if not 0 <= value < math.inf or value > 2**53 or (value == 0 and not zero):
        least = "0 or more" if zero else "above 0"
        raise InvalidInputError(f"{name} must be a finite number, {least}, not {value!r}.")
    return float(value)


def valid_json(name: str, value: object, limit: int) -> JsonValue:
    try:
        data = plain_json(value)
    except (TypeError, ValueError) as error:
        raise InvalidInputError(f"{name} must be plain JSON data: {error}.") from None
    valid_text(name, json.dumps(data), limit)
    return data


def valid_list(name: str, value: object, most: int, limit: int) -> list[str]:
    """Up to `most` texts of `limit` characters in all, each kept once."""
    if not isinstance(value, list | tuple):
        raise InvalidInputError(f"{name} must be a list of strings, not {type(value).__name__}.")
    if len(value) > most:
        raise InvalidInputError(f"{name} has {len(value):,} entries. Give at most {most}.")
    texts = [valid_text(f"An entry of {name}", each, limit) for each in value]
    if sum(map(len, texts)) > limit:
        raise InvalidInputError(f"{name} must have at most {limit:,} characters in all.")
    return list(dict.fromkeys(texts))
