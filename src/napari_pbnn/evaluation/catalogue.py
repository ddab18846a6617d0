"""The figures that a case is given: their names in files, and how a page shows them."""

from dataclasses import dataclass
from typing import Literal

Better = Literal["higher", "lower", ""]

DOUBTS = {
    "deviation": "deviation",
    "entropy": "predictive entropy",
    "mutual_information": "mutual information",
    "error_risk": "error risk",
    "closeness": "closeness to 0.5",
}
CASE_DOUBTS = {
    "entropy_per_voxel": "entropy per predicted voxel",
    "agreement": "sample agreement",
    "expected_dice": "expected Dice",
}
REFERRAL_MEASURES = {"accuracy": "Accuracy", "auc": "AUC", "dice": "Dice"}
REGIONS = {"brain": "in the brain", "boundary": "within 10 mm of the true boundary"}
CHANCES = {"probability": "mean probability", "risk": "probability implied by the error risk"}


@dataclass(frozen=True)
class Metric:
    """One figure.

    Attributes
    ----------
    form
        Its format specification.
    flag
        Whether it is 0 or 1 for a case, and so a share for a cohort.
    """

    label: str
    better: Better = ""
    form: str = ".3f"
    flag: bool = False


@dataclass(frozen=True)
class Family:
    """Figures that share a table."""

    title: str
    note: str
    metrics: dict[str, Metric]


def _interval(name: str, label: str) -> dict[str, Metric]:
    return {
        f"{name}_coverage": Metric(f"{label}: holds the true volume", "", ".0%", flag=True),
        f"{name}_width": Metric(f"{label}: width over predicted volume", "", ".0%"),
        f"{name}_low_ml": Metric(f"{label}: lower end (mL)", "", ".1f"),
        f"{name}_high_ml": Metric(f"{label}: upper end (mL)", "", ".1f"),
    }


FAMILIES = {
    "segmentation": Family(
        "Segmentation",
        "Whole tumour with oedema. Where only one mask is empty, HD95 is the grid's diagonal.",
        {
            "dice": Metric("Dice", "higher"),
            "hd95_mm": Metric("HD95 (mm)", "lower", ".1f"),
            "surface_dice": Metric("Surface Dice at 2 mm", "higher"),
            "lesion_dice": Metric("Lesion-wise Dice", "higher"),
            "missed_lesions": Metric("Missed lesions", "lower", ".2f"),
            "false_lesions": Metric("False lesions", "lower", ".2f"),
            "truth_ml": Metric("True volume (mL)", "", ".1f"),
            "volume_ml": Metric("Predicted volume (mL)", "", ".1f"),
            "missed_ml": Metric("Missed (mL)", "lower", ".1f"),
            "overcalled_ml": Metric("Over-called (mL)", "lower", ".1f"),
            "volume_error_ml": Metric("Volume error, predicted minus true (mL)", "", ".1f"),
            "absolute_volume_error_ml": Metric("Absolute volume error (mL)", "lower", ".1f"),
            "relative_volume_error": Metric("Absolute volume error over true", "lower", ".1%"),
            "accuracy": Metric("Voxel accuracy in the brain", "higher", ".4f"),
            "auc": Metric("Voxel AUC in the brain", "higher", ".4f"),
        },
    ),
    "paper": Family(
        "The pBNN paper's per-slice figures",
        "An empty slice scores 1 and background counts as right, so these cannot be set beside "
        "per-case Dice.",
        {
            "paper_slice_dice": Metric("Per-slice Dice (the paper's)", "higher"),
            "paper_slice_accuracy": Metric("Per-slice accuracy (the paper's)", "higher", ".4f"),
        },
    ),
    "calibration": Family(
        "Calibration",
        "Most of the brain is plainly healthy, so the figures near the boundary say more.",
        {
            f"{kind}_{chance}_{region}": Metric(f"{label} of the {what}, {where}", "lower", form)
            for kind, label, form in (
                ("ece", "Calibration error", ".2%"),
                ("brier", "Brier", ".4f"),
            )
            for chance, what in CHANCES.items()
            for region, where in REGIONS.items()
        },
    ),
    "errors": Family(
        "Finding wrong voxels",
        "Closeness to 0.5 needs no sampling, so it is the one to beat. An uninformed map's AUPRC "
        "is the share of wrong voxels, and a map of zeros gets the QU-BraTS null score.",
        {
            **{
                f"auprc_{key}": Metric(f"AUPRC of {name}", "higher") for key, name in DOUBTS.items()
            },
            "error_rate": Metric("Share of wrong voxels", "lower", ".4f"),
            **{
                f"auroc_{key}": Metric(f"AUROC of {name}", "higher") for key, name in DOUBTS.items()
            },
            **{
                f"qu_brats_{key}": Metric(f"QU-BraTS of {name}", "higher")
                for key, name in DOUBTS.items()
            },
            "qu_brats_null": Metric("QU-BraTS null score"),
        },
    ),
    "intervals": Family(
        "Volume intervals and contours",
        "Both intervals aim at 90%. Calibrated figures cover only the cases whose read-outs were "
        "not withheld.",
        {
            **_interval("interval", "Calibrated interval"),
            **_interval("raw_interval", "Raw draws' interval"),
            "inner_precision": Metric("Share of the inner contour that is tumour", "", ".1%"),
            "outer_recall": Metric("Share of the tumour in the outer contour", "", ".1%"),
            "inner_ml": Metric("Inner contour (mL)", "", ".1f"),
            "outer_ml": Metric("Outer contour (mL)", "", ".1f"),
        },
    ),
    "verdict": Family(
        "Finding bad cases",
        "What is said of a case without its truth.",
        {
            "expected_dice": Metric("Expected Dice"),
            "expected_dice_error": Metric("Absolute error of the expected Dice", "lower"),
            "agreement": Metric("Sample agreement"),
            "entropy_per_voxel": Metric("Entropy per predicted voxel (bits)"),
            "needs_review": Metric("Flagged for review", "", ".0%", flag=True),
            "withheld": Metric("Read-outs withheld", "", ".0%", flag=True),
        },
    ),
}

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
"""The figures that the terminal shows."""

METRICS = {name: each for family in FAMILIES.values() for name, each in family.metrics.items()}
