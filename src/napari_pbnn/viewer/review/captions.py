"""The text over the scans: captions, orientation letters, legends and scales."""

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QFont, QLinearGradient, QPainter

from napari_pbnn.plotting import palette
from napari_pbnn.plotting.planes import PLANES
from napari_pbnn.viewer.camera import Camera
from napari_pbnn.viewer.canvas_overlay import View, pen
from napari_pbnn.viewer.overlays import AMBER, Overlay, fading_in
from napari_pbnn.viewer.review import layouts
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.review.worklist import needs_roles
from napari_pbnn.viewer.state import State

_A = Qt.AlignmentFlag
_EDGES = {
    "top": _A.AlignTop | _A.AlignHCenter,
    "bottom": _A.AlignBottom | _A.AlignHCenter,
    "left": _A.AlignLeft | _A.AlignVCenter,
    "right": _A.AlignRight | _A.AlignVCenter,
}
_TOP_LEFT, _TOP_RIGHT = _A.AlignTop | _A.AlignLeft, _A.AlignTop | _A.AlignRight
_GREY = "#b8bcc4"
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


class Captions:
    def __init__(self, state: ReviewState, display: State, camera: Camera) -> None:
        self._state, self._display, self._camera = state, display, camera

    def draw(self, painter: QPainter, view: View, *, first: bool, last: bool) -> None:
        """Write in one pane. What holds for all is written in the `first` and the `last`."""
        display, opened = self._display, self._state.opened
        if view.pane is None or display.maps is None or opened is None:
            return
        pane, box = display.layout.panes[view.pane], view.rect.adjusted(6, 3, -6, -3)
        narrow = box.width() < _NARROW
        absent = set(pane.overlays) & set(layouts.FIGURE_MAPS) - display.maps.arrays.keys()
        for name in absent:
            painter.fillRect(view.rect, QColor("black"))
            write(painter, box, layouts.why_absent(name, opened), _GREY, _A.AlignCenter)
        write(painter, box, pane.title(display.maps.case), size=9 if narrow else 11, bold=True)
        if absent:
            return
        # The letters keep clear of long captions and, in a tall pane, of the legends.
        spare = (box.height() - 1.2 * box.width() - 2 * _LINE) / 2
        spare = max(spare, _LINE) if display.layout.panes[-1].caption else 0
        for edge, letter in self._camera.letters().items():
            lettered = box.adjusted(0, spare, 0, -spare)
            write(painter, lettered, letter, _GREY, _EDGES[edge], size=12 - 2 * narrow, bold=True)
        if first:
            self._write_place(painter, view, box.adjusted(0, _LINE + 3, 0, 0), narrow)
            _scale_bar(painter, view, box)
        if not display.bare:
            # Panes with the same overlays share one legend and one scale.
            own = pane.overlays != display.layout.panes[0].overlays
            self._write_legend(painter, box, pane.overlays, masks=first, maps=last or own)

    def _write_place(self, painter: QPainter, view: View, box: QRectF, narrow: bool) -> None:
        maps = self._display.maps
        assert maps is not None and view.pane is not None
        black, white = maps.window_of(self._display.layout.panes[view.pane].sequence)
        index, count = view.point[view.through], maps.case.brain.shape[view.through]
        lines = [f"{PLANES[view.through]} {index} / {count - 1}"]  # As on napari's slider.
        if not narrow:
            lines.append(f"W {white - black:.4g}  L {(white + black) / 2:.4g}")
        write(painter, box, "\n".join(lines), _GREY, size=8)

    def _write_legend(
        self, painter: QPainter, box: QRectF, names: tuple[str, ...], *, masks: bool, maps: bool
    ) -> None:
        state, display = self._state, self._display
        assert display.maps is not None and state.opened is not None
        lines: dict[str, str] = {}
        if masks:
            lines = dict(state.outlines.keys())
            if state.truth_on and "truth" in display.maps.arrays:
                lines[palette.TRUTH.name] = palette.TRUTH.colour
        for name in filter((display.shown & display.maps.arrays.keys()).__contains__, names):
            overlay = display.maps.overlays[name]
            if overlay.colormap and maps:
                title = state.opened.risk_name + ", uncorrected" * bool(state.corrections)
                _colour_bar(painter, box, overlay, title if name == layouts.RISK else "uncertainty")
            elif name != layouts.CORRECTIONS or (masks and state.corrections):
                lines.update({text: overlay.colours[n] for n, text in overlay.legend.items()})
        for up, (text, colour) in enumerate(reversed(lines.items()), 1):
            write(painter, box.bottomLeft() - QPointF(0, up * (_LINE - 2)), text, colour, size=8)


