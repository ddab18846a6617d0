"""The few places in a prediction that most need a look, each with another outline to take.

The error risk is high along nearly all of a tumour's edge, so its connected components are one
ring. A finding is instead what one click would change where the risk is densest, or a separate
focus. It lies wholly inside the outline or wholly outside it.

Every fragment that the mask leaves out is a finding too. A finding is named by its lobe and its
side of the tumour, and ranked by the wrong volume, in mL, that it is expected to hold.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

from napari_pbnn.checks.input_warnings import LEAST_LESION_ML
from napari_pbnn.data.corrections import ADDED, REMOVED, Corrections, Voxels, to_mask
from napari_pbnn.data.grid import TOUCHING, nonzero_box
from napari_pbnn.data.regions import CORE, ENHANCING, WHOLE, Mask
from napari_pbnn.uncertainty.click_features import Map, Points, Scene, Surroundings, squared_depth
from napari_pbnn.uncertainty.clicks import learnt, redraw

LABELS = {
    "miss": "Possibly missed {}",
    "over-call": "Possibly over-called {}",
    "lesion": "Possibly missed lesion",
    "spot": "Possibly missed spot",
    "false-piece": "Possibly false piece",
    "separate-lesion": "Separate lesion, to confirm",
    "separate-spot": "Separate spot, to confirm",
    "left-out": "Piece left out",
    "left-out-specks": "Small pieces left out",
}
TOP = 5
EXTRA_FOCI = 3
"""Small foci score little, yet matter: so many more are listed, whatever they score."""

_TISSUES = {CORE: "core", ENHANCING: "enhancement"}
_DIRECTIONS = (("lower", "upper"), ("front", "back"), ("right", "left"))
# Chances of being wrong: a lesion that is left out altogether deserves a look at a lower one.
_RISKY, _FAINT = 0.2, 0.1
_LEAST_ML = 0.03
_LEAST_SCORE_ML = 0.01
_SPECK_ML = 0.1
_APART_MM = 3
_POOL_MM = 4.0
_CLICKS_TRIED = TOP + 3
_CLICKS_APART_MM = 8
_RISK_WEIGHT, _RISK_OFFSET = (
    1.5,
    2.85,
)  # In log odds; chosen on the cases that clicks are fitted on.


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
        The risk summed over its voxels, in mL. If the risk is calibrated, that is the wrong volume
        that taking the finding is expected to remove.
    voxel
        (slice, row, column) of the place to show.
    voxels
        Its voxels, as sorted flat indices of the working grid.
    adds
        Whether the other outline has these voxels and the present one lacks them, or the reverse.
    place
        Where it is, such as "left frontal, upper edge".
    """

    kind: str
    side: str
    volume_ml: float
    score: float
    voxel: tuple[int, int, int]
    voxels: Voxels = field(repr=False)
    adds: bool
    place: str
    region: str = WHOLE

    @property
    def label(self) -> str:
        return LABELS[self.kind].format(_TISSUES.get(self.region, "tumour"))

    def mask(self, shape: tuple[int, ...]) -> Mask:
        return to_mask(self.voxels, shape)

    def taken(self, corrections: Corrections) -> Corrections:
        """The corrections with this finding's outline in the place of the model's."""
        return corrections.marked(self.voxels, ADDED if self.adds else REMOVED, self.region)

    def describe(self) -> str:
        digits = 1 if self.volume_ml >= 1 else 2
        return f"{self.label}, {self.place}, {self.volume_ml:.{digits}f} mL"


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


def find(
    scene: Scene,
    risk: Map,
    left_out: Mask | None = None,
    place_of: Callable[[tuple[int, int, int]], str] = lambda _: "",
) -> list[Finding]:
    """Findings that share no voxel, the highest score first.

    There are at most `TOP` + `EXTRA_FOCI`, and those that hold `left_out`.

    Parameters
    ----------
    risk
        Per voxel of the working grid, the chance that the mask is wrong, or a stand-in for it.
    left_out
        The fragments that the model's rule took out of the mask. Each of their voxels is in a
        finding, so that the reader can put it back.
    place_of
        Names the part of the brain that a voxel lies in, or gives an empty string.
    """
    case, mask, faint = scene.case, scene.masks[scene.region], risk > _FAINT
    left_out = np.zeros_like(mask) if left_out is None else left_out
    box = nonzero_box(faint | mask | left_out, margin=1)
    prediction, faint, left_out = mask[box], faint[box], left_out[box]
    if not prediction.size:
        return []
    corner, voxel_ml = np.array([axis.start for axis in box]), case.geometry.voxel_ml

    def finding(kind: str, points: Points) -> Finding:
        weights = risk[*points.T].astype(np.float64)
        first, second, third = map(int, _central_voxel(points, weights))
        side = case.side(voxel := (first, second, third))
        return Finding(
            kind,
            side,
            round(len(points) * voxel_ml, 3),
            round(float(weights.sum()) * voxel_ml, 3),
            voxel,
            np.sort(np.ravel_multi_index(tuple(points.T), mask.shape)),
            not mask[voxel],
            place_of(voxel) or side,
            scene.region,
        )

    offered = [finding(kind, at + corner) for kind, at in _left_out_groups(left_out, voxel_ml)]
    free, near = risk[box] > _RISKY, _near(prediction)
    if offered:  # The risk round a fragment is no second finding.
        halo = left_out | (_near(left_out) & ~near)
        free, faint = free & ~halo, faint & ~halo
    main = _largest_piece(prediction)
    foci = [
        finding(kind, points + corner)
        for kind, points in _foci(
            prediction & ~main, faint & ~prediction, near, risk[box], voxel_ml
        )
    ]
    taken = [each.voxels for each in (*offered, *foci)]
    patches = [
        finding("over-call" if mask[*points[0]] else "miss", points)
        for points in _clicks(scene, risk, free, corner, taken)
    ]
    patches = [p for p in patches if p.volume_ml >= _LEAST_ML and p.score >= _LEAST_SCORE_ML]
    ranked = sorted([*foci, *patches], key=lambda each: -each.score)
    # A sure second lesion scores next to nothing, so of the rest the largest are taken.
    rest = sorted((f for f in ranked[TOP:] if f in foci), key=lambda each: -each.volume_ml)
    listed = ranked[:TOP] + [each for each in ranked[TOP:] if each in rest[:EXTRA_FOCI]]
    listed = sorted([*listed, *offered], key=lambda each: -each.score)
    return _told_apart(listed, np.argwhere(main) + corner)


