"""Renders the inspector's templates. Everything that they are given is escaped."""

from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from ...domain.text import clean, clip
from . import formats
from .problems import Problem


def page(template: str, status: int = 200, **values: object) -> HTMLResponse:
    return HTMLResponse(clean(_templates.get_template(template).render(values)), status)


def failure(request: Request, problem: Problem) -> Response:
    """Problem details for a program, and a page for a person."""
    if request.scope["path"].startswith("/api/"):
        return problem.response()
    return page("error.html", problem.status, problem=problem)


def _link(path: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    return f"{path}?{urlencode(given)}" if given else path


def _api(thread_id: str, route: str) -> str:
    # The slash after the id is escaped too, or a browser would resolve the ids "." and "..".
    return "/api/threads/" + quote(f"{thread_id}/{route}", safe="")


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(link=_link, api=_api, pause_reasons=formats.PAUSE_REASONS)
_templates.filters.update(
    clip=clip,
    amount=formats.count,
    cost=formats.cost,
    dollars=formats.dollars,
    duration=formats.duration,
    headline=formats.headline,
    indented=formats.indented,
    moment=formats.moment,
    state=formats.state,
)
