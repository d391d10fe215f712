"""Turns a missing extra into one line that says how to install it."""

from collections.abc import Generator
from contextlib import contextmanager

from ..domain.errors import GoalLoopError


class MissingExtraError(GoalLoopError, ImportError):
    """An optional part of goalloop is not installed."""


@contextmanager
def needs_extra(extra: str) -> Generator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name} is not installed. Install goalloop with the extra [{extra}]."
        ) from None
