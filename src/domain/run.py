"""Who holds the thread, how often runs have died, and whether a worker should leave it be."""

from typing import Self

from .events import (
    ApprovalAnswered,
    Cleared,
    EvaluationRecorded,
    Event,
    MessageReceived,
    ModelReplied,
    Paused,
    Resumed,
    RunEnded,
    RunStarted,
    StepReported,
    TaskChecked,
    ToolReturned,
)
from .usage import NO_USAGE, Ledger
from .value import Value

MAX_DEATHS = 3


class Run(Value):
    """`id` is the fence: the run that began at version `started` and has not ended.

    It is `pursuing` once it has seen an active objective; until then it is a chat turn. `deaths`
    counts the runs in a row before it that died with no progress.
    """

    id: str | None = None
    started: int = 0
    pursuing: bool = False
    progressed: bool = False
    deaths: int = 0
    task_checks: int = 0
    usage: Ledger = NO_USAGE
    idle: bool = False

    def apply(self, event: Event) -> Self:
        run = self.but(usage=self.usage + event.usage) if event.usage else self
        match event:
            case ModelReplied() | ToolReturned() | EvaluationRecorded() | StepReported():
                return run if run.progressed else run.but(progressed=True)
            case RunStarted():
                deaths = run.deaths + 1 if run.id and not run.progressed else 0
                return type(self)(id=event.run_id, started=event.version, deaths=deaths)
            case RunEnded():
                gave_up = event.error or event.reason in ("cancelled", "failed", "no_judge")
                return type(self)(usage=run.usage, idle=run.idle or bool(gave_up))
            case TaskChecked():
                return run.but(task_checks=event.iteration, progressed=True)
            case MessageReceived() | ApprovalAnswered():
                return run.but(idle=False)
            case Resumed():
                return run.but(idle=False, deaths=0)
            case Cleared() | Paused(reason="user" | "crashed"):
                return run.but(idle=True)
        return run
