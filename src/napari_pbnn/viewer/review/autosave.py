"""What is saved without being asked for: the time spent on a case, and what is being typed."""

import time
from collections.abc import Callable
from functools import partial

from napari_pbnn.viewer.jobs import soon
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.review.writer import Writer

_TYPING_PAUSE_MS = 400
IDLE_S = 120.0
"""After so long without key or mouse, the reader is taken to be away."""


class Stopwatch:
    """Counts the time for which the reader is at the computer."""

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


class Autosave:
    def __init__(self, state: ReviewState, writer: Writer) -> None:
        self._state, self._writer, self._typed = state, writer, False
        self._impression_typed = False
        self.stopwatch = Stopwatch()
        self._typing = soon(state.guarded(self._save_comment), ms=_TYPING_PAUSE_MS)

    def type_comment(self, comment: str) -> None:
        self._state.update(comment=comment)
        self._typed = True
        self._typing.start()

    def type_impression(self, impression: str) -> None:
        self._state.update(impression=impression)
        self._impression_typed = True
        self._typing.start()

    def start_clock(self) -> None:
        """Start counting when a case comes on screen, since waiting for it was not reading it."""
        self.stopwatch.touch()
        self.stopwatch.take()

    def save(self, *, closing: bool = False) -> None:
        """What was typed is on disk when this returns. So is the time, if `closing`."""
        state, seconds = self._state, self.stopwatch.take()
        self._save_comment()
        if state.key is not None and state.opened is not None:
            spend = partial(state.review.spend, state.key, seconds)
            if closing:
                spend()
            else:
                self._writer.later(spend)

    def _save_comment(self) -> None:
        # Only what was typed here: an untouched box must not undo another window's typing.
        if self._state.key is not None and self._typed:
            self._state.review.save_draft(self._state.key, self._state.comment)
        if self._state.key is not None and self._impression_typed:
            self._state.review.annotate(self._state.key, impression=self._state.impression.strip())
            self._state.update_case()
        self._typed = self._impression_typed = False
        self._typing.stop()
