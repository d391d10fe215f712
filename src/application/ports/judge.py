from collections.abc import Awaitable, Callable
from typing import Protocol, runtime_checkable

from ...domain.case import Case
from ...domain.verdict import Verdict
lazy from ..meter import Meter


@runtime_checkable
class Judge(Protocol):
    async def evaluate(self, case: Case, meter: Meter) -> Verdict:
        """Model calls go through `meter`, which keeps them inside the budget."""


Score = bool | float | Verdict
Scorer = Judge | Callable[[Case], Score | Awaitable[Score]]
