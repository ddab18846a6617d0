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
from qtpy.QtCore import Qt

from napari_pbnn.viewer.panels.parts import tooltip

Draw = Callable[[Figure], object]


class Plot(FigureCanvasQTAgg):
    """Shows what a function draws, or a sentence in its place.

    Attributes
    ----------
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
        self._draw: Draw = lambda _: None
        self._at: float | None = None
        self._line: Line2D | None = None
        self.said = ""
        self.setMinimumHeight(height)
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
        self._draw, self.said = draw, ""
        self.restyle()

    def say(self, text: str) -> None:
        if text != self.said:
            style: dict[str, Any] = {"ha": "center", "va": "center", "parse_math": False}
            self.plot(lambda figure: figure.text(0.5, 0.5, text, wrap=True, **style))
            self.said = text

    def mark(self, at: float) -> None:
        """Put the upright line here."""
        self._at = at
        if self._line is not None:
            self._line.set_xdata([at, at])
            self.draw_idle()

    def restyle(self) -> None:
        """Draw anew, in the theme that is now in force."""
        self.figure.clear()
        with mpl.rc_context(style := _style(self._viewer.theme)):
            self.figure.set_facecolor(style["figure.facecolor"])
            self._draw(self.figure)
            self._line = None
            if self._at is not None and self.figure.axes:
                self._line = self.axes.axvline(self._at, color=style["text.color"], linewidth=1.2)
        self.draw_idle()

    def draw(self) -> None:
        # Ticks are made as they are drawn, and take their style then.
        with mpl.rc_context(_style(self._viewer.theme)):
            super().draw()

    def sizeHint(self) -> Any:
        return self.minimumSize()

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
