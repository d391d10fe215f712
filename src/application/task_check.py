"""`is_task_complete`: scorers applied to a candidate answer, with no budget of runs behind them."""

from ..domain.events import TaskChecked, TaskOutcome
from .callables import name_of
from .config import IsTaskComplete
from .examiner import Examiner
from .live_run import LiveRun


async def check_task(task: IsTaskComplete, run: LiveRun, examiner: Examiner) -> None:
    dossier, answer = await examiner.dossier(), await run.answer()
    goal, candidate = run.thread.goal, run.thread.conversation.answer
    dossier.trim(run.thread.version)
    case = dossier.case(goal.text if goal else "", (), answer)
    if not goal:
        case = case.but(objective=case.messages[-1])
    iteration = run.thread.run.task_checks + 1
    with run.tracer.span("evaluation", judge="is_task_complete", iteration=iteration):
        results = dossier.fit([await examiner.score(name_of(s), s, case) for s in task.scorers])
    passed = (all if task.strategy == "all" else any)(result.passed for result in results)
    otherwise: TaskOutcome = "retry" if iteration < task.max_runs else "failed"
    checked = TaskChecked(
        outcome="passed" if passed else otherwise,
        iteration=iteration,
        max_runs=task.max_runs,
        results=results,
        reason="\n".join(result.reason for result in results if result.passed == passed),
    )
    await run.decide(
        lambda t: [checked] if candidate and t.conversation.answer == candidate else ()
    )
