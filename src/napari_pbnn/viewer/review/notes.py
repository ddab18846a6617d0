"""What is saved without being asked for: the time spent on a case, and the comment so far."""

from napari_pbnn.viewer.jobs import soon
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.review.stopwatch import Stopwatch

_TYPING_PAUSE_MS = 400


class Notes:
    def __init__(self, sitting: ReviewState) -> None:
        self._sitting, self._typed = sitting, False
        self.stopwatch = Stopwatch()
        self._typing = soon(sitting.guarded(self._save_comment), ms=_TYPING_PAUSE_MS)

    def type_comment(self, comment: str) -> None:
        self._sitting.update(comment=comment)
        self._typed = True
        self._typing.start()

    def start_clock(self) -> None:
        """A case has come on screen: waiting for it was not reading it."""
        self.stopwatch.touch()
        self.stopwatch.take()

    def save(self) -> None:
        sitting, seconds = self._sitting, self.stopwatch.take()
        if sitting.key is not None and sitting.opened is not None:
            sitting.review.spend(sitting.key, seconds)
        self._save_comment()

    def _save_comment(self) -> None:
        # Only what was typed here: an untouched box must not undo another window's typing.
        if self._sitting.key is not None and self._typed:
            self._sitting.review.save_draft(self._sitting.key, self._sitting.comment)
        self._typed = False
        self._typing.stop()
