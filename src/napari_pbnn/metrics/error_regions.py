"""A prediction's errors as a list of places.

Nearly every outline is a voxel or two off, and that rim would join all errors into one. So a region
is a thick part of the error with what lies close to it, or a piece that touches no agreed tumour.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.data.case import Case
from napari_pbnn.data.grid import TOUCHING, nonzero_box

Mask = NDArray[np.bool_]
Map = NDArray[np.float32]

MISSED, OVERCALLED = "missed", "over-called"
LEAST_VOXELS = 10

_REACH = 3
_BRATS_LABELS = {1: "necrotic core", 2: "oedema", 4: "enhancing"}


@dataclass(frozen=True, eq=False)
class ErrorRegion:
    """One place where the prediction is wrong.

    Attributes
    ----------
    confident_ml, doubt
        The part that was not flagged, and the mean doubt; None if the prediction carries none.
    parts
        For missed tumour, the share of each of the truth's labels, the largest first.
    voxel
        The (slice, row, column) to show: the deepest that was not flagged, or else the deepest.
    voxels
        Flat indices of the working grid.
    """

    kind: str
    side: str
    volume_ml: float
    confident_ml: float | None
    doubt: float | None
    probability: float
    parts: dict[str, float]
    voxel: tuple[int, int, int]
    voxels: NDArray[np.intp] = field(repr=False)


def error_regions(
    case: Case, probability: Map, threshold: float, doubt: Map | None, doubt_threshold: float
) -> list[ErrorRegion]:
    """The errors of a case with truth: most confidently wrong volume first, then the largest."""
    assert case.truth is not None
    prediction = probability > threshold
    box = nonzero_box(prediction != case.truth, margin=2)
    predicted, true = prediction[box], case.truth[box]
    if not true.size:
        return []
    corner, voxel_ml = np.array([axis.start for axis in box]), case.geometry.voxel_ml
    names, regions = _label_names(case), []
    for kind, wrong in ((MISSED, true & ~predicted), (OVERCALLED, predicted & ~true)):
        for start, piece in _pieces(wrong, true & predicted):
            at = tuple((np.argwhere(piece) + start + corner).T)
            depth = ndimage.distance_transform_edt(np.pad(piece, 1))[1:-1, 1:-1, 1:-1][piece]
            sure = np.ones(depth.size, bool) if doubt is None else ~(doubt[at] > doubt_threshold)
            heart = int(np.argmax(depth + depth.max() * sure))
            voxel = (int(at[0][heart]), int(at[1][heart]), int(at[2][heart]))
            labels = case.truth_labels if kind == MISSED and names else None
            regions.append(
                ErrorRegion(
                    kind,
                    case.side(voxel),
                    depth.size * voxel_ml,
                    None if doubt is None else int(sure.sum()) * voxel_ml,
                    None if doubt is None else float(doubt[at].mean()),
                    float(probability[at].mean()),
                    {} if labels is None else _shares(labels[at], names),
                    voxel,
                    np.ravel_multi_index(at, prediction.shape),
                )
            )
    return sorted(regions, key=lambda each: (-(each.confident_ml or 0), -each.volume_ml))


def _pieces(wrong: Mask, agreed: Mask) -> Iterator[tuple[list[int], Mask]]:
    """Each region as its box's corner, and its mask within that box."""
    whole, count = ndimage.label(wrong, TOUCHING)
    attached = np.zeros(count + 1, bool)
    attached[whole[ndimage.maximum_filter(agreed, 3)]] = True
    in_rim = wrong & attached[whole]
    thick = ndimage.binary_dilation(ndimage.binary_erosion(in_rim), iterations=_REACH, mask=in_rim)
    labels, _ = ndimage.label(thick | (wrong & ~in_rim), TOUCHING)
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        if np.count_nonzero(piece := labels[box] == number) >= LEAST_VOXELS:
            yield [axis.start for axis in box], piece


def _label_names(case: Case) -> dict[int, str]:
    """Only 1, 2 and 4 mean the same everywhere; 1, 2 and 3 differ between data sets."""
    if case.truth is None or case.truth_labels is None:
        return {}
    present = np.unique(case.truth_labels[case.truth]).tolist()
    if present == [1]:
        return {}
    known = _BRATS_LABELS if 4 in present and set(present) <= _BRATS_LABELS.keys() else {}
    return {label: known.get(label, f"label {label}") for label in present}


def _shares(labels: NDArray[np.integer], names: dict[int, str]) -> dict[str, float]:
    values, counts = np.unique(labels, return_counts=True)
    return {names[int(values[i])]: float(counts[i] / labels.size) for i in np.argsort(-counts)}
