"""An executor's state, folded from the log."""

from typing import Any

from pydantic import ValidationError

from ..domain.errors import InvalidInputError
from ..domain.events import Event, StateSaved


class ExecutorState:
    """A list is stored as the change to its end, so that a growing history is stored once."""

    def __init__(self) -> None:
        self.value: Any = None

    def add(self, event: Event) -> None:
        match event:
            case StateSaved(appended=True, state=list(items)):
                self.value = self.value[: len(self.value) - event.dropped] + items
            case StateSaved():
                self.value = event.state

    def change_to(self, state: Any) -> StateSaved:
        try:
            if kept := _common_start(self.value, state):
                return StateSaved(state=state[kept:], appended=True, dropped=len(self.value) - kept)
            return StateSaved(state=state)
        except ValidationError as error:
            problem = error.errors()[0]
            found = type(problem["input"]).__name__
            raise InvalidInputError(
                f"An executor's state must be plain JSON, and this {found} is not. {problem['msg']}"
            ) from None


def _common_start(old: object, new: object) -> int:
    if not (isinstance(old, list) and isinstance(new, list)):
        return 0
    differing = (index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))
