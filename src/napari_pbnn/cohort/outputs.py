"""An evaluation's three files."""

import csv
import io
import json
from pathlib import Path
from typing import Any

from napari_pbnn.atomic import atomic_file
from napari_pbnn.cohort.catalogue import METRICS
from napari_pbnn.cohort.report.page import render_page
from napari_pbnn.cohort.store import CSV_FILE, FORMAT_VERSION, JSON_FILE, PAGE_FILE

_ENTRY_COLUMNS = ("label", "model", "method", "samples", "seed", "exact", "threshold")


def write_outputs(summary: dict[str, Any], folder: Path) -> None:
    """Write the page, the JSON and the CSV of a `summarise`d evaluation."""
    table = cases_csv(summary)
    texts = {
        PAGE_FILE: render_page(summary),
        JSON_FILE: json.dumps(summary, indent=1, allow_nan=False) + "\n",
        # Excel needs the mark to read accents, but it gets in the way of plain readers.
        CSV_FILE: table if table.isascii() else "\ufeff" + table,
    }
    for name, text in texts.items():
        with atomic_file(folder / name) as partial:
            partial.write_bytes(text.encode(errors="replace"))


def cases_csv(summary: dict[str, Any]) -> str:
    """One row for each case and entry."""
    splits = {
        f"group: {split['by']}": {
            c: group["name"] for group in split["groups"] for c in group["cases"]
        }
        for split in summary["splits"]
    }
    stream = io.StringIO(newline="")
    writer = csv.writer(stream)
    notes = ("seen_in", "warnings", "withheld_because", "format_version")
    writer.writerow(["case", *_ENTRY_COLUMNS, *METRICS, *splits, *notes])
    for model in summary["models"]:
        reasons = {case: why for why, cases in model["withheld"].items() for case in cases}
        for case, values in model["per_case"].items():
            row = [
                case,
                *(model[name] for name in _ENTRY_COLUMNS),
                *(values[name] for name in METRICS),
                *(groups.get(case) for groups in splits.values()),
                values["seen_in"],
                " ".join(values["warnings"]),
                reasons.get(case),
                FORMAT_VERSION,
            ]
            writer.writerow(map(_cell, row))
    return stream.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.8g}"
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # A spreadsheet would run it as a formula.
    return value
