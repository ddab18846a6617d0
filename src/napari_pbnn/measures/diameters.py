"""The two diameters of a lesion in an axial slice, by the rules of RANO 2.0 (Wen et al. 2023).

Masks are (slice, row, column) on the 1 mm working grid, whose slices are the scan's own axial ones
however the file stores them. A diameter runs from edge to edge and never leaves the mask.

A focus is the enhancing tumour of one connected piece of the core. One that fills under 75% of its
convex hull is taken as a rim round necrosis or a cavity, and is measured only where it has a nodule
that is 10 mm wide and 7 mm tall. A pair that a reader has placed counts by its lengths alone.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, spatial
from skimage.measure import find_contours

from napari_pbnn.data.case import fill_slices
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.data.regions import Mask

Point = tuple[float, float, float]
Line = tuple[Point, Point]
Range = tuple[float, float]

MEASURABLE_MM = 10.0
NODULE = "of its nodular part"
RIM = "only a rim, with no nodule of 10 mm"

_ANGLES = np.radians(np.arange(0, 180, 2))
_ALONG = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)
_ACROSS = np.stack([-np.sin(_ANGLES), np.cos(_ANGLES)], axis=1)
_IN_PLANE = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))
_MARGIN = 2
_PINHOLE_MM2 = 7  # A gap under 3 mm across is noise in the mask, and not necrosis.
_NODULE_SLICES = 7  # RANO wants it on two slices, which may be up to 4 mm thick.
_SOLID = 0.75  # of its convex hull
_TIE_MM = 0.5  # Voxels make lengths this uncertain, so the product decides between such slices.


@dataclass(frozen=True)
class Diameters:
    """The longest diameter in one axial slice, and the longest that crosses it at a right angle.

    Attributes
    ----------
    long, perpendicular
        The ends of each, as working voxels.
    measurable, note
        Whether RANO would measure the lesion, which is None where its rules were not applied; and
        why not, or that only a `NODULE` is measured.
    long_range_mm, perpendicular_range_mm
        What each becomes when the outline is drawn in or out to the ends of its volume's interval.
    """

    long: Line
    perpendicular: Line
    measurable: bool | None = None
    note: str = ""
    by_reader: bool = False
    long_range_mm: Range | None = None
    perpendicular_range_mm: Range | None = None

    @classmethod
    def drawn(
        cls, long: Sequence[Sequence[float]], perpendicular: Sequence[Sequence[float]]
    ) -> "Diameters":
        """A pair that a reader has placed, which is measurable by its lengths alone."""
        lines = [(_point(start), _point(end)) for start, end in (long, perpendicular)]
        lines.sort(key=lambda line: -math.dist(*line))
        return cls(lines[0], lines[1], by_reader=True).judged(MEASURABLE_MM)

    @property
    def slice(self) -> int:
        return round(self.long[0][0])

    @property
    def long_mm(self) -> float:
        return round(math.dist(*self.long), 1)

    @property
    def perpendicular_mm(self) -> float:
        return round(math.dist(*self.perpendicular), 1)

    @property
    def product_mm2(self) -> float:
        return round(self.long_mm * self.perpendicular_mm, 1)

    def judged(self, least_mm: float, fault: str = "") -> "Diameters":
        """With `measurable` set: both lengths reach `least_mm`, and there is no other fault."""
        if not fault and self.perpendicular_mm < least_mm:
            fault = f"under {least_mm:g} x {least_mm:g} mm"
        return replace(self, measurable=not fault, note=fault)

    def describe(self) -> str:
        """Such as "42 x 31 mm". A length under 10 mm keeps its decimal, and never reads as 10."""
        lengths = (self.long_mm, self.perpendicular_mm)
        return " x ".join(f"{mm:.{int(mm < MEASURABLE_MM)}f}" for mm in lengths) + " mm"

    def to_json(self) -> dict[str, Any]:
        return {
            "long_mm": self.long_mm,
            "perpendicular_mm": self.perpendicular_mm,
            "product_mm2": self.product_mm2,
            "measurable": self.measurable,
            "note": self.note or None,
            "long_range_mm": self.long_range_mm and list(self.long_range_mm),
            "perpendicular_range_mm": self.perpendicular_range_mm
            and list(self.perpendicular_range_mm),
            "by_reader": self.by_reader,
            "slice": self.slice,
            "ends": [[list(end) for end in line] for line in (self.long, self.perpendicular)],
        }

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Diameters":
        """A reader's pair, from `to_json`. The others are measured again from their masks."""
        return cls.drawn(*record["ends"])


