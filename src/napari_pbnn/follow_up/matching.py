"""Which lesion of the later study is which of the earlier one, and which are new.

Lesions match if a quarter of the smaller lies within 3 mm of the other. New enhancement is only
"possibly new" if it is under 0.1 mL, was faintly seen before, or is left out of the mask.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse

from napari_pbnn.data.grid import TOUCHING, nonzero_box
from napari_pbnn.data.regions import CORE, ENHANCING, WHOLE, Mask
from napari_pbnn.follow_up.alignment import Alignment
from napari_pbnn.follow_up.change import Change, Uncertainty, by_reader
from napari_pbnn.measures.diameters import Diameters
from napari_pbnn.measures.lesions import LEAST_ML, Focus, Lesion
from napari_pbnn.runs.result import Result

NEW, POSSIBLY_NEW, MATCHED, RESOLVED = "new", "possibly new", "matched", "resolved"
UNCOVERED = "in one scan only"
_ORDER = (NEW, POSSIBLY_NEW, MATCHED, UNCOVERED, RESOLVED)

TOLERANCE_MM = 3
"""What lies this near counts as the same place: the brain shifts, and the registration is rigid."""
LEAST_NEW_ML = {WHOLE: 1.0, ENHANCING: 0.1}
"""A smaller lesion that the model alone has found is only possibly new."""
_LEAST_SHARE = 0.25  # Of the smaller of two lesions, that must lie at the other.
_ROOM_MM = 6  # Round a lesion, in which its probabilities count towards its uncertainty.

Piece = Lesion | Focus


@dataclass(frozen=True, eq=False)
class Match:
    """One lesion in both studies, or several if they have merged or split.

    Attributes
    ----------
    region
        The whole tumour, whose pieces are lesions, or the enhancing tumour, whose pieces are foci.
    earlier, later
        Its pieces in each study, on that study's own grid.
    voxel, place
        Where to look on the later study's working grid, and that place in words.
    """

    region: str
    status: str
    earlier: tuple[Piece, ...]
    later: tuple[Piece, ...]
    change: Change
    voxel: tuple[int, int, int]
    place: str

    @property
    def after_ml(self) -> float:
        return self.change.after_ml

    @property
    def diameters(self) -> tuple[list[Diameters], list[Diameters]]:
        """Before and after: RANO's of each focus, or the overall ones of each lesion."""
        before, after = (
            [each.size if isinstance(each, Lesion) else each.rano for each in pieces]
            for pieces in (self.earlier, self.later)
        )
        return before, after

    def to_json(self, alignment: Alignment) -> dict[str, Any]:
        before, after = ([[d.long_mm, d.perpendicular_mm] for d in each] for each in self.diameters)
        return {
            "region": self.region,
            "status": self.status,
            "place": self.place,
            "position_ras_mm": alignment.later.to_patient(self.voxel).round(1).tolist(),
            **self.change.to_json(),
            "diameters_before_mm": before,
            "diameters_after_mm": after,
        }


def match_lesions(
    before: Result, after: Result, alignment: Alignment, uncertainty: Uncertainty
) -> list[Match]:
    """Match the pieces of the region that both results are seen for. The new come first."""
    region = after.region
    pieces: list[Sequence[Piece]] = [
        (*each.lesions, *each.satellites) if region == WHOLE else each.foci
        for each in (before.measures, after.measures)
    ]
    bodies = _bodies(before, pieces[0]), _bodies(after, pieces[1])
    carried, count = alignment.carry(bodies[0]), len(pieces[0])
    sizes = np.bincount(carried[carried > 0], minlength=count + 1)[1:]
    links = np.zeros((count + len(pieces[1]),) * 2, bool)
    for number in range(len(pieces[1])):
        body = bodies[1] == number + 1
        shared = np.bincount(carried[_around(body, TOLERANCE_MM)], minlength=count + 1)[1:]
        smaller = np.minimum(sizes, np.count_nonzero(body))
        links[count + number, :count] = shared > _LEAST_SHARE * smaller

    matches, groups = [], sparse.csgraph.connected_components(links, directed=False)[1]
    for group in np.unique(groups):
        numbers = np.flatnonzero(groups[:count] == group), np.flatnonzero(groups[count:] == group)
        earlier, later = (tuple(pieces[side][int(n)] for n in numbers[side]) for side in (0, 1))
        then, now = (
            _around(np.isin(bodies[side], numbers[side] + 1, kind="sort"), _ROOM_MM)
            for side in (0, 1)
        )
        before_ml, after_ml = (sum(each.volume_ml for each in side) for side in (earlier, later))
        change = uncertainty.of_part(before_ml, after_ml, (then, now))
        voxel = np.array(later[0].centre) if later else alignment.carry_point(earlier[0].centre)
        if earlier and later:
            status = MATCHED
        elif earlier:
            status = RESOLVED if _holds(after.case.covered, voxel) else UNCOVERED
        else:
            status = _novelty(before, after, alignment, later[0].voxels)
        if status == UNCOVERED:
            change = Change(before_ml, after_ml, withheld="Only one study covers this place.")
        matches.append(Match(region, status, earlier, later, change, *_located(after, voxel)))
    if region == ENHANCING:
        matches += _left_out(before, after, alignment)
    return sorted(matches, key=lambda m: (_ORDER.index(m.status), -m.after_ml, -m.change.before_ml))


