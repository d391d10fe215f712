"""Runs commands with bounded output, without our secrets, and leaves no process behind."""

import asyncio
import os
import shlex
import signal
import subprocess
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from typing import NamedTuple, cast

lazy import psutil

from ..application.meter import Meter
from ..domain.case import Case
from ..domain.errors import InvalidInputError
from ..domain.inputs import valid_amount
from ..domain.text import size
from ..domain.verdict import Verdict
from .greps import sparing_stores

SECRETS = ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "GOALLOOP_TOKEN", "GOALLOOP_STORE")
# Its input ends only when we do, however we end. Then it kills the process group `$0`.
_WATCHDOG = 'read -r line; kill -s KILL -- "-$0"'
_ANSWER = "GOALLOOP_ANSWER"
_LONGEST_VARIABLE = 130_000  # Linux starts no program with one past 128 KiB
Folder = str | os.PathLike[str] | None


class Finished(NamedTuple):
    """`code` is `None` after a timeout. `errors` is empty unless standard error was kept apart."""

    code: int | None
    output: str
    errors: str


def valid_argv(argv: Sequence[str | os.PathLike[str]]) -> list[str]:
    if isinstance(argv, str) or not argv:
        raise InvalidInputError('A command is a list of arguments, such as ["pytest", "-q"].')
    return [os.fspath(each) for each in argv]


def masked(text: str) -> str:
    """A command or a file can reveal a secret that it did not inherit, as from a `.env`."""
    for secret in filter(None, map(os.environ.get, SECRETS)):
        if len(secret) >= 12 and not os.path.exists(secret):  # a SQLite path is no secret
            text = text.replace(secret, "***")
    return text


async def run_command(
    argv: Sequence[str],
    *,
    cwd: Folder = None,
    timeout: float | None = None,
    env: Mapping[str, str] | None = None,
    input: str = "",
    limit: int = 10_000,
    errors_apart: bool = False,
) -> Finished:
    """Keeps the head and tail of the output, `limit` bytes in all. `env` adds to our own."""
    mark = f"GOALLOOP_COMMAND_{token_hex(6)}"
    inherited = {name: value for name, value in os.environ.items() if name not in SECRETS}
    folder = Path(cwd or ".")
    try:
        transport, child = await asyncio.get_running_loop().subprocess_exec(
            lambda: _Child(limit),
            *argv,
            cwd=cwd,
            env=sparing_stores({**inherited, **(env or {}), mark: "1"}, folder),
            stderr=subprocess.PIPE if errors_apart else subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        if not error.filename:  # uvloop names none
            error.filename = argv[0] if folder.is_dir() else str(folder)
        raise
    try:
        with _watchdog(transport.get_pid()):
            stdin = cast(asyncio.WriteTransport, transport.get_pipe_transport(0))
            if not stdin.is_closing():  # a quick command may have ended already
                stdin.write(input.encode())
            stdin.close()
            await asyncio.wait([child.exited], timeout=timeout)
            code = transport.get_returncode()
    finally:
        _kill_family(transport.get_pid(), mark)
        try:
            await asyncio.wait([child.drained], timeout=2)
        finally:
            transport.close()
    return Finished(code, masked(child.streams[1].text()), masked(child.streams[2].text()))


class CommandCheck:
    """Passes when the command exits with 0. The answer is in its `$GOALLOOP_ANSWER`."""

    def __init__(
        self,
        argv: Sequence[str | os.PathLike[str]],
        *,
        cwd: Folder = None,
        timeout: float = 600,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.argv = valid_argv(argv)
        self.name = os.path.basename(self.argv[0])
        self.cwd = cwd
        self.timeout = valid_amount("timeout", timeout)
        self._env = env

    def __repr__(self) -> str:
        return f"CommandCheck({shlex.join(self.argv)!r})"

    async def evaluate(self, case: Case, meter: Meter) -> Verdict:
        fits = size(case.answer) <= _LONGEST_VARIABLE
        if not fits and _ANSWER in shlex.join(self.argv):
            return Verdict("continue", f"The answer must be under {_LONGEST_VARIABLE:,} bytes.")
        env = {**({_ANSWER: case.answer.replace("\0", "")} if fits else {}), **(self._env or {})}
        done = await run_command(self.argv, cwd=self.cwd, timeout=self.timeout, env=env)
        if done.code is None:
            raise TimeoutError(f"Timed out after {self.timeout:g} s.\n{done.output}".strip())
        reason = f"Exit code {done.code}.\n{done.output}".strip()
        return Verdict("continue" if done.code else "done", reason)


class _HeadAndTail:
    def __init__(self, limit: int) -> None:
        self._end = limit // 2
        self._kept = bytearray()
        self._cut = 0

    def add(self, data: bytes) -> None:
        self._kept += data
        self._cut += max(len(self._kept) - 2 * self._end, 0)
        del self._kept[self._end : -self._end]

    def text(self) -> str:
        mark = b"\n[%d bytes cut]\n" % self._cut if self._cut else b""
        return (self._kept[: self._end] + mark + self._kept[self._end :]).decode(errors="replace")


class _Child(asyncio.SubprocessProtocol):
    """Tells the exit from the end of output: a grandchild can hold the pipe long after."""

    def __init__(self, limit: int) -> None:
        loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[None] = loop.create_future()
        self.drained: asyncio.Future[None] = loop.create_future()
        self.streams = {1: _HeadAndTail(limit), 2: _HeadAndTail(limit)}

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.streams[fd].add(data)

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set_result(None)


@contextmanager
def _watchdog(leader: int) -> Generator[None]:
    """So that a command does not work on beside its successor after we are killed."""
    command = ["/bin/sh", "-c", _WATCHDOG, str(leader)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True, env={}) as dog:
        try:
            yield
        finally:
            dog.kill()


def _kill_family(leader: int, mark: str) -> None:
    """Its process group, and those that left it but still carry `mark` in their environment."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if mark in (process := psutil.Process(pid)).environ():
                process.kill()
