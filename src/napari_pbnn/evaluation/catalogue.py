"""Every metric that a case is given: its name, how it is computed, and how a page shows it.

To add a metric, add one `Metric` to a family in `FAMILIES`. It is then computed for every region,
and reaches `cases.csv`, `evaluation.json` and the page.

Each metric is taken per case on the working grid. A plain name is the whole tumour's, and `_core`
or `_enhancing` is appended where both masks have that region. `metrics.brats` defines the official
scores. Of the others, these need more than their labels:

`hd95_directed_mm`
    The larger of the two directions' 95th percentiles, or the grid's diagonal if one mask is empty.
`surface_dice`
    The share of both surfaces' voxels that lie within 2 mm of the other.
`lesion_dice_2023`, `missed_lesions`, `false_lesions`
    By BraTS 2023's rules, true pieces that meet when dilated 3 times are one lesion, those of
    50 mm³ or less are ignored, and a missed or false one scores 0.
`accuracy`, `auc`, `error_rate`
    They are taken over the brain and any tumour outside it.
`paper_slice_dice`, `paper_slice_accuracy`
    The pBNN paper's means over axial slices, in which an empty slice scores 1.
`ece_<source>_<zone>`, `brier_<source>_<zone>`
    The calibration error in 15 equal bins, and the mean squared error.
`auprc_<map>`, `auroc_<map>`
    How well a map finds the wrong voxels. The maps are `deviation`, `entropy`,
    `mutual_information`, `error_risk`, and `closeness` to 0.5, which needs no samples.
`qu_brats_<map>`, `qu_brats_null`
    The QU-BraTS score, with 100 at a deviation of 0.5 or at 1 bit; and that of a map of zeros.
`raw_interval_*`
    Student's 90% interval from the first 8 draws.
`agreement`, `entropy_per_voxel`
    The mean Dice between draws, and the summed entropy over the number of predicted voxels.

Referral keeps the least uncertain voxels or cases, and scores the whole tumour on those.
`tumour_kept` says how much of the tumour is left.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from napari_pbnn.data.regions import WHOLE, Mask, region_title
from napari_pbnn.evaluation.metric_inputs import MetricInputs
from napari_pbnn.metrics.overlap import slice_dice
from napari_pbnn.metrics.uncertainty import null_score, qu_brats, ranking

UNCERTAINTY_MAPS = {
    "deviation": "deviation",
    "entropy": "predictive entropy",
    "mutual_information": "mutual information",
    "error_risk": "error risk",
    "closeness": "closeness to 0.5",
}
CASE_READOUTS = {
    "entropy_per_voxel": "entropy per predicted voxel",
    "agreement": "sample agreement",
    "expected_dice": "expected Dice",
}
REFERRAL_MEASURES = {"accuracy": "Accuracy", "auc": "AUC", "dice": "Dice"}
ZONES = {"brain": "in the brain", "boundary": "within 10 mm of the true boundary"}
PROBABILITIES = {"probability": "mean probability", "risk": "probability implied by the error risk"}


@dataclass(frozen=True)
class Metric:
    """One figure of a case.

    Attributes
    ----------
    compute
        Gives the figure, or None where it is undefined or withheld.
    form
        The figure's format specification.
    flag
        Whether it is 0 or 1 for a case, and so a share for a cohort.
    """

    label: str
    compute: Callable[[MetricInputs], Any]
    better: Literal["higher", "lower", ""] = ""
    form: str = ".3f"
    flag: bool = False


@dataclass(frozen=True)
class Family:
    """Metrics that share a table."""

    title: str
    note: str
    metrics: dict[str, Metric]


def _ratio(part: Any, whole: Any) -> float | None:
    return part / whole if whole else None


def _share_within(mask: Mask | None, other: Mask | None) -> float | None:
    if mask is None or other is None:
        return None
    return _ratio(np.count_nonzero(mask & other), np.count_nonzero(mask))


def _auc(x: MetricInputs) -> float | None:
    found = ranking(x.probability, x.true) if x.result.has_probability else None
    return found.auroc if found else None


def _expected_dice_error(x: MetricInputs) -> float | None:
    expected = x.assessment.expected_dice
    return None if expected is None else abs(expected - x.overlap.dice)


def _entropy_per_voxel(x: MetricInputs) -> float | None:
    return _ratio(x.maps["entropy"].sum(dtype=np.float64), x.predicted.sum()) if x.maps else None


def _of_bins(name: str, label: str, part: str, form: str) -> dict[str, Metric]:
    def metric(key: str, text: str) -> Metric:
        return Metric(text, lambda x: getattr(x.reliabilities.get(key), part, None), "lower", form)

    return {
        f"{name}_{source}_{zone}": metric(f"{source}_{zone}", f"{label} of the {what}, {where}")
        for source, what in PROBABILITIES.items()
        for zone, where in ZONES.items()
    }


def _of_maps(name: str, label: str, score: Callable[[MetricInputs, str], Any]) -> dict[str, Metric]:
    def metric(key: str, text: str) -> Metric:
        return Metric(text, lambda x: score(x, key) if key in x.maps else None, "higher")

    return {f"{name}_{k}": metric(k, f"{label} of {what}") for k, what in UNCERTAINTY_MAPS.items()}


def _of_interval(name: str, label: str, ends: Callable[[MetricInputs], Any]) -> dict[str, Metric]:
    def metric(text: str, form: str, compute: Callable[..., Any], flag: bool = False) -> Metric:
        return Metric(
            f"{label}: {text}", lambda x: ends(x) and compute(x, *ends(x)), "", form, flag
        )

    def holds(x: MetricInputs, low: float, high: float) -> bool:
        return round(low, 6) <= round(x.overlap.truth_ml, 6) <= round(high, 6)

    def width(x: MetricInputs, low: float, high: float) -> float | None:
        return _ratio(high - low, x.volume_ml)

    return {
        f"{name}_coverage": metric("holds the true volume", ".0%", holds, flag=True),
        f"{name}_width": metric("width over predicted volume", ".0%", width),
        f"{name}_low_ml": metric("lower end (mL)", ".1f", lambda x, low, high: low),
        f"{name}_high_ml": metric("upper end (mL)", ".1f", lambda x, low, high: high),
    }


def _directed_hd95(x: MetricInputs) -> float:
    if x.distances:
        return x.distances.directed_hd95_mm
    return 0.0 if x.both_empty else float(np.linalg.norm(x.truth.shape))


def _surface_dice(x: MetricInputs) -> float:
    return x.distances.surface_dice if x.distances else float(x.both_empty)


_OFFICIAL = {
    "dice": Metric("Dice", lambda x: x.official.dice, "higher"),
    "hd95_mm": Metric("HD95 (mm)", lambda x: x.official.hd95_mm, "lower", ".1f"),
    "nsd": Metric("NSD", lambda x: x.official.nsd, "higher"),
    "lesion_dice": Metric("Lesion-wise Dice", lambda x: x.matched.mean.dice, "higher"),
    "lesion_hd95_mm": Metric(
        "Lesion-wise HD95 (mm)", lambda x: x.matched.mean.hd95_mm, "lower", ".1f"
    ),
    "lesion_nsd": Metric("Lesion-wise NSD", lambda x: x.matched.mean.nsd, "higher"),
    "lesion_dice_penalised": Metric(
        "Lesion-wise Dice with penalties", lambda x: x.matched.penalised_dice, "higher"
    ),
    "lesion_f1": Metric("Lesion-wise F1", lambda x: x.matched.f1, "higher"),
    "lesion_tp": Metric("Matched pieces", lambda x: x.matched.tp, "", ".2f"),
    "lesion_fp": Metric("Unmatched predicted pieces", lambda x: x.matched.fp, "lower", ".2f"),
    "lesion_fn": Metric("Unmatched true pieces", lambda x: x.matched.fn, "lower", ".2f"),
}
_VOLUMES = {
    "false_alarm": Metric(
        "Predicted although the truth is empty",
        lambda x: None if x.overlap.truth_ml else x.volume_ml > 0,
        "lower",
        ".0%",
        flag=True,
    ),
    "hd95_directed_mm": Metric("Directed HD95 (mm)", _directed_hd95, "lower", ".1f"),
    "surface_dice": Metric("Surface Dice at 2 mm", _surface_dice, "higher"),
    "lesion_dice_2023": Metric(
        "Lesion-wise Dice of BraTS 2023", lambda x: x.lesions.dice, "higher"
    ),
    "missed_lesions": Metric("Missed lesions", lambda x: x.lesions.missed, "lower", ".2f"),
    "false_lesions": Metric("False lesions", lambda x: x.lesions.false, "lower", ".2f"),
    "truth_ml": Metric("True volume (mL)", lambda x: x.overlap.truth_ml, "", ".1f"),
    "volume_ml": Metric("Predicted volume (mL)", lambda x: x.volume_ml, "", ".1f"),
    "missed_ml": Metric("Missed (mL)", lambda x: x.overlap.missed_ml, "lower", ".1f"),
    "overcalled_ml": Metric("Over-called (mL)", lambda x: x.overlap.overcalled_ml, "lower", ".1f"),
    "volume_error_ml": Metric(
        "Volume error, predicted minus true (mL)", lambda x: x.error_ml, "", ".1f"
    ),
    "absolute_volume_error_ml": Metric(
        "Absolute volume error (mL)", lambda x: abs(x.error_ml), "lower", ".1f"
    ),
    "relative_volume_error": Metric(
        "Absolute volume error over true",
        lambda x: _ratio(abs(x.error_ml), x.overlap.truth_ml),
        "lower",
        ".1%",
    ),
    "accuracy": Metric("Voxel accuracy in the brain", lambda x: np.mean(~x.wrong), "higher", ".4f"),
    "auc": Metric("Voxel AUC in the brain", _auc, "higher", ".4f"),
}
_PAPER = {
    "paper_slice_dice": Metric(
        "Per-slice Dice (the paper's)", lambda x: slice_dice(x.prediction, x.truth), "higher"
    ),
    "paper_slice_accuracy": Metric(
        "Per-slice accuracy (the paper's)",
        lambda x: 1 - np.count_nonzero(x.wrong) / x.truth.size,
        "higher",
        ".4f",
    ),
}
_CALIBRATION = {
    **_of_bins("ece", "Calibration error", "error", ".2%"),
    **_of_bins("brier", "Brier", "brier", ".4f"),
}
_WRONG_VOXELS = {
    **_of_maps("auprc", "AUPRC", lambda x, key: getattr(x.rankings[key], "auprc", None)),
    "error_rate": Metric("Share of wrong voxels", lambda x: x.wrong.mean(), "lower", ".4f"),
    **_of_maps("auroc", "AUROC", lambda x, key: getattr(x.rankings[key], "auroc", None)),
    **_of_maps("qu_brats", "QU-BraTS", lambda x, key: qu_brats(x.maps[key], x.predicted, x.true)),
    "qu_brats_null": Metric(
        "QU-BraTS null score", lambda x: null_score(x.overlap.dice) if x.maps else None
    ),
}
_INTERVALS = {
    **_of_interval("interval", "Calibrated interval", lambda x: x.assessment.volume_interval_ml),
    **_of_interval("raw_interval", "Raw draws' interval", lambda x: x.raw_interval_ml),
    "inner_precision": Metric(
        "Share of the inner contour that is tumour",
        lambda x: _share_within(x.assessment.inner, x.truth),
        form=".1%",
    ),
    "outer_recall": Metric(
        "Share of the tumour in the outer contour",
        lambda x: _share_within(x.truth, x.assessment.outer),
        form=".1%",
    ),
    "inner_ml": Metric("Inner contour (mL)", lambda x: x.ml(x.assessment.inner), "", ".1f"),
    "outer_ml": Metric("Outer contour (mL)", lambda x: x.ml(x.assessment.outer), "", ".1f"),
}
_BAD_CASES = {
    "expected_dice": Metric("Expected Dice", lambda x: x.assessment.expected_dice),
    "expected_dice_error": Metric(
        "Absolute error of the expected Dice", _expected_dice_error, "lower"
    ),
    "agreement": Metric("Sample agreement", lambda x: x.result.push_forward.agreement()),
    "entropy_per_voxel": Metric("Entropy per predicted voxel (bits)", _entropy_per_voxel),
    "needs_review": Metric(
        "Flagged for review",
        lambda x: None if x.result.imported else x.assessment.needs_review,
        form=".0%",
        flag=True,
    ),
    "withheld": Metric(
        "Read-outs withheld", lambda x: bool(x.assessment.withheld), form=".0%", flag=True
    ),
}

FAMILIES = {
    "segmentation": Family(
        "The official BraTS scores",
        "These are the figures of the organisers' package, brats-evaluation. Masks that do not "
        "overlap get an HD95 of 373 mm, and a case whose two masks are empty is left out. The "
        "lesion-wise means are over matched pieces, so read them with the F1 or the penalties.",
        _OFFICIAL,
    ),
    "volumes": Family(
        "Volumes, lesions and other scores",
        "The whole tumour includes the oedema. Missed and false lesions are counted by the rules "
        "of BraTS 2023, which ignore specks of the truth.",
        _VOLUMES,
    ),
    "paper": Family(
        "The pBNN paper's per-slice figures",
        "An empty slice scores 1 and background counts as right, so these cannot be set beside "
        "per-case Dice.",
        _PAPER,
    ),
    "calibration": Family(
        "Calibration",
        "Most of the brain is plainly healthy, so the figures near the boundary say more.",
        _CALIBRATION,
    ),
    "errors": Family(
        "Finding wrong voxels",
        "Closeness to 0.5 needs no sampling, so it is the one to beat. An uninformed map's AUPRC "
        "is the share of wrong voxels, and a map of zeros gets the QU-BraTS null score.",
        _WRONG_VOXELS,
    ),
    "intervals": Family(
        "Volume intervals and contours",
        "Both intervals aim at 90%. Calibrated figures cover only the cases whose read-outs were "
        "not withheld.",
        _INTERVALS,
    ),
    "bad-cases": Family(
        "Finding bad cases", "These are what is said of a case without its truth.", _BAD_CASES
    ),
}
METRICS = {name: each for family in FAMILIES.values() for name, each in family.metrics.items()}

PRINTED = (
    "dice",
    "hd95_mm",
    "ece_probability_brain",
    "auprc_error_risk",
    "auprc_deviation",
    "auprc_closeness",
    "interval_coverage",
    "withheld",
)
"""The metrics that the terminal shows."""


def named(name: str, region: str) -> str:
    """A metric's name in files: `dice` for the whole tumour, and `dice_core` for the core."""
    return name if region == WHOLE else f"{name}_{region}"


def by_region(names: Iterable[str], regions: Iterable[str]) -> dict[str, Metric]:
    """These metrics of these regions, by their names in files, with the region in each label."""
    endings = {r: "" if r == WHOLE else f", {region_title(r).lower()}" for r in regions}
    return {
        named(name, region): replace(METRICS[name], label=METRICS[name].label + ending)
        for name in names
        for region, ending in endings.items()
    }
