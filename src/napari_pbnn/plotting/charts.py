"""The plots of the error analysis. Each draws on an empty figure, and returns its numbers."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator, PercentFormatter
from numpy.typing import NDArray

from napari_pbnn.data.sequences import SEQUENCE_LABELS
from napari_pbnn.metrics.bootstrap import Estimate
from napari_pbnn.metrics.referral import RETAINED
from napari_pbnn.metrics.uncertainty import Reliability
from napari_pbnn.plotting.export import Draw, Numbers, columns_of
from napari_pbnn.plotting.palette import (
    ADDED,
    BLUE,
    GREEN,
    GREY,
    MISSED,
    ORANGE,
    OVERCALLED,
    REMOVED,
)
from napari_pbnn.runs import curves
from napari_pbnn.runs.result import Result

if TYPE_CHECKING:
    from napari_pbnn.models.card import Preprocessing

CASE_PLOTS = ("threshold", "uncertainty", "reliability", "referral", "convergence")

_GROUPS = dict((MISSED, OVERCALLED)) | {"true negative": GREY, "the rest": GREY}
_PLAIN = FuncFormatter(lambda value, _: f"{value:g}")
_LEAST_BINNED = 20


def case_plot(
    result: Result, name: str, risk: NDArray | None, *, has_truth: bool
) -> tuple[Draw | str, float | None]:
    """What draws one of `CASE_PLOTS`, or why nothing can; and the share that referral now keeps."""
    if result.edited:
        result = result.uncorrected
        risk = None if risk is None else result.assessment().error_risk
    if not result.has_probability:
        return f"A plain mask has no probability or uncertainty, so it has no {name} plot.", None
    if name == "threshold":
        return partial(sweep, found=curves.sweep(result)), None
    if name == "uncertainty":
        groups = curves.histograms(result)
        return partial(by_outcome, groups=groups, name=result.uncertainty_score_name), None
    if name == "convergence":
        if not result.has_spread:
            return "Convergence needs more than one sample.", None
        counts = np.unique(np.geomspace(2, 10 * result.settings.samples, 40).round())
        volumes = curves.unsettled_ml(result, counts)
        return partial(unsettled, counts=counts, volumes_ml=volumes), None
    if not has_truth:
        return f"{name.capitalize()} needs the case's truth.", None
    if name == "reliability":
        return partial(reliability, zones=curves.reliabilities(result)), None
    found = curves.referral(result, risk)
    return partial(referral, found=found), found.kept_now


def by_outcome(figure: Figure, groups: Mapping[str, curves.Histogram], name: str) -> Numbers:
    axes = _axes(figure, "Uncertainty by outcome", name, "mL")
    for group, each in groups.items():
        volumes = np.where(each.volume_ml > 0, each.volume_ml, np.nan)
        label = f"{group}, mean {each.mean:.3f}"
        colour = _GROUPS.get(group, GREEN)
        axes.stairs(
            volumes, curves.UNCERTAINTY_EDGES, baseline=None, color=colour, label=label, lw=1.3
        )
    axes.set(yscale="log", xlim=(0, curves.UNCERTAINTY_EDGES[-1]))
    axes.yaxis.set_major_formatter(_PLAIN)
    axes.yaxis.set_minor_locator(NullLocator())
    axes.legend(loc="upper right")
    edges = {"from": curves.UNCERTAINTY_EDGES[:-1], "to": curves.UNCERTAINTY_EDGES[1:]}
    return edges | {f"{group} (mL)": each.volume_ml for group, each in groups.items()}


def sweep(figure: Figure, found: curves.Sweep) -> Numbers:
    title = "Volume" if found.dice is None else "Dice and volume"
    axes = _axes(figure, f"{title} by threshold", "prediction threshold", "mL")
    axes.plot(curves.THRESHOLDS, found.volume_ml, color=BLUE, label="predicted volume")
    axes.set_xlim(0, 1)
    axes.yaxis.label.set_color(BLUE)
    numbers = {"threshold": curves.THRESHOLDS, "volume_ml": found.volume_ml}
    if found.dice is not None and found.truth_ml is not None:
        axes.axhline(found.truth_ml, color=BLUE, linestyle=":", label="true volume")
        second = _second(axes, "Dice")
        best = int(found.dice.argmax())
        second.plot(curves.THRESHOLDS, found.dice, color=ORANGE, label="Dice")
        label = f"best {found.dice[best]:.3f} at {curves.THRESHOLDS[best]:.2f}"
        label += " (empty truth)" * (not found.truth_ml)
        second.plot(curves.THRESHOLDS[best], found.dice[best], "o", c=ORANGE, ms=4, label=label)
        handles = [*axes.get_legend_handles_labels()[0], *second.get_legend_handles_labels()[0]]
        second.legend(handles=handles, loc="center right")
        numbers |= {"truth_ml": np.full(found.dice.size, found.truth_ml), "dice": found.dice}
    return numbers


def reliability(figure: Figure, zones: Mapping[str, Reliability]) -> Numbers:
    axes = _axes(figure, "Reliability", "mean probability", "share that is true")
    # The two often coincide, so the first is drawn wide enough to show beneath the second.
    styles: Any = ({"color": BLUE, "lw": 3.5}, {"color": ORANGE, "marker": "o", "ms": 2.5})
    rows = []
    for (name, bins), style in zip(zones.items(), styles, strict=False):
        filled = bins.voxels >= _LEAST_BINNED
        said, found = (each[filled] / bins.voxels[filled] for each in (bins.expected, bins.found))
        axes.plot(said, found, label=f"{name}, calibration error {bins.error:.1%}", **style)
        for voxels, x, y in zip(bins.voxels[filled], said, found, strict=True):
            rows.append({"zone": name, "voxels": voxels, "probability": x, "frequency": y})
    axes.axline((0, 0), slope=1, color=GREY, ls=":", lw=0.9, label="perfect calibration")
    axes.set(xlim=(0, 1), ylim=(0, 1.02))
    axes.legend(loc="upper left")
    return columns_of(rows)


def referral(figure: Figure, found: curves.Referral) -> Numbers:
    axes = _axes(figure, "Referral", "share of the brain kept, least uncertain first", "Dice kept")
    colours = iter((BLUE, ORANGE))
    for name, dice in found.dice.items():
        dash = {"random": ":", "ideal": "--"}.get(name)
        axes.plot(RETAINED, dice, dash or "-", color=GREY if dash else next(colours), label=name)
    # Further left little tumour is kept, and Dice rests on a few voxels.
    axes.set_xlim(0.9, 1.001)
    shown = np.concatenate([dice[RETAINED.index(0.9) :] for dice in found.dice.values()])
    axes.set_ylim(np.fmin.reduce(shown, initial=0.98) - 0.02, 1.01)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend(loc="best", ncols=2)
    return {"retained": RETAINED} | {f"Dice, {name}": dice for name, dice in found.dice.items()}


def unsettled(figure: Figure, counts: NDArray, volumes_ml: NDArray) -> Numbers:
    axes = _axes(figure, "Convergence, projected", "samples", "mL that could cross")
    axes.plot(counts, volumes_ml, color=BLUE)
    axes.set(xscale="log", ylim=(0, None))
    axes.xaxis.set_major_formatter(_PLAIN)
    return {"samples": counts, "could_cross_ml": volumes_ml}


def course(figure: Figure, found: curves.Course) -> Numbers:
    axes = _axes(figure, "Convergence on this slice", "samples", "area, mm²")
    counts = np.arange(1, found.area_mm2.size + 1)
    axes.plot(counts, found.area_mm2, color=BLUE)
    axes.yaxis.label.set_color(BLUE)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    _second(axes, "mean deviation").plot(counts, found.deviation, color=ORANGE)
    return {"samples": counts, "area_mm2": found.area_mm2, "mean_deviation": found.deviation}


def histogram(figure: Figure, values: NDArray, voxel: Sequence[int], truth: str) -> Numbers:
    spread = f", deviation {values.std(ddof=1):.3f}" if values.size > 1 else ""
    below = f"probability: mean {values.mean():.3f}{spread}{truth}"
    axes = _axes(figure, f"Voxel {', '.join(map(str, voxel))}", below, "samples")
    axes.hist(values, 25, range=(0, 1), color=BLUE)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.set_xlim(0, 1)
    return {"sample": range(1, values.size + 1), "probability": values}


def inputs(figure: Figure, tensor: NDArray, preprocessing: "Preprocessing") -> None:
    """`tensor` is (sequence, slice offset, row, column)."""
    order, offsets = preprocessing.sequences, preprocessing.slice_offsets
    low, high, label = -4, 6, "z-score in the brain"
    if not isinstance(scaling := preprocessing.normalisation, str):
        low, high, label = tensor.min(), tensor.max(), f"normalisation: {scaling.describe()}"
    figure.set_layout_engine("constrained")
    grid = figure.subplots(len(offsets), len(order), squeeze=False)
    for (row, place), axes in np.ndenumerate(grid):
        image = axes.imshow(
            tensor[place, row], "gray", vmin=low, vmax=high, interpolation="nearest"
        )
        channel = place * len(offsets) + row
        axes.set_title(f"{channel}: {SEQUENCE_LABELS[order[place]]}, slice {offsets[row]:+d}")
        axes.set_axis_off()
    figure.colorbar(image, ax=grid, shrink=0.6, label=label, extend="min")


def shares(figure: Figure, summary: Mapping[str, Any]) -> Numbers:
    """Draw each sequence's part, from an `Explanation.summary`."""
    margins = {"left": 0.11, "right": 0.97, "top": 0.87, "bottom": 0.21, "wspace": 0.1}
    first, second = figure.subplots(1, 2, sharey=True, gridspec_kw=margins)
    missing = summary["missing"]
    labels = [text + "\nmissing" * (name in missing) for name, text in SEQUENCE_LABELS.items()]
    rows = np.arange(len(labels))
    first.set(yticks=rows, yticklabels=labels, ylim=(len(labels) - 0.4, -0.6), xlim=(0, 1.15))
    first.set(title="Uncertainty", xlabel="share of the variance", xticks=[0, 0.5, 1])
    first.xaxis.set_major_formatter(PercentFormatter(1))
    if share := summary["uncertainty_share"]:
        errors = summary["uncertainty_share_error"]
        error = errors and [errors[name] for name in SEQUENCE_LABELS]
        values = [share[name] for name in SEQUENCE_LABELS]
        bars = first.barh(rows, values, 0.7, xerr=error, color=BLUE, ecolor=GREY)
        first.bar_label(bars, [f"{value:.0%}" for value in values], padding=2)
    else:
        first.text(0.5, 0.5, "not known", ha="center", transform=first.transAxes)
    for key, shift, colour in (("lost", -0.18, REMOVED.colour), ("gained", 0.18, ADDED.colour)):
        values = [summary["without"][name][f"{key}_ml"] for name in SEQUENCE_LABELS]
        bars = second.barh(rows + shift, values, 0.36, color=colour)
        second.bar_label(bars, [f"{value:.2f} {key}" for value in values], padding=2, fontsize=6)
    second.set(title="Prediction", xlabel="mL, without that sequence")
    second.set_xlim(0, 1.7 * max(second.dataLim.x1, 0.01))
    second.xaxis.set_major_locator(MaxNLocator(4))
    shared = ("uncertainty_share", "uncertainty_share_error")
    return columns_of(
        [
            {"sequence": name}
            | {key: (summary[key] or {}).get(name) for key in shared}
            | summary["without"][name]
            for name in SEQUENCE_LABELS
        ]
    )


