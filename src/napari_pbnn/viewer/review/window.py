"""The review window, which joins the state, the controllers and the views, and binds the keys."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import napari
from qtpy.QtCore import QEvent, QObject, QRectF
from qtpy.QtGui import QPainter

from napari_pbnn.plotting.planes import PLANES
from napari_pbnn.review.corrections import EXCLUDED, INCLUDED, KEPT
from napari_pbnn.review.record import CHOICES
from napari_pbnn.review.session import Review
from napari_pbnn.viewer.camera import Camera
from napari_pbnn.viewer.canvas_overlay import CanvasOverlay, View
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.jobs import soon
from napari_pbnn.viewer.layers import Layers
from napari_pbnn.viewer.review import captions
from napari_pbnn.viewer.review.controller import ReviewController
from napari_pbnn.viewer.review.docks import Docks, ReadingDock
from napari_pbnn.viewer.review.editing import Editing
from napari_pbnn.viewer.review.keys import Key, Keyboard, show_keys
from napari_pbnn.viewer.review.layouts import FIGURE, LAYOUTS
from napari_pbnn.viewer.review.marks import Marks
from napari_pbnn.viewer.review.navigation import Navigation
from napari_pbnn.viewer.review.panels.case import CasePanel, VerdictPanel
from napari_pbnn.viewer.review.panels.controls import Toolbar
from napari_pbnn.viewer.review.panels.findings import FindingsPanel
from napari_pbnn.viewer.review.panels.output import OutputPanel
from napari_pbnn.viewer.review.panels.strip import SliceStrip
from napari_pbnn.viewer.review.panels.worklist import WorklistPanel
from napari_pbnn.viewer.review.pointer import Pointer
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.review.strokes import ADD, LOOK, REMOVE, RULER
from napari_pbnn.viewer.review.worklist import needs_roles
from napari_pbnn.viewer.state import State
from napari_pbnn.viewer.widgets.parts import clean_up_with


class ReviewWindow(QObject):
    """A napari window of its own, at `size` or else filling the screen.

    It shows nothing of what the user had open, since that might break the blinding.
    """

    def __init__(
        self, review: Review, *, device: str = "auto", size: tuple[int, int] | None = None
    ) -> None:
        super().__init__()
        title = f"Review of {review.folder.name}"
        self.viewer = viewer = napari.Viewer(title=title, show=False, show_welcome_screen=False)
        viewer.canvas.background_color_override = "black"
        self.state = state = ReviewState(review)
        self.display = display = State()
        viewer_controller = Controller(display)
        self.layers = Layers(viewer, viewer_controller, captioned=False)
        self.camera = Camera(viewer, viewer_controller)
        self.camera.margin = (44, 40)
        self.navigation = Navigation(state, display, self.layers, self.camera)
        self.editing = Editing(state, viewer_controller)
        self.controller = ReviewController(state, self.navigation, self.editing, device)

        self.worklist = WorklistPanel(state, self.controller)
        self.case = CasePanel(state, self.controller, self.bring_up_to_date)
        self.findings = FindingsPanel(state, self.controller, self.navigation, self.editing)
        self.verdict = VerdictPanel(state, self.controller, self.judge)
        self.output = OutputPanel(state, self.controller, self.show_help)
        self.reading = ReadingDock(state, (self.case, self.findings), (self.verdict, self.output))
        self.docks = Docks(viewer, self.worklist, self.reading)
        self.window = window = self.docks.window
        self.setParent(window)

        self._marks = Marks(state, display)
        self._captions = captions.Captions(state, display, self.camera)
        self.overlay = CanvasOverlay(viewer, window, self.camera, self.layers, self._draw)
        self.pointer = Pointer(viewer, self.overlay, state, self.navigation, self.editing)
        self.toolbar = Toolbar(state, self.navigation)
        self.strip = SliceStrip(state, self.navigation)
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
        return self.controller.busy or self.layers.busy or self.output.busy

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
            self.state.update(drag=None, tool=LOOK, pointed=False, finding=None)
        self.overlay.canvas.setFocus()

    def show_help(self) -> None:
        show_keys(self.keys, self.window)

    def close(self) -> None:
        self._cleanup.close()
        self.viewer.close()

    def eventFilter(self, watched: QObject | None, event: Any) -> bool:
        if event.type() == QEvent.Type.Close:
            self.controller.save()
        return False

    def _follow(self, viewer_controller: Controller) -> None:
        state, display, dims = self.state, self.display, self.viewer.dims
        drawn = ("record", "listed", "loading", "opened", "edits", "finding", "truth_on", "pointed")
        state.watch(self.overlay.update, *drawn, "tool", "brush_mm", "drag", "queue_error")
        display.watch(self.overlay.update, "maps", "layout", "shown", "bare")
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
        self.window.installEventFilter(self)
        cleanup = self._cleanup = ExitStack()  # Last in, first out.
        cleanup.callback(state.update, opened=None)
        cleanup.callback(viewer_controller.close)
        cleanup.callback(restoring.stop)
        cleanup.callback(self.viewer.layers.events.removed.disconnect, restore)
        for event in events:
            cleanup.callback(event.disconnect, moved)
        for step in (self.camera.detach, self.layers.detach, self.controller.end):
            cleanup.callback(step)
        cleanup.callback(display.forget_watchers)
        cleanup.callback(state.forget_watchers)
        clean_up_with(self.window, cleanup)

    def _restore_layers(self) -> None:
        """Bring back a scan whose layer was deleted, since no outline can be judged without it."""
        shown = [pane.sequence for pane in self.display.layout.panes if not pane.hidden]
        if self.state.opened and not all(map(self.layers.showing, shown)):
            self.controller.load()

    def _draw(self, painter: QPainter, views: list[View]) -> None:
        state, whole = self.state, QRectF(self.overlay.rect())
        if state.opened is None:
            captions.draw_blank(painter, whole, captions.why_blank(state))
            return
        ours = [view for view in views if view.pane is not None]
        for view in ours:
            painter.setClipRect(view.rect)
            self._marks.draw(painter, view, self.pointer.position)
            self._captions.draw(painter, view, first=view is ours[0], last=view is ours[-1])
        painter.setClipping(False)
        banner = captions.banner(state, self.display)
        captions.draw_banner(painter, whole, banner, rows=self.display.layout.rows)


def bindings(window: ReviewWindow) -> dict[str, list[Key]]:
    """Which key does what, by heading. The help, and a test of the manual, read this too."""
    controller, navigation, editing, camera = (
        window.controller,
        window.navigation,
        window.editing,
        window.camera,
    )

    def key(names: str, meaning: str, act: Any, *arguments: object, **how: Any) -> Key:
        return Key(tuple(names.split()), meaning, partial(act, *arguments), **how)

    def ours() -> bool:
        return not window.pointer.left_to_napari

    hide, show = (partial(navigation.hide_overlays, hidden) for hidden in (True, False))
    return {
        "Look": [
            *(
                key(str(number), label, navigation.choose_layout, choice)
                for number, (choice, label) in enumerate(LAYOUTS.items(), 1)
            ),
            *(
                key(plane[0].upper(), plane.capitalize(), navigation.turn_to, plane)
                for plane in PLANES
            ),
            key("Up", "Next slice", camera.step, 1, repeats=True),
            key("Down", "Previous slice", camera.step, -1, repeats=True),
            key("PgUp", "Five slices on", camera.step, 5, repeats=True),
            key("PgDown", "Five slices back", camera.step, -5, repeats=True),
            key("Space", "Hold to hide the overlays", hide, release=show),
            key("U", "Map of uncertainty", navigation.toggle_risk),
            key("T", "Outline of the truth", navigation.toggle_truth),
            key("Z", "Zoom in on the point, or out", navigation.magnify),
            key("Home", "Back to the tumour and first windows", navigation.start_again),
        ],
        "Correct": [
            key("N Tab", "Next finding", navigation.step_finding, 1),
            key("Shift+N Shift+Tab", "Previous finding", navigation.step_finding, -1),
            key("K", "Keep the finding as it is", editing.decide, KEPT),
            key("I +", "Include it in the tumour", editing.decide, INCLUDED),
            key("X -", "Exclude it", editing.decide, EXCLUDED),
            key("G", "Next region of the tumour", controller.step_region),
            key("B", "Brush that adds", editing.choose_tool, ADD),
            key("E", "Brush that erases", editing.choose_tool, REMOVE),
            key("[", "Smaller brush", editing.resize_brush, -1, repeats=True),
            key("]", "Larger brush", editing.resize_brush, 1, repeats=True),
            key("R", "Ruler", editing.choose_tool, RULER),
            key("Backspace Del", "Delete the last ruler", editing.drop_ruler, applies=ours),
            key("Esc", "Put the tool down; leave the text", window.escape, in_text=True),
            key("Ctrl+Z", "Undo", controller.undo, applies=ours),
            key("Ctrl+Y Ctrl+Shift+Z", "Redo", partial(controller.undo, redo=True), applies=ours),
            key(",", "Lower threshold", controller.move_threshold, -1),
            key(".", "Higher threshold", controller.move_threshold, 1),
        ],
        "Judge": [
            *(
                key(f"Ctrl+{number}", label, window.judge, choice, in_text=True)
                for number, (choice, label) in enumerate(CHOICES.items(), 1)
            ),
            key("Enter", "Write a comment", window.verdict.comment.setFocus),
            key("Right", "Next case", controller.step, 1),
            key("Left", "Previous case", controller.step, -1),
            key(
                "Shift+Right",
                "Next case without a verdict",
                lambda: controller.step(1, unread=True),
            ),
            key("F5", "Finish this case now, or try it again", window.bring_up_to_date),
            key("Ctrl+R", "Look for new cases; sort again", controller.worklist.rescan),
            key("Ctrl+F", "Find a case", window.worklist.begin_search),
            key("Ctrl+C", "Copy the summary", window.output.copy_summary),
            key("Ctrl+E", "Export", window.output.offer_exports),
            key("H", "History, and readers' agreement", window.output.show_history),
            key("L", "Show or hide the worklist", window.docks.toggle_worklist),
            key("P", "Show or hide napari's panels", window.docks.toggle_panels),
            key("F1 ?", "These keys", window.show_help),
        ],
    }
