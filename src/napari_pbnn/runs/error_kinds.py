"""Sorting every wrong voxel of a result into exactly one error, of one of four kinds.

A margin or a confusion counts as an error where it is at least 3 mm thick, or touches nothing that
was rightly found. Thin rims and specks are pooled as `scattered`, which adds volume but no count.
Confusions are unknown unless both the model and the truth have regions, and confidence is unknown
for a plain mask. In each case, `wrong_ml`, `wrong_ml_core` and `wrong_ml_enhancing` add up to that
region's missed and over-called volume.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.data.regions import REGIONS, LabelScheme, Mask, nested, region_title
from napari_pbnn.metrics.overlap import unmatched_lesions
from napari_pbnn.runs.diagnosis import MISSED, OVERCALLED, confident, thick_parts, truth_of
from napari_pbnn.runs.result import Result

KINDS = MISSED_LESION, FALSE_LESION, MARGIN, CONFUSION = (
    "missed lesion",
    "false lesion",
    "margin",
    "confusion",
)
CONFIDENCES = ("confident", "hesitant", "unknown")
MOST_OF_A_SORT = 40
"""Beyond so many errors of one kind and detail in a case, the smaller ones are pooled."""

Box = tuple[slice, ...]
Depths = NDArray[np.uint8]


@dataclass(frozen=True, kw_only=True)
class ClassifiedError:
    """One connected error or, if `scattered`, all that is left of its kind and detail in a case.

    Attributes
    ----------
    detail
        "missed" or "over-called"; for a confusion, such as "enhancing called oedema".
    count
        How many errors this is. That is 1 unless it is `scattered`; thin rims and specks count 0.
    region
        The outermost region whose mask it makes wrong. Confidence is judged in that region.
    wrong_ml
        By region, the volume that it adds to that region's missed and over-called mL.
    confident_ml
        The part of it of which the model was confident. A plain mask has none.
    voxel
        Its deepest voxel on the axial slice that holds most of it.
    """

    kind: str
    detail: str
    scattered: bool
    count: int
    region: str
    volume_ml: float
    wrong_ml: dict[str, float]
    confident_ml: float | None
    side: str
    voxel: Sequence[int]

    @property
    def confidence(self) -> str:
        """It is "confident" if at least half of its volume is."""
        if self.confident_ml is None:
            return "unknown"
        return "confident" if 2 * self.confident_ml >= self.volume_ml else "hesitant"

    @property
    def code(self) -> int:
        """1 missed lesion, 2 false lesion, 3 missed margin, 4 over-called margin, 5 confusion."""
        margin = 3 if self.detail == MISSED else 4
        return {MISSED_LESION: 1, FALSE_LESION: 2, MARGIN: margin, CONFUSION: 5}[self.kind]

    @property
    def title(self) -> str:
        if self.kind in (MISSED_LESION, FALSE_LESION):
            return self.kind + "s, the smallest" * self.scattered
        name = self.detail if self.kind == CONFUSION else f"{self.detail} margin"
        return name + ", thin or scattered" * self.scattered


@dataclass(frozen=True, eq=False)
class Classification:
    """A result's errors, the largest connected one first, with maps of the voxels in `box`.

    Attributes
    ----------
    regions
        Those that both the prediction and the truth tell.
    truth, prediction
        In how many of `regions` each voxel lies.
    numbers
        Each wrong voxel's place in `errors`, from 1; and 0 where the prediction is right.
    """

    regions: Sequence[str]
    errors: Sequence[ClassifiedError]
    box: Box
    truth: Depths = field(repr=False)
    prediction: Depths = field(repr=False)
    numbers: NDArray[np.uint16] = field(repr=False)

    @property
    def codes(self) -> NDArray[np.uint8]:
        """The `ClassifiedError.code` of each wrong voxel."""
        return np.array([0, *(error.code for error in self.errors)], np.uint8)[self.numbers]


def classify_errors(result: Result) -> Classification:
    """Classify a finished result's errors, in all regions at once. It needs truth.

    A voxel is wrong if its predicted tissue is not its true one. Where only one of the two is
    tumour, it belongs to a missed or false lesion if the lesion-wise score finds no match for its
    lesion, and otherwise to a margin. Where both are tumour, it is a confusion.
    """
    case, voxel_ml = result.case, result.case.geometry.voxel_ml
    truth_of(case)
    regions = [r for r in REGIONS if r in result.regions and r in case.truth_regions]
    views = [result.for_region(region) for region in regions]
    box = nonzero_box(views[0].prediction | truth_of(case), margin=4)
    truth = _depths({view.region: truth_of(case, view.region)[box] for view in views})
    prediction = _depths({view.region: view.prediction_in(box) for view in views})
    numbers, found = np.zeros(truth.shape, np.uint16), []
    sure = [confident(view, box) for view in views]
    for kind, detail, outermost, at, count, scattered in _sorted_voxels(truth, prediction, regions):
        true, called, known = truth[at], prediction[at], sure[outermost]
        wrong = [np.count_nonzero((true > n) != (called > n)) for n in range(len(regions))]
        voxel = [place + axis.start for place, axis in zip(middle_of(at), box, strict=True)]
        error = ClassifiedError(
            kind=kind,
            detail=detail,
            scattered=scattered,
            count=count,
            region=regions[outermost],
            volume_ml=true.size * voxel_ml,
            wrong_ml={r: int(voxels) * voxel_ml for r, voxels in zip(regions, wrong, strict=True)},
            confident_ml=None if known is None else int(known[at].sum()) * voxel_ml,
            side=case.side(voxel),
            voxel=voxel,
        )
        found.append((error, at))
    found.sort(key=lambda each: (each[0].scattered, -each[0].volume_ml))
    for number, (_, at) in enumerate(found, 1):
        numbers[at] = number
    return Classification(regions, [error for error, _ in found], box, truth, prediction, numbers)


def middle_of(at: Sequence[NDArray[np.intp]]) -> list[int]:
    """Of voxels as `np.nonzero` gives them, the deepest on the axial slice that has most."""
    index = int(np.bincount(at[0]).argmax())
    points = np.array(at[1:])[:, at[0] == index]
    local = points - points.min(axis=1, keepdims=True) + 1
    plane = np.zeros(local.max(axis=1) + 2, bool)
    plane[tuple(local)] = True
    deepest = ndimage.distance_transform_edt(plane)[tuple(local)].argmax()
    return [index, *points[:, deepest].tolist()]


def _depths(masks: dict[str, Mask]) -> Depths:
    return np.sum(list(nested(masks).values()), axis=0, dtype=np.uint8)


def _sorted_voxels(
    truth: Depths, prediction: Depths, regions: Sequence[str]
) -> Iterator[tuple[str, str, int, Any, int, bool]]:
    """Yield kind, detail, the outermost wrong region's place, voxels, count and `scattered`."""
    true, called = truth > 0, prediction > 0
    if not true.size:
        return
    missed, false, ignored = unmatched_lesions(called, true)
    for kind, detail, lesions, wrong in (
        (MISSED_LESION, MISSED, missed, true & ~called),
        (FALSE_LESION, OVERCALLED, false, called & ~true),
    ):
        pieces = list(ndimage.value_indices(lesions * wrong, ignore_value=0).values())
        unmatched = wrong & ((lesions > 0) | ignored)
        for found in _pooled(pieces, unmatched):
            yield kind, detail, 0, *found
        for found in _split(wrong & ~unmatched, true & called):
            yield MARGIN, detail, 0, *found
    scheme = LabelScheme.ours(regions)
    tissues = {}
    for depth, region in enumerate(regions, 1):
        own = set(scheme.regions[region]).difference(*map(scheme.regions.get, regions[depth:]))  # type: ignore[arg-type]
        tissues[depth] = scheme.tissue(own.pop()) or region_title(region).lower()
    for was, said in permutations(tissues, 2):
        agreed = (truth == max(was, said)) & (prediction == truth)
        for found in _split((truth == was) & (prediction == said), agreed):
            yield CONFUSION, f"{tissues[was]} called {tissues[said]}", min(was, said), *found


def _split(wrong: Mask, agreed: Mask) -> Iterator[tuple[Any, int, bool]]:
    """The thick parts of `wrong`, and then its thin rest."""
    box, pieces = nonzero_box(wrong, margin=2), []
    if wrong.any():
        for part, piece in thick_parts(wrong[box], agreed[box]):
            corner = [[a.start + b.start] for a, b in zip(box, part, strict=True)]
            pieces.append(tuple(np.array(piece.nonzero()) + corner))
        yield from _pooled(pieces, wrong)


def _pooled(pieces: list[Any], wrong: Mask) -> Iterator[tuple[Any, int, bool]]:
    """The largest pieces one by one, and then the rest of `wrong` as one."""
    listed, rest = sorted(pieces, key=lambda at: -at[0].size)[:MOST_OF_A_SORT], wrong.copy()
    for at in listed:
        rest[at] = False
        yield at, 1, False
    if rest.any():
        yield rest.nonzero(), len(pieces) - len(listed), True
