"""Signs that a scan was taken after surgery, which no model here has learnt from.

Surgery leaves a cavity of fluid that opens on the brain's surface, or blood where there is little
tumour mass. Untreated tumours have cysts and bleed too, but mostly within a large core.

So either of two signs counts. One is a pocket of fluid of 2 mL or more that lies in the lesion and
opens on the surface, which a large cyst there can imitate. The other is blood, bright on T1, that
makes up 15% or more of the core.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.data.case import Case, CaseWarning
from napari_pbnn.data.grid import nonzero_box

Mask = NDArray[np.bool_]

CAVITY, BLOOD = "cavity in mL", "blood's share of the core"
_LIMITS = {CAVITY: 2.0, BLOOD: 0.15}
_SEEN = {
    CAVITY: "a cavity of fluid reaches from the lesion to the brain's surface",
    BLOOD: "there is blood in a lesion that has little solid tumour",
}
_LEAST_BLOOD_ML = 0.2
# The share of a cavity's wall that is lesion. A ventricle beside a tumour has far less.
_WALL_SHARE = 0.5
_LEAST_MOUTH_MM2 = 50
_STEP_MM = 2


def surgery_signs(case: Case, lesion: Mask, core: Mask | None) -> dict[str, float]:
    """Measure the signs round a predicted lesion. Without its `core`, blood is not judged."""
    if case.missing or not lesion.any():
        return {}
    coarse = (*(slice(s.start, s.stop, _STEP_MM) for s in nonzero_box(case.brain, margin=4)),)
    healthy = (case.brain & ~lesion)[coarse]
    if not healthy.any():
        return {}
    signs = {CAVITY: _cavity_ml(case, lesion, coarse, healthy)}
    if core is not None:
        t1, box = case.sequences["t1"], nonzero_box(lesion, margin=6)
        fluid, white = np.percentile(t1[coarse][healthy], [5, 90])
        # Fat that stripping has left is bright too, but lies on the surface.
        near = ndimage.maximum_filter(lesion[box], 5) & ndimage.minimum_filter(case.brain[box], 7)
        blood = near & (t1[box] > white + 0.35 * (white - fluid))
        enough = np.count_nonzero(blood) * case.geometry.voxel_ml >= _LEAST_BLOOD_ML
        signs[BLOOD] = float(blood.sum() / (blood | core[box]).sum()) if enough else 0.0
    return signs


def _cavity_ml(case: Case, lesion: Mask, coarse: tuple[slice, ...], healthy: Mask) -> float:
    """The largest pocket of fluid, 10 mm or more across, between the lesion and the surface."""
    brain, lesion = case.brain[coarse], lesion[coarse]
    t1, t2, flair = (case.sequences[name][coarse] for name in ("t1", "t2", "flair"))
    fluid = brain & (t2 > np.percentile(t2[healthy], 88))
    fluid &= (t1 < np.percentile(t1[healthy], 15)) & (flair < np.percentile(flair[healthy], 25))
    pockets, _ = ndimage.label(ndimage.binary_opening(fluid, iterations=2))
    largest = 0
    for number, box in enumerate(ndimage.find_objects(pockets), 1):
        box = tuple(slice(max(side.start - 3, 0), side.stop + 3) for side in box)
        pocket = pockets[box] == number
        around = ndimage.binary_dilation(pocket, iterations=3)
        wall = around & brain[box] & ~fluid[box]
        # A cyst has a wall of tissue all round it, however thin.
        mouth = around & fluid[box] & ndimage.binary_dilation(~brain[box])
        opens = mouth.sum() * _STEP_MM**2 >= _LEAST_MOUTH_MM2
        if opens and lesion[box][wall].sum() > _WALL_SHARE * wall.sum():
            largest = max(largest, int(pocket.sum()))
    return largest * _STEP_MM**3 * case.geometry.voxel_ml


def surgery_warnings(signs: Mapping[str, float]) -> tuple[CaseWarning, ...]:
    """Warn if one of the `surgery_signs` is over its limit."""
    seen = [_SEEN[name] for name, limit in _LIMITS.items() if signs.get(name, 0) >= limit]
    message = (
        f"This looks like a scan after surgery: {', and '.join(seen)}. The model knows only "
        "untreated glioma, so take its outline as a draft, and correct it."
    )
    return (CaseWarning("post-treatment", message),) if seen else ()
