"""Objectives and criteria, from files as people save them."""

import re
import sys
from pathlib import Path

from .exits import UsageError

_LIST_MARK = re.compile(r"^([-*•]|\d+[.)])(\s+|$)(\[[ xX]\](\s+|$))?")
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
    for line in read_text(path).split("\n"):
        text, marked = _LIST_MARK.subn("", line.strip())
        if not text or _HEADING_OR_RULE.fullmatch(line.strip()):
            in_item = False
        elif in_item and not marked and line[0].isspace():
            criteria[-1] += f" {text}"
        else:
            criteria.append(text)
            in_item = bool(marked)
    if criteria:
        return criteria
    raise UsageError(f"{path} holds no criteria. Write one on each line.")
