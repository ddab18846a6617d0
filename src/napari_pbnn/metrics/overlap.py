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
    box = nonzero_box(prediction | truth)
    errors = (1 - overlap(*pair, 1).dice for pair in zip(prediction[box], truth[box], strict=True))
    return 1 - sum(errors) / len(truth)


@dataclass(frozen=True)
class LesionScores:
    """Lesion-wise Dice, with the numbers of missed lesions and of false predicted pieces."""

    dice: float
    missed: int
    false: int


class _Lesions:
    """True lesions and predicted pieces, paired as `lesion_scores` describes.

    The two label maps lie in `box`. The other arrays are indexed by label, from 0.
    """

    def __init__(self, prediction: Mask, truth: Mask) -> None:
        self.box = nonzero_box(prediction | truth, margin=REACH_VOXELS)
        prediction, truth = prediction[self.box], truth[self.box]
        reach, near = np.zeros_like(truth), nonzero_box(truth, margin=REACH_VOXELS)
        edges = ndimage.generate_binary_structure(3, 2)
        reach[near] = ndimage.binary_dilation(truth[near], edges, REACH_VOXELS)
        reaches, lesion_count = ndimage.label(reach, TOUCHING)
        self.pieces, piece_count = ndimage.label(prediction, TOUCHING)
        self.lesions = reaches * truth

        self.true, self.found = (
            np.bincount(reaches[mask], minlength=lesion_count + 1)
            for mask in (truth, truth & prediction)
        )
        met = reach & prediction
        pairs = np.unique(reaches[met].astype(np.int64) * (piece_count + 1) + self.pieces[met])
        lesion, piece = np.divmod(pairs, piece_count + 1)
        sizes = np.bincount(self.pieces[prediction])
        self.called = np.bincount(lesion, sizes[piece], lesion_count + 1)
        self.scored = self.true > NEGLIGIBLE_VOXELS
        self.untouched = (self.true > 0) & (self.called == 0)
        self.false = ~np.isin(np.arange(piece_count + 1), [0, *piece])


def lesion_scores(prediction: Mask, truth: Mask) -> LesionScores:
    """Score masks on the 1 mm grid by the rules of BraTS 2023 for glioma.

    Each lesion counts alike, so a large found lesion does not hide a small missed one.
    Pieces of truth that meet when dilated by `REACH_VOXELS` are one lesion. It is scored against
    all the predicted pieces that its dilation touches, unless it is of `NEGLIGIBLE_VOXELS` or
    fewer. Each predicted piece that touches none scores 0. With nothing to score, Dice is 1.
    """
    if not (prediction.any() or truth.any()):
        return LesionScores(1.0, 0, 0)
    each = _Lesions(prediction, truth)
    scores = 2 * each.found[each.scored] / (each.true + each.called)[each.scored]
    false = int(each.false.sum())
    total = scores.size + false
    return LesionScores(
        dice=float(scores.sum() / total) if total else 1.0,
        missed=int(np.count_nonzero(each.untouched & each.scored)),
        false=false,
    )


def unmatched_lesions(
    prediction: Mask, truth: Mask
) -> tuple[NDArray[np.int32], NDArray[np.int32], Mask]:
    """Where the lesions lie that `lesion_scores` counts.

    Returns
    -------
    missed, false
        Label maps with one number for each missed lesion, or false piece, and 0 elsewhere.
    ignored
        The true lesions that nothing touches, but which are too small to count.
    """
    missed, false = np.zeros((2, *truth.shape), np.int32)
    ignored = np.zeros(truth.shape, bool)
    if prediction.any() or truth.any():
        each = _Lesions(prediction, truth)
        missed[each.box] = each.lesions * (each.untouched & each.scored)[each.lesions]
        false[each.box] = each.pieces * each.false[each.pieces]
        ignored[each.box] = (each.untouched & ~each.scored)[each.lesions]
    return missed, false, ignored
