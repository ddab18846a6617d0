"""The few figures of a result that a worklist or a table needs, without opening it."""

from dataclasses import dataclass, replace
from typing import Any

from napari_pbnn.review.blinding import Blinding
from napari_pbnn.review.opened import Opened, tells_of_truth
from napari_pbnn.review.verdicts import provenance
from napari_pbnn.runs.assessment import unfit_input


@dataclass(frozen=True, kw_only=True)
class Figures:
    """Plain values that JSON can hold. What is withheld or hidden is None.

    Attributes
    ----------
    entry
        The result's name in the cache.
    shown, grid
        Its `provenance`, and its working grid as JSON.
    warnings
        Sentences by their codes.
    trust
        Sorts the least trustworthy first: results that no calibration can speak for, then those
        flagged for review, then the rest; within each, by expected Dice or else by the agreement
        between samples.
    """

    entry: str
    shown: dict[str, Any]
    grid: dict[str, Any]
    volume_ml: float
    warnings: dict[str, str]
    interval_ml: list[float] | None = None
    expected_dice: float | None = None
    needs_review: bool | None = None
    trust: float | None = None
    dice: float | None = None

    @classmethod
    def of(cls, opened: Opened, entry: str) -> "Figures":
        result, assessment = opened.result, opened.assessment
        assert assessment is not None
        if (quality := assessment.expected_dice) is not None:
            tier = 1 if assessment.needs_review else 2
        else:
            tier, quality = (0 if unfit_input(result) else 1), result.push_forward.agreement()
        metrics, interval = result.metrics, assessment.volume_interval_ml
        warnings: dict[str, str] = {}
        for warning in result.warnings:
            warnings[warning.code] = f"{warnings.get(warning.code, '')} {warning.message}".strip()
        return cls(
            entry=entry,
            shown=provenance(result, provisional=opened.provisional),
            grid=result.case.geometry.working.to_json(),
            volume_ml=round(result.volume_ml, 3),
            warnings=warnings,
            interval_ml=list(interval) if interval else None,
            expected_dice=assessment.expected_dice,
            needs_review=assessment.needs_review,
            trust=2 * tier + (quality or 0.0),
            dice=round(metrics.dice, 4) if metrics else None,
        )

    @property
    def provisional(self) -> bool:
        return bool(self.shown["provisional"])

    def hiding(self, hidden: Blinding) -> "Figures":
        shown = self
        if hidden.truth:
            warnings = {c: text for c, text in self.warnings.items() if not tells_of_truth(c)}
            shown = replace(shown, dice=None, warnings=warnings)
        if hidden.uncertainty:
            shown = replace(
                shown, interval_ml=None, expected_dice=None, needs_review=None, trust=None
            )
        return shown
