"""The geometry of a ruler, or of a lesion's two diameters, while one end is being dragged."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.measures.diameters import Diameters
from napari_pbnn.review.corrections import Ruler

Lines = NDArray[np.float64]
"""(line, end, 3) on the working grid."""

_LOCKS_WITHIN = np.sin(np.radians(15))
SHORTEST_MM = 1.0


@dataclass(frozen=True, eq=False)
class Calipers:
    """One ruler or two diameters in a slice across the axis `through`.

    Attributes
    ----------
    held
        The line, and its end, that the mouse holds.
    of
        What is being moved, or None for a new ruler.
    """

    through: int
    lines: Lines
    held: tuple[int, int] = (0, 1)
    of: Ruler | Diameters | None = None

    def to(self, place: NDArray, others: Iterable[NDArray] = ()) -> "Calipers":
        """Move the end that is held. A ruler locks to the perpendicular of one of `others`."""
        lines, (line, end) = self.lines.copy(), self.held
        place = np.where(np.arange(3) == self.through, lines[0, 0], place)
        if len(lines) == 1:
            lines[0, end] = _locked(lines[0, 1 - end], place, others)
            return replace(self, lines=lines)
        # The second diameter is kept as where it crosses the first, and its two arms from there.
        along, across = self._frame(lines[0])
        share = (lines[1, 0] - lines[0, 0]) @ along / np.linalg.norm(lines[0, 1] - lines[0, 0])
        arms = (lines[1] - lines[0, 0]) @ across
        if line == 0:
            lines[0, end] = place
        if (length := np.linalg.norm(lines[0, 1] - lines[0, 0])) < SHORTEST_MM:
            return self
        along, across = self._frame(lines[0])
        if line == 1:
            share = np.clip((place - lines[0, 0]) @ along / length, 0, 1)
            arms[end] = (place - lines[0, 0]) @ across
            arms[end] *= arms[0] * arms[1] <= 0  # It goes on crossing the first.
        lines[1] = lines[0, 0] + share * length * along + arms[:, None] * across
        return replace(self, lines=lines)

    def _frame(self, line: NDArray) -> tuple[NDArray, NDArray]:
        along = (line[1] - line[0]) / np.linalg.norm(line[1] - line[0])
        return along, np.cross(np.eye(3)[self.through], along)


def _locked(start: NDArray, end: NDArray, others: Iterable[NDArray]) -> NDArray:
    """The end of a line, turned square to a ruler that it heads across at nearly a right angle."""
    for first, second in others:
        length = np.linalg.norm(second - first)
        along = (second - first) / length
        sideways = (end - start) @ along
        beside = 0 <= (start - first) @ along <= length
        if beside and abs(sideways) <= _LOCKS_WITHIN * np.linalg.norm(end - start):
            return np.asarray(end - sideways * along)
    return end
