"""What each of the report's plots shows, and their files."""

import base64
import io
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np

from napari_pbnn.atomic import atomic_folder
from napari_pbnn.data.regions import region_title
from napari_pbnn.evaluation.catalogue import (
    CASE_READOUTS,
    FAMILIES,
    METRICS,
    PROBABILITIES,
    REFERRAL_MEASURES,
    UNCERTAINTY_MAPS,
    ZONES,
    named,
)
from napari_pbnn.evaluation.report.drawing import COLUMNS, Panel, Plot, Series
from napari_pbnn.evaluation.report.tables import ORDERS, Summary, for_region, letter, names
from napari_pbnn.io.tables import write_table
from napari_pbnn.plotting.export import paper_style
from napari_pbnn.plotting.palette import SERIES

FOLDER = "plots"

_MARKERS = "osD^vPX<>*"
_REFERENCES = {"random": ":", "ideal": "--"}
_OUR_FILES = re.compile(rf"({'|'.join(FAMILIES)}|referral-)[\w-]*\.(csv|svg|pdf)")
_ERRORS_SHOWN = 4
"""The close view of referral goes on until so many times the share of wrong voxels is referred."""


class _Entry(NamedTuple):
    label: str
    model: Summary
    style: dict[str, Any]

    def scatter(self, x: str, y: str) -> Series:
        """A dot for each case, placed by two of its figures."""
        cases = list(self.model["per_case"])
        return Series(self.label, self.column(x), self.column(y), self.dots, cases=cases)

    def column(self, name: str) -> list[Any]:
        return [case[name] for case in self.model["per_case"].values()]

    @property
    def dots(self) -> dict[str, Any]:
        return {**self.style, "linestyle": "", "alpha": 0.75}


def colour(index: int) -> str:
    return SERIES[index % len(SERIES)]


def all_plots(summary: Summary) -> Iterator[tuple[str, Plot]]:
    """Yield each plot with its name, such as "calibration_core" or "referral-voxels-A"."""
    labels = list(names(summary).values())
    entries = [_Entry(labels[n], model, _style(n)) for n, model in enumerate(summary["models"])]
    families = {
        "segmentation": _segmentation,
        "calibration": _reliability,
        "errors": _error_finding,
        "intervals": _intervals,
        "bad-cases": _bad_cases,
    }
    for region in summary["regions"]:
        views = [each._replace(model=for_region(each.model, region)) for each in entries]
        for name, panels in families.items():
            plot = Plot([list(panels(views, region_title(region)))])
            if plot.table():
                yield named(name, region), plot
    for over, order in (("voxels", "entropy"), ("cases", "entropy_per_voxel")):
        having = [each for each in entries if each.model["referral"][over]]
        for entry in having:
            curves = [
                (ORDERS[name], each, _style_of_order(name))
                for name, each in entry.model["referral"][over].items()
            ]
            name = f"referral-{over}-{letter(labels.index(entry.label))}"
            yield name, _referral(curves, over, summary["retained"], [entry])
        curves = [
            (f"{each.label}; {ORDERS[order]}", each.model["referral"][over][order], each.style)
            for each in having
            if order in each.model["referral"][over]
        ]
        if len(curves) > 1:
            yield f"referral-{over}", _referral(curves, over, summary["retained"], having)


