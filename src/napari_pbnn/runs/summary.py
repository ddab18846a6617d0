"""What a result says of itself: its warnings, and the content of `summary.json`.

`summary.json` has these keys, and those of `measures.tumour`. Volumes are taken on the working
grid, and are the whole tumour's except under `regions`.

`volume_ml`, `undecided_ml`
    The volume of the mask, and that above `uncertainty_threshold`, which is null with one sample.
`saved_mask_ml`
    The volume of `prediction.nii.gz`, only where the FLAIR's spacing is not 1 mm.
`left_out_ml`, `mask_rule`
    What is above `threshold` but not in the mask, and the rule for that.
`tumour_found`
    False if the mask is empty, which does not exclude tumour.
`edited`, `added_ml`, `removed_ml`
    Whether a reader has changed a mask, and if so by how much.
`volume_interval_ml`, `expected_dice`, `promises`
    The read-outs, which are null or empty where `withheld` gives a reason.
`needs_review`, `review_reasons`
    The flag for review, and its reasons.
`warnings`, `warning_codes`
    Sentences, and a stable code for each.
`metrics`
    With truth: `dice`, `truth_ml`, `missed_ml` and `overcalled_ml`.
`regions.<name>`
    Each region's volumes, read-outs, thresholds and `metrics`, under the same keys.
`model`, `model_fingerprint`, `method`, `samples`, `seed`, `exact`, `device`
    How the run was made.
`sampling`
    `approximation`, `least_samples`, `fully_sampled_share`, `more_samples_would_help`,
    `could_change_ml` and `advice`.
`case`, `case_fingerprint`, `notice`, `volume_of`, `files`, `format_version`
    The name, a hash of the voxels, the intended use, what the volume includes, the files that were
    written, and the version.

Besides the input's warnings, a result can have these:

`left-out`, `enhancing-left-out`
    The mask leaves out a piece of 1 mL or more, or 0.05 mL of enhancing tumour.
`regions-unknown`, `outline-unreliable`
    T1ce is missing, so there is only the whole tumour and no `labels.nii.gz`; or FLAIR is missing.
`empty`, `synthetic`
    No tumour was found, or the case is a phantom.
`training-case`, `calibration-case`
    The model has met a case of this name.
`one-sample`, `plain-mask`, `unfitted-posterior`
    The uncertainty is absent, or its size was not learnt.
"""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from napari_pbnn.checks.input_warnings import edge_warnings, missing_warnings
from napari_pbnn.data.case import CaseWarning
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.runs import notices
from napari_pbnn.runs.edits import changed_ml
from napari_pbnn.runs.left_out import rule_warnings
from napari_pbnn.runs.saving import FORMAT_VERSION
from napari_pbnn.runs.treatment import treatment_warnings
from napari_pbnn.uncertainty.calibration import calibrated_on

if TYPE_CHECKING:
    from napari_pbnn.runs.result import Result


def warnings_of(whole: "Result") -> tuple[CaseWarning, ...]:
    """Do the work of `Result.warnings`, given the view of the whole tumour."""
    found = [*whole.case.warnings, *edge_warnings(whole.case, whole.prediction)]
    found += missing_warnings(whole.case)  # A case that was made by hand has had no checks.
    found += rule_warnings(whole)
    found += treatment_warnings(whole)
    if whole.case.synthetic:
        found.append(CaseWarning("synthetic", notices.SYNTHETIC))
    if whole.model.fitted_on_case:
        found.append(CaseWarning("training-case", notices.TRAINING_CASE))
    elif calibrated_on(whole.model.calibration, whole.case.name):
        found.append(CaseWarning("calibration-case", notices.CALIBRATION_CASE))
    found += [CaseWarning(*note) for note in whole.model.notes.items()]
    if whole.uncertainty_note:
        code = "one-sample" if whole.has_probability else "plain-mask"
        found.append(CaseWarning(code, whole.uncertainty_note))
    if whole.finished and not whole.volume_ml and not whole.edited:
        found.append(CaseWarning("empty", notices.EMPTY))
    return tuple(dict.fromkeys(found))


def summary_of(result: "Result") -> dict[str, Any]:
    """Do the work of `Result.summary`."""
    regions = {name: _figures(result.for_region(name)) for name in result.regions}
    warnings = result.warnings
    return {
        "format_version": FORMAT_VERSION,
        "case": result.case.name,
        "case_fingerprint": result.case.fingerprint,
        "notice": notices.INTENDED_USE,
        "volume_of": notices.VOLUME_OF,
        "tumour_found": regions[WHOLE]["volume_ml"] > 0,
        "edited": result.edited,
        **regions[WHOLE],
        "regions": regions,
        **result.measures.summary(),
        "warnings": [warning.message for warning in warnings],
        "warning_codes": [warning.code for warning in warnings],
        "model": result.model.name,
        "model_fingerprint": result.model.fingerprint,
        "mask_rule": result.model.mask_rule,
        **asdict(result.settings),
        "device": result.device,
        "sampling": asdict(result.for_region(WHOLE).convergence()),
    }


def _figures(result: "Result") -> dict[str, Any]:
    figures = {
        "volume_ml": round(result.volume_ml, 3),
        "left_out_ml": round(result.left_out_ml, 3),
        "undecided_ml": round(result.undecided_ml, 3) if result.has_spread else None,
        **result.assessment().summary(),
        **result.thresholds[result.region]._asdict(),
    }
    if result.edited:
        added, removed = changed_ml(result.uncorrected, result)
        figures |= {"added_ml": round(added, 3), "removed_ml": round(removed, 3)}
    if metrics := result.metrics:
        figures["metrics"] = {name: round(value, 6) for name, value in asdict(metrics).items()}
    return figures
