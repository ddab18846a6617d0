"""How a predicted mask overlaps the truth: as a whole, lesion by lesion, and slice by slice."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.data.grid import TOUCHING, nonzero_box

Mask = NDArray[np.bool_]

REACH_VOXELS = 3
NEGLIGIBLE_VOXELS = 50


@dataclass(frozen=True)
class Overlap:
    """Dice, which is 1 where both masks are empty, and the volumes of the two kinds of error."""

    dice: float
    truth_ml: float
    missed_ml: float
    overcalled_ml: float


def overlap(prediction: Mask, truth: Mask, voxel_ml: float) -> Overlap:
    predicted, true, both = (
        int(np.count_nonzero(m)) for m in (prediction, truth, prediction & truth)
    )
    return Overlap(
        dice=2 * both / (predicted + true) if predicted + true else 1.0,
        truth_ml=true * voxel_ml,
        missed_ml=(true - both) * voxel_ml,
        overcalled_ml=(predicted - both) * voxel_ml,
    )


def discrepancy(prediction: Mask, truth: Mask) -> NDArray[np.int8]:
    """Truth minus prediction: +1 where tumour is missed, -1 where it is over-called."""
    return truth.view(np.int8) - prediction.view(np.int8)


def slice_dice(prediction: Mask, truth: Mask) -> float:
    """The pBNN paper's Dice: a mean over all axial slices, in which an empty slice scores 1."""
    return float(np.mean([overlap(*pair, 1).dice for pair in zip(prediction, truth, strict=True)]))


@dataclass(frozen=True)
class LesionScores:
    """Lesion-wise Dice, with the numbers of missed lesions and of false predicted pieces."""

    dice: float
    missed: int
    false: int


def lesion_scores(prediction: Mask, truth: Mask) -> LesionScores:
    """Score masks on the 1 mm grid by the rules of BraTS 2023 for glioma.

    Each lesion counts alike, so a large found lesion does not hide a small missed one.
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
