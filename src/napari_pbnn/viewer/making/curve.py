"""The course of a fit, as a chart."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import uniform_filter1d

from napari_pbnn.plotting.palette import BLUE, ORANGE
from napari_pbnn.viewer.making.state import Curve


def draw_curve(figure: Figure, curve: Curve, steps: int, tempered: bool) -> None:
    """The ELBO of each step's batch, its running mean, and the posterior's mean sigma."""
    elbo, at = np.array(curve.elbo), np.arange(1, len(curve.elbo) + 1)
    axes = figure.add_axes((0.13, 0.22, 0.73, 0.65))
    axes.plot(at, elbo, color=BLUE, lw=0.6, alpha=0.4)
    smooth = uniform_filter1d(elbo, max(1, min(steps // 12, len(elbo))))
    axes.plot(at, smooth, color=BLUE, marker="." * (len(at) == 1))
    axes.set_title(f"{'Tempered ELBO' if tempered else 'ELBO'} per voxel", color=BLUE)
    axes.set(xlim=(0, max(steps, len(at))), xlabel="step")
    beside = axes.twinx()
    beside.plot(at, curve.sigma, color=ORANGE, ls="--")
    beside.set_title("mean sigma", loc="right", color=ORANGE)
    beside.set_ylim(0, 1.1 * max(curve.sigma))
    beside.spines["right"].set_visible(True)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    for each in (axes, beside):
        each.yaxis.set_major_locator(MaxNLocator(4))
