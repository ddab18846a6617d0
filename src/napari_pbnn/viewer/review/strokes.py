"""A line that the mouse drew in one slice: a brush stroke or a measurement."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

LOOK, ADD, REMOVE, RULER = "look", "add", "remove", "ruler"
"""The tools."""


@dataclass(frozen=True, eq=False)
class Stroke:
    """`places` is (place, 3) on the 1 mm working grid, and constant along the axis `through`."""

    tool: str
    through: int
    places: NDArray[np.float64]
    width_mm: float = 0

    @property
    def index(self) -> int:
        return round(self.places[0, self.through])

    @property
    def length_mm(self) -> float:
        """The distance from its first place straight to its last."""
        return float(np.linalg.norm(self.places[-1] - self.places[0]))

    def to(self, place: ArrayLike) -> "Stroke":
        return replace(self, places=np.vstack([self.places, place]))

    def lies_in(self, through: int, point: tuple[int, ...]) -> bool:
        return (self.through, self.index) == (through, point[through])

    def voxels(self, shape: tuple[int, ...]) -> NDArray[np.intp]:
        """Flat indices of the voxels whose centres the brush covered, or went right round."""
        if not 0 <= self.index < shape[self.through]:
            return np.zeros(0, np.intp)
        line = np.delete(self.places, self.through, axis=1)
        size, radius = np.delete(shape, self.through), max(self.width_mm / 2, 0.71)
        covered = np.zeros(size, bool)
        for start, end in pairwise([line[0], *line]):
            low = np.clip(np.floor(np.minimum(start, end) - radius), 0, size).astype(int)
            high = np.clip(np.ceil(np.maximum(start, end) + radius) + 1, 0, size).astype(int)
            offsets, along = np.moveaxis(np.indices(high - low), 0, -1) + low - start, end - start
            share = np.clip(offsets @ along / max(along @ along, 1e-9), 0, 1)
            near = np.linalg.norm(offsets - share[..., None] * along, axis=-1) <= radius
            covered[low[0] : high[0], low[1] : high[1]] |= near
        inside = np.argwhere(ndimage.binary_fill_holes(covered))
        places = np.insert(inside, self.through, self.index, axis=1)
        return np.asarray(np.ravel_multi_index(tuple(places.T), shape))
