"""The narration, above a footer that keeps up with the reply and the spend."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime

from rich.columns import Columns
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.rule import Rule
from rich.spinner import Spinner
from rich.text import Text

from ...application.chunks import Chunk
from ...application.objectives import Objectives
from ...application.projections import ObjectiveView
from ...domain.errors import StoreError
from . import wording
from .narrator import Narrator
from .terminal import one_line, quoted

_FRAME = 0.1
_FRAMES_PER_READ = 5
_BAR = 6
_MOST_UNFINISHED_LINES = 8


@asynccontextmanager
async def live_view(
    objectives: Objectives, thread: str, running: bool
) -> AsyncGenerator[Callable[[Chunk], None]]:
    footer = _Footer(running)

    async def animate(live: Live) -> None:
        while True:
            with suppress(StoreError):  # the run reports that
                footer.view = await objectives.get_objective(thread_id=thread)
            for _ in range(_FRAMES_PER_READ):
                live.refresh()
                await asyncio.sleep(_FRAME)

    # While it lasts, `Live` puts whatever is printed above the footer.
    with Live(footer, console=Console(), auto_refresh=False, transient=True) as live:
        animation = asyncio.create_task(animate(live))
        try:
            yield footer.show
        finally:
            animation.cancel()
            footer.narrator.finish_reply()


class _Footer:
    def __init__(self, running: bool) -> None:
        self.view: ObjectiveView | None = None
        self.narrator = Narrator()
        self._opened = datetime.now(UTC)
        self._running = running
        self._judging = False
        self._tools: dict[str, str] = {}
        self._spinner = Spinner("dots", style="cyan")

    def show(self, chunk: Chunk) -> None:
        self._judging = chunk.type == "goal-start"
        if chunk.type != "objective":
            self._running = chunk.type != "finish"
        if chunk.type == "tool-call":
            self._tools[chunk.payload.call_id] = chunk.payload.name
        elif chunk.type == "tool-result":
            self._tools.pop(chunk.payload.call_id, None)
        self.narrator.tell(chunk)

    def __rich__(self) -> RenderableType:
        if self.view is None:
            return Group()
        unfinished = (
            quoted(self.narrator.unfinished).split("\n") if self.narrator.unfinished else []
        )
        self._spinner.text = Text(self._activity(self.view))
        return Group(
            *map(Text.from_ansi, unfinished[-_MOST_UNFINISHED_LINES:]),
            Rule(style="dim"),
            self._spinner,
            Columns(map(_gauge, wording.gauges(self._as_of_now(self.view))), padding=(0, 3)),
        )

    def _is_working(self, view: ObjectiveView) -> bool:
        return self._running and view.status == "active" and not view.waiting_for

    def _activity(self, view: ObjectiveView) -> str:
        if not self._is_working(view):
            return wording.state_in_full(view)
        if self._judging:
            return "checking and judging"
        return one_line(f"running {', '.join(self._tools.values())}") if self._tools else "working"

    def _as_of_now(self, view: ObjectiveView) -> ObjectiveView:
        """The stored active time leaves out the step in progress."""
        if not self._is_working(view):
            return view
        step = datetime.now(UTC) - max(view.updated_at, self._opened)
        return view.but(active_duration_ms=view.active_duration_ms + 1000 * step.total_seconds())


def _gauge(gauge: wording.Gauge) -> Text:
    text = Text.assemble((f"{gauge.label} ", "dim"), gauge.reading)
    if gauge.share is not None:
        filled = round(min(gauge.share, 1) * _BAR)
        text.append(" " + "━" * filled, "yellow" if gauge.share >= 0.8 else "cyan")
        text.append("─" * (_BAR - filled), "dim")
    return text
