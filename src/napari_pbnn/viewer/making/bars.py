"""The layers' sensitivity as bars. Qt paints them, since matplotlib takes a second for eighty."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from qtpy.QtCore import QRectF, QSize, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter
from qtpy.QtWidgets import QFrame, QScrollArea, QWidget

from napari_pbnn.plotting.palette import BLUE, ORANGE
from napari_pbnn.viewer.widgets.parts import tooltip

if TYPE_CHECKING:
    from napari_pbnn.bayes.sensitivity import LayerSensitivity

_ROW_PIXELS, _LEAST_ROWS, _GAP_PIXELS = 12, 8, 5
_LONGEST_NAME = 34
_NESTING = re.compile(r"(1\.submodule\.)+")
_TIP = "Click a bar to choose its layer. Ctrl-click to choose several."


class Row(NamedTuple):
    """What is painted for a layer: its bar, and its rank, name and value, each in its place."""

    bar: QRectF
    texts: tuple[tuple[QRectF, str], ...]
    chosen: bool


class Bars(QWidget):
    """A bar for each layer, the most sensitive on top, on a logarithmic scale.

    Attributes
    ----------
    said
        The sentence that is shown in their place, if any.
    """

    def __init__(self, choose: Callable[..., object]) -> None:
        super().__init__()
        self._choose, self.said = choose, ""
        self._layers: Sequence[LayerSensitivity] = ()
        self._chosen: Collection[str] = ()
        self.setStyleSheet("Bars { font-size: 9px; }")
        self.setMouseTracking(True)
        self.setToolTip(tooltip(_TIP))

    def show_layers(self, layers: Sequence["LayerSensitivity"], chosen: Collection[str]) -> None:
        self._layers, self._chosen, self.said = layers, chosen, ""
        self.setMinimumHeight(_ROW_PIXELS * max(len(layers), _LEAST_ROWS))
        self.setCursor(Qt.CursorShape.PointingHandCursor if layers else Qt.CursorShape.ArrowCursor)
        self.update()

    def say(self, text: str) -> None:
        self.show_layers((), ())
        self.said = text

    def rows(self) -> Iterator[Row]:
        if not (layers := self._layers):
            return
        width, height = self.fontMetrics().horizontalAdvance, self._row_height
        names = _short_names([row.layer for row in layers])
        values = [f"{row.sensitivity:.2g}" for row in layers]
        ranks_end = _GAP_PIXELS + width(str(len(layers)))
        start = ranks_end + 2 * _GAP_PIXELS + max(map(width, names))
        room = max(self.width() - start - 2 * _GAP_PIXELS - max(map(width, values)), 0)
        for index, length in enumerate(room * _lengths([row.sensitivity for row in layers])):
            top, rank = index * height, str(index + 1)
            lefts = (ranks_end - width(rank), ranks_end + _GAP_PIXELS, start + length + _GAP_PIXELS)
            texts = zip(lefts, (rank, names[index], values[index]), strict=True)
            yield Row(
                QRectF(start, top + 0.14 * height, length, 0.72 * height),
                tuple((QRectF(left, top, width(text), height), text) for left, text in texts),
                layers[index].layer in self._chosen,
            )

    def paintEvent(self, event: Any) -> None:
        centred = Qt.AlignmentFlag.AlignCenter
        with QPainter(self) as painter:
            painter.drawText(self.rect(), centred | Qt.TextFlag.TextWordWrap, self.said)
            for row in self.rows():
                painter.fillRect(row.bar, QColor(ORANGE if row.chosen else BLUE))
                for box, text in row.texts:
                    painter.drawText(box, centred | Qt.TextFlag.TextDontClip, text)

    def mousePressEvent(self, event: Any) -> None:
        if (row := self._layer_at(event)) and event.button() == Qt.MouseButton.LeftButton:
            add = event.modifiers() & Qt.KeyboardModifier.ControlModifier
            self._choose(row.layer, add=bool(add))

    def mouseMoveEvent(self, event: Any) -> None:
        row = self._layer_at(event)
        facts = f"{row.layer}\n{row.parameters:,} parameters\n" if row else ""
        self.setToolTip(tooltip(facts + _TIP))

    @property
    def _row_height(self) -> float:
        return self.height() / max(len(self._layers), _LEAST_ROWS)

    def _layer_at(self, event: QMouseEvent) -> "LayerSensitivity | None":
        index = int(event.position().y() // self._row_height)
        return self._layers[index] if 0 <= index < len(self._layers) else None


class Ranks(QScrollArea):
    """The bars, which keep their height and scroll where a network has many layers."""

    def __init__(self, choose: Callable[..., object]) -> None:
        super().__init__()
        self.bars = Bars(choose)
        self.setWidget(self.bars)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setMinimumHeight(_LEAST_ROWS * _ROW_PIXELS)

    def sizeHint(self) -> QSize:
        return self.minimumSize()

    def reveal(self, rank: int) -> None:
        """Scroll to a bar, counted from 0."""
        self.ensureVisible(0, round((rank + 0.5) * _ROW_PIXELS), 0, _ROW_PIXELS // 2)


def _lengths(values: Sequence[float]) -> np.ndarray:
    """From 0 to 1. A layer that moves nothing has no logarithm, and gets no bar."""
    decades = np.log10(values, where=np.greater(values, 0), out=np.full(len(values), np.nan))
    lengths = np.nan_to_num(decades - np.nanmin([*decades, np.inf]) + 0.2)
    return lengths / max(lengths.max(), 0.2)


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
