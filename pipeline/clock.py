"""The wall clock, in the unit of Kafka's timestamps and ours."""

import time
from collections.abc import Callable
from statistics import median_low

LEAP_MS = 1000  # a smaller step of the system's clock is followed at once
TRUSTED_AFTER_MS = 10_000


class SteadyClock:
    """The system's clock, less any leap that does not last.

    What a worker reads is logged, and expires queries for good. So after a leap, time runs on as
    before until the system's clock has kept to its new time for a while.
    """

    def __init__(self, wall: Callable[[], int], monotonic: Callable[[], int]) -> None:
        self._wall, self._monotonic = wall, monotonic
        self._offset = median_low(wall() - monotonic() for _ in range(3))
        self._leap: tuple[int, int] | None = None
        """The offset that the system's clock has leapt to, and when it was first seen."""

    def __call__(self) -> int:
        elapsed = self._monotonic()
        offset, leap = self._wall() - elapsed, self._leap
        if abs(offset - self._offset) > LEAP_MS:
            if leap is None or abs(offset - leap[0]) > LEAP_MS:
                leap = self._leap = offset, elapsed
            if elapsed - leap[1] < TRUSTED_AFTER_MS:
                return elapsed + self._offset
        self._offset, self._leap = offset, None
        return elapsed + offset


now_ms = SteadyClock(lambda: time.time_ns() // 1_000_000, lambda: time.monotonic_ns() // 1_000_000)
