"""What a reader says of a case besides its mask and verdict. Places are in RAS millimetres."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from itertools import combinations
from typing import Any

import numpy as np
from nibabel.affines import apply_affine

from napari_pbnn.data.case import CaseWarning
from napari_pbnn.data.grid import Grid
from napari_pbnn.plotting.planes import PLANES
from napari_pbnn.review.corrections import Ruler

TREATED = CaseWarning(
    "post-treatment",
    "The reader has marked this study as treated. The model was made for untreated glioma, so "
    "take its outline as a draft, and check the cavity and its margin on every slice.",
)
_SQUARE = 0.01  # The largest cosine between two rulers that are at right angles.


@dataclass(frozen=True)
class KeyImage:
    """A slice of one sequence, in one of `PLANES`, that the reader chose for the report."""

    plane: str
    sequence: str
    point_mm: list[float]

    @property
    def axis(self) -> int:
        return PLANES.index(self.plane)

    def voxel(self, grid: Grid) -> tuple[int, ...]:
        """The crosshair's voxel on a working grid. Its slice is `voxel[axis]`."""
        place = apply_affine(np.linalg.inv(grid.affine), self.point_mm).round()
        return tuple(int(each) for each in np.clip(place, 0, np.subtract(grid.shape, 1)))


@dataclass(frozen=True)
class DraggedDiameters:
    """A lesion's two RANO diameters as the reader placed them, in one axial slice."""

    long: Ruler
    perpendicular: Ruler

    def ends(self, grid: Grid) -> list[list[list[float]]]:
        """(line, end, 3) on a working grid."""
        return [ruler.ends(grid).tolist() for ruler in (self.long, self.perpendicular)]


@dataclass(frozen=True)
class Annotations:
    """One reader's statements on one case.

    Attributes
    ----------
    no_tumour
        The reader sees no tumour. In a record it holds only while the mask is empty.
    treated
        The study is after surgery or other treatment, so no calibrated read-out is given.
    """

    no_tumour: bool = False
    treated: bool = False
    impression: str = ""
    key_images: tuple[KeyImage, ...] = ()
    diameters: tuple[DraggedDiameters, ...] = ()

    def __bool__(self) -> bool:
        return self != Annotations()

    def difference(self, earlier: "Annotations") -> dict[str, Any]:
        """The body of an event: the fields that have changed."""
        names = [f.name for f in fields(self) if getattr(self, f.name) != getattr(earlier, f.name)]
        return {name: value for name, value in asdict(self).items() if name in names}

    @classmethod
    def replayed(cls, bodies: Iterable[Mapping[str, Any]]) -> "Annotations":
        """What these events add up to, the oldest first."""
        last = {name: value for body in bodies for name, value in body.items()}
        last["key_images"] = tuple(KeyImage(**each) for each in last.get("key_images", ()))
        last["diameters"] = tuple(
            DraggedDiameters(Ruler(**each["long"]), Ruler(**each["perpendicular"]))
            for each in last.get("diameters", ())
        )
        return cls(**last)


def perpendicular_pairs(rulers: Sequence[Ruler], grid: Grid) -> Iterator[tuple[int, int]]:
    """The places in `rulers` of each two that cross at right angles in one slice."""
    for (one, first), (other, second) in combinations(enumerate(rulers), 2):
        if (first.axis, first.index(grid)) == (second.axis, second.index(grid)):
            (a, b), (c, d) = first.ends(grid), second.ends(grid)
            square = abs((b - a) @ (d - c)) <= _SQUARE * first.length_mm * second.length_mm
            # At right angles, they cross if the foot of each lies between the other's ends.
            crossing = (c - a) @ (b - a) >= 0 >= (c - b) @ (b - a)
            if square and crossing and (a - c) @ (d - c) >= 0 >= (a - d) @ (d - c):
                yield one, other
