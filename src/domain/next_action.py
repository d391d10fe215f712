"""What a run does next, as a pure function of its thread. Recovery is this on a reloaded one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from .calls import OpenCall, ToolTraits
from .conversation import Answer
from .events import EndReason, Event, WaitEnded
from .objective import Objective
from .options import Limits
from .run import MAX_DEATHS
from .thread import Thread


@dataclass(frozen=True)
class Policy:
    """What the agent and the call bring to a run."""

    defaults: Limits | None = None
    tools: Mapping[str, ToolTraits] = field(default_factory=dict)
    max_steps: int = 100
    max_wait: float = 0.0
    checks_task: bool = False


@dataclass(frozen=True)
class Record:
    events: list[Event]


@dataclass(frozen=True)
class TakeStep:
    pass


@dataclass(frozen=True)
class AwaitTools:
    pass


@dataclass(frozen=True)
class CheckTask:
    pass


@dataclass(frozen=True)
class Evaluate:
    pass


@dataclass(frozen=True)
class Sleep:
    seconds: float


@dataclass(frozen=True)
class Stop:
    reason: EndReason
    error: str | None = None


Action = Record | TakeStep | AwaitTools | CheckTask | Evaluate | Sleep | Stop


def next_action(thread: Thread, policy: Policy, now: datetime) -> Action:
    goal = thread.goal
    crashed = thread.run.deaths >= MAX_DEATHS
    if goal is None and (thread.run.pursuing or not _may_chat(thread, policy)):
        return stop(thread, _ending(thread))
    if goal is None and crashed:
        return Stop("failed", f"{MAX_DEATHS} runs in a row died with no progress.")
    if goal is None:
        return _settle_calls(thread, policy) or _chat(thread, policy)
    if events := goal.pause("crashed") if crashed else goal.adopt(policy.defaults):
        return Record(events)
    return _settle_calls(thread, policy) or _pursue(thread, goal, policy, now)


def stop(thread: Thread, reason: EndReason, error: str | None = None) -> Action:
    """A tool in progress finishes before its run ends."""
    return AwaitTools() if _running(thread) else Stop(reason, error)


def due_at(thread: Thread) -> datetime | None:
    """From when a worker should take the thread up, once nobody holds it."""
    if thread.run.id:
        return thread.created_at
    if thread.run.idle:
        return None
    if not isinstance(next_action(thread, Policy(), thread.updated_at), Stop):
        return thread.updated_at
    return thread.goal.due_at if thread.goal else None


def _settle_calls(thread: Thread, policy: Policy) -> Action | None:
    calls = thread.conversation.calls
    if not calls:
        return None
    running = _running(thread)
    if thread.conversation.attempt is None:  # an executor runs its own tools
        under_way = {each.call.call_id for each in running}
        advanced = (
            each.advance(policy.tools.get(each.call.name, ToolTraits()), thread.goal_id)
            for each in calls
            if each.call.call_id not in under_way
        )
        if events := [event for event in advanced if event]:
            return Record(events)
    if any(not each.background for each in running):
        return AwaitTools()
    if not thread.pending_approvals:
        return None
    if thread.conversation.unread:
        return Record(thread.conversation.decline_pending())
    return stop(thread, "waiting")


def _pursue(thread: Thread, goal: Objective, policy: Policy, now: datetime) -> Action:
    if goal.runs_used >= goal.limits.max_runs:
        return Record(goal.pause("max_runs"))
    if goal.waiting:
        return _wait(goal, policy, now)
    answer = thread.conversation.answer
    if answer and answer.objective_id == goal.id:
        if _running(thread):
            return AwaitTools()
        if policy.checks_task and not answer.task:
            return CheckTask()
        if not answer.unjudged:
            return Evaluate()
        if answer.task != "retry":
            return Stop("no_judge")
    if limit := goal.overspent():
        return Record(goal.pause(limit))
    if goal.steps >= policy.max_steps:
        return Record(goal.pause("max_steps"))
    return TakeStep()


def _wait(goal: Objective, policy: Policy, now: datetime) -> Action:
    if goal.due_at is None:
        return Stop("waiting")
    seconds = (goal.due_at - now).total_seconds()
    if seconds <= 0:
        return Record([WaitEnded(objective_id=goal.id)])
    return Sleep(seconds) if seconds <= policy.max_wait else Stop("waiting")


def _may_chat(thread: Thread, policy: Policy) -> bool:
    if thread.holds_messages or (thread.objective and thread.objective.binding_limit()):
        return False
    answer = _chat_answer(thread)
    return thread.conversation.owes_reply or bool(policy.checks_task and answer and not answer.task)


def _chat(thread: Thread, policy: Policy) -> Action:
    if thread.conversation.answer:
        return AwaitTools() if _running(thread) else CheckTask()
    if thread.conversation.steps >= policy.max_steps:
        return stop(thread, "failed", f"No answer came within max_steps, {policy.max_steps}.")
    if limit := thread.chat_limit(policy.defaults):
        return stop(thread, "failed", f"No answer came within {limit}.")
    return TakeStep()


def _chat_answer(thread: Thread) -> Answer | None:
    answer = thread.conversation.answer
    return answer if answer and answer.objective_id is None else None


def _ending(thread: Thread) -> EndReason:
    if not thread.run.pursuing:
        if (answer := _chat_answer(thread)) and answer.task == "failed":
            return "failed"
        if thread.run.progressed:
            return "answered"
    if thread.objective is None:
        return "cleared" if thread.run.pursuing else "answered"
    return "done" if thread.objective.status == "done" else "paused"


def _running(thread: Thread) -> list[OpenCall]:
    run = thread.run
    return [c for c in thread.conversation.calls if run.id and (c.started or 0) > run.started]
