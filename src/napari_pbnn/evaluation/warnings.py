"""The sentences that go with a scored case's warning codes."""

import re
from collections.abc import Mapping
from typing import Any

from napari_pbnn.data.regions import REGIONS, WHOLE, region_title
from napari_pbnn.evaluation.catalogue import named
from napari_pbnn.models.card import UNFITTED
from napari_pbnn.runs import notices

# Version 0.1 stored the codes alone, so its evaluations get these general sentences.
_GENERAL = {
    "calibration-case": notices.CALIBRATION_CASE,
    "constant": "A sequence is blank or flat.",
    "damaged-files": "Some DICOM files could not be read.",
    "duplicate": "Two sequences are the same image.",
    "empty": notices.EMPTY,
    "header-conflict": "A header gives two positions, so left and right may be exchanged.",
    "imported-beyond": "Part of the prediction lies beyond the brain, and was left out.",
    "imported-copies": "The folds are copies of one another, and count as one.",
    "imported-header": "The prediction's header differs from the scans', and was followed.",
    "imported-labels": "The prediction has several labels, and all of them count as tumour.",
    "imported-left-out": "Some of the prediction's labels do not count as tumour.",
    "imported-regions": "The prediction's channels were read as nested regions.",
    "imported-truth": "The prediction equals the truth, and may be the truth's own file.",
    "imported-unplaced": "The prediction's file gives no position, so it was laid on the scan.",
    "misaligned": "A sequence does not line up with the others.",
    "missing-sequence": "A sequence is missing.",
    "no-orientation": "A header gives no position, so left and right may be exchanged.",
    "one-sample": notices.ONE_SAMPLE,
    "partial-coverage": "A sequence covers only part of the brain.",
    "plain-mask": notices.PLAIN_MASK,
    "post-treatment": "The files are named as BraTS names its scans after treatment.",
    "skull": "The scans seem to include the skull.",
    "small-brain": "The brain is too small: part is missing, or the voxel size is wrong.",
    "swapped": "The contrast suggests that two sequences are swapped.",
    "synthetic": notices.SYNTHETIC,
    "training-case": notices.TRAINING_CASE,
    "truth-fractional": "The truth has values that are not whole numbers.",
    "truth-labels": "The truth has unusual labels, so check which of them count as tumour.",
    "truth-outside-brain": "Part of the truth lies outside the brain.",
    "tumour-at-edge": "The prediction touches the edge of what the scans cover.",
    "unfitted-posterior": UNFITTED,
}


def warnings_of(case: Mapping[str, Any]) -> dict[str, str]:
    """The sentence for each warning code of a case in `per_case`, and for each empty truth."""
    stored = case.get("warning_messages", {})
    found = {
        code: stored.get(code) or _GENERAL.get(code, f"Run `check` to see the warning '{code}'.")
        for code in case.get("warnings", ())
    }
    for region in REGIONS:
        if case.get(named("truth_ml", region)) == 0:
            what = "is empty" if region == WHOLE else f"has no {region_title(region).lower()}"
            found.setdefault(
                named("truth-empty", region),
                f"The truth {what}, so Dice is 0 if any is predicted, and else is not given.",
            )
            break  # The regions within an empty one are empty too.
    return found


def without_codes(reason: str, sentences: Mapping[str, str]) -> str:
    """Put sentences in the place of the codes in a reason that version 0.1 gave for withholding."""
    return re.sub(
        r"The input has a warning \(([a-z, -]+)\)\.",
        lambda found: " ".join(sentences.get(code, code) for code in found[1].split(", ")),
        reason,
    )


def sentences_of(case: Mapping[str, Any]) -> list[str]:
    return list(warnings_of(case).values())
