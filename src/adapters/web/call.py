"""What a route works with: the host's services, as one authenticated caller."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Header, HTTPException, Path, Request

from ...agent import Agent
from ...application.objectives import Who
from ...bootstrap import Audit, ObjectiveService
from ...domain.inputs import MAX_ID
from .access import Allowance, Client, Operator
from .bodies import NewObjective, OptionChanges
from .problems import NO_THREAD
from .streams import DetachedRuns


@dataclass(frozen=True)
class Call:
    goals: Agent | ObjectiveService
    audit: Audit
    runs: DetachedRuns
    allowance: Allowance
    caller: Client | Operator

    @property
    def owner(self) -> str | None:
        return self.caller.resource_id if isinstance(self.caller, Client) else None

    def options(self, body: OptionChanges) -> dict[str, Any]:
        if isinstance(self.caller, Operator):
            return body.options()
        new = isinstance(body, NewObjective)
        return self.allowance.admit(body.options(), self.goals.default_limits, new=new)


async def _call(request: Request) -> Call:
    call: Call = request.state.goalloop_call
    return call


ThisCall = Annotated[Call, Depends(_call)]
ThreadId = Annotated[str, Path(min_length=1, max_length=MAX_ID)]


async def _who(
    call: ThisCall, idempotency_key: Annotated[str | None, Header(max_length=MAX_ID)] = None
) -> Who:
    return Who(resource_id=call.owner, actor=call.caller.actor, idempotency_key=idempotency_key)


async def _existing(call: ThisCall, thread_id: ThreadId) -> str:
    """An unknown thread gets the same answer as another owner's."""
    if not await call.audit.history(thread_id, limit=1, resource_id=call.owner):
        raise HTTPException(404, NO_THREAD)
    return thread_id


Writer = Annotated[Who, Depends(_who)]
ExistingThread = Annotated[str, Depends(_existing)]
