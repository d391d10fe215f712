"""What the framework adapters share."""

from contextlib import ExitStack

from ...application.ports.executor import Turn
from ...domain.text import size
from ...domain.usage import Usage

NOT_RUN = "Not run: the call was declined, or the work was interrupted before it began."


def or_estimate(reported: Usage, sent: object, received: object) -> Usage:
    """Frameworks count zero where a provider reports no usage, and no limit would ever bind."""
    if reported.total_tokens:
        return reported
    return Usage.estimate(size(str(sent)), size(str(received)))


class RunningTools:
    """`Turn.uninterrupted` for a framework that tells of a tool's start and end apart."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._blocks: dict[object, ExitStack] = {}

    def start(self, key: object) -> None:
        self._blocks.setdefault(key, ExitStack()).enter_context(self._turn.uninterrupted())

    def end(self, key: object) -> None:
        self._blocks.pop(key, ExitStack()).close()

    def close(self) -> None:
        """Frameworks tell of no end for a call that was cancelled."""
        for key in list(self._blocks):
            self.end(key)
