"""What the goal step and `is_task_complete` share: a run's case, and scoring it."""

from ..domain.case import Case
from ..domain.errors import RunInterruptedError, describe
from ..domain.verdict import Result, Verdict
from ..domain.window import Window
from .dossier import CASE_LIMIT, SMALLEST_CASE_LIMIT, Dossier
from .judges import ask
from .live_run import LiveRun
from .meter import Meter
from .ports.judge import Judge


class Examiner:
    def __init__(self, run: LiveRun, meter: Meter, timeout: float) -> None:
        self.meter = meter
        self._run = run
        self._timeout = timeout
        self._dossier: Dossier | None = None
        self._case_limit = CASE_LIMIT

    async def dossier(self) -> Dossier:
        """The active objective's, or else one for the chat turn."""
        run, old = self._run, self._dossier
        goal, messages = run.thread.goal, run.thread.conversation.messages
        set_at = goal.set_at if goal else 0
        if old and (old.set_at, old.limit) == (set_at, self._case_limit):
            return old
        window = goal.window if goal else Window(start=messages[-1], pinned=messages[:-1])
        dossier = Dossier(window, set_at, self._case_limit)
        await run.replay(window, dossier.add)
        if old:
            run.unlisten(old.add)
        self._dossier = dossier
        return dossier

    def shrink_case(self) -> bool:
        """Halves the case for a judge that cannot take it in, if there is any left to halve."""
        if self._case_limit <= SMALLEST_CASE_LIMIT:
            return False
        self._case_limit //= 2
        return True

    async def ask(self, judge: Judge, case: Case) -> tuple[Verdict | Exception, float]:
        """The verdict, or what went wrong with the judge, and the milliseconds that it took."""
        began = self._run.clock.monotonic()
        try:
            return await ask(judge, case, self.meter, self._timeout), self.ms_since(began)
        except Exception as error:
            stopped = isinstance(error, RunInterruptedError)
            if self._run.tasks.failure or (self._run.interrupted and stopped):
                raise
            return error, self.ms_since(began)

    async def score(self, name: str, scorer: Judge, case: Case) -> Result:
        answer, duration = await self.ask(scorer, case)
        if isinstance(answer, Verdict):
            return answer.after_vetoes(()).result(name, duration)
        failed = Verdict("continue", why(answer)).result(name, duration)
        return failed.but(timed_out=isinstance(answer, TimeoutError))

    def ms_since(self, began: float) -> float:
        return round((self._run.clock.monotonic() - began) * 1000, 3)


def why(error: Exception) -> str:
    return str(error) if isinstance(error, TimeoutError) else describe(error)