def write_plots(summary: Summary, out: Path, form: str) -> dict[str, str]:
    """Write each plot as "svg" or "pdf" beside its numbers, and give them as data URLs by name."""
    urls, stale = {}, [f.name for f in (out / FOLDER).glob("*") if _OUR_FILES.fullmatch(f.name)]
    with (
        atomic_folder(out / FOLDER, replaces=stale) as folder,
        paper_style(),
        mpl.rc_context({"svg.hashsalt": "napari-pbnn"}),  # The same figures give the same page.
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The reader's own fonts draw SVG.
        for name, plot in all_plots(summary):
            figure, svg = plot.figure(), io.BytesIO()
            figure.savefig(svg, format="svg", metadata={"Date": None})
            urls[name] = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
            if form == "svg":
                (folder / f"{name}.svg").write_bytes(svg.getvalue())
            else:
                figure.savefig(folder / f"{name}.{form}")
            write_table(folder / f"{name}.csv", COLUMNS, plot.table())
    return urls


def _style(index: int) -> dict[str, Any]:
    return {"color": colour(index), "marker": _MARKERS[index % len(_MARKERS)]}


def _style_of_order(order: str) -> dict[str, Any]:
    if order in _REFERENCES:
        return {"color": "black", "linestyle": _REFERENCES[order]}
    return _style([name for name in ORDERS if name != "closeness"].index(order) % 4)


def _estimated(
    label: str, x: Sequence[Any], estimates: Sequence[Summary], style: Summary, **more: Any
) -> Series:
    y, low, high = ([each[part] for each in estimates] for part in ("value", "low", "high"))
    return Series(label, x, y, style, low, high, **more)


def _categories(labels: Sequence[str]) -> dict[str, Any]:
    return {"xticks": range(len(labels)), "xticklabels": labels, "xlim": (-0.5, len(labels) - 0.5)}


def _segmentation(entries: Sequence[_Entry], region: str) -> Iterator[Panel]:
    series, means, letters = [], [], [letter(index) for index in range(len(entries))]
    for index, entry in enumerate(entries):
        cases, dice = list(entry.model["per_case"]), entry.column("dice")
        at = (index + np.linspace(-0.25, 0.05, len(dice))).tolist()
        mean = [entry.model["metrics"]["dice"]]
        black = {"color": "black", "marker": "_", "markersize": 6, "linestyle": ""}
        name = [letters[index]]
        series.append(Series(entry.label, name * len(dice), dice, entry.dots, cases=cases, at=at))
        means.append(_estimated("mean and 95% interval", name, mean, black, at=[index + 0.22]))
    series += means
    yield Panel(f"{region}: each case", "Model", "Dice", series, settings=_categories(letters))
    by_size = [entry.scatter("truth_ml", "dice") for entry in entries]
    yield Panel(f"{region}: by size", "True volume (mL)", "Dice", by_size)


def _reliability(entries: Sequence[_Entry], region: str) -> Iterator[Panel]:
    looks = ({"linestyle": "-"}, {"linestyle": "--", "fillstyle": "none"})
    for zone, where in ZONES.items():
        series = []
        for entry in entries:
            for (source, what), look in zip(PROBABILITIES.items(), looks, strict=True):
                bins = entry.model["reliability"].get(f"{source}_{zone}", ())
                said, found = ([b[part] for b in bins] for part in ("probability", "frequency"))
                series.append(Series(f"{entry.label}; {what}", said, found, entry.style | look))
        yield Panel(
            f"{region}, {where}",
            "Predicted probability",
            "Observed frequency",
            series,
            ("perfect calibration", 1),
            {"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02)},
        )


def _error_finding(entries: Sequence[_Entry], region: str) -> Iterator[Panel]:
    maps, series = list(UNCERTAINTY_MAPS.values()), []
    for index, entry in enumerate(entries):
        at = np.arange(len(maps)) + 0.6 * ((index + 0.5) / len(entries) - 0.5)
        means = [entry.model["metrics"][f"auprc_{name}"] for name in UNCERTAINTY_MAPS]
        series.append(_estimated(entry.label, maps, means, entry.dots, at=at.tolist()))
    settings = _categories(maps) | {"ylim": (0, None)}
    yield Panel(f"{region}: finding wrong voxels", "Map", "AUPRC", series, settings=settings)


def _intervals(entries: Sequence[_Entry], region: str) -> Iterator[Panel]:
    for name, title in {"interval": "calibrated", "raw_interval": "raw draws'"}.items():
        series, parts = [], ("volume_ml", f"{name}_low_ml", f"{name}_high_ml")
        for entry in entries:
            cases = {c: x for c, x in entry.model["per_case"].items() if x[parts[1]] is not None}
            error, low, high = ([x[part] - x["truth_ml"] for x in cases.values()] for part in parts)
            true = [x["truth_ml"] for x in cases.values()]
            series.append(Series(entry.label, true, error, entry.dots, low, high, list(cases)))
        yield Panel(
            f"{region}: {title} intervals",
            "True volume (mL)",
            "Predicted minus true (mL)",
            series,
            ("the true volume", 0),
        )


def _bad_cases(entries: Sequence[_Entry], region: str) -> Iterator[Panel]:
    for name in reversed(CASE_READOUTS):
        series = [entry.scatter(name, "dice") for entry in entries]
        guide = ("true Dice as expected", 1) if name == "expected_dice" else None
        yield Panel(region, METRICS[name].label, "True Dice", series, guide)


def _referral(
    curves: Sequence[tuple[str, Mapping[str, Sequence[Summary]], dict[str, Any]]],
    over: str,
    retained: Sequence[float],
    entries: Sequence[_Entry],
) -> Plot:
    """The paper's range of shares kept and, above it for voxels, the range where errors lie."""
    measures, starts = dict(REFERRAL_MEASURES), [0]
    if over == "voxels":
        measures["tumour_kept"] = "Share of the tumour kept"
        wrong = max(entry.model["metrics"]["error_rate"]["value"] for entry in entries)
        least = min(1 - _ERRORS_SHOWN * wrong, 0.99)
        if start := sum(share <= least for share in retained[1:]):
            starts.insert(0, start)

    def panel(start: int, measure: str) -> Panel:
        series = [
            _estimated(label, retained[start:], each[measure][start:], style)
            for label, each, style in curves
            if measure in each
        ]
        title, kept = f"{100 * retained[start]:g}% to 100%", f"{over.capitalize()} kept"
        ticks = {} if start else {"xticks": (0.5, 0.7, 1)}
        return Panel(title, kept, measures[measure], series, settings=ticks, shares=True)

    return Plot([[panel(start, measure) for measure in measures] for start in starts])
