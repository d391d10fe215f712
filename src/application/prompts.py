"""What the agent is told, besides its own replies and its tools' results."""

from typing import Literal, NamedTuple

from ..domain import events as e
from ..domain.text import tagged

CONTINUE = "Do what I asked for, and reply with the result."
TRIMMED = tagged("note", "Earlier parts of this conversation were dropped to make room.")
STARTED = "Started in the background. The result will arrive in a later message."
_CUT_OFF = "Your reply was cut off at the length limit. Reply again, in smaller steps."
_NEW_OBJECTIVE = "The user has set a new objective. Earlier feedback no longer applies."


class Input(NamedTuple):
    version: int
    kind: Literal["message", "feedback", "output", "notes", "hint"]
    text: str


def objective_prompt(objective: str) -> str:
    return (
        f"The user's request, to work on until it is met:\n{tagged('current-objective', objective)}"
    )


def input_of(event: e.Event) -> Input | None:
    version = event.version
    match event:
        case e.ModelReplied(kind="cut_off"):
            return Input(version, "hint", tagged("note", _CUT_OFF))
        case e.ToolReturned(background=True, call=call):
            result = tagged("background-result", f"{call.name}: {event.result}")
            return Input(version, "output", result)
        case e.EvaluationRecorded(outcome=outcome) if outcome.decision != "done":
            return Input(version, "feedback", _feedback(outcome.reason))
        case e.TaskChecked() if event.outcome != "passed":
            return Input(version, "feedback", _feedback(event.reason))
        case e.MessageReceived():
            return Input(version, "message", event.text)
        case e.WaitEnded():
            return Input(version, "hint", tagged("note", "The wait is over."))
        case e.NotesSaved():
            return Input(version, "notes", tagged("working-memory", event.text))
        case e.ObjectiveSet() if version > 1:
            return Input(version, "feedback", tagged("note", _NEW_OBJECTIVE))
    return None


def _feedback(reason: str) -> str:
    """It ends in plain words, as small models copy a message that is all one tag."""
    return f"{tagged('feedback', reason)}\nNot met yet. Try again."
