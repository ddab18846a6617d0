"""A review as a CSV table, with a row for each record.

There is a row for each case and reader, which describes the result that the reader judged or
corrected. Text that begins with `=`, `+`, `-` or `@` gets a leading `'`. The figures are the whole
tumour's, and each further region adds its own, such as `final_ml_core`.

`case`, `status`, `cause`
    The status is `final`, `provisional`, `waiting`, `failed` or `missing`, and the cause says why.
`warnings`, `warning_messages`
    The warnings' codes and sentences.
`reader`, `verdict`, `comment`, `at`, `seconds`, `verdicts`
    The latest verdict, the time spent without pauses of over two minutes, and the verdicts' number.
`blind_to`, `blind_verdict`, `blind_seconds`, `blind_dice`
    What the reader had never been shown, and the verdict that was given blind.
`final_ml`
    The volume that stands. It is empty after Reject or Unreadable.
`volume_ml`, `dice`, `left_out_ml`
    The prediction, without corrections.
`interval_low_ml`, `interval_high_ml`, `expected_dice`, `needs_review`
    That prediction's read-outs.
`corrected`, `corrected_ml`, `added_ml`, `removed_ml`, `corrected_dice`, `corrected_after_verdict`
    The corrected mask.
`missed_ml`, `overcalled_ml`
    The mask that stands, against the truth.
`rulers_mm`, `no_tumour`, `treated`, `impression`
    The reader's own measurements and statements.
`model` to `case_fingerprint`
    As in `summary.json`, and whether the result was `provisional` and the case `prepared`.
`hidden`, `format_version`
    What blinding leaves out of this row, and the table's version, which is 1.
"""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from napari_pbnn.data.regions import WHOLE
from napari_pbnn.io.tables import write_table
from napari_pbnn.review.event_log import EventLog
from napari_pbnn.review.record import CaseRecord
from napari_pbnn.review.store import EXPORT_VERSION

COLUMNS = (
    *("case", "status", "reader", "verdict", "comment", "at", "seconds", "blind_to", "verdicts"),
    *("volume_ml", "interval_low_ml", "interval_high_ml", "expected_dice", "needs_review", "dice"),
    *("corrected", "corrected_ml", "corrected_dice", "corrected_after_verdict"),
    *("blind_verdict", "blind_seconds", "blind_dice"),
    *("model", "model_fingerprint", "method", "samples", "seed", "exact", "threshold"),
    *("uncertainty_threshold", "provisional", "prepared", "case_fingerprint"),
    *("hidden", "warnings", "cause", "format_version"),
    *("final_ml", "added_ml", "removed_ml", "missed_ml", "overcalled_ml"),
    *("rulers_mm", "warning_messages", "left_out_ml", "no_tumour", "treated", "impression"),
)
"""The figures of further regions follow these columns."""


def write_csv(review: EventLog, file: Path) -> None:
    review.refresh()
    rows = [row_of(record) for record in review.records()]
    columns = list(dict.fromkeys([*COLUMNS, *(name for row in rows for name in row)]))
    write_table(file, columns, ([row.get(name) for name in columns] for row in rows))


def row_of(record: CaseRecord) -> dict[str, Any]:
    """A record by the names of the columns. It has no key for what does not apply."""
    row: dict[str, Any] = {
        "case": record.name,
        "status": record.status,
        "reader": record.reader,
        "corrected": record.corrected,
        "rulers_mm": " ".join(f"{ruler.length_mm:.1f}" for ruler in record.rulers),
        "no_tumour": record.annotations.no_tumour,
        "treated": record.annotations.treated,
        "impression": record.annotations.impression,
        "hidden": record.hidden.describe(),
        "warnings": " ".join(record.warnings),
        "warning_messages": " ".join(record.warnings.values()),
        "cause": record.cause,
        "format_version": EXPORT_VERSION,
    }
    if figures := record.figures:
        row |= {name: value for name, value in figures.shown.items() if name in COLUMNS}
        row["needs_review"] = figures.needs_review
        for region, measures in figures.regions.items():
            cells: dict[str, Any] = asdict(measures) | {"final_ml": record.volume_ml(region)}
            low, high = cells.pop("interval_ml") or (None, None)
            cells |= {"interval_low_ml": low, "interval_high_ml": high}
            cells["threshold"] = figures.thresholds[region]
            row |= {name + f"_{region}" * (region != WHOLE): cell for name, cell in cells.items()}
    if last := record.verdict:
        row |= {"verdict": last.choice, "comment": last.comment, "at": last.event.at}
        row |= {"seconds": last.seconds, "blind_to": last.hidden.describe()}
        row["verdicts"] = len(record.verdicts)
        row["corrected_after_verdict"] = record.corrected_after_verdict
    if blind := next((each for each in record.verdicts if each.settled and each.hidden), None):
        row |= {"blind_verdict": blind.choice, "blind_seconds": blind.seconds}
        if not record.hidden.truth:
            row["blind_dice"] = blind.figures.get("corrected_dice", blind.figures.get("dice"))
    return row
