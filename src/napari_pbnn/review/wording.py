"""A case in sentences, the same in the window, on the clipboard and in the report."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from napari_pbnn.metrics.overlap import overlap
from napari_pbnn.review.corrections import Corrections
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.verdicts import Verdict, provenance
from napari_pbnn.runs.notices import (
    AGAINST_TRUTH,
    EXPECTED_DICE,
    INTENDED_USE,
    INTERVAL,
    VOLUME_OF,
)
from napari_pbnn.runs.settings import IMPORTED


def volume_lines(opened: Opened, corrections: Corrections | None = None) -> list[str]:
    """The volume first. The model's figures are never given for a mask that has been corrected."""
    result, assessment = opened.result, opened.assessment
    voxel_ml, truth = result.case.geometry.voxel_ml, result.case.truth
    mask = predicted = result.prediction
    volume = "Provisional volume" if opened.provisional else "Volume"
    if corrections:
        mask = corrections.apply(predicted)
        total, added, removed = (
            np.count_nonzero(part) * voxel_ml for part in (mask, mask > predicted, mask < predicted)
        )
        lines = [
            f"Corrected {volume.lower()}: {total:.1f} mL ({VOLUME_OF})",
            f"Predicted {result.volume_ml:.1f} mL; {added:.1f} mL added, {removed:.1f} mL removed",
        ]
        if opened.calibrated:
            lines.append("A corrected mask has no interval and no expected Dice.")
    else:
        lines = [f"{volume}: {result.volume_ml:.1f} mL ({VOLUME_OF})"]
        if assessment and (interval := assessment.volume_interval_ml):
            lines.append(INTERVAL.format(*interval))
        if assessment and assessment.expected_dice is not None:
            lines.append(EXPECTED_DICE.format(assessment.expected_dice))
    if truth is not None:
        lines.append(AGAINST_TRUTH.format_map(asdict(overlap(mask, truth, voxel_ml))))
    return lines


def caution_lines(opened: Opened) -> list[str]:
    """Notes, the model's own call for review, and warnings."""
    lines = list(opened.notes)
    if (assessment := opened.assessment) and assessment.needs_review:
        why = "has no interval or expected Dice" if assessment.withheld else "needs review"
        lines.append(" ".join([f"The prediction {why}.", *assessment.review_reasons]))
    return lines + [f"Warning: {warning.message}" for warning in opened.result.warnings]


def run_line(shown: dict[str, Any]) -> str:
    """A `provenance` in a line."""
    maker = f"{shown['model']} ({shown['model_fingerprint'][:12]})"
    if shown["method"] == IMPORTED:
        return f"Predictions from {maker}, threshold {shown['threshold']:g}"
    return (
        f"Model {maker}, {shown['method']}{', exact' * shown['exact']}, {shown['samples']} "
        f"sample{'s' * (shown['samples'] != 1)}{' (provisional)' * shown['provisional']}, seed "
        f"{shown['seed']}, thresholds {shown['threshold']:g} and {shown['uncertainty_threshold']:g}"
    )


def verdict_lines(verdict: Verdict, now: dict[str, Any] | None) -> Iterator[str]:
    """`now` is the `provenance` of the result beside which the verdict stands."""
    minutes, seconds = divmod(round(verdict.seconds), 60)
    when = verdict.at[:16].replace("T", " ")
    blind = f", blind to {verdict.hidden.describe()}" if verdict.hidden else ""
    spent = f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
    yield f"Verdict: {verdict.label}"
    yield f"By {verdict.reader}, {when} UTC, after {spent}{blind}"
    if verdict.comment:
        yield f"Comment: {verdict.comment}"
    if verdict.shown and verdict.shown != now:
        figures = verdict.figures
        edited = (
            f", corrected to {figures['corrected_ml']:.1f}" if "corrected_ml" in figures else ""
        )
        yield (
            f"It was given on {'another' if now else 'a'} result, of {figures['volume_ml']:.1f} mL"
            f"{edited}. {run_line(verdict.shown)}."
        )
    elif now and not verdict.shown:
        yield "It was given before there was a result."


def without_result(name: str, cause: str, verdicts: Sequence[Verdict]) -> str:
    """In the place of `summary_text`."""
    lines = [line for verdict in verdicts for line in verdict_lines(verdict, None)]
    return "\n".join([name, f"There is no result here. {cause}".strip(), *lines, INTENDED_USE])


def summary_text(
    opened: Opened, corrections: Corrections | None = None, verdicts: Sequence[Verdict] = ()
) -> str:
    """One case, to paste into a letter or a note."""
    shown = provenance(opened.result, provisional=opened.provisional)
    lines = [opened.result.case.name, *volume_lines(opened, corrections), *caution_lines(opened)]
    for number, finding in enumerate(opened.findings, 1):
        decision = corrections.decision(finding.voxels) if corrections is not None else None
        lines.append(f"{number}. {finding.describe()}{f': {decision}' if decision else ''}")
    lines.append(opened.findings_note)
    for verdict in verdicts:
        lines += verdict_lines(verdict, shown)
    return "\n".join([*lines, run_line(shown), INTENDED_USE])
