"""The review window: it makes the sitting, the layers and the panels, and joins them."""

from contextlib import ExitStack
from typing import Any

import napari
from qtpy.QtCore import QEvent, QObject, QRectF
from qtpy.QtGui import QPainter

from napari_pbnn.review.session import Review
from napari_pbnn.viewer.camera import Camera
from napari_pbnn.viewer.canvas_overlay import CanvasOverlay, View
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.layers import Layers
from napari_pbnn.viewer.old_grids import release_old_grids
from napari_pbnn.viewer.own_context import keep_to_own_context
from napari_pbnn.viewer.review import lettering
from napari_pbnn.viewer.review.bindings import bindings
from napari_pbnn.viewer.review.chrome import Chrome
from napari_pbnn.viewer.review.confirming import confirm_roles, needs_roles
from napari_pbnn.viewer.review.controller import ReviewController
from napari_pbnn.viewer.review.editing import Editing
from napari_pbnn.viewer.review.keys import Keyboard
from napari_pbnn.viewer.review.layouts import FIGURE
from napari_pbnn.viewer.review.marks import Marks
from napari_pbnn.viewer.review.navigation import Navigation
from napari_pbnn.viewer.review.panels.case import CasePanel
from napari_pbnn.viewer.review.panels.findings import FindingsPanel
from napari_pbnn.viewer.review.panels.help import show_keys
from napari_pbnn.viewer.review.panels.output import OutputPanel
from napari_pbnn.viewer.review.panels.reading import ReadingDock
from napari_pbnn.viewer.review.panels.strip import SliceStrip
from napari_pbnn.viewer.review.panels.toolbar import Toolbar
from napari_pbnn.viewer.review.panels.verdict import VerdictPanel
from napari_pbnn.viewer.review.panels.worklist import WorklistPanel
from napari_pbnn.viewer.review.pointer import Pointer
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.review.strokes import LOOK
from napari_pbnn.viewer.state import State
from napari_pbnn.viewer.widgets.ending import end_with


