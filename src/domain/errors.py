"""Every error that goalloop raises on purpose."""

from typing import Literal

from pydantic import ValidationError

from .usage import Usage


class GoalLoopError(Exception):
    """The base of goalloop's errors."""


class InvalidInputError(GoalLoopError, ValueError):
    """The input was refused, and nothing was stored."""


class UnenforceableLimitError(InvalidInputError):
    """A token or cost limit is set, and the usage or the price is not known."""


class AccessDeniedError(GoalLoopError):
    """The thread belongs to another `resource_id`."""


class BudgetExhaustedError(GoalLoopError):
    """A limit holds the objective paused."""


class StoreError(GoalLoopError):
    """The store cannot be opened, read or written."""


class RunInterruptedError(GoalLoopError):
    """The step must stop: a limit was reached, or its objective is no longer active."""


class ThreadBusyError(GoalLoopError):
    """Another run holds the thread. Its lease has `retry_after` seconds left."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class TamperedError(GoalLoopError):
    """The log is not what was written, from `version` on."""

    def __init__(self, message: str, version: int = 0) -> None:
        super().__init__(message)
        self.version = version


class ModelError(GoalLoopError):
    """A model call failed. An `outage` is retried, and an `overflow` is trimmed and retried.

    `billed` says that the provider had taken the request on, so it may charge for it. `usage`
    is what the call had used by then, if that is known.
    """

    def __init__(
        self,
        message: str,
        kind: Literal["outage", "overflow", "fatal"] = "fatal",
        *,
        status: int | None = None,
        retry_after: float | None = None,
        billed: bool = False,
        usage: Usage | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.status = status
        self.retry_after = retry_after
        self.billed = billed
        self.usage = usage


def describe(error: BaseException) -> str:
    """An error in one phrase. Ours explain themselves; others need their type."""
    if isinstance(error, GoalLoopError):
        return str(error)
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(describe, error.exceptions))
    if isinstance(error, ValidationError):  # its own message quotes the input, secrets and all
        problems = (f"{'.'.join(map(str, each['loc']))} {each['msg']}" for each in error.errors())
        return f"Invalid {error.title}: {'; '.join(map(str.strip, problems))}"
    return f"{type(error).__name__}: {error}".removesuffix(": ")
