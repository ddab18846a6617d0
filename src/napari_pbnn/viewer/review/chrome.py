"""The window's furniture: our docks in place, and napari's own put away."""

from typing import Any

from napari import Viewer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDockWidget, QWidget

_WIDE = 1700  # pixels
_UNLIMITED = 16_777_215  # Qt's own largest size


class Chrome:
    def __init__(self, viewer: Viewer, worklist: QWidget, reading: QWidget) -> None:
        self._worklist = _dock(viewer, worklist, "Worklist", "left")
        ours = (self._worklist, _dock(viewer, reading, "Review", "right"))
        window: Any = reading.window()
        self.window = window
        central = window.centralWidget().findChildren(QWidget)
        self._napari_s = [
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
        if wanted and self.window.width() < _WIDE and not self._worklist.isHidden():
            self._worklist.hide()
            self._stood_aside = True
        elif not wanted and self._stood_aside:
            self._worklist.show()
            self._stood_aside = False

    def toggle_worklist(self) -> None:
        self._stood_aside = False
        self._worklist.setVisible(self._worklist.isHidden())

    def toggle_panels(self) -> None:
        """napari's take the worklist's place."""
        self.panels_shown = shown = not self.panels_shown
        self._stood_aside = False
        self._worklist.setVisible(not shown)
        for widget in self._napari_s:
            widget.setVisible(shown)
        docks = [each for each in self._napari_s if isinstance(each, QDockWidget)]
        self.window.resizeDocks(docks, [100] * len(docks), Qt.Orientation.Vertical)
        # Not hidden, which napari would remember for the user's other windows.
        self.window.statusBar().setMaximumHeight(_UNLIMITED * shown)


def _dock(viewer: Viewer, widget: QWidget, name: str, area: str) -> Any:
    dock = viewer.window.add_dock_widget(widget, name=name, area=area, add_vertical_stretch=False)
    dock.setFeatures(QDockWidget.DockWidgetFeature.NoDockWidgetFeatures)
    dock.blockSignals(True)  # napari would put its title bar back whenever the dock is shown.
    dock.setTitleBarWidget(QWidget())
    return dock
