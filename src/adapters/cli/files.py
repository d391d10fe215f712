"""Objectives and criteria, from files as people save them."""

import re
import sys
from pathlib import Path

from .exits import UsageError

_BULLET = r"(?:[-+*•]|\d+[.)])"
_LIST_MARK = re.compile(rf"^{_BULLET}(\s+|$)(\[[ xX]\](\s+|$))?")
_COMMENT = re.compile(r"^<!--(?:(?!-->|<!--).)*-->$", re.MULTILINE | re.DOTALL)
# Dashes also part plain criteria, so they mark a heading only where a list follows.
_UNDERLINED_HEADING = re.compile(
    rf"(?<![^\n]\n)^(?!{_BULLET}\s)\S.*\n(=+$|-+\n+(?={_BULLET}\s))", re.MULTILINE
)
_HEADING_OR_RULE = re.compile(r"#+\s.*|[-*_=#\s]*")


def read_bytes(path: Path) -> bytes:
    """`-` is standard input."""
    try:
        return sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_text(path: Path) -> str:
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    return "\n".join(line.rstrip() for line in text.splitlines()).strip()


def read_criteria(path: Path) -> list[str]:
    """One on each line or in each Markdown list item, less any bullet, number or checkbox."""
    criteria: list[str] = []
    in_item = False
    for line in _UNDERLINED_HEADING.sub("\n", _COMMENT.sub("", read_text(path))).split("\n"):
        text, marked = _LIST_MARK.subn("", line.strip())
        if in_item and not marked and line[:1].isspace():
            criteria[-1] += f" {text}"
        elif not text or _HEADING_OR_RULE.fullmatch(line.strip()):
            in_item = False
        else:
            criteria.append(text)
            in_item = bool(marked)
    if criteria:
        return criteria
    raise UsageError(f"{path} holds no criteria. Write one on each line.")
