"""The page's plots, as SVG. They hold no text of the user's: an entry is a letter."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from napari_pbnn.evaluation.catalogue import (
    METRICS,
    PROBABILITIES,
    REFERRAL_MEASURES,
    UNCERTAINTY_MAPS,
    ZONES,
    named,
)
from napari_pbnn.evaluation.report.tables import ORDERS, Summary, for_region, letter
from napari_pbnn.plotting.palette import SERIES

_MARKERS = "osD^vPX<>*"
_REFERENCES = {"random": ":", "ideal": "--"}
_GUIDE: dict[str, Any] = {"color": "grey", "linewidth": 0.8, "linestyle": ":"}

STYLE: dict[Any, Any] = {
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "lines.markersize": 4,
    "svg.hashsalt": "napari-pbnn",  # so that the same figures give the same page
}


def colour(index: int) -> str:
    return SERIES[index % len(SERIES)]


def draw_all(summary: Summary) -> Iterator[tuple[str, Figure]]:
    """Yield each plot with its name, such as "calibration_core", or "voxels-0" for a referral."""
    models = summary["models"]
    families = {
        "segmentation": _segmentation,
        "calibration": _reliability,
        "errors": _error_finding,
        "intervals": _intervals,
        "bad-cases": _bad_cases,
    }
    for region in summary["regions"]:
        for name, draw in families.items():
            yield named(name, region), draw([for_region(model, region) for model in models])
    for over, order in (("voxels", "entropy"), ("cases", "entropy_per_voxel")):
        for index, model in enumerate(models):
            if model["referral"][over]:
                yield f"{over}-{index}", _referral(model, over, summary["retained"])
        if len(models) > 1:
            yield over, _referral_compared(models, over, order, summary["retained"])


def images(summary: Summary) -> dict[str, str]:
    """Every plot as a data URL, by its name."""
    urls = {}
    with mpl.rc_context(STYLE):
        for name, figure in draw_all(summary):
            svg, metadata = io.BytesIO(), dict.fromkeys(("Creator", "Date", "Format", "Type"))
            figure.savefig(svg, format="svg", metadata=metadata)
            urls[name] = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return urls


def _style(index: int) -> dict[str, Any]:
    return {"color": colour(index), "marker": _MARKERS[index % len(_MARKERS)]}


def _each(models: Sequence[Summary]) -> Iterator[tuple[int, Summary, dict[str, Any]]]:
    for index, model in enumerate(models):
        yield index, model, {**_style(index), "label": letter(index)}


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(11, 3.6))
    margins = {"left": 0.07, "right": 0.985, "top": 0.84, "bottom": 0.14, "wspace": 0.27}
    return figure, list(figure.subplots(1, count, squeeze=False, gridspec_kw=margins)[0])


def _with_legend(figure: Figure, columns: int = 12) -> Figure:
    """Put one legend above all the panels, made of the lines that are drawn in them."""
    handles: dict[str, Any] = {}
    for axes in figure.axes:
        lines, texts = axes.get_legend_handles_labels()
        handles |= dict(zip(texts, lines, strict=True))
    if handles:
        figure.legend(list(handles.values()), list(handles), loc="upper center", ncols=columns)
    return figure


def _values(model: Summary, name: str) -> np.ndarray:
    return np.array([case[name] for case in model["per_case"].values()], float)


def _parts(estimates: Sequence[Mapping[str, Any]]) -> np.ndarray:
    """Values, lower ends and upper ends; NaN where there is none."""
    return np.array(
        [[each[part] for each in estimates] for part in ("value", "low", "high")], float
    )


def _dots(axes: Axes, at: Any, estimates: Sequence[Summary], **style: Any) -> None:
    value, low, high = _parts(estimates)
    axes.vlines(at, low, high, color=style["color"])
    axes.plot(at, value, linestyle="", **style)


def _segmentation(models: Sequence[Summary]) -> Figure:
    figure, (spread, size) = _panels(2)
    for index, model, style in _each(models):
        dice = _values(model, "dice")
        spread.plot(index + np.linspace(-0.25, 0.05, dice.size), dice, ls="", alpha=0.6, **style)
        mean = {"color": "black", "marker": "_", "label": "mean, with its 95% interval"}
        _dots(spread, [index + 0.22], [model["metrics"]["dice"]], **mean)
        size.plot(_values(model, "truth_ml"), dice, ls="", alpha=0.7, **style)
    spread.set_xticks(range(len(models)), [letter(index) for index in range(len(models))])
    spread.set(title="Each case, and the mean", ylabel="Dice", xlim=(-0.6, len(models) - 0.4))
    size.set(title="By tumour size", xlabel="True volume (mL)", ylabel="Dice")
    return _with_legend(figure)


def _reliability(models: Sequence[Summary]) -> Figure:
    figure, panels = _panels(2)
    for axes, (zone, where) in zip(panels, ZONES.items(), strict=True):
        for index, model, style in _each(models):
            for (source, what), dash in zip(PROBABILITIES.items(), ("-", "--"), strict=True):
                if bins := model["reliability"].get(f"{source}_{zone}"):
                    said, found = ([b[part] for b in bins] for part in ("probability", "frequency"))
                    style["label"] = f"{letter(index)}: {what}"
                    fill = "full" if dash == "-" else "none"
                    axes.plot(said, found, linestyle=dash, linewidth=1.2, fillstyle=fill, **style)
        if not _mark_if_empty(axes, models, f"ece_probability_{zone}"):
            axes.axline((0, 0), slope=1, label="perfect calibration", **_GUIDE)
        axes.set(title=f"Reliability {where}", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        axes.set(xlabel="Probability of tumour", ylabel="Share that is tumour")
    # Long labels need several rows, for which the panels make room.
    rows = len(models) // 2 + 1
    figure.set_figheight(height := 3.4 + 0.2 * rows)
    for axes in panels:
        box = axes.get_position()
        axes.set_position((box.x0, 0.5 / height, box.width, 2.5 / height))
    return _with_legend(figure, columns=4)


def _error_finding(models: Sequence[Summary]) -> Figure:
    figure, (axes,) = _panels(1)
    for index, model, style in _each(models):
        at = np.arange(len(UNCERTAINTY_MAPS)) + 0.6 * ((index + 0.5) / len(models) - 0.5)
        _dots(axes, at, [model["metrics"][f"auprc_{name}"] for name in UNCERTAINTY_MAPS], **style)
    axes.set_xticks(range(len(UNCERTAINTY_MAPS)), list(UNCERTAINTY_MAPS.values()))
    axes.set(title="How well each map finds wrong voxels", ylabel="AUPRC", ylim=(0, None))
    axes.set_xlim(-0.5, len(UNCERTAINTY_MAPS) - 0.5)
    _mark_if_empty(axes, models, "auprc_closeness")
    return _with_legend(figure)


def _intervals(models: Sequence[Summary]) -> Figure:
    figure, panels = _panels(2)
    titles = {"interval": "Calibrated intervals", "raw_interval": "Raw draws' intervals"}
    for axes, (name, title) in zip(panels, titles.items(), strict=True):
        axes.axhline(0, label="the true volume", **_GUIDE)
        for _, model, style in _each(models):
            truth = _values(model, "truth_ml")
            low, high = (_values(model, f"{name}_{end}_ml") - truth for end in ("low", "high"))
            error = np.where(np.isnan(low), np.nan, _values(model, "volume_error_ml"))
            axes.vlines(truth, low, high, color=style["color"], alpha=0.6)
            axes.plot(truth, error, linestyle="", **style)
        axes.set(title=f"{title}: those that cross zero hold the truth", xlabel="True volume (mL)")
        axes.set_ylabel("Prediction and interval, minus true (mL)")
        _mark_if_empty(axes, models, f"{name}_low_ml")
    return _with_legend(figure)


def _bad_cases(models: Sequence[Summary]) -> Figure:
    figure, panels = _panels(3)
    for axes, name in zip(panels, ("expected_dice", "agreement", "entropy_per_voxel"), strict=True):
        for _, model, style in _each(models):
            axes.plot(_values(model, name), _values(model, "dice"), ls="", alpha=0.7, **style)
        axes.set(xlabel=METRICS[name].label, ylabel="True Dice")
        axes.xaxis.set_major_locator(MaxNLocator(5))
        if not _mark_if_empty(axes, models, name) and name == "expected_dice":
            axes.axline((1, 1), slope=1, label="true Dice as expected", **_GUIDE)
    return _with_legend(figure)


def _mark_if_empty(axes: Axes, models: Sequence[Summary], name: str) -> bool:
    if empty := not any(model["metrics"][name]["n"] for model in models):
        axes.text(0.5, 0.6, "Given for no case", ha="center", transform=axes.transAxes)
        axes.set(xticks=[], yticks=[])
    return empty


def _referral_panels(over: str) -> tuple[Figure, dict[str, Axes]]:
    titles = {**REFERRAL_MEASURES}
    if over == "voxels":
        titles["tumour_kept"] = "Share of the tumour kept"
    figure, panels = _panels(len(titles))
    for axes, title in zip(panels, titles.values(), strict=True):
        axes.set(title=title, xlabel=f"{over.capitalize()} kept", xlim=(0.48, 1.02))
        axes.set_xticks([0.5, 0.7, 0.9, 1])
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_locator(MaxNLocator(5))
    return figure, dict(zip(titles, panels, strict=True))


def _referral(model: Summary, over: str, retained: Sequence[float]) -> Figure:
    figure, panels = _referral_panels(over)
    for order, curves in model["referral"][over].items():
        for measure, estimates in curves.items():
            value, low, high = _parts(estimates)
            axes, label = panels[measure], ORDERS[order]
            if order in _REFERENCES:
                axes.plot(retained, value, _REFERENCES[order], color="black", label=label)
            else:
                style = _style([name for name in ORDERS if name != "closeness"].index(order) % 4)
                axes.plot(retained, value, label=label, markersize=3, **style)
                axes.fill_between(retained, low, high, color=style["color"], alpha=0.1, lw=0)
    return _with_legend(figure)


def _referral_compared(
    models: Sequence[Summary], over: str, order: str, retained: Sequence[float]
) -> Figure:
    figure, panels = _referral_panels(over)
    figure.text(0.01, 0.99, f"Set aside by {ORDERS[order]}", va="top")
    for _, model, style in _each(models):
        for measure, estimates in model["referral"][over].get(order, {}).items():
            panels[measure].plot(retained, _parts(estimates)[0], markersize=3, **style)
    return _with_legend(figure)
