"""What a result says of itself: its warnings, and the content of `summary.json`."""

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
