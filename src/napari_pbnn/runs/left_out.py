"""A model's `MaskRule` applied to a result: what its masks leave out, and what it says of that."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.checks.input_warnings import LEAST_LESION_ML
from napari_pbnn.data.case import Case, CaseWarning
from napari_pbnn.data.grid import TOUCHING, nonzero_box
from napari_pbnn.data.regions import ENHANCING, WHOLE, region_title
from napari_pbnn.data.sequences import spell
from napari_pbnn.runs import notices
from napari_pbnn.runs.memo import Memo, of_samples, samples_key
from napari_pbnn.uncertainty.mask_rule import JUDGED_AT, Mask, MaskRule
from napari_pbnn.uncertainty.push_forward import PushForward

if TYPE_CHECKING:
    from napari_pbnn.runs.result import Result

_NOTABLE_ML = 0.05  # Of enhancing tumour, which matters in far smaller amounts than the rest.
RULE_BRAIN_ML = 800  # A rule's volumes hold as they are for a brain of at least this size.

Box = tuple[slice, ...]


def left_out_of(result: "Result", known: Memo) -> Mask | None:
    """The voxels over the thresholds that are not in the region's mask.

    It is None without a rule, and until the run has finished: a piece that is cut off by slices
    without samples cannot be judged.
    """
    if (rule := result.model.rule) is None:
        return None
    stats, threshold = result.push_forward, result.threshold
    key = (rule, samples_key(stats), result.settings.samples, result.deciding_thresholds)
    if (found := known.recall(result.region, key)) is not None or not result.finished:
        return found
    box, voxel_ml = box_over(stats, threshold), _voxel_ml_for_rule(result.case)

    def judge() -> Mask:
        over = box_over(stats, JUDGED_AT)
        return placed(over, rule.fragments(stats.mean[over], JUDGED_AT, voxel_ml))

    def placed(at: Box, part: Mask) -> Mask:
        mask = np.zeros(stats.brain.shape, bool)
        mask[at] = part
        mask.flags.writeable = False
        return mask

    def of_whole() -> Mask:
        # The pieces are judged at one threshold, so that moving the slider down never loses a
        # lesion, and moving it up neither brings a fragment back nor breaks a lesion into some.
        probability = stats.mean[box]
        judged = of_samples(stats, "fragments", judge, (rule, voxel_ml))
        if threshold >= JUDGED_AT:
            return judged[box] & (probability > threshold)
        kept = (probability > JUDGED_AT) & ~judged[box]
        return rule.fragments(probability, threshold, voxel_ml, kept)

    def of_part() -> Mask:
        called = result.over_thresholds(box)
        kept = called & result.for_region(WHOLE).prediction_in(box)
        stray = result.region == ENHANCING and np.count_nonzero(kept) * voxel_ml < rule.enhancing_ml
        return called if stray else called & ~kept

    make = of_whole if result.region == WHOLE else of_part
    return known.remembered(result.region, key, lambda: placed(box, make()))


def box_over(stats: PushForward, threshold: float) -> Box:
    """The smallest box round the voxels whose mean is over a threshold."""

    def peaks() -> tuple[NDArray[np.float32], ...]:
        mean = stats.mean[stats.box]
        plane = mean.max(axis=0, initial=0)
        return mean.max(axis=(1, 2), initial=0), plane.max(1, initial=0), plane.max(0, initial=0)

    lines = [np.flatnonzero(line > threshold) for line in of_samples(stats, "peaks", peaks)]
    return tuple(
        slice(side.start + over[0], side.start + over[-1] + 1) if over.size else slice(0, 0)
        for side, over in zip(stats.box, lines, strict=True)
    )


def _voxel_ml_for_rule(case: Case) -> float:
    """A rule's volumes suit a whole brain, so they shrink with one that is too small to be whole.

    Such a brain is a slab, a phantom, or has a wrong voxel size, and its tumour is as much smaller.
    """
    return case.geometry.voxel_ml * max(1, RULE_BRAIN_ML / case.brain_ml)


def unknown_regions(rule: MaskRule | None, case: Case) -> dict[str, str]:
    """The regions that cannot be outlined in this case, each with the sequence that it lacks."""
    needs = rule.needs if rule else {}
    return {region: name for region, name in needs.items() if _lacks(case, name)}


def _lacks(case: Case, sequence: str) -> bool:
    """Whether a sequence is missing, or its file is blank or a copy of another sequence's."""
    return sequence in case.missing or any(
        warning.code in ("constant", "duplicate")
        and re.search(rf"\b{spell([sequence])}\b", warning.message)
        for warning in case.warnings
    )


def rule_warnings(whole: "Result") -> Iterator[CaseWarning]:
    """Warn of the regions that cannot be outlined, and of anything notable that is left out."""
    unknown = unknown_regions(whole.model.rule, whole.case)
    if sequence := unknown.pop(WHOLE, None):
        yield CaseWarning(
            "outline-unreliable", notices.OUTLINE_UNRELIABLE.format(spell([sequence]))
        )
    if parts := [region for region in whole.statistics if region in unknown]:
        titles = " and the ".join(region_title(region).lower() for region in parts)
        sequences = spell(dict.fromkeys(unknown[region] for region in parts))
        yield CaseWarning("regions-unknown", notices.REGIONS_UNKNOWN.format(sequences, titles))
    if ENHANCING in whole.regions:
        stray = whole.for_region(ENHANCING).left_out[whole.push_forward.box]
        stray = stray & whole.prediction_in(whole.push_forward.box)
        if (stray_ml := np.count_nonzero(stray) * whole.case.geometry.voxel_ml) >= _NOTABLE_ML:
            yield CaseWarning("enhancing-left-out", notices.ENHANCING_LEFT_OUT.format(stray_ml))
    if whole.left_out_ml >= LEAST_LESION_ML:
        fragments = whole.left_out[nonzero_box(whole.left_out)]
        sizes = np.bincount(ndimage.label(fragments, TOUCHING)[0][fragments])
        if (largest_ml := sizes.max() * whole.case.geometry.voxel_ml) >= LEAST_LESION_ML:
            yield CaseWarning("left-out", notices.LESION_LEFT_OUT.format(largest_ml))