def _told_apart(findings: list[Finding], main: Points) -> list[Finding]:
    """Say where on the tumour each patch lies, and more closely where two would read the same."""
    if not len(main):
        return findings
    centre, spread = main.mean(axis=0), main.std(axis=0) + 1

    def placed(finding: Finding, words: int) -> str:
        offset = (finding.voxel - centre) / spread
        axes = sorted(np.argsort(-np.abs(offset))[:words])
        way = " ".join(_DIRECTIONS[axis][int(offset[axis] > 0)] for axis in axes)
        if finding.kind not in ("miss", "over-call"):
            return finding.place if words == 1 else f"{finding.place}, {way}"
        return f"{finding.place}, {way} {'edge' if np.linalg.norm(offset) > 1.3 else 'centre'}"

    places = [placed(each, 1) for each in findings]
    for words in (2, 3):
        names = [(each.kind, place) for each, place in zip(findings, places, strict=True)]
        alike = Counter(names)
        for number, name in enumerate(names):
            if alike[name] > 1:
                places[number] = placed(findings[number], words)
    return [replace(each, place=place) for each, place in zip(findings, places, strict=True)]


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
    called: Mask, faint: Mask, near: Mask, risk: Map, voxel_ml: float
) -> Iterator[tuple[str, Points]]:
    """The pieces of `called`, and those of `faint` that keep clear of `near`."""
    for mask in (called, faint):
        pieces, _ = ndimage.label(mask, TOUCHING)
        for number, box in enumerate(ndimage.find_objects(pieces), 1):
            piece = pieces[box] == number
            if (volume_ml := np.count_nonzero(piece) * voxel_ml) < _LEAST_ML:
                continue
            kind = "lesion" if volume_ml >= LEAST_LESION_ML else "spot"
            if mask is called:
                kind = "false-piece" if risk[box][piece].mean() > 1 / 3 else f"separate-{kind}"
            if mask is called or not near[box][piece].any():
                yield kind, np.argwhere(piece) + [axis.start for axis in box]


def _clicks(
    scene: Scene, risk: Map, free: Mask, corner: Points, taken: list[Voxels]
) -> Iterator[Points]:
    """What each of a few clicks would move, at the densest risk that is left on either side.

    They lie in `free`, which begins at `corner`. No voxel of `taken` is moved, and none twice.
    """

    def in_question(near: Surroundings, at: Voxels) -> Map:
        """Nobody has clicked yet, so the risk has a say beside the click."""
        odds = special.logit(risk[near.box].ravel()[at].clip(1e-3, 0.9))
        return learnt(near, at) + _RISK_WEIGHT * odds + _RISK_OFFSET

    mask, held = scene.masks[scene.region], np.concatenate([np.zeros(0, np.intp), *taken])
    inside = mask[tuple(map(slice, corner, corner + free.shape))]
    points = np.argwhere(free)
    depth = np.sqrt((squared_depth(inside, 4) + squared_depth(~inside, 4))[*points.T], dtype="f4")
    weights, sides = risk[*(points + corner).T], inside[*points.T]
    flat = np.ravel_multi_index(tuple((points + corner).T), mask.shape)
    # Every second voxel is fine enough to pool risk in, and eight times as quick.
    cells, shape = (sides.astype(np.intp), *(points // 2).T), (2, *(np.add(free.shape, 1) // 2))
    for _ in range(_CLICKS_TRIED):
        weights[np.isin(flat, held)] = 0
        if not weights.any():
            return
        pooled = np.zeros(shape, np.float32)
        np.add.at(pooled, cells, weights)
        pooled = ndimage.gaussian_filter(pooled, _POOL_MM / 2, mode="constant", axes=(1, 2, 3))
        best = (pooled[cells] * weights * depth).argmax()
        click = points[[best]] + corner
        moved = redraw(scene, click, inside=not sides[best], held=held, method=in_question)
        held = np.concatenate([held, moved])
        close = ((points - points[best]) ** 2).sum(axis=1) <= _CLICKS_APART_MM**2
        weights[close & (sides == sides[best])] = 0
        yield np.column_stack(np.unravel_index(moved, mask.shape))


def _central_voxel(points: NDArray[np.intp], weights: NDArray[np.float64]) -> NDArray[np.intp]:
    """The finding's own voxel nearest to the centre of its risk, which may lie outside it."""
    centre = np.average(points, axis=0, weights=weights**2 + 1e-6)
    return points[((points - centre) ** 2).sum(axis=1).argmin()]
