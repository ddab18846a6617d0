"""A review as a table, which keeps to its blinding."""

from pathlib import Path
from typing import Any

from napari_pbnn.io.tables import write_table
from napari_pbnn.review.event_log import EventLog
from napari_pbnn.review.store import FORMAT_VERSION, Listed
from napari_pbnn.review.verdicts import Verdict

_SHOWN = (
    *("model", "model_fingerprint", "method", "samples", "seed", "exact", "threshold"),
    *("uncertainty_threshold", "provisional", "prepared", "case_fingerprint"),
)
COLUMNS = (
    *("case", "status", "reader", "verdict", "comment", "at", "seconds", "blind_to", "verdicts"),
    *("volume_ml", "interval_low_ml", "interval_high_ml", "expected_dice", "needs_review", "dice"),
    *("corrected", "corrected_ml", "corrected_dice", "corrected_after_verdict"),
    *("blind_verdict", "blind_seconds", "blind_dice"),
    *_SHOWN,
    *("hidden", "warnings", "cause", "format_version"),
)


def write_csv(review: EventLog, file: Path) -> None:
    """A row for each case and each of its readers; `docs/formats.md` gives the columns."""
    write_table(file, COLUMNS, ([row.get(name) for name in COLUMNS] for row in table(review)))


def table(review: EventLog) -> list[dict[str, Any]]:
    """The CSV's rows, by case name. A row has no key for what does not apply."""
    review.refresh()
    return [
        _row(review, case, reader)
        for case in review.listed()
        for reader in review.readers_shown(case.key) or [""]
    ]


def _row(review: EventLog, case: Listed, reader: str) -> dict[str, Any]:
    key, hidden, figures = case.key, review.hidden(case.key), review.figures(case.key)
    verdicts = review.verdicts(key, reader) if reader else []
    corrected = bool(reader) and review.corrected(key, reader)
    row: dict[str, Any] = {
        "case": case.name,
        "status": review.status(key),
        "reader": reader,
        "corrected": corrected,
        "hidden": hidden.describe(),
        "cause": review.outcome(key).get("cause", ""),
        "format_version": FORMAT_VERSION,
    }
    codes = [*(figures.warnings if figures else ())]
    row["warnings"] = " ".join(
        codes + ["scans-changed"] * (not verdicts and review.lapsed(key, reader))
    )
    # A row describes one result: that of the verdict, where there is one.
    if figures and not (verdicts and verdicts[-1].shown not in ({}, figures.shown)):
        row |= figures.shown | {"volume_ml": figures.volume_ml, "dice": figures.dice}
        if not corrected:
            row |= {"expected_dice": figures.expected_dice, "needs_review": figures.needs_review}
            row["interval_low_ml"], row["interval_high_ml"] = figures.interval_ml or (None, None)
    if verdicts:
        row |= _judged(review, key, verdicts)
    if hidden.truth:
        row |= dict.fromkeys(("dice", "corrected_dice", "blind_dice"))
    return row


def _judged(review: EventLog, key: str, verdicts: list[Verdict]) -> dict[str, Any]:
    last = verdicts[-1]
    row = last.shown | last.figures
    row |= {"verdict": last.choice, "comment": last.comment, "at": last.at, "seconds": last.seconds}
    row |= {"blind_to": last.hidden.describe(), "verdicts": len(verdicts)}
    row["corrected_after_verdict"] = since = review.corrected_since(key, last)
    if since and last.shown:
        edited = review.corrected(key, last.reader)
        voxels = review.mask(key, last)[0].voxels.size
        row |= {"corrected_ml": voxels / 1000 if edited else None, "corrected_dice": None}
    if blind := next((each for each in verdicts if each.settled and each.hidden), None):
        dice = blind.figures.get("corrected_dice", blind.figures.get("dice"))
        row |= {"blind_verdict": blind.choice, "blind_seconds": blind.seconds, "blind_dice": dice}
    return row
