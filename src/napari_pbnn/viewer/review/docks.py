"""The window's docks: ours put in place, and napari's own put away."""

from collections.abc import Mapping, Sequence
from typing import Any

from napari import Viewer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDockWidget, QTabWidget, QWidget

from napari_pbnn.runs import notices
from napari_pbnn.viewer.review.panels.controls import leave_keys_alone
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.widgets.parts import CHOSEN, Column, Text, scroller, tooltip

_WIDTH, _TABS_HEIGHT, _WIDE_SCREEN = 364, 342, 1700  # pixels
_UNLIMITED = 16_777_215  # Qt's own largest size


class Docks:
    """Shows either the worklist or napari's own panels, beside the reading dock."""

    def __init__(self, viewer: Viewer, worklist: QWidget, reading: QWidget) -> None:
        self._worklist = _dock(viewer, worklist, "Worklist", "left")
        ours = (self._worklist, _dock(viewer, reading, "Review", "right"))
        window: Any = reading.window()
        self.window = window
        central = window.centralWidget().findChildren(QWidget)
        self._napari_panels = [
            window.menuBar(),
            *(widget for widget in central if type(widget).__name__ == "QtDims"),
            *(
                dock
                for dock in window.findChildren(QDockWidget)
                if dock not in ours and dock.isVisibleTo(window)
            ),
        ]
        self.panels_shown, self._stood_aside = True, False
        self.toggle_panels()

    def make_room(self, wanted: bool) -> None:
        """On a small screen, the worklist stands aside for a layout of many panes."""
        if wanted and self.window.width() < _WIDE_SCREEN and not self._worklist.isHidden():
            self._worklist.hide()
            self._stood_aside = True
        elif not wanted and self._stood_aside:
            self._worklist.show()
            self._stood_aside = False

    def toggle_worklist(self) -> None:
        self._stood_aside = False
        self._worklist.setVisible(self._worklist.isHidden())

    def toggle_panels(self) -> None:
        """Show or hide napari's panels, which take the worklist's place."""
        self.panels_shown = shown = not self.panels_shown
        self._stood_aside = False
        self._worklist.setVisible(not shown)
        for widget in self._napari_panels:
            widget.setVisible(shown)
        docks = [each for each in self._napari_panels if isinstance(each, QDockWidget)]
        self.window.resizeDocks(docks, [100] * len(docks), Qt.Orientation.Vertical)
        # Not hidden, which napari would remember for the user's other windows.
        self.window.statusBar().setMaximumHeight(_UNLIMITED * shown)


def _dock(viewer: Viewer, widget: QWidget, name: str, area: str) -> Any:
    dock = viewer.window.add_dock_widget(widget, name=name, area=area, add_vertical_stretch=False)
    dock.setFeatures(QDockWidget.DockWidgetFeature.NoDockWidgetFeatures)
    dock.blockSignals(True)  # napari would put its title bar back whenever the dock is shown.
    dock.setTitleBarWidget(QWidget())
    return dock


class ReadingDock(Column):
    """The case, then one of `tabs`, then the `fixed` panels. Only the first changes height."""

    def __init__(
        self,
        state: ReviewState,
        case: QWidget,
        tabs: Mapping[str, tuple[str, QWidget]],
        fixed: Sequence[QWidget],
    ) -> None:
        super().__init__()
        self.error, self.notice = Text("small error"), Text("small good")
        self.scroller, self.tabs = scroller(page(case)), QTabWidget()
        self.tabs.setFixedHeight(_TABS_HEIGHT)
        self.tabs.setStyleSheet(
            f"QTabBar::tab {{ padding: 3px 9px; }} QTabBar::tab:selected {{ {CHOSEN} }}"
        )
        for label, (tip, content) in tabs.items():
            self.tabs.setTabToolTip(self.tabs.addTab(scroller(content), label), tooltip(tip))
        self.add(self.scroller, self.error, self.notice, self.tabs, tall=self.scroller)
        self.add(*fixed, Text("small", notices.INTENDED_USE))
        self.column.setContentsMargins(0, 4, 4, 2)
        self.setFixedWidth(_WIDTH)
        leave_keys_alone(self)
        state.watch(lambda: self.error.say(state.error), "error")
        state.watch(lambda: self.notice.say(state.notice), "notice")

    def reveal(self, widget: QWidget) -> None:
        """Turn to the tab that holds a widget."""
        for index in range(self.tabs.count()):
            if (tab := self.tabs.widget(index)) and tab.isAncestorOf(widget):
                self.tabs.setCurrentIndex(index)


def page(*widgets: QWidget, tall: QWidget | None = None) -> Column:
    """Widgets from the top down, with the spare room in `tall` or else below them."""
    made = Column(spacing=4)
    made.column.setContentsMargins(0, 3, 0, 0)
    made.add(*widgets, tall=tall)
    if tall is None:
        made.column.addStretch(1)
    return made
