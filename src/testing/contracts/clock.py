"""What goalloop relies on in a `Clock`."""

import asyncio

import pytest

from ...application.ports.clock import Clock
from ...application.tasks import start_soon

_NAP = 0.02
_ROUNDING = 0.002


class ClockContract:
    """Subclass it with a fixture `clock`. It needs pytest-asyncio."""

    pytestmark = pytest.mark.asyncio

    async def test_the_time_of_day_has_a_zone(self, clock: Clock) -> None:
        assert clock.now().utcoffset() is not None

    async def test_monotonic_time_never_goes_back(self, clock: Clock) -> None:
        readings = [clock.monotonic() for _ in range(1000)]
        assert readings == sorted(readings)

    async def test_a_sleep_moves_both_times_on(self, clock: Clock) -> None:
        now, monotonic = clock.now(), clock.monotonic()
        await clock.sleep(_NAP)
        assert (clock.now() - now).total_seconds() >= _NAP - _ROUNDING
        assert clock.monotonic() - monotonic >= _NAP - _ROUNDING

    async def test_other_tasks_run_during_a_sleep(self, clock: Clock) -> None:
        ran = asyncio.Event()
        asyncio.get_running_loop().call_soon(ran.set)
        await clock.sleep(_NAP)
        assert ran.is_set()

    async def test_a_sleep_can_be_cancelled(self, clock: Clock) -> None:
        sleeping = start_soon(clock.sleep(3600))
        await asyncio.sleep(0)
        sleeping.cancel()
        with pytest.raises(asyncio.CancelledError):
            await sleeping
