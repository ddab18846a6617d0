"""The files of an evaluation's report.

An *entry* is a model with a method, settings and a threshold. Results that a reader has corrected
form an entry of their own.

`report.html`
    The page, which needs no other file.
`plots/`
    Each plot as SVG or PDF, beside its points as CSV.
`cases.csv`
    A row for each case and entry: `case`, `label`, `model`, `method`, `samples`, `seed`, `exact`,
    `threshold`, the metrics, its groups, `seen_in`, `warnings`, `withheld_because`,
    `format_version`, `warning_messages`, and then the other regions' metrics.
`scores/`
    What a run resumes from, where the cases lie, and the gallery's masks and crops of the scans.
`evaluation.json`
    Everything, under the keys below. Its version is 2, and an estimate is `{value, low, high, n}`.
`answer`, `warnings`, `cases`, `skipped`, `regions`
    The report's first five lines, further sentences, and names.
`models[]`
    An entry's `label` and settings, and `metrics`: an estimate of each mean, with `median`, `min`
    and `max`. It also has `per_case`, `withheld`, `auprc_over_closeness` and
    `rank_correlation_with_dice`.
`models[].reliability`
    By source and zone, `{voxels, probability, frequency}` for each bin.
`models[].referral`
    By `voxels` or `cases`, order and measure, an estimate for each share in `retained`.
`paired[]`
    For every pair of entries: `model`, `minus`, `n` and `metrics`.
`splits[]`
    `by`, and `groups[]` with `name`, `cases`, `metrics` and `paired`.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_pbnn.atomic import atomic_file
from napari_pbnn.data.regions import region_title
from napari_pbnn.evaluation.catalogue import FAMILIES, METRICS, named
from napari_pbnn.evaluation.report import plots, tables
from napari_pbnn.evaluation.saved_scores import CSV_FILE, FORMAT_VERSION, JSON_FILE, PAGE_FILE
from napari_pbnn.io.tables import write_table
from napari_pbnn.metrics.bootstrap import LEAST_TO_TELL
from napari_pbnn.plotting.template import page_template

_ENTRY_COLUMNS = ("label", "model", "method", "samples", "seed", "exact", "threshold")


@dataclass(frozen=True)
class Page:
    """A summary, the folder of its report, and the format of the plots there: "svg" or "pdf"."""

    summary: tables.Summary
    folder: Path
    plot_format: str = "svg"


def write_outputs(summary: dict[str, Any], folder: Path, plot_format: str = "svg") -> None:
    """Write the page, its plots, the JSON and the CSV of a `summarise`d evaluation."""
    texts = {
        PAGE_FILE: render_page(Page(summary, folder, plot_format)),
        JSON_FILE: json.dumps(summary, indent=1, allow_nan=False) + "\n",
    }
    for name, text in texts.items():
        with atomic_file(folder / name) as partial:
            partial.write_bytes(text.encode(errors="replace"))
    write_table(folder / CSV_FILE, *case_rows(summary))


def render_page(page: Page) -> str:
    """Write the plots' files, and give the page, which has them inside it too and no script."""
    return page_template("napari_pbnn.evaluation.report").render(
        summary=page.summary,
        families=FAMILIES,
        images=plots.write_plots(page.summary, page.folder, page.plot_format),
        plot_format=page.plot_format,
        tables=tables,
        least_to_tell=LEAST_TO_TELL,
        colour=plots.colour,
        named=named,
        region_title=region_title,
    )


def case_rows(summary: dict[str, Any]) -> tuple[list[str], list[list[Any]]]:
    """The header, and a row for each case and entry. The other regions follow the whole tumour."""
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
    return ["case", *_ENTRY_COLUMNS, *METRICS, *splits, *notes, *others], rows
