"""The few places in a prediction that most need a look.

The error risk is high along nearly all of a tumour's edge, so its connected components are one
ring. Findings are instead patches of limited size where the risk is densest, and separate foci.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.checks.input_warnings import LEAST_LESION_ML
from napari_pbnn.data.case import Case
from napari_pbnn.data.grid import TOUCHING, nonzero_box

Map = NDArray[np.float32]
Mask = NDArray[np.bool_]

LABELS = {
    "margin": "Uncertain margin",
    "second-lesion": "Possible second lesion",
    "lesion": "Possible lesion",
    "spot": "Small separate spot",
    "over-call": "Possible over-call",
    "left-out": "Piece left out",
    "left-out-specks": "Small pieces left out",
}
TOP = 5
EXTRA_FOCI = 3
"""Small foci score little, yet matter: so many more are listed, whatever they score."""

# Chances of being wrong: a lesion that is left out altogether deserves a look at a lower one.
_RISKY, _FAINT = 0.2, 0.1
_LEAST_ML = 0.03
_LEAST_SCORE_ML = 0.01
_SPECK_ML = 0.1
_APART_MM = 3
_RADIUS_MM = (6.0, 16.0)
_POOL_MM = 4.0


@dataclass(frozen=True, eq=False)
class Finding:
    """One place to look at.

    Attributes
    ----------
    kind
        A key of `LABELS`.
    side
        The patient's "left" or "right", or "midline".
    score
        The risk summed over its voxels, in mL. If the risk is calibrated, that is the volume that
        is expected to be wrong there.
    voxel
        (slice, row, column) of the place to show.
    voxels
        Its voxels, as sorted flat indices of the working grid.
    """

    kind: str
    side: str
    volume_ml: float
    score: float
    voxel: tuple[int, int, int]
    voxels: NDArray[np.intp] = field(repr=False)

    @property
    def label(self) -> str:
        return LABELS[self.kind]

    def mask(self, shape: tuple[int, ...]) -> Mask:
        mask = np.zeros(shape, bool)
        mask.flat[self.voxels] = True
        return mask

    def describe(self) -> str:
        digits = 1 if self.volume_ml >= 1 else 2
        return f"{self.label}, {self.side}, {self.volume_ml:.{digits}f} mL (score {self.score:.2f})"


def uncalibrated_risk(probability: Map, prediction: Mask) -> Map:
    """Stands in for the error risk: how far a voxel and its surroundings speak against its label.

    It is on 0 to 1, and is no chance of anything.
    """
    risk = np.zeros(probability.shape, np.float32)
    box = nonzero_box(probability > 0.005, margin=4)
    if (mean := probability[box]).size:
        chance = (mean + ndimage.gaussian_filter(mean, 2, truncate=2.5)) / 2
        risk[box] = np.where(prediction[box], 1 - chance, chance).clip(0, 1) * (mean > 0)
    return risk


def find(case: Case, prediction: Mask, risk: Map, left_out: Mask | None = None) -> list[Finding]:
    """Findings that share no voxel, the highest score first.

    There are at most `TOP` + `EXTRA_FOCI`, and those that hold `left_out`.

    Parameters
    ----------
    risk
        Per voxel of the working grid, the chance that `prediction` is wrong, or a stand-in for it.
    left_out
        The fragments that the model's rule took out of `prediction`. Each of their voxels is in a
        finding, so that the reader can put it back.
    """
    faint = risk > _FAINT
    left_out = np.zeros_like(prediction) if left_out is None else left_out
    box = nonzero_box(faint | prediction | left_out, margin=1)
    prediction, risk, faint, left_out = prediction[box], risk[box], faint[box], left_out[box]
    if not risk.size:
        return []
    corner = np.array([axis.start for axis in box])
    voxel_ml = case.geometry.voxel_ml

    def finding(kind: str, points: NDArray[np.intp]) -> Finding:
        weights = risk[*points.T].astype(np.float64)
        voxel = corner + _central_voxel(points, weights)
        return Finding(
            kind,
            case.side(voxel),
            round(len(points) * voxel_ml, 3),
            round(float(weights.sum()) * voxel_ml, 3),
            (int(voxel[0]), int(voxel[1]), int(voxel[2])),
            np.sort(np.ravel_multi_index(tuple((corner + points).T), case.geometry.shape)),
        )

    def named(focus: Finding) -> Finding:
        if focus.kind == "second-lesion" and focus.volume_ml < LEAST_LESION_ML:
            return replace(focus, kind="spot")
        return focus if main.any() else replace(focus, kind="lesion")

    main = _largest_piece(prediction)
    foci, free = [], risk > _RISKY
    offered = [finding(kind, points) for kind, points in _left_out_groups(left_out, voxel_ml)]
    if offered:  # The risk round a fragment is no second finding.
        halo = left_out | (_near(left_out) & ~_near(prediction))
        free, faint = free & ~halo, faint & ~halo
    for kind, points in _foci(prediction, main, risk, faint, round(_LEAST_ML / voxel_ml)):
        foci.append(named(finding(kind, points)))
        free[*points.T] = False
    patches = [
        finding("over-call" if prediction[*points.T].mean() > 0.75 else "margin", points)
        for points in _patches(risk, free, _patch_radius(main))
    ]
    patches = [p for p in patches if p.volume_ml >= _LEAST_ML and p.score >= _LEAST_SCORE_ML]
    if not main.any():  # With no tumour there is no margin.
        patches = [named(replace(each, kind="second-lesion")) for each in patches]
    ranked = sorted([*foci, *patches], key=lambda each: -each.score)
    # A sure second lesion scores next to nothing, so of the rest the largest are taken.
    rest = sorted((f for f in ranked[TOP:] if f in foci), key=lambda each: -each.volume_ml)
    listed = ranked[:TOP] + [each for each in ranked[TOP:] if each in rest[:EXTRA_FOCI]]
    return sorted([*listed, *offered], key=lambda each: -each.score)


def _near(mask: Mask) -> Mask:
    return ndimage.maximum_filter(mask, 2 * _APART_MM + 1)


def _left_out_groups(left_out: Mask, voxel_ml: float) -> Iterator[tuple[str, NDArray[np.intp]]]:
    """The largest fragments and every one of a lesion's size singly, then all the rest as one."""
    if not left_out.any():
        return
    points, pieces = np.argwhere(left_out), ndimage.label(left_out, TOUCHING)[0][left_out]
    sizes_ml, rest = np.bincount(pieces) * voxel_ml, np.ones(len(points), bool)
    for rank, number in enumerate(np.argsort(-sizes_ml, kind="stable")):
        if sizes_ml[number] < (_SPECK_ML if rank < EXTRA_FOCI else LEAST_LESION_ML):
            break
        rest &= pieces != number
        yield "left-out", points[pieces == number]
    if rest.any():
        yield "left-out-specks", points[rest]


