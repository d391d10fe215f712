"""Refuses a check whose `grep` would read the store. Other search tools skip binary files."""

import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import dropwhile, groupby
from pathlib import Path

from ..domain.errors import InvalidInputError
from .process import CommandCheck

_GREP = re.compile(r"(.*/)?[ef]?grep")
_RECURSIVE = re.compile(r"-[a-zA-Z]*[rR]\w*|--(dereference-)?recursive")
_CHOOSES_FILES = re.compile(r"-[a-zA-Z]*I\w*|--(include|exclude|binary-files)(=.*)?")


def keep_apart(checks: Mapping[str, object], store: object) -> None:
    for name, check in checks.items():
        if isinstance(store, Path) and isinstance(check, CommandCheck) and _greps(check, store):
            raise InvalidInputError(
                f"The check `{name}` would search the store, {store}, which holds the objective's "
                "own words. Add -I to grep, or keep the store in another folder."
            )


def _greps(check: CommandCheck, file: Path) -> bool:
    """It reads the command line, and the script after `-c`, but no file of commands."""
    argv, cwd = check.argv, Path(check.cwd or ".")
    script = argv[2] if len(argv) > 2 and argv[1] == "-c" else shlex.join(argv)
    return any(_reads(arguments, cwd, file.resolve()) for arguments in _arguments_of_greps(script))


def _arguments_of_greps(script: str) -> Iterator[list[str]]:
    words = shlex.shlex(script, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    with suppress(ValueError):  # a script in another language
        for _, command in groupby(words, lambda word: set(word) <= set(words.punctuation_chars)):
            grep = list(
                dropwhile(lambda word: not (word == "git" or _GREP.fullmatch(word)), command)
            )
            if grep and grep[0] != "git":
                yield grep[1:]


def _reads(arguments: list[str], cwd: Path, file: Path) -> bool:
    if any(map(_CHOOSES_FILES.fullmatch, arguments)):
        return False
    recursive = any(map(_RECURSIVE.fullmatch, arguments))
    # The first operand is the pattern, and a number belongs to an option or a redirection.
    operands = [each for each in arguments if not each.startswith("-")][1:]
    places = [each for each in operands if not each.isdecimal()] or ["."]
    reached = [file, *file.parents] if recursive else [file]
    return any(each.match(str((cwd / place).resolve())) for place in places for each in reached)