def rano_diameters(
    enhancing: Mask, thickness_mm: float = 1.0, corner: Sequence[int] = (0, 0, 0)
) -> Diameters | None:
    """The diameters of one enhancing lesion, or None if the mask is empty.

    Where enhancement lies round necrosis, a cyst or a cavity, only a nodule that is 10 mm wide and
    7 mm tall is measurable. The slice is that of the longest diameter, among the measurable slices
    if there are any.

    Parameters
    ----------
    thickness_mm
        Of the acquired slices. A measurable lesion shows on two, and is twice as wide as one.
    corner
        The working voxel of the mask's first element, if the mask is cut out of the grid.
    """
    if not enhancing.any():
        return None
    box = nonzero_box(enhancing)
    mask, corner = np.pad(enhancing[box], 1), np.add(corner, [s.start - 1 for s in box]).tolist()
    gaps = ndimage.label(~mask, _IN_PLANE)[0]
    mask |= (np.bincount(gaps.ravel()) <= _PINHOLE_MM2)[gaps]
    slices = int(mask.any(axis=(1, 2)).sum())
    fault = "on one slice only" if slices < 1.5 * thickness_mm else ""
    if hollow := _is_hollow(mask):
        if (nodules := _nodules(mask, slices)).any():
            mask = nodules
        else:
            fault = RIM
    least_mm = max(MEASURABLE_MM, round(2 * thickness_mm, 1))
    pair = _longest(mask, corner, 0 if fault else least_mm).judged(least_mm, fault)
    return replace(pair, note=NODULE) if hollow and pair.measurable else pair


def overall_diameters(mask: Mask, corner: Sequence[int] = (0, 0, 0)) -> Diameters | None:
    """The diameters of a mask with all that it encloses, or None if it is empty."""
    return _longest(fill_slices(mask), corner, 0) if mask.any() else None


def _is_hollow(mask: Mask) -> bool:
    """Whether it fills little of its convex hull, as a shell, a ring or a crescent does."""
    edge = np.argwhere(mask & ~ndimage.binary_erosion(mask))
    # Through the middle of the voxels' faces, even a flat mask has a hull.
    faces = (edge[:, None] + np.vstack([np.eye(3), -np.eye(3)]) / 2).reshape(-1, 3)
    return len(edge) > 1 and np.count_nonzero(mask) < _SOLID * spatial.ConvexHull(faces).volume


def _nodules(mask: Mask, slices: int) -> Mask:
    """The parts that hold a ball of 10 mm, flattened to `_NODULE_SLICES` or to the mask's own.

    A disc would not do: a slice that grazes a thin shell shows a wide solid disc.
    """
    radius, steps = MEASURABLE_MM / 2, (MEASURABLE_MM / min(slices, _NODULE_SLICES), 1, 1)
    centres = ndimage.distance_transform_edt(mask, steps) >= radius
    if not centres.any():
        return centres
    return mask & (ndimage.distance_transform_edt(~centres, steps) <= radius + 1)


