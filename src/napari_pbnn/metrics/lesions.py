"""Dice lesion by lesion, so that a small missed lesion is not hidden by a large found one."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.data.grid import TOUCHING, nonzero_box

REACH_VOXELS = 3
NEGLIGIBLE_VOXELS = 50


@dataclass(frozen=True)
class LesionScores:
    """Lesion-wise Dice; true lesions that nothing predicted reaches; pieces that reach none."""

    dice: float
    missed: int
    false: int


def lesion_scores(prediction: NDArray[np.bool_], truth: NDArray[np.bool_]) -> LesionScores:
    """Score masks on the 1 mm grid by the rules of BraTS 2023 for glioma.

    Pieces of truth that meet when dilated by `REACH_VOXELS` are one lesion. It is scored against
    all the predicted pieces that its dilation touches, unless it is of `NEGLIGIBLE_VOXELS` or
    fewer. Each predicted piece that touches none scores 0. With nothing to score, Dice is 1.
    """
    if not (either := prediction | truth).any():
        return LesionScores(1.0, 0, 0)
    box = nonzero_box(either, margin=REACH_VOXELS)
    prediction, truth = prediction[box], truth[box]
    reach = ndimage.binary_dilation(truth, ndimage.generate_binary_structure(3, 2), REACH_VOXELS)
    lesions, lesion_count = ndimage.label(reach, TOUCHING)
    pieces, piece_count = ndimage.label(prediction, TOUCHING)

    true, found = (
        np.bincount(lesions[mask], minlength=lesion_count + 1)
        for mask in (truth, truth & prediction)
    )
    met = reach & prediction
    pairs = np.unique(lesions[met].astype(np.int64) * (piece_count + 1) + pieces[met])
    lesion, piece = np.divmod(pairs, piece_count + 1)
    called = np.bincount(lesion, np.bincount(pieces[prediction])[piece], lesion_count + 1)

    scored = true > NEGLIGIBLE_VOXELS
    false = int(piece_count - np.unique(piece).size)
    scores = 2 * found[scored] / (true[scored] + called[scored])
    total = scores.size + false
    return LesionScores(
        dice=float(scores.sum() / total) if total else 1.0,
        missed=int(np.count_nonzero(called[scored] == 0)),
        false=false,
    )
