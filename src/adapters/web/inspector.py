"""The inspector's pages. They only read: their buttons call the API."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import HTMLResponse

from ...agent import Agent
from ...bootstrap import Audit, ObjectiveService
from ...domain.events import Status
from .budgets import budgets_of
from .outline import Outlines
from .pages import page
from .problems import NO_THREAD
from .timeline import page_start, timeline

GOALS_A_PAGE = 25
Version = Annotated[int, Query(ge=1)]


def inspector_router(goals: Agent | ObjectiveService) -> APIRouter:
    router, audit = APIRouter(), Audit(goals.journal.store)
    outlines = Outlines(audit)

    @router.get("/")
    async def list_goals(
        status: Status | None = None, owner: str = "", cursor: str | None = None
    ) -> HTMLResponse:
        resource_id = owner if owner.strip() else None
        found = await goals.list_objectives(status, resource_id, GOALS_A_PAGE, cursor)
        return page("goals.html", goals=found, filter=status, owner=resource_id, cursor=cursor)

    @router.get("/goal")
    async def show_goal(
        thread: str, version: Version | None = None, before: Version | None = None
    ) -> HTMLResponse:
        """The goal as of `version`, with the page of its timeline that ends at `before`."""
        view = await goals.get_objective(thread_id=thread)
        outline = await outlines.of(thread)
        latest = view.version if view else outline.version
        if not latest:
            raise HTTPException(404, NO_THREAD)
        shown = min(version or latest, latest)
        if shown < latest:
            view = await audit.objective_at(thread, version=shown)
        marks = outline.marks(shown)
        until = min(before or shown, shown)
        start = page_start(marks, until)
        events = await audit.history(thread, after=start, limit=until - start)
        runs_before = sum(mark.version <= start for mark in marks[1:])
        budgets = budgets_of(view, marks) if view else []
        return page(
            "goal.html",
            thread=thread,
            view=view,
            version=shown,
            latest=latest,
            live=shown == latest,
            budgets=budgets,
            exhausted=[budget for budget in budgets if budget.reached],
            entries=timeline(events, runs_before),
            earlier=start if start >= (marks[0].version if marks else 1) else None,
            paged=until < shown,
            has_worker=isinstance(goals, Agent) and (not view or view.agent_id == goals.id),
        )

    @router.get("/case")
    async def show_case(thread: str, version: Version) -> HTMLResponse:
        case = await audit.case(thread, version)
        [event] = await audit.history(thread, after=version - 1, limit=1)
        return page("case.html", thread=thread, case=case, event=event)

    return router
