"""A reader's rulers, and how a review stores corrections."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from numpy.typing import ArrayLike, NDArray

from napari_pbnn.data.corrections import Marks
from napari_pbnn.data.grid import Grid
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.plotting.planes import PLANES


@dataclass(frozen=True)
class Ruler:
    """A measurement in one of `PLANES`. Its ends are in RAS millimetres, which outlast a grid."""

    plane: str
    ends_mm: list[list[float]]

    @classmethod
    def between(cls, ends: ArrayLike, axis: int, grid: Grid) -> "Ruler":
        return cls(PLANES[axis], grid.to_patient(ends).round(3).tolist())

    @property
    def axis(self) -> int:
        return PLANES.index(self.plane)

    @property
    def length_mm(self) -> float:
        return round(math.dist(*self.ends_mm), 1)

    def ends(self, grid: Grid) -> NDArray[np.float64]:
        """The two ends as (slice, row, column)."""
        return np.asarray(apply_affine(np.linalg.inv(grid.affine), self.ends_mm))

    def index(self, grid: Grid) -> int:
        """The number of the slice that it lies in."""
        return round(self.ends(grid)[0, self.axis])


def pack(parts: Mapping[str, Marks]) -> tuple[dict[str, int], bytes]:
    """Give the `parts` and the `data` of an event, as `review.store` describes them."""
    plain = b"".join(
        np.diff(marks.voxels, prepend=0).astype("<u4").tobytes() + marks.states.tobytes()
        for marks in parts.values()
    )
    return {name: len(marks.voxels) for name, marks in parts.items()}, zlib.compress(plain, 3)


def unpack(body: Mapping[str, Any], data: bytes, grid: Grid) -> dict[str, Marks]:
    """Read an event's marks onto `grid`. Version 1 has one part, which is the whole tumour."""
    plain, start, parts = zlib.decompress(data), 0, {}
    for name, count in body.get("parts", {WHOLE: len(plain) // 5}).items():
        voxels = np.cumsum(np.frombuffer(plain, "<u4", count, start), dtype=np.intp)
        marks = Marks(voxels, np.frombuffer(plain, np.uint8, count, start + 4 * count))
        parts[name] = marks.moved(Grid.from_json(body["grid"]), grid)
        start += 5 * count
    return parts
