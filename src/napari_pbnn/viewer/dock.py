"""The main dock, which makes the state, the controller and the views, and joins them."""

import logging
from contextlib import ExitStack, suppress
from typing import Any

from napari import Viewer
from napari.utils.notifications import show_error
from qtpy.QtCore import QEvent, QObject, QSize
from qtpy.QtWidgets import QMainWindow, QSizePolicy, QTabWidget, QToolButton, QWidget

from napari_pbnn.runs import notices
from napari_pbnn.viewer.canvas import Canvas
from napari_pbnn.viewer.canvas_overlay import CanvasOverlay
from napari_pbnn.viewer.compat import hold_frame
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.correcting import Correcting
from napari_pbnn.viewer.dialogs import Dialogs
from napari_pbnn.viewer.drawing import Drawing
from napari_pbnn.viewer.external_cases import ExternalCases
from napari_pbnn.viewer.follow_up.mounting import for_dock
from napari_pbnn.viewer.jobs import soon
from napari_pbnn.viewer.layers import Layers
from napari_pbnn.viewer.measures import MeasuresTable
from napari_pbnn.viewer.panels.case import CasePanel, SavePanel
from napari_pbnn.viewer.panels.correct import CorrectPanel
from napari_pbnn.viewer.panels.display import CursorValues, DisplayPanel
from napari_pbnn.viewer.panels.result import ReadoutPanel, ThresholdPanel
from napari_pbnn.viewer.panels.run import AdvancedPanel, RunPanel
from napari_pbnn.viewer.panes.bar import ViewBar
from napari_pbnn.viewer.state import State
from napari_pbnn.viewer.widgets.parts import Column, Text, clean_up_with, column, scroller

NAME = "Tumour and uncertainty"
_LOST = "Your unsaved corrections are lost: their draft could not be written."
_WIDTH = 350
_LAYOUT_MS = 20  # For the dock to lay its new figures out, and draw them.
_TABS_HEIGHTS = (80, 330, 200, 200)  # The least for each tab, in pixels.


