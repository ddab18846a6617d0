"""The main dock, which makes the state, the controller and the views, and joins them."""

from contextlib import ExitStack
from typing import Any

from napari import Viewer
from qtpy.QtCore import QEvent, QSize
from qtpy.QtWidgets import QMainWindow, QWidget

from napari_pbnn.runs import notices
from napari_pbnn.viewer.canvas import Canvas
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.dialogs import Dialogs
from napari_pbnn.viewer.external_cases import ExternalCases
from napari_pbnn.viewer.layers import Layers
from napari_pbnn.viewer.panels.case import CasePanel, SavePanel
from napari_pbnn.viewer.panels.display import CursorValues, DisplayPanel
from napari_pbnn.viewer.panels.result import ReadoutPanel, ThresholdPanel
from napari_pbnn.viewer.panels.run import AdvancedPanel, RunPanel
from napari_pbnn.viewer.panes.bar import ViewBar
from napari_pbnn.viewer.state import State
from napari_pbnn.viewer.widgets.parts import Column, Text, clean_up_with, column, fold, scroller

NAME = "Tumour and uncertainty"
_WIDTH = 350


class Dock(QWidget):
    """It reads from top to bottom: the case, the run, the result, its read-outs, the overlays."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        viewer = napari_viewer
        self.state = state = State()
        self.controller = controller = Controller(state)
        self.layers = Layers(viewer, controller)
        self.canvas = Canvas(viewer, controller)
        self.drops = ExternalCases(viewer, controller, self)
        self.dialogs = controller.questions = Dialogs(viewer, controller, self.layers, self)

        self.error = Text("error")
        self.case = CasePanel(controller, self.dialogs)
        self.run = RunPanel(controller)
        self.thresholds = ThresholdPanel(controller)
        self.readouts = ReadoutPanel(state)
        self.display = DisplayPanel(controller)
        self.views = ViewBar(viewer, state, self.layers, self.canvas)
        self.saving = SavePanel(controller, self.dialogs, self.canvas.go_to_tumour)
        self.advanced = AdvancedPanel(controller, self.dialogs)
        self.values = CursorValues(state)
        self.notice = Text("small", notices.INTENDED_USE)
        self.folds = (
            fold("What the figures promise", "And what was approximated.", self.readouts.promises),
            fold("Advanced", "Model, method, seed, device and exact sampling.", self.advanced),
        )
        self._lay_out()

        def follow_cursor(event: Any) -> None:
            self.values.move_to(event.value)

        state.watch(lambda: self.error.say(state.error), "error")
        state.watch(self._show_sections, "maps")
        moved = viewer.cursor.events.position
        moved.connect(follow_cursor)
        cleanup = self._cleanup = ExitStack()  # Last in, first out.
        cleanup.callback(moved.disconnect, follow_cursor)
        for part in (self.drops, self.views, self.canvas, self.layers):
            cleanup.callback(part.detach)
        for step in (self.dialogs.listing.cancel, controller.close, state.forget_watchers):
            cleanup.callback(step)
        clean_up_with(self, cleanup)

    @property
    def busy(self) -> bool:
        """Whether anything that was set going has yet to reach the screen."""
        parts = (self.controller, self.layers, self.drops, self.views, self.dialogs.listing)
        return any(part.busy for part in parts)

    def sizeHint(self) -> QSize:
        return QSize(_WIDTH, 2000)

    def event(self, event: QEvent | None) -> bool:
        kind = event.type() if event else None
        if kind == QEvent.Type.Show:
            self.drops.watch_window()
            if isinstance(window := self.window(), QMainWindow):
                self.canvas.cover(window, self.layers)
                self.views.cover(window)
        elif kind == QEvent.Type.ParentChange and self.parent() is None:
            # napari removes a dock by letting go of it, and does not delete it.
            self.controller.close()
            self._cleanup.close()
            self.deleteLater()
        return super().event(event)

    def _lay_out(self) -> None:
        page = Column(spacing=5)
        page.column.setContentsMargins(0, 0, 2, 0)
        self._of_a_case = (
            self.thresholds,
            self.readouts,
            self.views,
            self.display,
            self.saving,
            self.folds[0],
        )
        page.add(self.case, self.run, *self._of_a_case, self.folds[1])
        page.column.addStretch()
        self.scroller = scroller(page)
        layout = column(self)
        layout.setContentsMargins(4, 2, 4, 0)
        for widget in (self.error, self.scroller, self.values, self.notice):
            layout.addWidget(widget, int(widget is self.scroller))
        self.setMinimumWidth(_WIDTH)

    def _show_sections(self) -> None:
        for section in self._of_a_case:
            section.setVisible(self.state.case is not None)
