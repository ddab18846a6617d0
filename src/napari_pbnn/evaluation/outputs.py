"""An evaluation's three files."""

import json
from pathlib import Path
from typing import Any

from napari_pbnn.atomic import atomic_file
from napari_pbnn.data.regions import region_title
from napari_pbnn.evaluation.catalogue import FAMILIES, METRICS, named
from napari_pbnn.evaluation.report import plots, tables
from napari_pbnn.evaluation.saved_scores import CSV_FILE, FORMAT_VERSION, JSON_FILE, PAGE_FILE
from napari_pbnn.io.tables import write_table
from napari_pbnn.plotting.template import page_template

_ENTRY_COLUMNS = ("label", "model", "method", "samples", "seed", "exact", "threshold")


def write_outputs(summary: dict[str, Any], folder: Path) -> None:
    """Write the page, the JSON and the CSV of a `summarise`d evaluation."""
    texts = {
        PAGE_FILE: render_page(summary),
        JSON_FILE: json.dumps(summary, indent=1, allow_nan=False) + "\n",
    }
    for name, text in texts.items():
        with atomic_file(folder / name) as partial:
            partial.write_bytes(text.encode(errors="replace"))
    write_cases(summary, folder / CSV_FILE)


def render_page(summary: tables.Summary) -> str:
    """Fill the page, which has its plots inside it and no script."""
    return page_template("napari_pbnn.evaluation.report").render(
        summary=summary,
        families=FAMILIES,
        images=plots.images(summary),
        tables=tables,
        colour=plots.colour,
        named=named,
        region_title=region_title,
    )


def write_cases(summary: dict[str, Any], file: Path) -> None:
    """Write a row for each case and entry. The other regions follow the whole tumour."""
    splits = {
        f"group: {split['by']}": {
            c: group["name"] for group in split["groups"] for c in group["cases"]
        }
        for split in summary["splits"]
    }
    notes = ("seen_in", "warnings", "withheld_because", "format_version", "warning_messages")
    others = [named(name, region) for region in summary["regions"][1:] for name in METRICS]
    rows = []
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
                " ".join(values["warning_messages"].values()),
                *(values[name] for name in others),
            ]
            rows.append(row)
    write_table(file, ["case", *_ENTRY_COLUMNS, *METRICS, *splits, *notes, *others], rows)
