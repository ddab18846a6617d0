"""The scores of the BraTS organisers' package, `brats-evaluation` 0.0.10, for masks at 1 mm.

They follow its `gli` configuration and its `seg` parser. The package itself cannot be installed
beside ours, since it needs older versions of NumPy, pandas and rich, so a test holds us to it.

`python benchmarks/official_scores.py MODEL DATA` compares the two on real cases. Where both masks
are empty the scores are undefined, although `Result.metrics` gives a Dice of 1.

`dice`, `hd95_mm`, `nsd`
    The overlap; the 95th percentile of the surface distances in both directions together; and the
    mean of each surface's share within 0.5 mm of the other. Without overlap they are 0, 373 and 0.
`lesion_tp`, `lesion_fp`, `lesion_fn`, `lesion_f1`
    Connected pieces of any size, matched one to one.
`lesion_dice`, `lesion_hd95_mm`, `lesion_nsd`
    Means over the matched pieces alone. The last has a tolerance of 1 mm.
`lesion_dice_penalised`
    By the `mets` parser, unmatched pieces score 0, and true ones under 20 mm³ are ignored.

The package differs in three ways. It leaves a lesion-wise HD95 infinite where we give 373. It
penalises a case that has no prediction, which we list as skipped. And it scores on the file's own
grid, which matters only if that is not 1 mm.
"""

from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy import ndimage
from scipy.optimize import linear_sum_assignment

from napari_pbnn.data.grid import TOUCHING
from napari_pbnn.metrics.overlap import Mask, overlap
from napari_pbnn.metrics.surfaces import SurfaceDistances

PENALTY_MM = 373.0
"""The HD95 of masks that do not overlap. It is the diagonal of BraTS's grid."""

# The package's tolerance is one voxel for a lesion, but half a voxel for a whole mask.
_NSD_MM, _LESION_NSD_MM = 0.5, 1.0
_LEAST_PENALISED_VOXELS = 20


@dataclass(frozen=True)
class MaskScores:
    """The scores of a pair of masks. They are None where both are empty."""

    dice: float | None
    hd95_mm: float | None
    nsd: float | None


_UNDEFINED, _NO_OVERLAP = MaskScores(None, None, None), MaskScores(0.0, PENALTY_MM, 0.0)


@dataclass(frozen=True)
class MatchedLesions:
    """Connected pieces of the truth and of the prediction, matched one to one.

    Attributes
    ----------
    mean
        The means over the matched pairs, which an unmatched piece does not lower. Without any
        pair they are the penalties.
    tp, fp, fn
        The numbers of pairs, and of predicted and of true pieces that are left over.
    penalised_dice
        The mean by the package's `mets` parser, in which a piece that is left over scores 0. True
        pieces under 20 voxels are left out, and without any other it is None.
    """

    mean: MaskScores
    tp: int
    fp: int
    fn: int
    penalised_dice: float | None

    @property
    def f1(self) -> float | None:
        pieces = 2 * self.tp + self.fp + self.fn
        return 2 * self.tp / pieces if pieces else None


def mask_scores(prediction: Mask, truth: Mask, distances: SurfaceDistances | None) -> MaskScores:
    """Score a region as a whole, given the distances between its two masks."""
    if distances is None or not (dice := overlap(prediction, truth, 1).dice):
        return _NO_OVERLAP if prediction.any() or truth.any() else _UNDEFINED
    return MaskScores(dice, distances.hd95_mm, distances.nsd(_NSD_MM))


def matched_lesions(prediction: Mask, truth: Mask) -> MatchedLesions:
    """Match pieces that overlap, so that their summed Dice is greatest, and score the pairs."""
    if not (prediction.any() or truth.any()):
        return MatchedLesions(_UNDEFINED, 0, 0, 0, None)
    lesions, true_count = ndimage.label(truth, TOUCHING)
    pieces, piece_count = ndimage.label(prediction, TOUCHING)
    true, called = np.bincount(lesions[truth]), np.bincount(pieces[prediction])
    # Only pieces that overlap enter the table, since a noisy mask can have thousands of others.
    both = truth & prediction
    rows, row = np.unique(lesions[both], return_inverse=True)
    columns, column = np.unique(pieces[both], return_inverse=True)
    dice = np.zeros((rows.size, columns.size))
    np.add.at(dice, (row, column), 2)
    dice /= true[rows, None] + called[columns]

    lesion_boxes, piece_boxes = ndimage.find_objects(lesions), ndimage.find_objects(pieces)
    dices, distances = {}, []
    for at, partner in zip(*linear_sum_assignment(dice, maximize=True), strict=True):
        if dice[at, partner]:
            lesion, piece = rows[at], columns[partner]
            sides = zip(lesion_boxes[lesion - 1], piece_boxes[piece - 1], strict=True)
            box = tuple(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in sides)
            dices[lesion] = float(dice[at, partner])
            apart = SurfaceDistances.between(pieces[box] == piece, lesions[box] == lesion)
            assert apart is not None
            distances.append(apart)

    mean, false = _NO_OVERLAP, piece_count - len(dices)
    if dices:
        hd95_mm = fmean(each.hd95_mm for each in distances)
        nsd = fmean(each.nsd(_LESION_NSD_MM) for each in distances)
        mean = MaskScores(fmean(dices.values()), hd95_mm, nsd)
    large = [dices.get(lesion, 0.0) for lesion in np.flatnonzero(true >= _LEAST_PENALISED_VOXELS)]
    penalised = sum(large) / (len(large) + false) if large else None
    return MatchedLesions(mean, len(dices), false, true_count - len(dices), penalised)
