"""The part of an event that a person skims a history for."""

from ...domain import events as e
from ...domain.options import Options


def gist(event: e.Event) -> str:
    detail = _of_the_objective(event) or _of_the_conversation(event)
    return f"{detail} [{event.actor}]" if event.actor else detail


def _of_the_objective(event: e.Event) -> str:
    match event:
        case e.ObjectiveSet():
            return event.text
        case e.OptionsUpdated():
            return _values(event.options, event.changed)
        case e.EvaluationRecorded():
            return f"{event.outcome.decision}: {event.outcome.reason}"
        case e.EvaluationFailed() | e.CallFailed():
            return event.error
        case e.EvaluationDiscarded():
            return event.why
        case e.Paused():
            return f"{event.reason}: {event.detail}" if event.detail else event.reason
        case e.RunEnded():
            return event.reason
    return ""


def _of_the_conversation(event: e.Event) -> str:
    match event:
        case e.MessageReceived() | e.ModelReplied() | e.NotesSaved():
            return event.text
        case e.ToolRequested() | e.ApprovalRequested() | e.JudgeLooked():
            return f"{event.call.name} {event.call.arguments}"
        case e.ToolReturned():
            return f"{event.call.name}: {event.result}"
        case e.ApprovalAnswered():
            return "approved" if event.approved else "declined"
        case e.TaskChecked():
            return f"{event.outcome}: {event.reason}"
    return ""


def _values(options: Options, names: list[str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in options if name in names)
