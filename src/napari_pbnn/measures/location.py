"""Where a tumour or a voxel lies, in words.

The T1 is registered affinely to the template of `measures.atlas`, and nothing is downloaded. White
matter counts to the nearest lobe. A deep structure is named from 1 mL or a quarter of the lesion. A
lesion crosses the midline if 0.5 mL lies more than 5 mm to each side.

There is no location if the brain is not whole, overlaps the template with a Dice under 0.925, or
fits better facing backwards, or if its header leaves left and right in doubt.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from napari_pbnn.data.case import Case
from napari_pbnn.data.grid import TOUCHING, nonzero_box
from napari_pbnn.data.regions import Mask
from napari_pbnn.measures import atlas
from napari_pbnn.measures.registration import BRAIN_ML, fit_template

_MIDLINE_MM = 5.0  # The registration and a shifted falx can each be out by a few millimetres.
_CROSSING_ML = 0.5
_BILATERAL = 0.3  # The share on the lesser side.
_NAMED = 0.15  # The share of a tumour from which a lobe is named.
_INVOLVED_ML, _INVOLVED = 1.0, 0.25  # Of a tumour, in a deep structure: either is enough.
_REMEMBERED = 64

_placements: dict[tuple[str, bytes], "Placement"] = {}


@dataclass(frozen=True)
class Location:
    """Where a mask lies.

    Attributes
    ----------
    side
        The patient's "left" or "right", or "bilateral", or "midline".
    lobes
        The share of the mask in each lobe, the largest first.
    deep
        The mL in each deep structure that is involved.
    crosses_midline
        Whether one piece reaches well into both halves of the brain. Registration cannot tell
        growth across the midline from a midline that is pushed aside.
    """

    side: str
    lobes: dict[str, float]
    deep: dict[str, float]
    crosses_midline: bool

    def describe(self) -> str:
        """Such as "left frontal and insular", or "left deep frontal" if most lies centrally."""
        first, *others = self.lobes
        named = [lobe for lobe in others if lobe != atlas.DEEP and self.lobes[lobe] >= _NAMED]
        words = [first, *named[:1]] if first == atlas.DEEP else [spell_out([first, *named[:2]])]
        return " ".join([self.side, *words])

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Placement:
    """How a case lies in the atlas, or why that is not known.

    `to_atlas` is the transform from working voxels to the atlas's millimetres, as three rows.
    """

    to_atlas: list[list[float]] | None = field(default=None, repr=False)
    failure: str = ""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def place(self, voxel: ArrayLike) -> str:
        """Such as "left frontal" or "right thalamus", or an empty string without a registration."""
        if self.to_atlas is None:
            return ""
        (rightwards,), (place,), _ = self._look_up(np.reshape(voxel, (1, 3)))
        side = "right" if rightwards > 0 else "left"
        return f"{side if abs(rightwards) > _MIDLINE_MM else 'midline'} {atlas.PLACES[place]}"

    def locate(self, mask: Mask) -> Location | None:
        """The location of a working mask. It is None if that is empty, or without registration."""
        voxels = np.flatnonzero(mask)
        if (found := self.locate_voxels(voxels, mask.shape)) and found.crosses_midline:
            # A piece on each side is no crossing.
            cut = mask[nonzero_box(mask)]
            pieces = ndimage.label(cut, TOUCHING)[0][cut]
            large = np.flatnonzero(np.bincount(pieces) >= 2000 * _CROSSING_ML)
            parts = (self.locate_voxels(voxels[pieces == each], mask.shape) for each in large)
            return replace(found, crosses_midline=any(p and p.crosses_midline for p in parts))
        return found

    def locate_voxels(self, voxels: NDArray[np.intp], shape: tuple[int, ...]) -> Location | None:
        """The same for one connected piece, given as flat indices."""
        if self.to_atlas is None or not voxels.size:
            return None
        rightwards, places, outlined = self._look_up(np.stack(np.unravel_index(voxels, shape), 1))
        shares: dict[str, float] = {}
        for place, count in zip(atlas.PLACES, np.bincount(places), strict=False):
            lobe = atlas.LOBE_OF[place]
            shares[lobe] = shares.get(lobe, 0.0) + int(count) / voxels.size
        within = dict(zip(atlas.PLACES, np.bincount(outlined).tolist(), strict=False))
        least = min(1000 * _INVOLVED_ML, _INVOLVED * voxels.size)
        deep = {name: within[name] for name in atlas.STRUCTURES if within.get(name, 0) >= least}
        right, left = (int(np.count_nonzero(way * rightwards > _MIDLINE_MM)) for way in (1, -1))
        if right + left < 0.25 * voxels.size:
            side = "midline"
        elif min(right, left) >= _BILATERAL * (right + left):
            side = "bilateral"
        else:
            side = "right" if right > left else "left"
        return Location(
            side,
            {lobe: round(shares[lobe], 2) for lobe in _falling(shares) if shares[lobe] >= 0.005},
            {name: round(deep[name] / 1000, 2) for name in _falling(deep)},
            min(right, left) >= 1000 * _CROSSING_ML,
        )

    def _look_up(self, voxels: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        """For (n, 3) voxels: the mm to the right of the midline, and both of `atlas.places`."""
        matrix, (every, outlined) = np.array(self.to_atlas), atlas.places()
        mm = voxels @ matrix[:, :3].T + matrix[:, 3]
        index = np.rint((mm - atlas.CORNER_MM) / atlas.STEP_MM).astype(int)
        at = tuple(np.clip(index, 0, np.array(every.shape) - 1).T)
        return mm[:, 0], every[at], outlined[at]


def register(case: Case) -> Placement:
    """Place a case in the atlas. It takes under a second, and is remembered for the same scans."""
    if case.synthetic:
        return Placement(failure="The case is synthetic, and has no anatomy to name.")
    if case.sides_in_doubt:
        return Placement(
            failure="The header does not settle left and right. Convert the scans again from DICOM."
        )
    if not BRAIN_ML[0] <= np.count_nonzero(case.brain) * case.geometry.voxel_ml <= BRAIN_ML[1]:
        return Placement(
            failure="The scan does not hold one whole adult-sized brain without its skull, so it "
            "cannot be matched to the atlas. Read the location from the images."
        )
    key = case.fingerprint, case.geometry.working.affine.tobytes()
    if known := _placements.get(key):
        return known
    if not case.has_images:
        return Placement(failure="The scans are not at hand. Say where they are with --scans.")
    if (fit := fit_template(case)).passes:
        placement = Placement(fit.to_atlas[:3].round(5).tolist())
    else:
        placement = Placement(
            failure="The brain does not match the atlas well enough. Check the scan's orientation "
            "and skull stripping, and read the location from the images."
        )
    if len(_placements) >= _REMEMBERED:
        _placements.clear()
    return _placements.setdefault(key, placement)


def spell_out(names: list[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _falling(values: Mapping[str, float]) -> list[str]:
    return sorted(values, key=values.__getitem__, reverse=True)
