"""The time that a reader spends on a case."""

import time
from collections.abc import Callable

IDLE_S = 120.0
"""After so long without key or mouse, the reader is taken to be away."""


class Stopwatch:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._counted = self._touched = clock()
        self._seconds = 0.0

    def touch(self) -> None:
        """The reader has done something."""
        self._touched = self._count()

    def take(self) -> float:
        """The seconds since this was last called, less those away."""
        self._count()
        seconds, self._seconds = self._seconds, 0.0
        return seconds

    def _count(self) -> float:
        now = self._clock()
        self._seconds += max(min(now, self._touched + IDLE_S) - self._counted, 0)
        self._counted = now
        return now
