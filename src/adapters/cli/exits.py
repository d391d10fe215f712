"""How a command ends."""

from collections.abc import Generator
from contextlib import contextmanager
from enum import IntEnum

from ...domain.errors import GoalLoopError, InvalidInputError


class UsageError(GoalLoopError):
    """The command line asks for something that cannot be done."""


class ExitCode(IntEnum):
    DONE = 0
    ERROR = 1
    USAGE = 2
    PAUSED = 3
    WAITING = 4
    INTERRUPTED = 130


@contextmanager
def vetting_flags() -> Generator[None]:
    """Input that the library refuses in here came from the command line."""
    try:
        yield
    except InvalidInputError as error:
        raise UsageError(str(error)) from None
