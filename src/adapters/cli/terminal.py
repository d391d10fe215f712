"""All that reaches the terminal passes through here, so that stored text stays text."""

import asyncio
import json
import logging
import os
import re
import shutil
import sys
import termios
import textwrap
from collections.abc import Generator
from contextlib import contextmanager
from typing import Literal

import typer
from pydantic_core import to_jsonable_python

from .exits import UsageError

Style = Literal["bold", "dim", "red", "green", "yellow", "cyan"]

# Control characters but for tab and newline, and those that reorder or break a line.
_UNPRINTABLE = re.compile("[\0-\b\v-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_HAS_A_WORD = re.compile(r"[^\W_]")
_LAST_LINES = 4
_LONGEST_LINE = 500
LABEL_WIDTH = 11


class Styled(str):
    """Text whose only escape sequences are our own."""


def styled(*parts: object, style: Style | None = None) -> Styled:
    text = "".join(each if isinstance(each, Styled) else printable(str(each)) for each in parts)
    if style is None or not is_live() or os.environ.get("NO_COLOR"):
        return Styled(text)
    if style in ("bold", "dim"):
        return Styled(typer.style(text, bold=style == "bold" or None, dim=style == "dim" or None))
    return Styled(typer.style(text, fg=style))


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, taken: int = 0) -> str:
    """As much of `text` as fits on a line of which `taken` columns are in use."""
    room = max(_width() - taken, 20)
    line = printable(" ".join(text[: 20 * room].split()))
    return line if len(line) <= room else line[: room - 1] + "…"


def excerpt(text: str) -> str:
    """The first line and the last few, which is where tools sum up."""
    lines = [line for line in text.splitlines() if _HAS_A_WORD.search(line)]
    if len(lines) > _LAST_LINES + 2:
        lines[1:-_LAST_LINES] = ["…"]
    return "\n".join(line[:_LONGEST_LINE] + "…" * (len(line) > _LONGEST_LINE) for line in lines)


def quoted(text: str, margin: str = "│ ", style: Style | None = None) -> Styled:
    """Each line behind a margin, so that none can pass for one of ours."""
    lines = printable(text).expandtabs(4).split("\n")
    if is_live():
        room = max(_width() - len(margin), 20)
        lines = [part for line in lines for part in textwrap.wrap(line, room) or [""]]
    edge = styled(margin, style="dim")
    return Styled("\n".join(styled(edge, styled(line, style=style)) for line in lines))


def field(label: str, text: str, style: Style | None = None) -> Styled:
    margin = " " * LABEL_WIDTH
    return Styled(quoted(text, margin, style).replace(margin, label.ljust(LABEL_WIDTH), 1))


def say(*parts: object) -> None:
    """In one write, so that a reader who leaves at its last line does not break it."""
    print(f"{styled(*parts)}\n", end="", flush=True)


def say_json(value: object) -> None:
    print(json.dumps(to_jsonable_python(value, by_alias=True)), flush=True)


def remark(*parts: object) -> None:
    """For the person, and not for a program that reads the output."""
    typer.echo(styled(*parts), file=sys.stderr)


def complain(message: str) -> None:
    remark(styled("Error: ", style="red"), " ".join(message.split()))


def is_live() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


async def ask(question: str) -> bool:
    """Unlike `input`, it leaves the event loop free to notice Ctrl-C."""
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # a key pressed earlier is no answer
    typer.echo(styled(styled(question, style="bold"), " [y/N] "), nl=False, file=sys.stderr)
    loop, answered = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, answered.set)
    try:
        await answered.wait()
    finally:
        loop.remove_reader(sys.stdin)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


async def require_consent(question: str) -> None:
    if not can_ask():
        raise UsageError(f'There is no terminal to ask "{question}" Add --yes to agree.')
    if not await ask(question):
        remark("Nothing was changed.")
        raise typer.Exit(1)


@contextmanager
def showing_log(level: int) -> Generator[None]:
    logger, handler = logging.getLogger("goalloop"), _Remarks()
    before = logger.level
    logger.setLevel(level)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(before)


class _Remarks(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        is_trouble = record.levelno >= logging.WARNING
        remark(
            styled(" ".join(record.getMessage().split()), style="yellow" if is_trouble else None)
        )


def _width() -> int:
    return shutil.get_terminal_size().columns if is_live() else 160
