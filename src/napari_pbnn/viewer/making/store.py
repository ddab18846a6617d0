"""Cases that stay read from the ranking to the fit, and from one fit to the next."""

import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from napari_pbnn.io.source import CaseSource
from napari_pbnn.models.card import Preprocessing
from napari_pbnn.progress import Report
from napari_pbnn.review.sources import stamp

if TYPE_CHECKING:
    from napari_pbnn.training.data import StoredCase


class Store:
    """For one worker at a time.

    Its temporary files go when the last user lets go of it, as a cancelled fit may still be
    reading them when the dock is closed.
    """

    def __init__(self) -> None:
        self._files = ExitStack()
        self._cases: list[StoredCase] = []
        self._read: object = None
        self._labelled = False
        weakref.finalize(self, self._files.close)

    def cases(
        self, sources: Sequence[CaseSource], inputs: Preprocessing, labelled: bool, report: Report
    ) -> list["StoredCase"]:
        """As `stored_cases` gives them. They are read only if they are not the last ones."""
        from napari_pbnn.training.data import stored_cases

        wanted = (inputs, [(source, stamp(source)) for source in sources])
        # A system may clear out the temporary files of a window that stays open for days.
        there = all(case.file.exists() for case in self._cases)
        if wanted != self._read or labelled > self._labelled or not there:
            self._read = None
            self._files.close()
            reading = stored_cases(sources, report, labelled=labelled, inputs=inputs)
            self._cases = self._files.enter_context(reading)
            self._read, self._labelled = wanted, labelled
        return self._cases
