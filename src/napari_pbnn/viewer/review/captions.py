"""The text over a review's scans: legends, the banner, and why there is no picture."""

from qtpy.QtCore import QRectF
from qtpy.QtGui import QColor, QPainter

from napari_pbnn.plotting import palette
from napari_pbnn.uncertainty.error_risk import RATER_MM
from napari_pbnn.viewer.canvas_overlay import View
from napari_pbnn.viewer.panes import writing
from napari_pbnn.viewer.panes.writing import CENTRE, GREY, write
from napari_pbnn.viewer.review import layouts
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.review.worklist import needs_roles
from napari_pbnn.viewer.state import State


def write_pane(
    painter: QPainter, view: View, state: ReviewState, display: State, *, first: bool, last: bool
) -> None:
    """Write in one pane. What holds for all is written in the `first` and the `last`."""
    maps, opened = display.maps, state.opened
    assert view.pane is not None and maps is not None and opened is not None
    pane, box = display.layout.panes[view.pane], writing.inner(view.rect)
    for name in set(pane.overlays) & set(layouts.FIGURE_MAPS) - maps.arrays.keys():
        painter.fillRect(view.rect, QColor("black"))
        write(painter, box, layouts.why_absent(name, opened), GREY, CENTRE)
        write(painter, box, pane.title(maps.case), bold=True)
        return
    writing.write_captions(painter, view, maps, pane, scale=first)
    if display.bare:
        return
    lines = dict(state.outlines.keys()) if first else {}
    if first and state.truth_on and "truth" in maps.arrays:
        lines[palette.TRUTH.name] = palette.TRUTH.colour
    for name in filter((display.shown & maps.arrays.keys()).__contains__, pane.overlays):
        overlay = maps.overlays[name]
        if name == layouts.RISK and last:
            title = f"{opened.risk_name} beyond {RATER_MM} mm"
            writing.colour_bar(painter, view.rect, overlay, title)
        elif name == "uncertainty":
            writing.colour_bar(painter, view.rect, overlay, name)
        elif name != layouts.CORRECTIONS or (first and state.corrections):
            lines.update({text: overlay.colours[n] for n, text in overlay.legend.items()})
    writing.write_legend(painter, view.rect, lines)


def banner(state: ReviewState, display: State) -> str:
    """What keeps the picture from being the final one."""
    if (opened := state.opened) is None:
        return ""
    flags = (
        "UPDATING" * state.changing,
        f"PROVISIONAL: {opened.figures.shown['samples']} samples" * opened.figures.provisional,
        "EARLIER RESULT" * opened.earlier,
        "REJECTED" * bool(state.record and state.record.rejected),
        "TREATED" * opened.treated,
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
    write(painter, box.adjusted(40, 0, -40, 0), text, GREY, CENTRE, size=11)
