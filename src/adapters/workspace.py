"""Tools that let an agent work in one folder."""

import os
import re
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, islice
from pathlib import Path
from secrets import token_hex

from ..application.tools import Tool
from ..domain.errors import InvalidInputError
from ..domain.text import clip
from .process import masked, run_command

_NOT_LISTED = {".git", ".venv", "venv", "node_modules", "__pycache__", ".mypy_cache", ".ruff_cache"}
_LARGEST_FILE = 5_000_000
_LONGEST_LINE = 2000
_LONGEST_RESULT = 50_000
_MOST_ENTRIES = 300


class Workspace:
    """The file tools reach nothing outside `root`, by a link either, nor `.git` or `private`.

    The shell only starts in `root`. It can do whatever this process can.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        private: Iterable[str | os.PathLike[str]] = (),
        command_timeout: float = 600,
    ) -> None:
        self.root = Path(root).resolve()
        if not self.root.is_dir():
            raise InvalidInputError(f"The workspace {self.root} is not a folder. Create it first.")
        self._private = {Path(each).resolve() for each in private}
        self._command_timeout = command_timeout
        self._changing = threading.RLock()  # the calls of one step run at once

    def file_tools(self) -> list[Tool]:
        repeatable = (self.list_files, self.search_files, self.read_file, self.write_file)
        return [*(Tool(each, idempotent=True) for each in repeatable), Tool(self.edit_file)]

    def shell_tool(self, *, requires_approval: bool = True) -> Tool:
        after_its_own = self._command_timeout + 10
        return Tool(self.shell, requires_approval=requires_approval, timeout=after_its_own)

    def list_files(self, path: str = ".") -> str:
        """List the files under a folder, at any depth."""
        names = (self._name(file) for file in self._files(path))
        return _listing(names, "No files.", "List a subfolder")

    def search_files(self, text: str, path: str = ".") -> str:
        """Find the lines that contain `text`, in any letter case. It is not a pattern."""
        matches = (match for file in self._files(path) for match in self._matches(file, text))
        return _listing(matches, "No matches.", "Narrow the search")

    def read_file(self, path: str, first_line: int = 1, max_lines: int = 1000) -> str:
        """Read a text file, or a part of it."""
        if first_line < 1 or max_lines < 1:
            raise InvalidInputError("first_line and max_lines must be 1 or more.")
        with self._changing:
            whole = masked(self._text(self._inside(path)))
        lines = whole.replace("\r\n", "\n").splitlines(keepends=True)
        page = lines[first_line - 1 : first_line - 1 + max_lines]
        fitting = sum(size <= _LONGEST_RESULT for size in accumulate(map(len, page))) or 1
        end = first_line - 1 + fitting
        text = clip("".join(page[:fitting]), _LONGEST_RESULT)
        if end < len(lines):
            return f"{text}[{len(lines) - end} more lines. Go on with first_line={end + 1}.]"
        return text or f"[The file has {len(lines)} lines.]"

    def write_file(self, path: str, content: str) -> str:
        """Create or replace a file, and any folders that it needs."""
        file, data = self._inside(path), content.encode()
        if file.exists() and not file.is_file():
            raise InvalidInputError(f"{path} is not a file.")
        with self._changing:
            if "***" in content and masked(content) == content and self._holds_a_secret(file):
                raise InvalidInputError(f"{path} holds a secret, shown as ***. Use edit_file.")
            file.parent.mkdir(parents=True, exist_ok=True)
            _replace(file, data)
        return f"Wrote {path}."

    def edit_file(self, path: str, old: str, new: str) -> str:
        """Replace `old`, which must occur exactly once in the file, with `new`."""
        with self._changing:
            text = self._text(self._inside(path))
            pattern = r"\r?\n".join(map(re.escape, old.replace("\r\n", "\n").split("\n")))
            if (count := len(found := re.findall(pattern, text))) != 1:
                advice = "Give more of the text around it" if count else "Read the file again"
                raise InvalidInputError(f"`old` occurs {count} times in {path}. {advice}.")
            if "\r\n" in (found[0] if "\n" in old else text) and "\r" not in old + new:
                new = new.replace("\n", "\r\n")
            _replace(self._inside(path), text.replace(found[0], new, 1).encode())
        return f"Edited {path}."

    async def shell(self, command: str) -> str:
        """Run a shell command in the workspace. Processes that it leaves behind are ended."""
        seconds = self._command_timeout
        done = await run_command(["sh", "-c", command], cwd=self.root, timeout=seconds)
        ending = f"Timed out after {seconds:g} s" if done.code is None else f"Exit code {done.code}"
        return f"{ending}.\n{done.output}".strip()

    def _inside(self, path: str) -> Path:
        if not self._allows(self.root / path):
            raise InvalidInputError(f"{path} is outside the workspace, or is private.")
        return (self.root / path).resolve()

    def _allows(self, path: Path) -> bool:
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self.root) or self._private & {real, *real.parents}:
            return False
        # Git runs what its hooks and its configuration name.
        return ".git" not in map(str.lower, real.relative_to(self.root).parts)

    def _files(self, path: str) -> Iterator[Path]:
        top = self._inside(path)
        if not top.exists():
            raise InvalidInputError(f"{path} does not exist.")
        if top.is_file():
            yield top
        for folder, folders, names in os.walk(top):
            folders[:] = sorted(set(folders) - _NOT_LISTED)
            yield from filter(self._allows, (Path(folder, name) for name in sorted(names)))

    def _matches(self, file: Path, text: str) -> Iterator[str]:
        wanted = text.casefold()
        with suppress(InvalidInputError, OSError):
            for number, line in enumerate(masked(self._text(file)).splitlines(), 1):
                if wanted in line.casefold():
                    yield f"{self._name(file)}:{number}: {line[:_LONGEST_LINE]}"

    def _holds_a_secret(self, file: Path) -> bool:
        with suppress(InvalidInputError):
            return masked(text := self._text(file)) != text
        return False

    def _text(self, file: Path) -> str:
        if not file.is_file():
            raise InvalidInputError(f"There is no file {self._name(file)}.")
        if file.stat().st_size > _LARGEST_FILE:
            raise InvalidInputError(f"{self._name(file)} is over {_LARGEST_FILE:,} bytes.")
        try:
            return file.read_bytes().decode()
        except UnicodeDecodeError:
            raise InvalidInputError(f"{self._name(file)} is not UTF-8 text.") from None

    def _name(self, file: Path) -> str:
        return str(file.relative_to(self.root))


def _replace(file: Path, data: bytes) -> None:
    """Writing in place would also change the file's hard links, which may be outside."""
    if file.exists() and not os.access(file, os.W_OK):
        raise InvalidInputError(f"{file.name} is read-only.")
    draft = file.with_name(f".goalloop-{token_hex(6)}")
    try:
        with draft.open("xb") as stream:
            if file.exists():
                shutil.copymode(file, draft)
            stream.write(data)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _listing(entries: Iterator[str], if_none: str, advice: str) -> str:
    shown = clip("\n".join(islice(entries, _MOST_ENTRIES)), _LONGEST_RESULT)
    return f"{shown}\n[There are more. {advice}.]" if next(entries, None) else shown or if_none
