"""Whether a calibration can speak for a result, and what it then says of the model's mask."""

from typing import TYPE_CHECKING

from napari_pbnn.data.regions import WHOLE
from napari_pbnn.runs.assessment import Assessment, calibration_for, read_out, unfit_reasons
from napari_pbnn.runs.treatment import treatment_warnings

if TYPE_CHECKING:
    from napari_pbnn.runs.result import Result

Known = dict[str, tuple[tuple, Assessment]]
"""The latest read-outs of each region, and what they were made of."""


def why_unfit(result: "Result") -> list[str]:
    """Do the work of `Result.unfit_reasons`."""
    if not result.finished:
        return ["The run is unfinished."]
    whole = result.uncorrected.for_region(WHOLE).prediction
    reasons = unfit_reasons(result.case, whole, result.model.calibration)
    return list(dict.fromkeys(reasons + [each.message for each in treatment_warnings(result)]))


def assessed(result: "Result", latest: Known) -> Assessment:
    """Do the work of `Result.assessment`, for a result without corrections."""
    thresholds = list(result.deciding_thresholds.values())
    run = (result.push_forward, int(result.push_forward.drawn.sum()), result.sampler_version)
    key = (result.case, result.model, result.settings, thresholds, run)
    if (known := latest.get(result.region)) and known[0] == key:
        return known[1]
    calibration, unmet = calibration_for(
        result.model, result.settings, result.sampler_version, result.region, thresholds
    )
    if (reasons := result.unfit_reasons + unmet) or calibration is None:
        return Assessment.withheld_for(reasons)
    if (descriptors := result.descriptors) is None:
        return Assessment.withheld_for(["The scans are not at hand to compare with others."])
    voxel_ml = result.case.geometry.voxel_ml
    found = read_out(
        calibration, result.region, result.push_forward, result.prediction, descriptors, voxel_ml
    )
    latest[result.region] = key, found
    return found
