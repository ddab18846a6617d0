"""A tumour's separate lesions, with the volume of each tissue and the diameters."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, spatial

from napari_pbnn.checks.input_warnings import LEAST_LESION_ML
from napari_pbnn.data.grid import TOUCHING, nonzero_box
from napari_pbnn.data.regions import CORE, ENHANCING, REGIONS, WHOLE, Mask
from napari_pbnn.measures.diameters import Diameters, Range, overall_diameters, rano_diameters
from napari_pbnn.measures.location import Location

NON_ENHANCING, OEDEMA = "non_enhancing_core", "oedema"
_DIFFERENCES = {NON_ENHANCING: (CORE, ENHANCING), OEDEMA: (WHOLE, CORE)}

LEAST_ML = 0.05
"""A smaller piece, about 4.5 mm across, counts in the totals but is not listed by itself."""
SATELLITE_MM = 10
"""So near a larger lesion, a speck of oedema under `LEAST_LESION_ML` is not counted as another."""

_VOXEL_ML = 0.001
_ROOM = 8  # Voxels round a focus, into which its outline can be drawn out.


class Volume(NamedTuple):
    """A volume in mL, and its interval if it has one."""

    ml: float
    interval_ml: Range | None = None

    def to_json(self) -> dict[str, Any]:
        interval = self.interval_ml and list(self.interval_ml)
        return {"volume_ml": self.ml, "volume_interval_ml": interval}


@dataclass(frozen=True, eq=False)
class Focus:
    """The enhancing tumour of one connected piece of the core, so that a broken ring is one focus.

    `voxels` are flat indices on the working grid, and `centre` is the one nearest to their middle.
    """

    voxels: NDArray[np.intp] = field(repr=False)
    centre: tuple[int, int, int]
    rano: Diameters

    @property
    def volume_ml(self) -> float:
        return round(self.voxels.size * _VOXEL_ML, 3)


@dataclass(frozen=True, eq=False)
class Lesion:
    """A connected piece of the whole tumour.

    Attributes
    ----------
    voxels, centre
        As those of a `Focus`.
    volumes
        By region and by tissue, as far as the masks tell them.
    size, core_size
        The diameters of all of it, and of its core with the necrosis. They are not RANO's.
    foci
        In the order of `by_rano`.
    """

    voxels: NDArray[np.intp] = field(repr=False)
    centre: tuple[int, int, int]
    volumes: Mapping[str, Volume]
    size: Diameters
    core_size: Diameters | None
    foci: tuple[Focus, ...]
    location: Location | None = None

    @property
    def volume_ml(self) -> float:
        return self.volumes[WHOLE].ml

    @property
    def rano(self) -> Diameters | None:
        """Of its first focus. It is None if nothing enhances, or the masks do not tell."""
        return self.foci[0].rano if self.foci else None

    def to_json(self) -> dict[str, Any]:
        if self.rano:
            rano = self.rano.to_json()
        elif ENHANCING in self.volumes:
            rano = dict.fromkeys(("long_mm", "perpendicular_mm", "product_mm2"), 0.0)
            rano |= {"measurable": False, "note": "nothing enhances"}
        else:
            rano = dict.fromkeys(("long_mm", "perpendicular_mm", "product_mm2", "measurable"))
            rano["note"] = "the enhancing tumour is not outlined"
        return {
            **self.volumes[WHOLE].to_json(),
            "tissues": {name: each.to_json() for name, each in self.volumes.items()},
            "rano": rano,
            "foci": [{"volume_ml": f.volume_ml, "rano": f.rano.to_json()} for f in self.foci],
            "size_mm": [self.size.long_mm, self.size.perpendicular_mm],
            "location": self.location and self.location.to_json(),
        }


def by_rano(focus: Focus) -> tuple[bool, float]:
    """Sorts the measurable foci first, and then by falling product."""
    return not focus.rano.measurable, -focus.rano.product_mm2


def with_tissues(regions: Mapping[str, Volume]) -> dict[str, Volume]:
    """Add the tissues that lie between two regions, whose errors are taken to be independent."""
    volumes = dict(regions)
    for tissue, names in _DIFFERENCES.items():
        if regions.keys() >= set(names):
            (outer, around), (inner, within) = (regions[name] for name in names)
            ml, interval = round(outer - inner, 3), None
            if around and within:
                down = math.hypot(outer - around[0], within[1] - inner)
                up = math.hypot(around[1] - outer, inner - within[0])
                interval = (round(max(ml - down, 0.0), 3), round(min(ml + up, around[1]), 3))
            volumes[tissue] = Volume(ml, interval)
    return volumes


def find_lesions(
    masks: Mapping[str, Mask],
    thickness_mm: float = 1.0,
    intervals: Mapping[str, Range | None] | None = None,
) -> list[Lesion]:
    """The lesions of nested masks on the working grid, the largest first.

    Parameters
    ----------
    thickness_mm
        Of the acquired slices.
    intervals
        Of each region's volume in mL. A piece takes a part of it by its share of the surface.
    """
    box, shape = nonzero_box(masks[WHOLE]), masks[WHOLE].shape
    cut = {name: masks[name][box] for name in REGIONS if name in masks}
    totals = {name: (int(mask.sum()), _faces(mask)) for name, mask in cut.items()}

    def volume(name: str, part: Mask) -> Volume:
        ml, (count, faces) = int(part.sum()) * _VOXEL_ML, totals[name]
        interval = (intervals or {}).get(name)
        # Where a lesion lacks a region that another has, nothing says how much it might hold.
        if not interval or (count and not ml):
            return Volume(round(ml, 3))
        share = _faces(part) / faces if faces else 1.0
        low, high = (max(ml + share * (end - count * _VOXEL_ML), 0.0) for end in interval)
        return Volume(round(ml, 3), (round(low, 3), round(high, 3)))

    lesions = []
    for inner, piece in _pieces(cut[WHOLE], cut[WHOLE]):
        corner = _corner(box) + _corner(inner)
        own = {name: mask[inner] & piece for name, mask in cut.items()}
        foci = []
        if ENHANCING in own:
            for within, part in _pieces(own.get(CORE, own[ENHANCING]), own[ENHANCING]):
                at = corner + _corner(within)
                rano = _ranged(part, at, thickness_mm, volume(ENHANCING, part).interval_ml)
                foci.append(Focus(*_placed(part, at, shape), rano))
        size = overall_diameters(piece, corner.tolist())
        assert size is not None
        lesions.append(
            Lesion(
                *_placed(piece, corner, shape),
                with_tissues({name: volume(name, mask) for name, mask in own.items()}),
                size,
                overall_diameters(own[CORE], corner.tolist()) if CORE in own else None,
                tuple(sorted(foci, key=by_rano)),
            )
        )
    return lesions


def split_satellites(
    pieces: Sequence[Lesion], shape: tuple[int, ...]
) -> tuple[tuple[Lesion, ...], tuple[Lesion, ...]]:
    """The lesions that count, and the specks of oedema beside them. `pieces` fall in size."""
    lesions, satellites, counted = [], [], np.zeros(shape, bool)
    for piece in pieces:
        core = piece.volumes.get(CORE, Volume(0.0))
        if piece.volume_ml < LEAST_LESION_ML and core.ml < LEAST_ML and not piece.foci:
            own = np.column_stack(np.unravel_index(piece.voxels, shape))
            low, high = (own.min(axis=0) - SATELLITE_MM).clip(0), own.max(axis=0) + SATELLITE_MM + 1
            near = np.argwhere(counted[tuple(map(slice, low, high))]) + low
            if (spatial.KDTree(own).query(near)[0] <= SATELLITE_MM).any():
                satellites.append(piece)
                continue
        lesions.append(piece)
        counted.flat[piece.voxels] = True
    return tuple(lesions), tuple(satellites)


def _pieces(joined: Mask, counted: Mask) -> Iterator[tuple[tuple[slice, ...], Mask]]:
    """The box of each connected piece of `joined` and what it holds of `counted`, largest first."""
    if not counted.any():
        return
    numbers = ndimage.label(joined, TOUCHING)[0]
    boxes, sizes = ndimage.find_objects(numbers), np.bincount(numbers[counted])
    for rank, number in enumerate(np.argsort(-sizes, kind="stable")):
        if rank and sizes[number] < round(LEAST_ML / _VOXEL_ML):
            return
        box = boxes[number - 1]
        yield box, (numbers[box] == number) & counted[box]


def _ranged(
    mask: Mask, corner: NDArray[np.intp], thickness_mm: float, interval_ml: Range | None
) -> Diameters:
    """A focus's diameters, with those of its outline drawn in and out to the interval's ends."""
    rano = rano_diameters(mask, thickness_mm, corner.tolist())
    assert rano is not None
    if interval_ml is None:
        return rano
    mask = np.pad(mask, _ROOM)
    depth = ndimage.gaussian_filter(mask.astype(np.float32), _ROOM / 4) + mask
    ranked = np.sort(depth[depth > 0])[::-1]
    lengths = [(rano.long_mm, rano.perpendicular_mm)]
    for ml in interval_ml:
        count = min(round(ml / _VOXEL_ML), ranked.size)
        other = rano_diameters(depth >= ranked[count - 1], thickness_mm) if count else None
        lengths.append((other.long_mm, other.perpendicular_mm) if other else (0.0, 0.0))
    long, across = ((min(each), max(each)) for each in zip(*lengths, strict=True))
    return replace(rano, long_range_mm=long, perpendicular_range_mm=across)


def _faces(mask: Mask) -> int:
    padded = np.pad(mask, 1)
    return sum(int(np.count_nonzero(np.diff(padded, axis=axis))) for axis in range(3))


def _corner(box: tuple[slice, ...]) -> NDArray[np.intp]:
    return np.array([each.start for each in box])


def _placed(
    mask: Mask, corner: NDArray[np.intp], shape: tuple[int, ...]
) -> tuple[NDArray[np.intp], tuple[int, int, int]]:
    points = np.argwhere(mask) + corner
    first, second, third = points[np.square(points - points.mean(axis=0)).sum(axis=1).argmin()]
    return np.ravel_multi_index(tuple(points.T), shape), (int(first), int(second), int(third))
