"""Keeps git, as an agent or a check runs it, away from the store."""

import glob
import os
import subprocess
from contextlib import suppress
from pathlib import Path

from ...application.ports.store import EventStore

_WHERE = ["git", "rev-parse", "--git-path", "info/exclude", "--show-prefix"]


def hide_from_git(store: EventStore) -> None:
    """Else `git clean` or `git stash -u` would destroy it, and `git add` would publish it."""
    if not isinstance(file := getattr(store, "location", None), Path):
        return
    with suppress(OSError, subprocess.CalledProcessError):  # no git, or no repository to change
        found = subprocess.run(_WHERE, cwd=file.parent, capture_output=True, check=True)
        place, folder, *_ = os.fsdecode(found.stdout).split("\n")
        exclude, name = file.parent / place, os.fsencode(glob.escape(folder + file.name))
        lines = b"\n/%b\n/%b-wal\n/%b-shm\n" % (name, name, name)
        exclude.parent.mkdir(exist_ok=True)
        with exclude.open("a+b") as patterns:
            if lines not in exclude.read_bytes():
                patterns.write(lines)
