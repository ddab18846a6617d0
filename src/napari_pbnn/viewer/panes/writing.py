"""The text over a pane: its title, orientation letters, position, window, scale and legends."""

from collections.abc import Mapping

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QFont, QFontMetrics, QLinearGradient, QPainter

from napari_pbnn.plotting.slice_names import describe_slice
from napari_pbnn.plotting.windowing import readable
from napari_pbnn.viewer.canvas_overlay import View, pen
from napari_pbnn.viewer.maps import Maps
from napari_pbnn.viewer.overlays import AMBER, Overlay, Pane, fading_in

_A = Qt.AlignmentFlag
_EDGES = (
    *(_A.AlignTop | _A.AlignHCenter, _A.AlignBottom | _A.AlignHCenter),
    *(_A.AlignLeft | _A.AlignVCenter, _A.AlignRight | _A.AlignVCenter),
)
_TOP_LEFT, _TOP_RIGHT = _A.AlignTop | _A.AlignLeft, _A.AlignTop | _A.AlignRight
CENTRE, GREY = _A.AlignCenter, "#b8bcc4"
_LINE = 15  # pixels
_NARROW = 280  # pixels: a narrower pane gets smaller writing, and less of it


def write(
    painter: QPainter,
    where: QPointF | QRectF,
    text: str,
    colour: str = "white",
    align: Qt.AlignmentFlag = _TOP_LEFT,
    *,
    size: int = 9,
    bold: bool = False,
) -> None:
    """Plain text with a shadow, so that it reads on bright tissue too."""
    box = where if isinstance(where, QRectF) else QRectF(where.x(), where.y(), 400, 40)
    font = QFont(painter.font())
    font.setPointSize(size)
    font.setBold(bold)
    painter.setFont(font)
    for shade, offset in (("black", 1), (colour, 0)):
        painter.setPen(QColor(shade))
        flags = int(align) | int(Qt.TextFlag.TextWordWrap)
        painter.drawText(box.translated(offset, offset), flags, text)


def inner(rect: QRectF) -> QRectF:
    """The part of a pane that holds its writing."""
    return rect.adjusted(6, 3, -6, -3)


def write_captions(painter: QPainter, view: View, maps: Maps, pane: Pane, *, scale: bool) -> None:
    """Write a pane's title, letters, slice and window, and perhaps the scale."""
    box = inner(view.rect)
    narrow = box.width() < _NARROW
    write(painter, box, pane.title(maps.case), size=9 if narrow else 11, bold=True)
    # In a tall pane the letters stay near the brain, clear of long captions and of the legends.
    spare = max((box.height() - 1.2 * box.width() - 2 * _LINE) / 2, _LINE * bool(pane.caption))
    for edge, letter in zip(_EDGES, view.letters, strict=True):
        lettered = box.adjusted(0, spare, 0, -spare)
        write(painter, lettered, letter, GREY, edge, size=12 - 2 * narrow, bold=True)
    if not pane.caption:  # Each sequence has slices and a window of its own.
        black, white = maps.window_of(pane.sequence)
        lines = describe_slice(maps.case, view.through, view.point, pane.sequence).split(", ")
        if narrow:
            lines[0] = lines[0].partition(" of ")[0]
        else:
            lines.append(f"W {readable(white - black)}  L {readable((white + black) / 2)}")
        write(painter, box.adjusted(0, _LINE + 3, 0, 0), "\n".join(lines), GREY, size=8)
    if scale:
        _scale_bar(painter, view, box)


def write_legend(painter: QPainter, rect: QRectF, colours: Mapping[str, str]) -> None:
    """List names in their colours, at the foot of a pane."""
    for up, (text, colour) in enumerate(reversed(list(colours.items())), 1):
        where = inner(rect).bottomLeft() - QPointF(0, up * (_LINE - 2))
        width = QFontMetrics(QFont(painter.font().family(), 8)).horizontalAdvance(text)
        painter.fillRect(
            QRectF(where.x() - 2, where.y(), width + 5, _LINE - 2), QColor(0, 0, 0, 170)
        )
        write(painter, where, text, QColor(colour).lighter(125).name(), size=8)


def write_banner(painter: QPainter, box: QRectF, text: str, *, rows: int) -> None:
    """Warn in the gap between two rows of panes, or else in the corner."""
    align = CENTRE if rows == 2 else _TOP_RIGHT
    write(painter, box.adjusted(6, 4, -6, -4), text, AMBER, align, bold=True)


def colour_bar(painter: QPainter, rect: QRectF, overlay: Overlay, title: str) -> None:
    """Draw a map's scale as it looks over mid-grey tissue."""
    bar = QRectF(inner(rect).right() - 100, inner(rect).bottom() - 21, 100, 7)
    shades, levels = QLinearGradient(bar.topLeft(), bar.topRight()), np.linspace(0, 1, 21)
    for level, colour in zip(levels, fading_in(overlay.colormap).map(levels), strict=True):
        shades.setColorAt(level, QColor.fromRgbF(*map(float, colour)))
    painter.fillRect(bar, QColor("#707070"))
    painter.fillRect(bar, shades)
    write(painter, bar.adjusted(-200, -_LINE, 0, 0), title, GREY, _TOP_RIGHT, size=8)
    for text, align in (("0", _TOP_LEFT), (f"{overlay.top:g}", _TOP_RIGHT)):
        write(painter, bar.adjusted(0, 8, 0, 20), text, GREY, align, size=7)


def _scale_bar(painter: QPainter, view: View, box: QRectF) -> None:
    """Draw the scale up the right edge, where a PACS has it."""
    zoom = abs(view.steps[0])
    length_mm = next((mm for mm in (50, 20, 10, 5, 2) if mm * zoom < box.height() / 5), 1)
    end = QPointF(box.right() - 2, box.top() + 3 * _LINE)
    painter.setPen(pen(GREY, 1))
    painter.drawLine(end, end + QPointF(0, length_mm * zoom))
    for down in (0, length_mm * zoom):
        painter.drawLine(end + QPointF(0, down), end + QPointF(-5, down))
    write(painter, box.adjusted(0, 2 * _LINE, 0, 0), f"{length_mm} mm", GREY, _TOP_RIGHT, size=7)