def banner(state: ReviewState, display: State) -> str:
    """What keeps the picture from being the final one."""
    if (opened := state.opened) is None:
        return ""
    flags = (
        f"PROVISIONAL: {opened.figures.shown['samples']} samples" * opened.figures.provisional,
        "EARLIER RESULT" * opened.earlier,
        "REJECTED" * bool(state.record and state.record.rejected),
        "SYNTHETIC" * opened.result.case.synthetic,
        "OVERLAYS HIDDEN" * display.bare,
    )
    return " · ".join(filter(None, flags))


def why_blank(state: ReviewState) -> str:
    """Why there is no picture."""
    if (row := state.record) is None:
        return "Looking for finished results…" if state.listed else "No case is listed."
    if state.loading:
        return f"Opening {row.name}…"
    if needs_roles(row):
        return f"{row.name}\n\nIts series need confirming. F5 shows them."
    if cause := row.cause or state.queue_error:
        return f"{row.name}\n\n{cause}"
    if row.status == "waiting":
        return f"{row.name} is being sampled.\nIt opens as soon as there is a first result."
    return f"{row.name} could not be shown."


def draw_blank(painter: QPainter, box: QRectF, text: str) -> None:
    """Cover the last case's picture, so that it is never read under the next one's name."""
    painter.fillRect(box, QColor("black"))
    write(painter, box.adjusted(40, 0, -40, 0), text, _GREY, _A.AlignCenter, size=11)


def draw_banner(painter: QPainter, box: QRectF, text: str, *, rows: int) -> None:
    """Write in the gap between two rows of panes, or else in the corner."""
    align = _A.AlignCenter if rows == 2 else _TOP_RIGHT
    write(painter, box.adjusted(6, 4, -6, -4), text, AMBER, align, bold=True)


def _scale_bar(painter: QPainter, view: View, box: QRectF) -> None:
    """Draw the scale up the right edge, where a PACS has it."""
    zoom = abs(view.steps[0])
    length_mm = next((mm for mm in (50, 20, 10, 5, 2) if mm * zoom < box.height() / 5), 1)
    end = QPointF(box.right() - 2, box.top() + 3 * _LINE)
    painter.setPen(pen(_GREY, 1))
    painter.drawLine(end, end + QPointF(0, length_mm * zoom))
    for down in (0, length_mm * zoom):
        painter.drawLine(end + QPointF(0, down), end + QPointF(-5, down))
    write(painter, box.adjusted(0, 2 * _LINE, 0, 0), f"{length_mm} mm", _GREY, _TOP_RIGHT, size=7)


def _colour_bar(painter: QPainter, box: QRectF, overlay: Overlay, title: str) -> None:
    bar = QRectF(box.right() - 100, box.bottom() - 21, 100, 7)
    shades, levels = QLinearGradient(bar.topLeft(), bar.topRight()), np.linspace(0, 1, 21)
    for level, colour in zip(levels, fading_in(overlay.colormap).map(levels), strict=True):
        shades.setColorAt(level, QColor.fromRgbF(*map(float, colour)))
    painter.fillRect(bar, shades)
    write(painter, bar.adjusted(-200, -_LINE, 0, 0), title, _GREY, _TOP_RIGHT, size=8)
    for text, align in (("0", _TOP_LEFT), (f"{overlay.top:g}", _TOP_RIGHT)):
        write(painter, bar.adjusted(0, 8, 0, 20), text, _GREY, align, size=7)
