"""A coding agent in a subprocess."""

import os
import shlex
from collections.abc import Mapping, Sequence

from ...application.ports.executor import Turn
from ...domain.errors import ModelError
from ...domain.inputs import MAX_MESSAGE, valid_amount
from ...domain.text import clip
from ..process import Folder, run_command, valid_argv


class CommandExecutor:
    """Runs the command once for each attempt, without a shell. `env` adds to our environment.

    It reads the objective, the user's messages and the feedback on standard input, and its
    standard output is the answer. Errors call it `name`, by default its program.
    """

    def __init__(
        self,
        argv: Sequence[str | os.PathLike[str]],
        *,
        cwd: Folder = None,
        timeout: float = 3600,
        env: Mapping[str, str] | None = None,
        name: str | None = None,
    ) -> None:
        self.argv = valid_argv(argv)
        self.name = name or self.argv[0]
        self.cwd = cwd
        self.timeout = valid_amount("timeout", timeout)
        self._env = env

    def __repr__(self) -> str:
        return f"CommandExecutor({shlex.join(self.argv)!r})"

    async def __call__(self, turn: Turn) -> str:
        name, briefing = self.name, await turn.briefing()
        try:
            done = await run_command(
                self.argv,
                cwd=self.cwd,
                timeout=self.timeout,
                env=self._env,
                input=briefing,
                limit=MAX_MESSAGE,
                errors_apart=True,
            )
        except OSError as error:
            raise ModelError(f"Cannot start {name}: {error}") from error
        if done.code == 0:
            return done.output.strip()
        late = f"timed out after {self.timeout:g} s"
        ending = late if done.code is None else f"exited with code {done.code}"
        raise ModelError(f"{name} {ending}.\n{clip(done.errors or done.output, 2000)}".strip())