def cohort(
    figure: Figure,
    cases: Sequence[str],
    points: NDArray,
    empty: NDArray,
    label: str,
    chosen: int | None,
) -> Numbers:
    """`points` is each case's read-out and Dice, and `empty` marks those with an empty truth."""
    axes = _axes(figure, "Each case's Dice against its read-out", label, "Dice")
    axes.plot(*points[~empty].T, "o", color=BLUE, ms=5, alpha=0.8)
    if empty.any():
        axes.plot(*points[empty].T, "x", color=BLUE, ms=5, label="empty truth")
        axes.legend()
    if chosen is not None:
        axes.plot(*points[chosen], "o", mfc="none", color=ORANGE, ms=11, mew=1.5)
    axes.margins(0.08, 0.12)
    return {"case": cases, label: points[:, 0], "dice": points[:, 1], "empty_truth": empty}


def differences(
    figure: Figure,
    by_case: Mapping[str, float],
    mean: Estimate,
    label: str,
    chosen: str | None = None,
) -> Numbers:
    """A bar for each case's difference between two models, over the mean and its interval."""
    axes = _axes(figure, f"{label}, A minus B", "cases, sorted by the difference", "")
    values, places = np.array(list(by_case.values())), np.arange(1, len(by_case) + 1)
    axes.bar(places, values, color=[ORANGE if case == chosen else BLUE for case in by_case])
    axes.axhline(0, color=GREY, lw=0.6)
    if mean["value"] is not None:
        axes.axhline(mean["value"], color=GREEN, lw=1.2, label="mean")
        if mean["low"] is not None and mean["high"] is not None:
            band: dict[str, Any] = {"color": GREEN, "alpha": 0.2, "lw": 0}
            axes.axhspan(mean["low"], mean["high"], label="95% interval", **band)
        axes.legend(loc="best", ncols=2)
    axes.use_sticky_edges = False
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    ends = {"mean": mean["value"], "mean_low": mean["low"], "mean_high": mean["high"]}
    same = {name: [value] * len(values) for name, value in ends.items()}
    return {"case": list(by_case), "difference": values, **same}


def _axes(figure: Figure, title: str, across: str, up: str) -> Axes:
    """With fixed margins: working them out would take longer than the drawing."""
    axes = figure.add_axes((0.135, 0.21, 0.735, 0.67))
    axes.set(xlabel=across, ylabel=up)
    axes.set_title(title, y=1)  # Left to place it, matplotlib measures every tick once more.
    axes.yaxis.set_major_locator(MaxNLocator(4))
    return axes


def _second(axes: Axes, label: str) -> Axes:
    second = axes.twinx()
    second.set_ylabel(label, color=ORANGE)
    second.spines["right"].set_visible(True)
    second.yaxis.set_major_locator(MaxNLocator(4))
    return second
