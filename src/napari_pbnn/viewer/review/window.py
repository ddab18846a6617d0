"""The review window, which joins the state, the controllers and the views."""

from contextlib import ExitStack
from typing import Any

import napari
from qtpy.QtCore import QEvent, QObject

from napari_pbnn.review.session import Review
from napari_pbnn.viewer.camera import Camera
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.follow_up.mounting import for_review
from napari_pbnn.viewer.jobs import soon
from napari_pbnn.viewer.layers import Layers
from napari_pbnn.viewer.panes.camera import PaneCamera
from napari_pbnn.viewer.review.bindings import bindings
from napari_pbnn.viewer.review.controller import ReviewController
from napari_pbnn.viewer.review.docks import Docks, ReadingDock, page
from napari_pbnn.viewer.review.editing import Editing
from napari_pbnn.viewer.review.keys import Keyboard, show_keys
from napari_pbnn.viewer.review.layouts import FIGURE
from napari_pbnn.viewer.review.measuring import Measuring
from napari_pbnn.viewer.review.navigation import Navigation
from napari_pbnn.viewer.review.panels.case import CasePanel, ModelPanel, VerdictPanel
from napari_pbnn.viewer.review.panels.controls import Toolbar
from napari_pbnn.viewer.review.panels.findings import FindingsPanel
from napari_pbnn.viewer.review.panels.measures import MeasuresPanel, ReportPanel
from napari_pbnn.viewer.review.panels.output import OutputPanel
from napari_pbnn.viewer.review.panels.strip import SliceStrip
from napari_pbnn.viewer.review.panels.worklist import WorklistPanel
from napari_pbnn.viewer.review.picture import Picture
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.review.worklist import needs_roles
from napari_pbnn.viewer.state import State
from napari_pbnn.viewer.strokes import LOOK, RULER
from napari_pbnn.viewer.widgets.parts import clean_up_with


