"""The error analysis: a dock of tabs that works on the main dock's case and canvas."""

from pathlib import Path

from napari import Viewer
from qtpy.QtCore import QTimer

from napari_pbnn.viewer.errors.controller import AnalysisController
from napari_pbnn.viewer.errors.views.cohort import CohortTab
from napari_pbnn.viewer.errors.views.compare import CompareTab
from napari_pbnn.viewer.errors.views.errors import ErrorsTab
from napari_pbnn.viewer.errors.views.header import Header
from napari_pbnn.viewer.errors.views.plots import PlotsTab
from napari_pbnn.viewer.errors.views.samples import SamplesTab
from napari_pbnn.viewer.errors.views.tab import Tab, tabs_of
from napari_pbnn.viewer.errors.views.why import WhyTab
from napari_pbnn.viewer.overlays import Layout
from napari_pbnn.viewer.side_dock import SideDock, dock_of
from napari_pbnn.viewer.widgets.parts import column

NAME = "Error analysis"


class ErrorDock(SideDock):
    """While it is in front it lays the canvas out for its tab, and afterwards puts it back."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.controller = controller = AnalysisController(self.viewer, self.main.controller)
        self.state, parts = controller.state, (controller, self.main)
        self.header = Header(*parts, lambda: self.compare.second)
        self.errors, self.plots = ErrorsTab(*parts), PlotsTab(*parts)
        self.samples, self.why = SamplesTab(*parts), WhyTab(*parts)
        self.compare, self.cohort = CompareTab(*parts), CohortTab(*parts)
        self.pages = (self.errors, self.plots, self.samples, self.why, self.compare, self.cohort)
        self.tabs = tabs_of(self.pages)
        layout = column(self)
        layout.setContentsMargins(4, 2, 4, 2)
        layout.addWidget(self.header)
        layout.addWidget(self.tabs, 1)

        self._front: Tab | None = None
        self._before: Layout | None = None
        self.tabs.currentChanged.connect(lambda _: self.turned())
        self.state.watch(self._refresh, "case", "region", "result", "sequence")
        self.controller.follow(self._on_run, "sampling")
        self.cleanup.callback(controller.detach)
        self.destroyed.connect(lambda: controller.unfollow())

    @property
    def busy(self) -> bool:
        if self.controller.busy or self.main.busy or super().busy:
            return True
        return any(each.isSingleShot() and each.isActive() for each in self.findChildren(QTimer))

    def open_evaluation(self, path: Path) -> None:
        self.tabs.setCurrentWidget(self.cohort)
        self.cohort.open(path)

    def turned(self) -> None:
        state = self.state.main
        if self._front is None:
            self._before = state.layout
        else:
            self._front.in_front = False
            self._front.leave()
        self._front = self.pages[self.tabs.currentIndex()] if self.in_front else None
        if self._front is not None:
            self._front.in_front = True
            self._refresh()
        elif self._before is not None:
            state.update(layout=self._before)
            self.controller.drop_diagnosis()

    def _refresh(self) -> None:
        if self._front is not None:
            self.controller.diagnose()
            self._front.refresh()
            self._front.arrange()

    def _on_run(self) -> None:
        """A run that begins or is cancelled changes only what the tab says is lacking."""
        if self._front not in (None, self.cohort) and self.state.result is None:
            self.pages[self.tabs.currentIndex()].note.say(self.state.no_result)


def error_dock_of(viewer: Viewer) -> ErrorDock:
    """The viewer's error analysis, which is opened if need be."""
    return dock_of(viewer, NAME)
