"""The page's plots, as SVG. They hold no text of the user's: an entry is a letter."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from napari_pbnn.evaluation.catalogue import CHANCES, DOUBTS, METRICS, REFERRAL_MEASURES, REGIONS
from napari_pbnn.evaluation.report.tables import ORDERS, Summary, letter

# Okabe and Ito's colours, which stay apart for colour-blind readers; markers differ as well.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "osD^vPX<>*"
_REFERENCES = {"random": ":", "ideal": "--"}
_WIDTH_IN = 11.0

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
    return _COLOURS[index % len(_COLOURS)]


def draw_all(summary: Summary) -> dict[str, bytes]:
    """By family of figures, and as "voxels-0", "cases-0" and so on for each entry's referral."""
    models = summary["models"]
    with mpl.rc_context(STYLE):
        plots = {
            "segmentation": _segmentation(models),
            "calibration": _reliability(models),
            "errors": _error_finding(models),
            "intervals": _intervals(models),
            "verdict": _verdict(models),
        }
        for over, order in (("voxels", "entropy"), ("cases", "entropy_per_voxel")):
            for index, model in enumerate(models):
                if model["referral"][over]:
                    plots[f"{over}-{index}"] = _referral(model, over, summary["retained"])
            if len(models) > 1:
                plots[over] = _referral_compared(models, over, order, summary["retained"])
    return plots


def _style(index: int) -> dict[str, Any]:
    return {"color": colour(index), "marker": _MARKERS[index % len(_MARKERS)]}


def _each(models: Sequence[Summary]) -> Iterator[tuple[int, Summary, dict[str, Any]]]:
    for index, model in enumerate(models):
        yield index, model, {**_style(index), "label": letter(index)}


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(_WIDTH_IN, 3.6))
    margins = {"left": 0.07, "right": 0.985, "top": 0.84, "bottom": 0.14, "wspace": 0.27}
    return figure, list(figure.subplots(1, count, squeeze=False, gridspec_kw=margins)[0])


def _finish(figure: Figure, extra: Sequence[Line2D] = ()) -> bytes:
    """Put one legend above all the panels, and give the SVG."""
    handles: dict[str, Any] = {}
    for axes in figure.axes:
        lines, texts = axes.get_legend_handles_labels()
        handles |= dict(zip(texts, lines, strict=True))
    handles |= {str(line.get_label()): line for line in extra}
    if handles:
        figure.legend(list(handles.values()), list(handles), loc="upper center", ncols=12)
    stream = io.BytesIO()
    figure.savefig(
        stream, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
    )
    return stream.getvalue()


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


def _segmentation(models: Sequence[Summary]) -> bytes:
    figure, (spread, size) = _panels(2)
    for index, model, style in _each(models):
        dice = _values(model, "dice")
        spread.plot(index + np.linspace(-0.25, 0.05, dice.size), dice, ls="", alpha=0.6, **style)
        _dots(spread, [index + 0.22], [model["metrics"]["dice"]], color="black", marker="_")
        size.plot(_values(model, "truth_ml"), dice, ls="", alpha=0.7, **style)
    spread.set_xticks(range(len(models)), [letter(index) for index in range(len(models))])
    spread.set(title="Each case, and the mean", ylabel="Dice", xlim=(-0.6, len(models) - 0.4))
    size.set(title="By tumour size", xlabel="True volume (mL)", ylabel="Dice")
    return _finish(figure)


