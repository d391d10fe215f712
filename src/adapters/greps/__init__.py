"""Makes `grep`, in the commands that we run, pass over our stores.

A store's UTF-16 text matches no search, but its header, "SQLite format 3", would.
Other search tools skip binary files by themselves.
"""

import glob
import os
import shlex
import shutil
from collections import deque
from collections.abc import Mapping
from pathlib import Path

_WRAPPER = Path(__file__).with_name("bin")
_stores: deque[Path] = deque(maxlen=100)  # their names must fit in one variable


def hide_from_grep(store: Path) -> None:
    _stores.append(store.resolve())


def sparing_stores(env: Mapping[str, str], folder: Path) -> dict[str, str]:
    """The environment for a command that runs in `folder`."""
    folder, path = folder.resolve(), env.get("PATH", os.defpath)
    names = {glob.escape(each.name) for each in _stores.copy() if each.is_relative_to(folder)}
    if not (names and (grep := env.get("GOALLOOP_GREP") or shutil.which("grep", path=path))):
        return {**env}
    excludes = (f"--exclude={name}{end}" for name in names for end in ("", "-wal", "-shm"))
    return {
        **env,
        "PATH": f"{_WRAPPER}:{path}",
        "GOALLOOP_GREP": grep,
        "GOALLOOP_GREP_EXCLUDES": shlex.join(excludes),
    }