def _bodies(view: Result, pieces: Sequence[Piece]) -> NDArray[np.int16]:
    """Number the pieces from 1. A focus takes its necrosis with it, where an older one may lie."""
    bodies = np.zeros(view.case.geometry.shape, np.int16)
    if pieces:
        joined = CORE if view.region == ENHANCING and CORE in view.regions else view.region
        mask = view.for_region(joined).prediction
        box = nonzero_box(mask)
        bodies[box], count = ndimage.label(mask[box], TOUCHING)
        numbers = np.zeros(count + 1, np.int16)
        numbers[[bodies[each.centre] for each in pieces]] = np.arange(1, len(pieces) + 1)
        bodies[box] = numbers[bodies[box]]
    return bodies


def _novelty(before: Result, after: Result, alignment: Alignment, voxels: NDArray[np.intp]) -> str:
    """The status of a piece of the later study that matches none of the earlier one."""
    points = np.transpose(np.unravel_index(voxels, after.case.geometry.shape))
    then = alignment.carry_point(points, back=True)
    if _holds(before.case.covered, then).mean() < 0.5:
        return UNCOVERED
    if not by_reader(before) and _holds(before.probability > 0.1, then).mean() > _LEAST_SHARE:
        return POSSIBLY_NEW  # The model nearly called it before.
    small = voxels.size * after.case.geometry.voxel_ml < LEAST_NEW_ML[after.region]
    # A correction elsewhere does not vouch for a speck of the model's.
    own = after.has_probability and after.uncorrected.prediction.flat[voxels].all()
    return POSSIBLY_NEW if small and (own or not by_reader(after)) else NEW


def _left_out(before: Result, after: Result, alignment: Alignment) -> Iterator[Match]:
    """Enhancement that the mask leaves out as probably false, as it may a first small nodule."""
    left_out = after.left_out & ~after.prediction
    if not left_out.any():
        return
    known = _around(alignment.carry(before.prediction | before.left_out), TOLERANCE_MM)
    numbers = ndimage.label(left_out, TOUCHING)[0]
    for at in ndimage.value_indices(numbers, ignore_value=0).values():
        ml = round(at[0].size * after.case.geometry.voxel_ml, 3)
        if ml >= LEAST_ML and known[at].mean() < _LEAST_SHARE:
            change = Change(0.0, ml, withheld="It is left out of the outline as probably false.")
            yield Match(ENHANCING, POSSIBLY_NEW, (), (), change, *_located(after, np.mean(at, 1)))


def _around(mask: Mask, mm: int) -> Mask:
    grown, box = np.zeros_like(mask), nonzero_box(mask, margin=mm)
    if mask[box].size:
        grown[box] = ndimage.binary_dilation(mask[box], iterations=mm)
    return grown


def _holds(mask: Mask, points: NDArray[Any]) -> Mask:
    """The mask at (..., 3) points, and False beyond its grid."""
    return ndimage.map_coordinates(mask, np.reshape(points, (-1, 3)).T.round(), order=0)


def _located(after: Result, point: NDArray[Any]) -> tuple[tuple[int, int, int], str]:
    last = np.subtract(after.case.geometry.shape, 1)
    first, second, third = np.clip(np.round(point), 0, last).astype(int).tolist()
    voxel = first, second, third
    return voxel, after.placement.place(voxel) or after.case.side(voxel)
