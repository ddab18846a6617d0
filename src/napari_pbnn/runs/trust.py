"""Whether a calibration can speak for a result, and what it then says of the model's mask."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.regions import WHOLE
from napari_pbnn.runs.assessment import Assessment, calibration_for, read_out, unfit_reasons
from napari_pbnn.runs.memo import Memo, samples_key
from napari_pbnn.runs.treatment import treatment_warnings
from napari_pbnn.uncertainty.error_risk import tumour_chance
from napari_pbnn.uncertainty.mask_rule import JUDGED_AT

if TYPE_CHECKING:
    from napari_pbnn.runs.result import Result

_NO_SCANS = "The scans are not at hand to judge the outline by. Say where they are with --scans."


def why_unfit(result: "Result", least_ml: float | None = None) -> list[str]:
    """Do the work of `Result.unfit_reasons`. `least_ml` takes the place of the calibration's."""
    if not result.finished:
        return ["The run is unfinished."]
    whole = result.uncorrected.for_region(WHOLE).prediction
    scope = (result.model.calibration or {}).get("scope", {})
    reasons = unfit_reasons(result.case, whole, least_ml or scope.get("least_ml"))
    return list(dict.fromkeys(reasons + [each.message for each in treatment_warnings(result)]))


def assessed(result: "Result", latest: Memo) -> Assessment:
    """Do the work of `Result.assessment`, for a result without corrections."""
    thresholds = list(result.deciding_thresholds.values())
    run = (samples_key(result.push_forward), result.sampler_version)
    key = (result.case, result.model, result.settings, thresholds, run)
    if known := latest.recall(result.region, key):
        return known
    calibration, unmet = calibration_for(
        result.model, result.settings, result.sampler_version, result.region, thresholds
    )
    if (reasons := result.unfit_reasons + unmet) or calibration is None:
        return Assessment.withheld_for(reasons)
    case, region, stats = result.case, result.region, result.push_forward
    risk, prediction = calibration.of_region(region).error_risk, result.prediction
    chance = result.stored_chances.get(region)
    if case.has_images or not risk.near_only:
        chance = tumour_chance(risk, stats, prediction, case, region)
    if (descriptors := result.descriptors) is None or chance is None:
        return Assessment.withheld_for([_NO_SCANS])
    voxel_ml = case.geometry.voxel_ml
    found = read_out(calibration, region, stats, prediction, chance, descriptors, voxel_ml)
    latest[region] = key, found
    return found


def chances_to_store(result: "Result") -> dict[str, NDArray[np.float32]]:
    """By region, what the read-outs take from the images, for a result that is opened without."""
    if not result.case.has_images:
        return dict(result.stored_chances)
    if not (result.model.calibration or {}).get("error_risk", {}).get("near_only"):
        return {}
    calibrated = result.uncorrected
    if any(each.threshold != JUDGED_AT for each in result.thresholds.values()):
        calibrated = calibrated.with_thresholds(dict.fromkeys(result.regions, (JUDGED_AT, 0)))
    found = {name: calibrated.for_region(name).assessment().chance for name in result.regions}
    return {name: chance for name, chance in found.items() if chance is not None}
