"""What a run is about to do."""

from collections.abc import Iterable

from ...application.projections import ObjectiveView
from .terminal import LABEL_WIDTH, Styled, field, one_line, styled


def introduction(view: ObjectiveView, facts: Iterable[tuple[str, str]]) -> Styled:
    """The `facts` are never cut, as a person may have to agree to them."""
    criteria = [("criterion", one_line(each, LABEL_WIDTH)) for each in view.options.criteria or ()]
    lines = [
        field("objective", one_line(view.objective, LABEL_WIDTH), "bold"),
        *(field(*fact) for fact in [("thread", view.thread_id), *facts, *criteria]),
    ]
    return styled(*(styled(line, "\n") for line in lines))