class ReviewWindow(QObject):
    """A napari window of its own, at `size` or else filling the screen.

    It shows nothing of what the user had open, since that might break the blinding.
    """

    def __init__(
        self, review: Review, *, device: str = "auto", size: tuple[int, int] | None = None
    ) -> None:
        super().__init__()
        self.viewer = viewer = napari.Viewer(show=False, show_welcome_screen=False)
        viewer.canvas.background_color_override = "black"
        self.state = state = ReviewState(review)
        self.display = display = State()
        viewer_controller = Controller(display)
        self.layers = Layers(viewer, viewer_controller, captioned=False, active=False)
        self._layers_camera = Camera(viewer, viewer_controller)
        self._layers_camera.margin = (44, 40)
        self.navigation = navigation = Navigation(state, display, self.layers)
        self.editing = editing = Editing(state, viewer_controller)
        self.measuring = measuring = Measuring(state, viewer_controller, navigation, editing)
        self.controller = ReviewController(state, navigation, editing, device)
        measuring.next_case = self.controller.loader.next_case
        self.follow_up = for_review(state, device)

        self.worklist = WorklistPanel(state, self.controller)
        self.reading = self._make_dock()
        self.docks = Docks(viewer, self.worklist, self.reading)
        self.window = window = self.docks.window
        self.setParent(window)

        self.picture = Picture(
            viewer, self.docks, state, navigation, self._layers_camera, editing, measuring
        )
        self.overlay, self.pointer = self.picture.overlay, self.picture.pointer
        self.toolbar = Toolbar(state, navigation)
        self.strip = SliceStrip(state, navigation)
        around_canvas = self.overlay.canvas.parentWidget().layout()
        around_canvas.insertWidget(0, self.toolbar)
        around_canvas.insertWidget(2, self.strip)

        self.keys = bindings(self)
        self.keyboard = Keyboard(
            window,
            [key for keys in self.keys.values() for key in keys],
            perform=state.perform,
            touched=self.controller.autosave.stopwatch.touch,
            exclusive=lambda: not self.docks.panels_shown,
        )
        self._follow(viewer_controller)
        viewer.show()
        if size is None:
            window.showMaximized()
        else:
            window.showNormal()
            viewer.window.resize(*size)
        self.keyboard.watch(window.windowHandle(), window, self.overlay.canvas)
        self.escape()
        state.guarded(self.controller.resume)()

    @property
    def busy(self) -> bool:
        """Whether anything but the queue has yet to reach the screen or the disk."""
        parts = (self.controller, self.measuring, self.layers, self.picture, self.output)
        return self.measures.table.busy or self.follow_up.busy or any(part.busy for part in parts)

    @property
    def camera(self) -> Camera | PaneCamera:
        return self.navigation.camera

    def toggle_panels(self) -> None:
        self.docks.toggle_panels()
        self.picture.choose_renderer()

    def mark_key_image(self) -> None:
        self.reading.reveal(self.report)
        self.measuring.mark_key_image()

    def write_impression(self) -> None:
        self.reading.reveal(self.report)
        self.report.impression.setFocus()

    def judge(self, choice: str) -> None:
        self.overlay.canvas.setFocus()
        self.controller.give_verdict(choice)

    def bring_up_to_date(self) -> None:
        if needs_roles(self.state.record):
            self.controller.worklist.confirm_roles(self.window)
        else:
            self.controller.bring_up_to_date()

    def escape(self) -> None:
        """Leave the text box if the reader is in one, and otherwise put everything down."""
        if self.window.focusWidget() is self.overlay.canvas:
            self.state.update(drag=None, calipers=None, tool=LOOK, pointed=False, finding=None)
        self.overlay.canvas.setFocus()

    def show_help(self) -> None:
        show_keys(self.keys, self.window)

    def close(self) -> None:
        self._cleanup.close()
        self.viewer.close()

    def eventFilter(self, watched: QObject | None, event: Any) -> bool:
        if event.type() == QEvent.Type.Close and not self.controller.save():
            event.ignore()  # The reader must see what was lost. Closing once more goes through.
            return True
        return False

    def _make_dock(self) -> ReadingDock:
        state, controller, navigation = self.state, self.controller, self.navigation
        self.case = CasePanel(state, self.bring_up_to_date)
        self.findings = FindingsPanel(state, controller, navigation, self.editing)
        self.measures = MeasuresPanel(state, navigation, self.editing, self.measuring)
        self.report = ReportPanel(state, controller, navigation, self.measuring)
        self.model = ModelPanel(state, controller)
        self.verdict = VerdictPanel(state, controller, self.judge)
        self.output = OutputPanel(state, controller, self.show_help)
        self.output.prior_of = self.follow_up.prior_of
        self.output.is_confirmed = self.follow_up.is_confirmed
        tabs = {
            "Correct": ("The findings, and the tools that correct.", page(self.findings)),
            "Measure": (
                "Volumes, diameters and rulers; the prior.",
                page(self.follow_up, self.measures),
            ),
            "Report": ("What you add to the report.", page(self.report, tall=self.report)),
            "Model": ("The model's own figures, and its threshold.", page(self.model)),
        }
        return ReadingDock(state, self.case, tabs, (self.verdict, self.output))

    def _turn_tab(self) -> None:
        """Show the tab of the tool or the finding that the reader has taken up."""
        if self.state.tool == RULER:
            self.reading.reveal(self.measures)
        elif self.state.tool != LOOK or self.state.finding is not None:
            self.reading.reveal(self.findings)

    def _follow(self, viewer_controller: Controller) -> None:
        state, display, dims = self.state, self.display, self.viewer.dims
        state.watch(
            lambda: setattr(self.viewer, "title", f"Review of {state.review.folder.name}"),
            "reader_changes",
        )
        state.watch(self._turn_tab, "tool", "finding")
        state.watch(lambda: self.docks.make_room(state.layout == FIGURE), "layout")
        restoring = soon(self._restore_layers, self)
        self.viewer.layers.events.removed.connect(restore := lambda _: restoring.start())
        for box in (self.verdict.comment, self.worklist.search):
            box.returnPressed.connect(self.overlay.canvas.setFocus)

        def moved() -> None:
            self.strip.update()
            self.overlay.update()
            self.toolbar.show_plane()

        events = (dims.events.point, dims.events.order)
        for event in events:
            event.connect(moved)
        self.navigation.panes_camera.moved.connect(moved)
        self.window.installEventFilter(self)
        cleanup = self._cleanup = ExitStack()  # Last in, first out.
        cleanup.callback(state.update, opened=None)
        cleanup.callback(viewer_controller.close)
        cleanup.callback(restoring.stop)
        cleanup.callback(self.viewer.layers.events.removed.disconnect, restore)
        for event in events:
            cleanup.callback(event.disconnect, moved)
        for step in (self._layers_camera.detach, self.layers.detach, self.picture.detach):
            cleanup.callback(step)
        cleanup.callback(self.measuring.end)
        cleanup.callback(self.follow_up.forget)
        cleanup.callback(self.measures.table.stop)
        cleanup.callback(self.controller.end)
        cleanup.callback(display.forget_watchers)
        cleanup.callback(state.forget_watchers)
        clean_up_with(self.window, cleanup)

    def _restore_layers(self) -> None:
        """Bring back a scan whose layer was deleted, since no outline can be judged without it."""
        shown = [pane.sequence for pane in self.display.layout.panes if not pane.hidden]
        layered = self.overlay.painted is None
        if self.state.opened and (
            self.display.maps is None or (layered and not all(map(self.layers.showing, shown)))
        ):
            self.controller.load()
