"""A model's `MaskRule` applied to a result: what its masks leave out, and what it says of that."""

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from napari_pbnn.checks.input_warnings import LEAST_LESION_ML
from napari_pbnn.data.case import Case, CaseWarning
from napari_pbnn.data.grid import TOUCHING, nonzero_box
from napari_pbnn.data.regions import ENHANCING, WHOLE, region_title
from napari_pbnn.data.sequences import spell
from napari_pbnn.runs import notices
from napari_pbnn.uncertainty.mask_rule import JUDGED_AT, Mask, MaskRule

if TYPE_CHECKING:
    from napari_pbnn.runs.result import Result

_NOTABLE_ML = 0.05  # Of enhancing tumour, which matters in far smaller amounts than the rest.
RULE_BRAIN_ML = 800  # A rule's volumes hold as they are for a brain of at least this size.

Known = dict[str, tuple[tuple, Mask]]
"""The masks that have been worked out for a result, each with what it was made of."""


def left_out_of(result: "Result", known: Known) -> Mask | None:
    """The voxels over the thresholds that are not in the region's mask.

    It is None without a rule, and until the run has finished: a piece that is cut off by slices
    without samples cannot be judged.
    """
    if (rule := result.model.rule) is None:
        return None
    stats = result.push_forward
    box, run = stats.box, (rule, stats, int(stats.drawn.sum()), result.settings.samples)

    def remembered(name: str, key: tuple, make: Callable[[], Mask]) -> Mask:
        if name not in known or known[name][0] != key:
            mask = np.zeros(stats.brain.shape, bool)
            mask[box] = make()
            mask.flags.writeable = False
            known[name] = key, mask
        return known[name][1]

    def of_whole() -> Mask:
        # The pieces are judged at one threshold, so that moving the slider down never loses a
        # lesion, and moving it up neither brings a fragment back nor breaks a lesion into some.
        probability, threshold = stats.mean[box], result.threshold
        voxel_ml = _voxel_ml_for_rule(result.case)
        judged = remembered("judged", run, lambda: rule.fragments(probability, JUDGED_AT, voxel_ml))
        if threshold >= JUDGED_AT:
            return judged[box] & (probability > threshold)
        kept = (probability > JUDGED_AT) & ~judged[box]
        return rule.fragments(probability, threshold, voxel_ml, kept)

    def of_part() -> Mask:
        called = result.over_thresholds(box)
        kept = called & result.for_region(WHOLE).prediction_in(box)
        kept_ml = np.count_nonzero(kept) * _voxel_ml_for_rule(result.case)
        stray = result.region == ENHANCING and kept_ml < rule.enhancing_ml
        return called if stray else called & ~kept

    key = (run, result.deciding_thresholds)
    if known.get(result.region, (None,))[0] != key and not result.finished:
        return None
    return remembered(result.region, key, of_whole if result.region == WHOLE else of_part)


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