def _longest(mask: Mask, corner: Sequence[int], least_mm: float) -> Diameters:
    """The longest pair whose perpendicular reaches `least_mm`, or else the longest of all."""
    spans = {int(index): _span(mask[index]) for index in np.flatnonzero(mask.any(axis=(1, 2)))}
    found: list[Diameters] = []
    wide: list[Diameters] = []
    for index in sorted(spans, key=spans.__getitem__, reverse=True):
        rivals = wide if spans[index] >= least_mm else wide or found
        if any(spans[index] < each.long_mm - _TIE_MM for each in rivals):
            break
        origin = (corner[0] + index, corner[1] - _MARGIN, corner[2] - _MARGIN)
        found.append(pair := _in_plane(np.pad(mask[index], _MARGIN), origin))
        wide += [pair] * (pair.perpendicular_mm >= least_mm)
    longest = max(each.long_mm for each in wide or found)
    near = [each for each in wide or found if each.long_mm >= longest - _TIE_MM]
    # Of slices that are alike, the middle one is the lesion's own.
    alike = [each for each in near if each.product_mm2 == max(e.product_mm2 for e in near)]
    return sorted(alike, key=lambda each: each.slice)[len(alike) // 2]


def _span(plane: Mask) -> float:
    """No diameter in a slice is longer than this."""
    edge = np.argwhere(np.diff(plane, prepend=False, append=False))
    return float(np.ptp(edge @ _ALONG[::3].T, axis=0).max()) + 1.5


def _in_plane(plane: Mask, origin: Sequence[int]) -> Diameters:
    """The diameters of a slice that has an empty border, whose first voxel is `origin`."""
    angle, offset, start, end = _chords(plane)
    long = int(np.argmax(end - start))
    # A quarter turn on, a chord's offset lies along the long one, and its ends lie across it.
    turned = (angle[long] + len(_ANGLES) // 2) % len(_ANGLES)
    sign = 1 if turned > angle[long] else -1
    along, across = -sign * offset, sign * offset[long]
    crosses = (angle == turned) & (start <= across) & (across <= end)
    crosses &= (start[long] <= along) & (along <= end[long])

    def line(chord: int) -> Line:
        base = origin[1:] + offset[chord] * _ACROSS[angle[chord]]
        first, second = (base + at[chord] * _ALONG[angle[chord]] for at in (start, end))
        return _point((origin[0], *first)), _point((origin[0], *second))

    return Diameters(line(long), line(int(np.argmax(np.where(crosses, end - start, -1)))))


def _chords(plane: Mask) -> tuple[NDArray[Any], ...]:
    """Every stretch within the outline, of lines 1 mm apart in each direction.

    Returns
    -------
    For each: the index of its direction, its line's offset in mm, and its two ends along the line.
    """
    # Smoothing takes the voxels' corners off the outline, and no voxel changes sides.
    smooth = ndimage.gaussian_filter(plane.astype(np.float32), 0.8)
    outlines = find_contours(np.where(plane, smooth.clip(0.75), smooth.clip(max=0.25)), 0.5)
    first = np.concatenate([outline[:-1] for outline in outlines])
    second = np.concatenate([outline[1:] for outline in outlines])
    # Offsets are from a voxel's centre, so that even one voxel is crossed in every direction.
    zero = np.argwhere(plane)[0] @ _ACROSS.T
    low, high = first @ _ACROSS.T - zero, second @ _ACROSS.T - zero
    before, after = np.floor(low), np.floor(high)
    parts = []
    for step in (0, 1):  # An edge is under 1.5 mm long, so it crosses two lines at most.
        edge, angle = np.nonzero(np.abs(after - before) > step)
        line = np.maximum(before, after)[edge, angle] - step
        share = (line - low[edge, angle]) / (high - low)[edge, angle]
        point = first[edge] + share[:, None] * (second - first)[edge]
        parts.append((angle, line, (point * _ALONG[angle]).sum(axis=1)))
    angle, line, at = (np.concatenate(each) for each in zip(*parts, strict=True))
    order = np.argsort((angle * 4096 + line) * 4096 + at)
    entry, leaving = order[::2], order[1::2]
    return angle[entry], line[entry] + zero[angle[entry]], at[entry], at[leaving]


def _point(voxel: Sequence[float]) -> Point:
    first, second, third = (round(float(each), 2) for each in voxel)
    return first, second, third
