"""The follow-up window, which joins the state, the controller and the views."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import napari
from qtpy.QtCore import QObject
from qtpy.QtWidgets import QDockWidget, QOpenGLWidget, QWidget

from napari_pbnn.viewer.compat import patch_canvas
from napari_pbnn.viewer.follow_up.canvas import SideBySide
from napari_pbnn.viewer.follow_up.controller import FollowUpController
from napari_pbnn.viewer.follow_up.panel import FollowUpPanel
from napari_pbnn.viewer.follow_up.state import Study
from napari_pbnn.viewer.jobs import soon
from napari_pbnn.viewer.widgets.parts import clean_up_with


class FollowUpWindow(QObject):
    """A napari window of its own, so that the studies can be corrected in theirs meanwhile.

    Parameters
    ----------
    correct, closed
        Called with a study that the reader wants to correct, and once as the window goes.
    """

    def __init__(
        self,
        controller: FollowUpController,
        size: tuple[int, int],
        correct: Callable[[Study], object],
        closed: Callable[[], object],
    ) -> None:
        super().__init__()
        state = controller.state
        viewer = napari.Viewer(title="Follow-up", show=False, show_welcome_screen=False)
        self.viewer, self.canvas = viewer, SideBySide(viewer, state)
        self.panel = FollowUpPanel(viewer, controller, self.canvas, correct)
        dock = viewer.window.add_dock_widget(
            self.panel, name="Follow-up", add_vertical_stretch=False
        )
        dock.setFeatures(QDockWidget.DockWidgetFeature.NoDockWidgetFeatures)
        dock.blockSignals(True)  # napari would put its title bar back as the dock is shown.
        dock.setTitleBarWidget(QWidget())
        window: Any = self.panel.window()
        self.window = window
        self.setParent(self.window)
        patch_canvas(self.window.centralWidget().findChild(QOpenGLWidget))
        viewer.show()
        for other in self.window.findChildren(QDockWidget):
            other.setVisible(other is dock)
        self.window.showNormal()
        viewer.window.resize(*size)

        state.watch(self.canvas.refresh, "comparison", "scene", "outlines_on", "changes_on")
        state.watch(self.panel.refresh, "studies", "comparison", "scene", "error")
        cleanup = self._cleanup = ExitStack()  # Last in, first out.
        cleanup.callback(closed)
        cleanup.callback(self.panel.work.runner.cancel)
        cleanup.callback(state.unwatch, self.canvas.refresh)
        cleanup.callback(state.unwatch, self.panel.refresh)
        cleanup.callback(self.canvas.detach)
        cleanup.callback(viewer.layers.events.removing.disconnect, self._on_removing)
        viewer.layers.events.removing.connect(self._on_removing)
        clean_up_with(self.window, cleanup)

    def bring_forward(self) -> None:
        self.window.raise_()
        self.window.activateWindow()

    def close(self) -> None:
        self._cleanup.close()
        self.viewer.close()

    def _on_removing(self, event: Any) -> None:
        """Without one of its layers, the others would slip into the wrong study's pane."""
        if event.index < 3 * len(self.canvas.scans):
            self._cleanup.close()
            soon(lambda: self.viewer.close() if self.window.isVisible() else None, self).start()