def _reliability(models: Sequence[Summary]) -> bytes:
    figure, panels = _panels(2)
    dashes = {"probability": "-", "risk": "--"}
    for axes, (region, where) in zip(panels, REGIONS.items(), strict=True):
        axes.axline((0, 0), slope=1, color="grey", linewidth=0.8)
        for _, model, style in _each(models):
            for chance, dash in reversed(dashes.items()):  # The legend takes the last one drawn.
                if bins := model["reliability"].get(f"{chance}_{region}"):
                    said, found = ([b[part] for b in bins] for part in ("probability", "frequency"))
                    axes.plot(said, found, linestyle=dash, linewidth=1.2, **style)
        axes.set(title=f"Reliability {where}", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        axes.set(xlabel="Probability of tumour", ylabel="Share that is tumour")
        _mark_if_empty(axes, models, f"ece_probability_{region}")
    keys = [Line2D([], [], color="grey", ls=dash, label=CHANCES[c]) for c, dash in dashes.items()]
    with_risk = any("risk_brain" in model["reliability"] for model in models)
    return _finish(figure, keys if with_risk else ())


def _error_finding(models: Sequence[Summary]) -> bytes:
    figure, (axes,) = _panels(1)
    for index, model, style in _each(models):
        at = np.arange(len(DOUBTS)) + 0.6 * ((index + 0.5) / len(models) - 0.5)
        _dots(axes, at, [model["metrics"][f"auprc_{name}"] for name in DOUBTS], **style)
    axes.set_xticks(range(len(DOUBTS)), list(DOUBTS.values()))
    axes.set(title="How well each map finds wrong voxels", ylabel="AUPRC", ylim=(0, None))
    axes.set_xlim(-0.5, len(DOUBTS) - 0.5)
    _mark_if_empty(axes, models, "auprc_closeness")
    return _finish(figure)


def _intervals(models: Sequence[Summary]) -> bytes:
    figure, panels = _panels(2)
    titles = {"interval": "Calibrated intervals", "raw_interval": "Raw draws' intervals"}
    for axes, (name, title) in zip(panels, titles.items(), strict=True):
        axes.axhline(0, color="grey", linewidth=0.8)
        for _, model, style in _each(models):
            truth = _values(model, "truth_ml")
            low, high = (_values(model, f"{name}_{end}_ml") - truth for end in ("low", "high"))
            error = np.where(np.isnan(low), np.nan, _values(model, "volume_error_ml"))
            axes.vlines(truth, low, high, color=style["color"], alpha=0.6)
            axes.plot(truth, error, linestyle="", **style)
        axes.set(title=f"{title}: those that cross zero hold the truth", xlabel="True volume (mL)")
        axes.set_ylabel("Predicted minus true (mL)")
        _mark_if_empty(axes, models, f"{name}_low_ml")
    return _finish(figure)


def _verdict(models: Sequence[Summary]) -> bytes:
    figure, panels = _panels(3)
    for axes, name in zip(panels, ("expected_dice", "agreement", "entropy_per_voxel"), strict=True):
        for _, model, style in _each(models):
            axes.plot(_values(model, name), _values(model, "dice"), ls="", alpha=0.7, **style)
        axes.set(xlabel=METRICS[name].label, ylabel="True Dice")
        axes.xaxis.set_major_locator(MaxNLocator(5))
        if not _mark_if_empty(axes, models, name) and name == "expected_dice":
            axes.axline((1, 1), slope=1, color="grey", linewidth=0.8)
    return _finish(figure)


def _mark_if_empty(axes: Axes, models: Sequence[Summary], name: str) -> bool:
    if empty := not any(model["metrics"][name]["n"] for model in models):
        axes.text(0.5, 0.6, "Given for no case", ha="center", transform=axes.transAxes)
        axes.set(xticks=[], yticks=[])
    return empty


def _referral_panels(over: str, by: str = "") -> tuple[Figure, dict[str, Axes]]:
    titles = {**REFERRAL_MEASURES}
    if over == "voxels":
        titles["tumour_kept"] = "Share of the tumour kept"
    figure, panels = _panels(len(titles))
    for axes, title in zip(panels, titles.values(), strict=True):
        axes.set(title=title, xlabel=f"{over.capitalize()} kept{by}", xlim=(0.48, 1.02))
        axes.set_xticks([0.5, 0.7, 0.9, 1])
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_locator(MaxNLocator(5))
    return figure, dict(zip(titles, panels, strict=True))


def _referral(model: Summary, over: str, retained: Sequence[float]) -> bytes:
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
    return _finish(figure)


def _referral_compared(
    models: Sequence[Summary], over: str, order: str, retained: Sequence[float]
) -> bytes:
    figure, panels = _referral_panels(over, ", by entropy")
    for _, model, style in _each(models):
        for measure, estimates in model["referral"][over].get(order, {}).items():
            panels[measure].plot(retained, _parts(estimates)[0], markersize=3, **style)
    return _finish(figure)
