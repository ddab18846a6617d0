"""All the measures of one study.

A lesion is a connected piece of the whole tumour of at least 0.05 mL. A speck of oedema under 1 mL
within 10 mm of a larger lesion is in the totals, but does not count as another lesion. For the
intervals, a tissue combines two regions' errors as if they were independent, a lesion takes its
share by surface, and diameters are measured again on the outline drawn in and out. The keys in
`summary.json` are these:

`tissues`
    `volume_ml` and `volume_interval_ml` of each region, of `non_enhancing_core` and of `oedema`.
`lesion_count`, `unlisted_ml`
    The number of lesions, and the volume of the smaller pieces.
`lesions`
    For each: `volume_ml`, `tissues`, `size_mm`, `location`, `foci`, and its largest focus's `rano`.
`rano`
    `long_mm`, `perpendicular_mm`, `product_mm2`, `measurable` and `note`. A focus also has their
    ranges, and `slice` and `ends` on the working grid.
`sum_of_products_mm2`
    The sum over the three largest measurable foci.
`location`, `core_location`
    `side`, `lobes` by share, `deep` in mL and `crosses_midline`. They are null where
    `location_withheld` gives a reason.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_pbnn.data.case import Case
from napari_pbnn.data.regions import CORE, ENHANCING, REGIONS, WHOLE, Mask
from napari_pbnn.measures.diameters import Diameters, Range
from napari_pbnn.measures.lesions import (
    Focus,
    Lesion,
    Volume,
    by_rano,
    find_lesions,
    split_satellites,
    with_tissues,
)
from napari_pbnn.measures.location import Location, Placement

MOST_TARGETS = 3
_NEAR_MM = 10.0  # A reader's pair whose middle is further from every focus measures something else.


@dataclass(frozen=True, eq=False)
class Measurements:
    """The volumes, lesions and location of a tumour.

    Attributes
    ----------
    volumes
        The totals, by region and by tissue.
    location, core_location
        Of the whole tumour and of its core.
    no_interval, no_location
        Why the volumes have no interval, and why there is no location; or empty strings.
    satellites
        The specks of oedema beside the lesions. They are in the totals, and are not listed.
    """

    shape: tuple[int, int, int]
    volumes: Mapping[str, Volume]
    lesions: tuple[Lesion, ...]
    location: Location | None
    core_location: Location | None
    no_interval: str
    no_location: str
    satellites: tuple[Lesion, ...] = ()

    @property
    def foci(self) -> list[Focus]:
        """The enhancing foci of all lesions: the measurable first, by falling product."""
        return sorted((focus for lesion in self.lesions for focus in lesion.foci), key=by_rano)

    @property
    def targets(self) -> list[Focus]:
        """The largest measurable foci, of which RANO 2.0 follows three at most."""
        return [focus for focus in self.foci if focus.rano.measurable][:MOST_TARGETS]

    @property
    def sum_of_products_mm2(self) -> float | None:
        """Over the `targets`. It is None if the enhancing tumour is not outlined."""
        products = (focus.rano.product_mm2 for focus in self.targets)
        return round(sum(products, 0.0), 1) if ENHANCING in self.volumes else None

    @property
    def unlisted_ml(self) -> float:
        """What the totals hold beyond the lesions, in pieces that are too small to list."""
        return round(self.volumes[WHOLE].ml - sum(each.volume_ml for each in self.lesions), 3)

    def with_diameters(self, pairs: Iterable[Diameters]) -> "Measurements":
        """With each of a reader's pairs in the place of the nearest focus's.

        A pair whose focus has since been erased is dropped.
        """
        drawn: dict[Focus, Diameters] = {}
        for pair in pairs if self.foci else ():
            middle = np.mean(pair.long, axis=0)[:, None]
            gaps = {
                focus: np.linalg.norm(np.unravel_index(focus.voxels, self.shape) - middle, axis=0)
                for focus in self.foci
            }
            nearest = min(gaps, key=lambda focus: gaps[focus].min())
            if gaps[nearest].min() <= max(_NEAR_MM, pair.long_mm / 2):
                drawn[nearest] = pair
        lesions = []
        for lesion in self.lesions:
            foci = (replace(focus, rano=drawn.get(focus, focus.rano)) for focus in lesion.foci)
            lesions.append(replace(lesion, foci=tuple(sorted(foci, key=by_rano))))
        return replace(self, lesions=tuple(lesions))

    def summary(self) -> dict[str, Any]:
        """Its part of `summary.json`."""
        return {
            "tissues": {name: volume.to_json() for name, volume in self.volumes.items()},
            "lesion_count": len(self.lesions),
            "lesions": [lesion.to_json() for lesion in self.lesions],
            "unlisted_ml": self.unlisted_ml,
            "sum_of_products_mm2": self.sum_of_products_mm2,
            "location": self.location and self.location.to_json(),
            "core_location": self.core_location and self.core_location.to_json(),
            "location_withheld": self.no_location or None,
        }


def measure(
    case: Case,
    masks: Mapping[str, Mask],
    placement: Placement,
    intervals: Mapping[str, Range | None] | None = None,
    no_interval: str = "",
) -> Measurements:
    """Measure nested masks on a case's working grid. `intervals` are those of their mL."""
    intervals, shape = intervals or {}, case.geometry.shape
    ml = {n: np.count_nonzero(masks[n]) * case.geometry.voxel_ml for n in REGIONS if n in masks}
    pieces = find_lesions(masks, slice_thickness_mm(case), intervals)
    lesions, satellites = split_satellites(pieces, shape)
    return Measurements(
        shape,
        with_tissues({n: Volume(round(float(ml[n]), 3), intervals.get(n)) for n in ml}),
        tuple(replace(e, location=placement.locate_voxels(e.voxels, shape)) for e in lesions),
        placement.locate(masks[WHOLE]),
        placement.locate(masks[CORE]) if CORE in masks else None,
        no_interval,
        placement.failure,
        satellites,
    )


def slice_thickness_mm(case: Case) -> float:
    """The step between the T1ce's voxels from one axial slice to the next, as it was acquired."""
    grid = case.origins["t1ce"].placed if "t1ce" in case.origins else case.geometry.stored
    upwards = np.abs(case.geometry.working.affine[:3, 0] @ grid.affine[:3, :3]) / grid.spacing_mm
    return float(grid.spacing_mm[upwards.argmax()])
