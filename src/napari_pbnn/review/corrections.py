"""A reader's corrections and rulers. They are kept apart from the prediction, and outlive it."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from numpy.typing import ArrayLike, NDArray

from napari_pbnn.data.grid import Grid
from napari_pbnn.data.regions import REGIONS, WHOLE
from napari_pbnn.data.resampling import resample
from napari_pbnn.plotting.planes import PLANES

Voxels = NDArray[np.intp]
"""A mask, as sorted flat indices of the working grid."""

UNTOUCHED, INCLUDED, EXCLUDED, KEPT = range(4)
DECISIONS = ("", "included", "excluded", "kept")


@dataclass(frozen=True, eq=False)
class Marks:
    """The voxels of one region that a reader has decided on, and the decision for each."""

    voxels: Voxels = field(default_factory=lambda: np.zeros(0, np.intp))
    states: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(0, np.uint8))

    @classmethod
    def of(cls, voxels: ArrayLike, state: int = INCLUDED) -> "Marks":
        at = _union(np.asarray(voxels, np.intp).ravel())
        return cls(at, np.full(len(at), state, np.uint8))

    def having(self, state: int) -> Voxels:
        return self.voxels[self.states == state]

    def states_at(self, voxels: Voxels) -> NDArray[np.uint8]:
        states, marked = np.zeros(len(voxels), np.uint8), among(voxels, self.voxels)
        states[marked] = self.states[np.searchsorted(self.voxels, voxels[marked])]
        return states

    def difference(self, earlier: "Marks") -> "Marks":
        """What `earlier.updated` needs in order to give these marks."""
        voxels = _union(self.voxels, earlier.voxels)
        states = self.states_at(voxels)
        changed = states != earlier.states_at(voxels)
        return Marks(voxels[changed], states[changed])

    def updated(self, difference: "Marks") -> "Marks":
        voxels = _union(self.voxels, difference.voxels)
        states = self.states_at(voxels)
        states[np.searchsorted(voxels, difference.voxels)] = difference.states
        return Marks(voxels[states != UNTOUCHED], states[states != UNTOUCHED])

    def moved(self, source: Grid, target: Grid) -> "Marks":
        """The same places on another grid, as when a raw case has been prepared anew."""
        if source.matches(target):
            return self
        marks = np.zeros(source.shape, np.uint8)
        marks.flat[self.voxels] = self.states + 1
        marks = resample(marks, source, target)
        voxels = np.flatnonzero(marks)
        return Marks(voxels, marks.flat[voxels] - 1)


@dataclass(frozen=True, eq=False)
class Corrections:
    """A reader's marks on one case, by region. An edit gives new corrections, which suits undo.

    An included voxel belongs to the region and an excluded one does not, whatever is predicted
    there. A kept one has been looked at, and follows the prediction.
    """

    regions: Mapping[str, Marks] = field(default_factory=dict)

    def __getitem__(self, region: str) -> Marks:
        return self.regions.get(region, Marks())

    def __bool__(self) -> bool:
        """Whether any voxel has been included or excluded."""
        return any((marks.states != KEPT).any() for marks in self.regions.values())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Corrections) and not self.difference(other).regions

    def marked(self, voxels: ArrayLike, state: int, region: str = WHOLE) -> "Corrections":
        """Decide on some voxels. Including them includes them in the enclosing regions too."""
        names = [region, *(_enclosing(region) if state == INCLUDED else ())]
        return self.updated(Corrections(dict.fromkeys(names, Marks.of(voxels, state))))

    def decision(self, voxels: Voxels, region: str = WHOLE) -> str:
        """What was decided for most of these voxels, so that a finding may shift a little."""
        return DECISIONS[np.bincount(self[region].states_at(voxels), minlength=1).argmax()]

    def apply(self, predicted: Mapping[str, Voxels]) -> dict[str, Voxels]:
        """Correct each region's mask, and cut it down to the regions that enclose it."""
        masks = {}
        for name, voxels in predicted.items():
            left = voxels[~among(voxels, self[name].having(EXCLUDED))]
            masks[name] = _union(left, self[name].having(INCLUDED))
        for name in masks:
            for outer in filter(masks.__contains__, _enclosing(name)):
                masks[name] = masks[name][among(masks[name], masks[outer])]
        return masks

    def difference(self, earlier: "Corrections") -> "Corrections":
        """What `earlier.updated` needs in order to give these corrections."""
        names = {**earlier.regions, **self.regions}
        return _corrections({name: self[name].difference(earlier[name]) for name in names})

    def updated(self, difference: "Corrections") -> "Corrections":
        changed = {name: self[name].updated(marks) for name, marks in difference.regions.items()}
        return _corrections({**self.regions, **changed})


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
    """Give the `parts` and the `data` of an event, as `docs/review-files.md` describes them."""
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


def among(voxels: Voxels, others: Voxels) -> NDArray[np.bool_]:
    """Like `np.isin`, but several times as quick because `others` is sorted."""
    if not others.size:
        return np.zeros(len(voxels), bool)
    return np.asarray(others[np.searchsorted(others, voxels).clip(max=len(others) - 1)] == voxels)


def to_mask(voxels: Voxels, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    mask = np.zeros(shape, bool)
    mask.flat[voxels] = True
    return mask


def _enclosing(region: str) -> tuple[str, ...]:
    return REGIONS[: REGIONS.index(region)] if region in REGIONS else ()


def _corrections(regions: Mapping[str, Marks]) -> Corrections:
    return Corrections({name: marks for name, marks in regions.items() if marks.voxels.size})


def _union(*parts: Voxels) -> Voxels:
    """Like `np.union1d`, but several times as quick where the parts are sorted already."""
    merged = np.sort(np.concatenate(parts), kind="stable")
    return merged[np.diff(merged, prepend=-1) != 0]