def _largest_piece(mask: Mask) -> Mask:
    pieces, count = ndimage.label(mask, TOUCHING)
    return pieces == np.bincount(pieces[mask]).argmax() if count else mask


def _foci(
    prediction: Mask, main: Mask, risk: Map, faint: Mask, least: int
) -> Iterator[tuple[str, NDArray[np.intp]]]:
    """Pieces of the prediction apart from its largest, and islands of risk apart from all."""
    near = _near(prediction)
    for mask in (prediction & ~main, faint & ~prediction):
        pieces, _ = ndimage.label(mask, TOUCHING)
        for number, box in enumerate(ndimage.find_objects(pieces), 1):
            piece = pieces[box] == number
            if np.count_nonzero(piece) < least:
                continue
            points = np.argwhere(piece) + [axis.start for axis in box]
            if prediction[*points[0]]:
                unlikely = risk[box][piece].mean() > 1 / 3
                yield "over-call" if unlikely else "second-lesion", points
            elif not near[box][piece].any():
                yield "second-lesion", points


def _patch_radius(main: Mask) -> float:
    """A ball as large as a round tumour, centred on its edge, holds a quarter of that edge."""
    return float(np.clip((np.count_nonzero(main) * 3 / 4 / np.pi) ** (1 / 3), *_RADIUS_MM))


def _patches(risk: Map, free: Mask, radius: float) -> Iterator[NDArray[np.intp]]:
    """Each patch is the connected `free` voxels within `radius` of their densest remaining risk."""
    free = free.copy()
    for _ in range(TOP + 1):
        points = np.argwhere(free)
        if not len(points):
            return
        # Every second voxel is fine enough to pool risk in, and eight times as quick.
        cells = tuple((points // 2).T)
        pooled = np.zeros(np.add(free.shape, 1) // 2, np.float32)
        np.add.at(pooled, cells, risk[free])
        seed = points[
            ndimage.gaussian_filter(pooled, _POOL_MM / 2, mode="constant")[cells].argmax()
        ]
        points = points[((points - seed) ** 2).sum(axis=1) <= radius**2]
        low = points.min(axis=0)
        ball = np.zeros(np.ptp(points, axis=0) + 1, bool)
        ball[*(points - low).T] = True
        pieces, _ = ndimage.label(ball, TOUCHING)
        points = np.argwhere(pieces == pieces[*(seed - low)]) + low
        free[*points.T] = False
        yield points


def _central_voxel(points: NDArray[np.intp], weights: NDArray[np.float64]) -> NDArray[np.intp]:
    """The finding's own voxel nearest to the centre of its risk, which may lie outside it."""
    centre = np.average(points, axis=0, weights=weights**2 + 1e-6)
    return points[((points - centre) ** 2).sum(axis=1).argmin()]