class Dock(QWidget):
    """It reads from top to bottom: the case, the run, the result, correcting it, and saving it."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        viewer = self._viewer = napari_viewer
        self.state = state = State()
        self.controller = controller = Controller(state)
        self.strokes: CanvasOverlay | None = None
        self._frame = soon(lambda: self.strokes.canvas.update() if self.strokes else None, self)
        # These come before every view that may ask for a frame.
        state.watch(lambda: self._put_off_frame(1) if state.sampling else None, "revision")
        state.watch(lambda: self._put_off_frame(_LAYOUT_MS) if state.readouts else None, "readouts")
        state.watch(lambda: self._put_off_frame(_LAYOUT_MS), "corrections")
        self.layers = Layers(viewer, controller)
        self.canvas = Canvas(viewer, controller)
        self.drops = ExternalCases(viewer, controller, self)
        self.dialogs = controller.questions = Dialogs(viewer, controller, self.layers, self)

        self.error = Text("error")
        self.case = CasePanel(controller, self.dialogs)
        self.run = RunPanel(controller)
        self.thresholds = ThresholdPanel(controller, self.canvas.go_to_tumour)
        self.readouts = ReadoutPanel(state)
        self.correcting = Correcting(controller)
        self.correct = CorrectPanel(state, self.correcting, self.canvas)
        self.measures, self.follow_up = MeasuresTable(), for_dock(controller)
        self.display = DisplayPanel(controller)
        self.views = ViewBar(viewer, state, self.layers, self.canvas)
        self.saving = SavePanel(controller, self.dialogs, self.follow_up)
        self.advanced = AdvancedPanel(controller, self.dialogs)
        self.values = CursorValues(state)
        self.notice = Text("small", notices.INTENDED_USE)
        self._lay_out()

        def follow_cursor(event: Any) -> None:
            self.values.move_to(event.value)

        state.watch(lambda: self.error.say(state.error), "error")
        state.watch(self._show_sections, "maps")
        state.watch(self._measure, "maps", "result", "sampling", "redrawing")
        self.tabs.currentChanged.connect(self._measure)
        self.follow_up.changed.connect(self._measure)
        self.measures.went_to.connect(self.canvas.go_to)
        moved = viewer.cursor.events.position
        moved.connect(follow_cursor)
        cleanup = self._cleanup = ExitStack()  # Last in, first out.
        cleanup.callback(moved.disconnect, follow_cursor)
        for part in (self.drops, self.views, self.canvas, self.layers):
            cleanup.callback(part.detach)
        jobs = (self.dialogs.listing.cancel, self.correcting.finding.cancel, self.measures.stop)
        for step in (*jobs, self._uncover, controller.close, state.forget_watchers):
            cleanup.callback(step)
        cleanup.callback(self.follow_up.forget)
        clean_up_with(self, cleanup)

    @property
    def busy(self) -> bool:
        """Whether anything that was set going has yet to reach the screen."""
        parts = (self.controller, self.layers, self.canvas, self.drops, self.views)
        more = (self.dialogs.listing, self.correcting.finding, self.measures, self.follow_up)
        return self.frame_due or any(part.busy for part in (*parts, *more))

    @property
    def frame_due(self) -> bool:
        """Whether a frame has been put off for a moment."""
        return self._frame.isActive()

    def sizeHint(self) -> QSize:
        return QSize(_WIDTH, 2000)

    def event(self, event: QEvent | None) -> bool:
        kind = event.type() if event else None
        if kind == QEvent.Type.Show:
            self.drops.watch_window()
            if isinstance(window := self.window(), QMainWindow):
                self._cover(window)
        elif kind == QEvent.Type.ParentChange and self.parent() is None:
            # napari removes a dock by letting go of it, and does not delete it.
            if not self.correcting.may_close():
                show_error(_LOST)
            self.controller.close()
            self._cleanup.close()
            self.deleteLater()
        return super().event(event)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if not event or event.type() != QEvent.Type.Close or self.correcting.may_close():
            return False
        if not self._viewer.layers:  # `Viewer.close` has taken the window apart already.
            logging.getLogger(__name__).error(_LOST)
            return False
        event.ignore()  # The user can still save. Closing once more goes through.
        return True

    def _cover(self, window: QMainWindow) -> None:
        """Make the widgets that lie over the canvas, once the window is known."""
        self.canvas.cover(window, self.layers)
        if self.strokes is None:
            window.installEventFilter(self)
            drawing = Drawing(self.state, self.correcting, self)
            self.strokes = CanvasOverlay(
                self._viewer, window, self.canvas, self.layers, drawing.draw
            )
            self.views.cover(window)
            self.views.draw_over = drawing.draw
            assert self.views.overlay is not None
            drawing.follow(self.strokes, self.strokes.canvas)
            drawing.follow(self.views.overlay, self.views.overlay)

    def _put_off_frame(self, ms: int) -> None:
        """Let the mouse and keys in between a worker's news and its frame. Qt would draw first."""
        if self.strokes is not None and self.controller.revised_on_screen:
            hold_frame(self.strokes.canvas)
            self._frame.start(ms)

    def _uncover(self) -> None:
        if self.strokes is not None:
            with suppress(RuntimeError):  # It has gone with the window.
                self.strokes.canvas.unsetCursor()
                self.strokes.deleteLater()

    def _measure(self) -> None:
        """Measure only while the tab shows, since each click and threshold would start it again."""
        wanted = self.state.final and self.tabs.tabText(self.tabs.currentIndex()) == "Measures"
        self.measures.show_result(self.state.result if wanted else None)
        case = self.state.case
        self.measures.prior = None if case is None else self.follow_up.prior_of(case)
        self.measures.confirmed = case is not None and self.follow_up.is_confirmed(case)

    def _lay_out(self) -> None:
        self.tabs = QTabWidget()
        self.tabs.setStyleSheet("QTabBar::tab { padding: 2px 12px; font-size: 8pt; }")
        for title, tip, *parts in (
            ("View", "The planes and the overlays.", self.views, self.display),
            ("Measures", "Lesions, diameters, location and the report.", self.measures),
            ("Trust", "What the figures promise.", self.readouts.advice, self.readouts.promises),
            ("Advanced", "Model, method, seed and device.", self.advanced),
        ):
            tab = Column()
            tab.column.setContentsMargins(0, 3, 0, 0)
            tab.add(*parts)
            tab.column.addStretch()
            self.tabs.setTabToolTip(self.tabs.addTab(scroller(tab), title), tip)
        for arrow in self.tabs.findChildren(QToolButton):
            arrow.setToolTip(arrow.toolTip() or "Show the other tabs.")
        self.tabs.setMinimumHeight(_TABS_HEIGHTS[0])
        self.tabs.currentChanged.connect(self._make_room)
        self.tabs.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)
        page = Column(spacing=4)
        page.column.setContentsMargins(0, 0, 2, 0)
        self._of_a_case = (self.thresholds, self.readouts, self.correct, self.tabs, self.saving)
        page.add(self.case, self.run, *self._of_a_case, tall=self.tabs)
        page.column.addStretch()
        self.scroller = scroller(page)
        self._revealing = soon(lambda: self.scroller.ensureWidgetVisible(self.saving), self, 50)
        layout = column(self)
        layout.setContentsMargins(4, 2, 4, 0)
        for widget in (self.error, self.scroller, self.values, self.notice):
            layout.addWidget(widget, int(widget is self.scroller))
        self.setMinimumWidth(_WIDTH)

    def _make_room(self, tab: int) -> None:
        """The longer tabs may make the dock scroll, and are then brought into view."""
        self.tabs.setMinimumHeight(_TABS_HEIGHTS[tab])
        self._revealing.start()

    def _show_sections(self) -> None:
        for section in self._of_a_case:
            section.setVisible(self.state.case is not None)
