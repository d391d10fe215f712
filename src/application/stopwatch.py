"""Measures a run's active time on the monotonic clock."""

from .ports.clock import Clock


class Stopwatch:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._since: float | None = None
        self._ms = 0.0

    def run(self, running: bool) -> None:
        if running != (self._since is not None):
            self._ms = self.read()
            self._since = self._clock.monotonic() if running else None

    def read(self) -> float:
        if self._since is None:
            return self._ms
        return self._ms + (self._clock.monotonic() - self._since) * 1000

    def deduct(self, ms: float) -> None:
        self._ms -= ms