class ReviewWindow(QObject):
    """A napari window of its own, at `size` or else filling the screen.

    Being its own, it shows nothing of what the user had open, which might break the blinding.
    """

    def __init__(
        self, review: Review, *, device: str = "auto", size: tuple[int, int] | None = None
    ) -> None:
        super().__init__()
        title = f"Review of {review.folder.name}"
        self.viewer = viewer = napari.Viewer(title=title, show=False, show_welcome_screen=False)
        viewer.canvas.background_color_override = "black"
        self.sitting = sitting = ReviewState(review)
        self.state = state = State()
        controller = Controller(state)
        self.layers = Layers(viewer, controller, captioned=False)
        self.camera = Camera(viewer, controller)
        self.camera.margin = (44, 40)
        self.looking = Navigation(sitting, state, self.layers, self.camera)
        self.editing = Editing(sitting, controller)
        self.desk = ReviewController(sitting, self.looking, self.editing, device)

        self.worklist = WorklistPanel(sitting, self.desk)
        self.case = CasePanel(sitting, self.desk, self.bring_up_to_date)
        self.findings = FindingsPanel(sitting, self.looking, self.editing)
        self.verdict = VerdictPanel(sitting, self.desk, self.judge)
        self.output = OutputPanel(sitting, self.desk, self.show_help)
        self.reading = ReadingDock(sitting, (self.case, self.findings), (self.verdict, self.output))
        self.chrome = Chrome(viewer, self.worklist, self.reading)
        self.window = window = self.chrome.window
        self.setParent(window)

        self._marks = Marks(sitting, state)
        self._lettering = lettering.Lettering(sitting, state, self.camera)
        self.glass = CanvasOverlay(viewer, window, self.camera, self.layers, self._draw)
        release_old_grids(self.glass.canvas)
        keep_to_own_context(self.glass.canvas)
        self.pointer = Pointer(viewer, self.glass, sitting, self.looking, self.editing)
        self.toolbar = Toolbar(sitting, self.looking)
        self.strip = SliceStrip(sitting, self.looking)
        around_canvas = self.glass.canvas.parentWidget().layout()
        around_canvas.insertWidget(0, self.toolbar)
        around_canvas.insertWidget(2, self.strip)

        self.keys = bindings(self)
        self.keyboard = Keyboard(
            window,
            [key for keys in self.keys.values() for key in keys],
            perform=sitting.perform,
            touched=self.desk.notes.stopwatch.touch,
            exclusive=lambda: not self.chrome.panels_shown,
        )
        self._follow(controller)
        viewer.show()
        if size is None:
            window.showMaximized()
        else:
            window.showNormal()
            viewer.window.resize(*size)
        self.keyboard.watch(window.windowHandle(), window, self.glass.canvas)
        self.let_go()
        sitting.guarded(self.desk.resume)()

    @property
    def busy(self) -> bool:
        """Whether anything but the queue has yet to reach the screen or the disk."""
        return self.desk.busy or self.layers.busy or self.output.busy

    def judge(self, choice: str) -> None:
        self.glass.canvas.setFocus()
        self.desk.give_verdict(choice)

    def bring_up_to_date(self) -> None:
        if needs_roles(self.sitting.row):
            listing = self.desk.listing
            confirm_roles(self.sitting, listing.scanning, self.window, listing.rescan)
        else:
            self.desk.bring_up_to_date()

    def let_go(self) -> None:
        """Leave the text box if the reader is in one, and otherwise put everything down."""
        if self.window.focusWidget() is self.glass.canvas:
            self.sitting.update(drag=None, tool=LOOK, pointed=False, finding=None)
        self.glass.canvas.setFocus()

    def show_help(self) -> None:
        show_keys(self.keys, self.window)

    def close(self) -> None:
        self._ending.close()
        self.viewer.close()

    def eventFilter(self, watched: QObject | None, event: Any) -> bool:
        if event.type() == QEvent.Type.Close:
            self.desk.put_down()
        return False

    def _follow(self, controller: Controller) -> None:
        sitting, state, dims = self.sitting, self.state, self.viewer.dims
        drawn = ("key", "rows", "loading", "opened", "edits", "finding", "truth_on", "pointed")
        sitting.watch(self.glass.update, *drawn, "tool", "brush_mm", "drag", "rulers", "standstill")
        state.watch(self.glass.update, "maps", "layout", "shown", "bare")
        sitting.watch(lambda: self.chrome.make_room(sitting.layout == FIGURE), "layout")
        state.watch(self._restore_layers, "maps")
        for box in (self.verdict.comment, self.worklist.search):
            box.returnPressed.connect(self.glass.canvas.setFocus)

        def moved() -> None:
            self.strip.update()
            self.glass.update()
            self.toolbar.show_plane()

        events = (dims.events.point, dims.events.order)
        for event in events:
            event.connect(moved)
        self.window.installEventFilter(self)
        ending = self._ending = ExitStack()  # Last in, first out.
        ending.callback(sitting.update, opened=None)
        ending.callback(controller.close)
        for event in events:
            ending.callback(event.disconnect, moved)
        for step in (self.camera.detach, self.layers.detach, self.desk.end):
            ending.callback(step)
        ending.callback(state.forget_watchers)
        ending.callback(sitting.forget_watchers)
        end_with(self.window, ending)

    def _restore_layers(self) -> None:
        """Deleting every scan's layer closes the case, which a review has no use for."""
        if self.state.maps is None and self.sitting.opened is not None:
            self.desk.load()

    def _draw(self, painter: QPainter, views: list[View]) -> None:
        sitting, whole = self.sitting, QRectF(self.glass.rect())
        if sitting.opened is None:
            lettering.draw_veil(painter, whole, lettering.veil_text(sitting))
            return
        ours = [view for view in views if view.pane is not None]
        for view in ours:
            painter.setClipRect(view.rect)
            self._marks.draw(painter, view, self.pointer.position)
            self._lettering.draw(painter, view, first=view is ours[0], last=view is ours[-1])
        painter.setClipping(False)
        banner = lettering.banner(sitting, self.state)
        lettering.draw_banner(painter, whole, banner, rows=self.state.layout.rows)
