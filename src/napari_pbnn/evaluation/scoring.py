"""Every figure of one result against its truth. `catalogue.METRICS` names them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from napari_pbnn.errors import PbnnError
from napari_pbnn.evaluation.catalogue import METRICS
from napari_pbnn.metrics.lesions import lesion_scores
from napari_pbnn.metrics.overlap import overlap
from napari_pbnn.metrics.qu_brats import null_score, qu_brats
from napari_pbnn.metrics.ranking import ranking
from napari_pbnn.metrics.referral import Curves, VoxelReferral
from napari_pbnn.metrics.reliability import reliability
from napari_pbnn.metrics.slicewise import slice_accuracy, slice_dice
from napari_pbnn.metrics.surfaces import near_boundary, surface_scores
from napari_pbnn.runs.assessment import Assessment
from napari_pbnn.runs.curves import judged
from napari_pbnn.runs.diagnosis import truth_of
from napari_pbnn.runs.result import Result

SCORING_VERSION = 1
"""Raised whenever a figure's definition changes, so that a resumed run scores its cases again."""

RAW_COVERAGE = 0.9

Mask = NDArray[np.bool_]
Map = NDArray[np.float32]


@dataclass(frozen=True)
class Scores:
    """One case's figures, all as JSON can hold them.

    Attributes
    ----------
    values
        By the names in `METRICS`; None where undefined or withheld.
    reliability
        By "probability" or "risk", then "_brain" or "_boundary": the rows of a `Reliability`.
    referral
        By map of doubt, "random" or "ideal": the voxels' curves over `RETAINED`.
    withheld
        Why calibrated read-outs were withheld, if they were.
    """

    values: dict[str, float | None]
    reliability: dict[str, list[list[float]]] = field(repr=False)
    referral: dict[str, Curves] = field(repr=False)
    withheld: str = ""


def score_result(result: Result, assessment: Assessment | None = None) -> Scores:
    """Score a finished result at its threshold, with its own assessment unless one is given.

    Raises
    ------
    PbnnError
        If the run is unfinished, or the case has no truth that can be trusted.
    """
    truth, prediction = truth_of(result.case), result.prediction
    if not result.finished:
        raise PbnnError("The run is unfinished, so it cannot be scored. Finish it first.")
    trust = assessment or result.assessment()
    values: dict[str, Any] = dict.fromkeys(METRICS)
    values |= _of_masks(prediction, truth, result.case.geometry.voxel_ml)
    values |= _of_read_outs(result, trust, truth, values)

    # Tumour that the brain mask leaves out was missed with confidence, and must count as that.
    where = judged(result)
    probability, predicted, true = result.probability[where], prediction[where], truth[where]
    wrong = predicted != true
    values["error_rate"] = wrong.mean()
    if not result.has_doubt:
        values["accuracy"] = 1 - values["error_rate"]
        return Scores(_plain(values), {}, {}, trust.withheld)
    values["qu_brats_null"] = null_score(values["dice"])

    maps = doubt_maps(result, trust, where)
    voxels = VoxelReferral(probability, predicted, true)
    referral = {"random": voxels.random(), "ideal": voxels.ideal()}
    values["accuracy"], values["auc"] = (referral["random"][key][-1] for key in ("accuracy", "auc"))
    for name, doubt in maps.items():
        if found := ranking(doubt, wrong):
            values[f"auprc_{name}"], values[f"auroc_{name}"] = found.auprc, found.auroc
        values[f"qu_brats_{name}"] = qu_brats(doubt, predicted, true)
        if name != "closeness":  # It orders voxels as the entropy does.
            referral[name] = voxels.by(doubt)
    if predicted.any():
        values["entropy_per_voxel"] = maps["entropy"].sum(dtype=np.float64) / predicted.sum()

    chances = {"probability": probability}
    if (risk := maps.get("error_risk")) is not None:
        chances["risk"] = np.where(predicted, 1 - risk, risk)
    regions: dict[str, Any] = {"brain": ..., "boundary": near_boundary(truth)[where]}
    bins = {}
    for source, chance in chances.items():
        for region, part in regions.items():
            if binned := reliability(chance[part], true[part]):
                name = f"{source}_{region}"
                values[f"ece_{name}"], values[f"brier_{name}"] = binned.error, binned.brier
                bins[name] = np.array([binned.voxels, binned.expected, binned.found]).tolist()
    return Scores(_plain(values), bins, referral, trust.withheld)


