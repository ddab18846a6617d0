"""The paper's Figures 6 to 9, and two plots that it lacks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import ndimage

from napari_pbnn.atomic import atomic_file
from napari_pbnn.training.layer_study.comparison import Summary, with_interval
from napari_pbnn.training.layer_study.folder import PLOTS

# Okabe and Ito's blue and vermilion, which stay apart for colour-blind readers.
_OTHER, _CHOSEN, _FULL, _FAINT = "#0072b2", "#d55e00", "#000000", "#777777"
_KL = "KL from the full BNN (nats a slice)"
_STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
}


def write_plots(study: Summary, folder: Path) -> None:
    with mpl.rc_context(_STYLE):
        figures = (
            _bars(study, "sensitivity", "Sensitivity index", "Figure 6: sensitivity"),
            _elbo(study),
            _bars(study, "d_norm", "D_norm", "Figure 8: KL times the share of the parameters"),
            _pareto(study),
            _correlations(study),
            _floors(study),
        )
        for name, figure in zip(PLOTS, figures, strict=True):
            with atomic_file(folder / f"{name}.png") as partial:
                figure.savefig(partial, dpi=110)


def _column(study: Summary, name: str) -> list[Any]:
    return [row[name] for row in study["layers"]]


def _colours(study: Summary) -> list[str]:
    return [_CHOSEN if rank == 1 else _OTHER for rank in _column(study, "rank")]


def _logarithmic(values: Sequence[float]) -> str:
    """A dead layer's zero has no place on a logarithmic axis."""
    return "log" if min(values) > 0 else "linear"


def _bars(study: Summary, name: str, label: str, title: str) -> Figure:
    layers, values = _column(study, "layer"), _column(study, name)
    figure = Figure((6.4, 1.3 + 0.17 * len(layers)))
    axes = figure.subplots()
    axes.barh(range(len(layers)), values, color=_colours(study))
    axes.set_yticks(range(len(layers)), layers, parse_math=False)
    axes.set(xscale=_logarithmic(values), xlabel=label, ylim=(len(layers) - 0.4, -0.6))
    axes.grid(axis="x", color="#e8e8e8")
    figure.suptitle(f"{title}; the most sensitive layer in orange", fontsize=10)
    return figure


def _elbo(study: Summary) -> Figure:
    figure = Figure((6.4, 3.8))
    axes = figure.subplots()
    axes.set(xlabel="Step", ylabel="Minus the ELBO per voxel", title="Figure 7: the fits")
    if not any(row["loss"] for row in (*study["layers"], study["full"])):
        axes.text(0.5, 0.5, "No steps were taken", ha="center", transform=axes.transAxes)
        return figure
    # Batches differ by more than the fits do.
    window = max(max(map(len, _column(study, "loss"))) // 8, 1)
    lines = {}
    for row, colour in zip(
        [*study["layers"], study["full"]], [*_colours(study), _FULL], strict=True
    ):
        smooth = ndimage.uniform_filter1d(np.array(row["loss"], float), window)
        faint = colour == _OTHER
        width, alpha, zorder = (0.7, 0.5, 2) if faint else (1.5, 1.0, 3)
        (lines[colour],) = axes.plot(smooth, color=colour, lw=width, alpha=alpha, zorder=zorder)
    names = {_FULL: "full BNN", _CHOSEN: "most sensitive layer", _OTHER: "other layers"}
    axes.legend(lines.values(), [names[c] for c in lines], title=f"Means over {window} steps")
    axes.set_yscale("log")
    return figure


def _scatter(axes: Axes, study: Summary, x: str, y: str) -> None:
    across, up = _column(study, x), _column(study, y)
    axes.scatter(across, up, 22, _colours(study), zorder=3)
    axes.set(xscale=_logarithmic(across), yscale=_logarithmic(up))


def _pareto(study: Summary) -> Figure:
    figure = Figure((6.4, 4.2))
    axes = figure.subplots()
    _scatter(axes, study, "parameters", "kl")
    front = sorted((row["parameters"], row["kl"]) for row in study["layers"] if row["pareto"])
    axes.step(*zip(*front, strict=True), where="post", color=_FAINT, lw=1, label="Pareto front")
    named = [row for row in study["layers"] if row["pareto"] or row["rank"] == 1]
    for place, row in enumerate(sorted(named, key=lambda row: row["parameters"])):
        offset, side = ((3, 4), "left") if place % 2 else ((-3, -11), "right")  # to keep them apart
        axes.annotate(
            row["layer"],
            (row["parameters"], row["kl"]),
            offset,
            textcoords="offset points",
            ha=side,
            fontsize=8,
            parse_math=False,
        )
    axes.axhline(
        study["deterministic"]["kl"], color=_FULL, ls="--", lw=1, label="no Bayesian layer"
    )
    axes.margins(x=0.2, y=0.12)
    noise = study["full"]["kl"]
    axes.set(
        xlabel="Parameters of the Bayesian layer",
        ylabel=_KL,
        title=f"Figure 9: KL against size; other draws of the full BNN give {noise:,.4g}",
    )
    axes.legend()
    return figure


def _correlations(study: Summary) -> Figure:
    figure = Figure((9, 3))
    panels = (
        ("sensitivity", "d_norm", "sensitivity_d_norm", "Sensitivity index", "D_norm"),
        ("parameters", "d_norm", "size_d_norm", "Parameters", "D_norm"),
        ("sensitivity", "kl", "sensitivity_kl", "Sensitivity index", "KL (nats a slice)"),
    )
    for axes, (x, y, pair, across, up) in zip(figure.subplots(1, 3), panels, strict=True):
        _scatter(axes, study, x, y)
        axes.set(
            xlabel=across, ylabel=up, title=f"Spearman {with_interval(study['spearman'][pair])}"
        )
    return figure


def _floors(study: Summary) -> Figure:
    figure = Figure((9, 3.3))
    floors = [row["floor"] for row in study["floors"]]
    divergence, floored, spearman = panels = figure.subplots(1, 3)
    for axes, name in ((divergence, "kl_by_floor"), (floored, "floored_by_floor")):
        for values, colour in zip(_column(study, name), _colours(study), strict=True):
            axes.plot(floors, values, color=colour, lw=0.7 if colour == _OTHER else 1.5)
        axes.plot(floors, study["full"][name], color=_FULL, label="full BNN, other draws")
    divergence.plot(
        floors, study["deterministic"]["kl_by_floor"], "--", color=_FULL, label="no Bayesian layer"
    )
    divergence.set(yscale=_logarithmic(study["full"]["kl_by_floor"]), ylabel=_KL)
    figure.legend(*divergence.get_legend_handles_labels(), loc="outside upper left", ncols=2)
    floored.set(ylabel="Share of pixels floored", ylim=(-0.02, 1.02))
    for name, label, style in (("d_norm", "with D_norm", "o-"), ("kl", "with KL", "s--")):
        values = [row["spearman"][f"sensitivity_{name}"]["value"] for row in study["floors"]]
        spearman.plot(floors, np.array(values, float), style, color=_FAINT, ms=4, label=label)
    spearman.set(ylabel="Spearman of sensitivity", ylim=(-1.05, 1.05))
    spearman.legend()
    for axes in panels:
        axes.axvline(study["floor"], color="#cccccc", zorder=0)
        axes.set(xscale="log", xlabel="Floor of the variance")
    return figure
