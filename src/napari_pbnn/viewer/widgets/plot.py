"""A small matplotlib plot in napari's colours, with a line that can be dragged."""

from collections.abc import Callable
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from napari import Viewer
from napari.utils.theme import get_theme
from qtpy.QtCore import QSize, Qt

from napari_pbnn.plotting.export import STYLING, Draw
from napari_pbnn.viewer.jobs import soon
from napari_pbnn.viewer.widgets.parts import tooltip

_LEAST_SIZE, _RETRY_MS = 100, 200


class Plot(FigureCanvasQTAgg):
    """Shows what a function draws, or a sentence in its place.

    Attributes
    ----------
    drawn
        That function.
    said
        That sentence, while it is shown.
    """

    def __init__(
        self,
        viewer: Viewer,
        tip: str,
        height: int = 150,
        dragged: Callable[[float], object] | None = None,
    ) -> None:
        super().__init__(Figure(dpi=96))
        self._viewer, self._dragged = viewer, dragged
        self.drawn: Draw = lambda _: None
        self._at: float | None = None
        self._line: Line2D | None = None
        self.said = ""
        self._height, self._stale = height, True
        self._retry = soon(self.draw_idle, self, _RETRY_MS)
        viewer.events.theme.connect(self.restyle)  # napari holds it weakly.
        self.setMinimumHeight(_LEAST_SIZE)
        self.setToolTip(tooltip(tip))
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        if dragged is not None:
            self.setCursor(Qt.CursorShape.SplitHCursor)
            self.mpl_connect("button_press_event", self._drag)
            self.mpl_connect("motion_notify_event", self._drag)

    @property
    def axes(self) -> Axes:
        return self.figure.axes[0]

    def plot(self, draw: Draw) -> None:
        self.drawn, self.said = draw, ""
        self.restyle()

    def say(self, text: str) -> None:
        if text != self.said:
            style: dict[str, Any] = {"ha": "center", "va": "center", "parse_math": False}

            def write(figure: Figure) -> None:
                figure.text(0.5, 0.5, text, wrap=True, **style)

            self.plot(write)
            self.said = text

    def mark(self, at: float) -> None:
        """Put the upright line here."""
        self._at = at
        if self._line is not None:
            self._line.set_xdata([at, at])
            self.draw_idle()

    def restyle(self) -> None:
        """Draw anew, in the theme that is now in force."""
        self._stale = True
        self._styled(self.draw_idle)

    def draw(self) -> None:
        self._styled(super().draw)  # Ticks are made as they are drawn, and take their style then.

    def sizeHint(self) -> QSize:
        return QSize(_LEAST_SIZE, self._height)

    def _styled(self, then: Callable[[], object]) -> None:
        if not STYLING.acquire(blocking=False):  # A worker is writing a figure.
            self._retry.start()
            return
        try:
            with mpl.rc_context(style := _style(self._viewer.theme)):
                if self._stale:
                    self._stale, self._line = False, None
                    self.figure.clear()
                    self.figure.set_facecolor(style["figure.facecolor"])
                    self.drawn(self.figure)
                    if self._at is not None and self.figure.axes:
                        self._line = self.axes.axvline(self._at, color=style["text.color"], lw=1.2)
                then()
        finally:
            STYLING.release()

    def wheelEvent(self, event: Any) -> None:
        event.ignore()  # It scrolls the tab.

    def _drag(self, event: Any) -> None:
        if self._dragged and self._line is not None and event.button == 1:
            self._dragged(float(self.axes.transData.inverted().transform((event.x, event.y))[0]))


def _style(theme: str) -> dict[Any, Any]:
    colours = get_theme(theme)
    ink, paper = (each.as_hex(format="long") for each in (colours.text, colours.background))
    inked = ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color")
    return {
        **dict.fromkeys(inked, ink),
        "figure.facecolor": paper,
        "axes.facecolor": paper,
        "axes.formatter.useoffset": False,
        "axes.labelpad": 2,
        "axes.linewidth": 0.6,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlelocation": "left",
        "axes.titlepad": 3,
        "axes.titlesize": 8,
        "axes.titleweight": "bold",
        "font.size": 7,
        "legend.borderaxespad": 0.2,
        "legend.edgecolor": "none",
        "legend.facecolor": paper,
        "legend.framealpha": 0.6,
        "legend.handlelength": 1.4,
        "legend.labelspacing": 0.15,
        "lines.linewidth": 1.3,
        "xtick.major.pad": 2,
        "xtick.major.size": 2,
        "ytick.major.pad": 2,
        "ytick.major.size": 2,
    }
