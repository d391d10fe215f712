"""A tool call between its request and its result."""

from typing import NamedTuple

from .events import ApprovalRequested, Event, ToolCall, ToolReturned, ToolStarted
from .value import Value

UNKNOWN_OUTCOME = (
    "The outcome is unknown: the call was interrupted, and may or may not have taken effect. "
    "Check before you repeat it."
)


class ToolTraits(NamedTuple):
    idempotent: bool = False
    requires_approval: bool = False
    background: bool = False


class OpenCall(Value):
    call: ToolCall
    requested: int
    objective_id: str | None = None
    asked: bool = False
    approved: bool | None = None
    started: int | None = None
    background: bool = False

    @property
    def awaits_approval(self) -> bool:
        return self.asked and self.approved is None

    def serves(self, objective_id: str | None) -> bool:
        return self.objective_id in (None, objective_id)

    def advance(self, traits: ToolTraits, objective_id: str | None) -> Event | None:
        """The next thing to happen to a call that is not running."""
        if self.started and not (traits.idempotent and self.serves(objective_id)):
            return self.returned(UNKNOWN_OUTCOME, failed=True)
        if self.approved is False:
            return self.returned("Not run: the user declined this call.", failed=True)
        if not self.serves(objective_id):
            return self.returned("Not run: its objective is no longer active.", failed=True)
        if self.awaits_approval:
            return None
        if traits.requires_approval and not self.approved:
            return ApprovalRequested(call=self.call)
        return ToolStarted(call_id=self.call.call_id, background=traits.background)

    def returned(self, result: str, *, failed: bool = False) -> ToolReturned:
        return ToolReturned(
            call=self.call,
            requested=self.requested,
            result=result,
            failed=failed,
            background=self.background,
        )
