"""The arguments and flags that several commands share."""

import re
from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_REMOVED = sentinel("_REMOVED")
REMOVING_LIMITS = "--max-tokens none and --max-cost none remove stored limits."


def seconds(text: str) -> float:
    parts = re.findall(r"(\d+(?:\.\d+)?)([smhd]|$)", text)
    total = sum(float(number) * _SECONDS[unit] for number, unit in parts)
    if not total or "".join(map("".join, parts)) != text:
        raise BadParameter(f"{text!r} is not a duration. Write 90s, 45m, 8h or 1h30m.")
    return total


def given(**values: object) -> dict[str, Any]:
    """Those that were typed. A limit typed as `none` is `None`, which removes it."""
    typed = {name: value for name, value in values.items() if value is not None}
    return {name: None if value is _REMOVED else value for name, value in typed.items()}


def _limit(parse: Callable[[str], float], metavar: str, help: str) -> Any:
    def limit(text: str) -> object:
        try:
            return _REMOVED if text == "none" else parse(text)
        except ValueError:
            raise BadParameter(f"{text!r} is no limit. Write a plain number, or none.") from None

    return Option(parser=limit, metavar=f"{metavar}|none", help=help, rich_help_panel=LIMITS)


Thread = Annotated[str, Argument(metavar="THREAD", help="The thread's id, as `list` shows it.")]
Store = Annotated[
    str | None,
    Option(
        "--store",
        metavar="PATH|URL",
        help="A SQLite file or a postgresql:// URL.",
        show_default="$GOALLOOP_STORE, else goalloop.db",
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON, with camelCase keys.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask first.")]

AGENT, JUDGING, LIMITS = "The agent", "Judging", "Limits"
Model = Annotated[
    str | None,
    Option(
        "--model",
        metavar="NAME",
        help="openai/NAME for the Responses API, or openai-chat/NAME for Chat Completions.",
        rich_help_panel=AGENT,
    ),
]
OwnAgent = Annotated[
    str | None,
    Option("--agent", metavar="MODULE:NAME", help="Your own Agent.", rich_help_panel=AGENT),
]
Judge = Annotated[
    str | None,
    Option("--judge", metavar="NAME", help="The model that judges.", rich_help_panel=JUDGING),
]
Prompt = Annotated[
    str | None,
    Option("--prompt", metavar="TEXT", help="Guidance for the judge.", rich_help_panel=JUDGING),
]
MaxRuns = Annotated[
    int | None,
    Option(metavar="N", help="Evaluations, 50 unless set.", rich_help_panel=LIMITS),
]
MaxTokens = Annotated[int | None, _limit(int, "N", "The agent's and the judge's tokens.")]
MaxCost = Annotated[float | None, _limit(float, "USD", "Cost in US dollars.")]
MaxDuration = Annotated[float | None, _limit(seconds, "TIME", "Active time, as in 90s or 8h.")]
Timeout = Annotated[
    float | None,
    Option(
        parser=seconds,
        metavar="TIME",
        help="For each check or command (10m), or --exec attempt (1h).",
        rich_help_panel=LIMITS,
    ),
]
