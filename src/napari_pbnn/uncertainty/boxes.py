"""Rectangles on a slice."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Box(NamedTuple):
    """Rows `top` to `bottom` and columns `left` to `right`, ends excluded."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def around(cls, mask: NDArray[np.bool_]) -> "Box":
        """The bounding box of a mask that is not empty."""
        rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
        return cls(int(rows[0]), int(columns[0]), int(rows[-1]) + 1, int(columns[-1]) + 1)

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def area(self) -> int:
        return max(self.bottom - self.top, 0) * max(self.right - self.left, 0)

    def moved(self, rows: int, columns: int) -> "Box":
        return Box(self.top + rows, self.left + columns, self.bottom + rows, self.right + columns)

    def within(self, outer: "Box") -> "Box":
        """This box as seen from the corner of `outer`."""
        return self.moved(-outer.top, -outer.left)

    def grown(self, margin: int) -> "Box":
        return Box(self.top - margin, self.left - margin, self.bottom + margin, self.right + margin)

    def coarser(self, factor: int) -> "Box":
        """The box that covers this one on a grid of pixels `factor` times as wide."""
        top, left, bottom, right = self
        return Box(top // factor, left // factor, -(-bottom // factor), -(-right // factor))

    def finer(self, factor: int) -> "Box":
        return Box(*(edge * factor for edge in self))

    def overlap(self, other: "Box") -> "Box":
        top, left, bottom, right = zip(self, other, strict=True)
        return Box(max(top), max(left), min(bottom), min(right))

    def union(self, other: "Box") -> "Box":
        top, left, bottom, right = zip(self, other, strict=True)
        return Box(min(top), min(left), max(bottom), max(right))