def _plain(values: dict[str, Any]) -> dict[str, float | None]:
    return {name: None if value is None else float(value) for name, value in values.items()}


def doubt_maps(result: Result, assessment: Assessment, where: Any = ...) -> dict[str, Map]:
    """The maps of doubt that this result has, each on a fixed scale from 0 to about 1."""
    samples, probability = result.push_forward, result.probability[where]
    maps = {"entropy": samples.entropy(where)}
    maps["closeness"] = 2 * np.minimum(probability, 1 - probability)
    if result.has_spread:
        maps["deviation"] = 2 * result.uncertainty[where]
        maps["mutual_information"] = samples.mutual_information(where)
    if assessment.error_risk is not None:
        maps["error_risk"] = assessment.error_risk[where]
    return maps


def raw_volume_interval_ml(result: Result) -> tuple[float, float] | None:
    """Where a further draw's volume falls nine times in ten, by the whole-brain draws alone.

    This is Student's prediction interval: percentiles of so few draws would be unfairly narrow.
    """
    volumes = result.push_forward.draw_voxels(result.threshold) * result.case.geometry.voxel_ml
    if (draws := volumes.size) < 2:
        return None
    reach = stats.t.ppf((1 + RAW_COVERAGE) / 2, draws - 1) * np.sqrt(1 + 1 / draws)
    middle, half = float(volumes.mean()), float(reach * volumes.std(ddof=1))
    return max(middle - half, 0.0), middle + half


def _of_masks(prediction: Mask, truth: Mask, voxel_ml: float) -> dict[str, Any]:
    shared = overlap(prediction, truth, voxel_ml)
    surfaces, lesions = surface_scores(prediction, truth), lesion_scores(prediction, truth)
    error_ml = shared.overcalled_ml - shared.missed_ml
    return {
        "dice": shared.dice,
        "hd95_mm": surfaces.hd95_mm,
        "surface_dice": surfaces.surface_dice,
        "lesion_dice": lesions.dice,
        "missed_lesions": lesions.missed,
        "false_lesions": lesions.false,
        "truth_ml": shared.truth_ml,
        "volume_ml": np.count_nonzero(prediction) * voxel_ml,
        "missed_ml": shared.missed_ml,
        "overcalled_ml": shared.overcalled_ml,
        "volume_error_ml": error_ml,
        "absolute_volume_error_ml": abs(error_ml),
        "relative_volume_error": abs(error_ml) / shared.truth_ml if shared.truth_ml else None,
        "paper_slice_dice": slice_dice(prediction, truth),
        "paper_slice_accuracy": slice_accuracy(prediction, truth),
    }


def _of_read_outs(
    result: Result, trust: Assessment, truth: Mask, known: dict[str, Any]
) -> dict[str, Any]:
    values: dict[str, Any] = {
        "agreement": result.push_forward.agreement(),
        "needs_review": None if result.imported else trust.needs_review,
        "withheld": bool(trust.withheld),
        "expected_dice": trust.expected_dice,
    }
    if trust.expected_dice is not None:
        values["expected_dice_error"] = abs(trust.expected_dice - known["dice"])
    intervals = {
        "interval": trust.volume_interval_ml,
        "raw_interval": raw_volume_interval_ml(result),
    }
    for name, interval in intervals.items():
        if interval is not None:
            low, high = values[f"{name}_low_ml"], values[f"{name}_high_ml"] = interval
            values[f"{name}_coverage"] = (
                round(low, 6) <= round(known["truth_ml"], 6) <= round(high, 6)
            )
            if known["volume_ml"]:
                values[f"{name}_width"] = (high - low) / known["volume_ml"]
    if trust.inner is not None and trust.outer is not None:
        inner, outer, true = map(np.count_nonzero, (trust.inner, trust.outer, truth))
        voxel_ml = result.case.geometry.voxel_ml
        values["inner_ml"], values["outer_ml"] = inner * voxel_ml, outer * voxel_ml
        values["inner_precision"] = np.count_nonzero(trust.inner & truth) / inner if inner else None
        values["outer_recall"] = np.count_nonzero(trust.outer & truth) / true if true else None
    return values
