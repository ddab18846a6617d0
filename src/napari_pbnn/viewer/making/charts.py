"""The dock's two charts: the layers' sensitivity, and the course of a fit."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from napari import Viewer
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtWidgets import QFrame, QScrollArea
from scipy.ndimage import uniform_filter1d

from napari_pbnn.plotting.palette import BLUE, ORANGE
from napari_pbnn.viewer.making.state import Curve
from napari_pbnn.viewer.widgets.parts import tooltip
from napari_pbnn.viewer.widgets.plot import Plot

if TYPE_CHECKING:
    from napari_pbnn.bayes.sensitivity import LayerSensitivity

_ROW_PIXELS, _LEAST_ROWS = 12, 8
_LONGEST_NAME = 34
_NESTING = re.compile(r"(1\.submodule\.)+")
_TIP = "Click a bar to choose its layer. Ctrl-click to choose several."


class Bars(Plot):
    """A bar for each layer, the most sensitive on top, on a logarithmic scale."""

    def __init__(self, viewer: Viewer, choose: Callable[..., object]) -> None:
        super().__init__(viewer, _TIP, _LEAST_ROWS * _ROW_PIXELS)
        self._choose = choose
        self._layers: Sequence[LayerSensitivity] = ()

    def show_layers(self, layers: Sequence["LayerSensitivity"], chosen: Collection[str]) -> None:
        self._take(layers)
        self.plot(partial(_draw_bars, layers=layers, chosen=chosen))

    def say(self, text: str) -> None:
        self._take(())
        super().say(text)

    def mousePressEvent(self, event: Any) -> None:
        if (row := self._row_at(event)) and event.button() == Qt.MouseButton.LeftButton:
            add = event.modifiers() & Qt.KeyboardModifier.ControlModifier
            self._choose(row.layer, add=bool(add))

    def mouseMoveEvent(self, event: Any) -> None:
        row = self._row_at(event)
        facts = f"{row.layer}\n{row.parameters:,} parameters\n" if row else ""
        self.setToolTip(tooltip(facts + _TIP))

    def _take(self, layers: Sequence["LayerSensitivity"]) -> None:
        self._layers = layers
        self.setMinimumHeight(_ROW_PIXELS * max(len(layers), _LEAST_ROWS))
        self.setCursor(Qt.CursorShape.PointingHandCursor if layers else Qt.CursorShape.ArrowCursor)

    def _row_at(self, event: QMouseEvent) -> "LayerSensitivity | None":
        rows = max(len(self._layers), _LEAST_ROWS)
        index = math.floor(rows * event.position().y() / self.height())
        return self._layers[index] if 0 <= index < len(self._layers) else None


class Ranks(QScrollArea):
    """The bars, which keep their height and scroll where a network has many layers."""

    def __init__(self, viewer: Viewer, choose: Callable[..., object]) -> None:
        super().__init__()
        self.bars = Bars(viewer, choose)
        self.setWidget(self.bars)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setMinimumHeight(_LEAST_ROWS * _ROW_PIXELS)

    def sizeHint(self) -> QSize:
        return self.minimumSize()

    def reveal(self, rank: int) -> None:
        """Scroll to a bar, counted from 0."""
        self.ensureVisible(0, round((rank + 0.5) * _ROW_PIXELS), 0, _ROW_PIXELS // 2)


def _draw_bars(
    figure: Figure, layers: Sequence["LayerSensitivity"], chosen: Collection[str]
) -> None:
    names = _short_names([row.layer for row in layers])
    values = np.array([row.sensitivity for row in layers])
    # A layer that moves nothing has no logarithm, and gets no bar.
    decades = np.log10(values, where=values > 0, out=np.full(len(values), np.nan))
    lengths = np.nan_to_num(decades - np.nanmin([*decades, np.inf]) + 0.2)
    left = 0.09 + 0.0145 * max(map(len, names))
    # The axes fill the figure's height, so that a click's height tells its row.
    axes = figure.add_axes((left, 0, 0.85 - left, 1))
    colours = [ORANGE if row.layer in chosen else BLUE for row in layers]
    axes.barh(range(len(layers)), lengths, height=0.72, color=colours)
    axes.set(xlim=(0, max(lengths.max(), 0.2)), ylim=(max(len(layers), _LEAST_ROWS) - 0.5, -0.5))
    axes.set_axis_off()
    across = axes.get_yaxis_transform()
    for index, (row, name, length) in enumerate(zip(layers, names, lengths, strict=True)):
        weight = "bold" if row.layer in chosen else "normal"
        write = partial(axes.text, y=index, va="center", parse_math=False)
        write(x=(0.05 - left) / (0.85 - left), s=str(index + 1), ha="right", transform=across)
        write(x=(0.07 - left) / (0.85 - left), s=name, transform=across)
        write(x=length, s=f" {row.sensitivity:.2g}", weight=weight)


def _short_names(names: Sequence[str]) -> list[str]:
    """MONAI's UNet nests a "1.submodule" in each level, so these are counted and not spelt out."""
    short = []
    for name in names:
        if len(name) > _LONGEST_NAME:
            name = _NESTING.sub(lambda run: f"sub{run[0].count('submodule')}.", name)
        if len(name) > _LONGEST_NAME:
            name = f"{name[: _LONGEST_NAME // 2]}…{name[1 - _LONGEST_NAME // 2 :]}"
        short.append(name)
    return short


def draw_curve(figure: Figure, curve: Curve, steps: int, tempered: bool) -> None:
    """The ELBO of each step's batch, its running mean, and the posterior's mean sigma."""
    elbo, at = np.array(curve.elbo), np.arange(1, len(curve.elbo) + 1)
    axes = figure.add_axes((0.13, 0.2, 0.73, 0.66))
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
