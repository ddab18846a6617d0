"""The error analysis: a dock of tabs that works on the main dock's case and canvas."""

from pathlib import Path

from napari import Viewer
from qtpy.QtWidgets import QTabWidget

from napari_pbnn.viewer.errors.header import Header
from napari_pbnn.viewer.errors.outcomes import OutcomeView
from napari_pbnn.viewer.errors.pages.cohort import CohortPage
from napari_pbnn.viewer.errors.pages.compare import ComparePage
from napari_pbnn.viewer.errors.pages.errors import ErrorsPage
from napari_pbnn.viewer.errors.pages.page import Page
from napari_pbnn.viewer.errors.pages.plots import PlotsPage
from napari_pbnn.viewer.errors.pages.samples import SamplesPage
from napari_pbnn.viewer.errors.pages.why import WhyPage
from napari_pbnn.viewer.errors.state import AnalysisState
from napari_pbnn.viewer.layout import Layout
from napari_pbnn.viewer.side_dock import SideDock, dock_of
from napari_pbnn.viewer.widgets.parts import column, tooltip

NAME = "Error analysis"


class ErrorDock(SideDock):
    """While it is in front it lays the canvas out for its tab, and afterwards puts it back."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.bench = bench = AnalysisState(self.viewer, self.main)
        self.knowing = knowing = OutcomeView(bench)
        self.header = Header(bench)
        self.errors, self.plots = ErrorsPage(bench, knowing), PlotsPage(bench, knowing)
        self.samples, self.why = SamplesPage(bench, knowing), WhyPage(bench, knowing)
        self.compare, self.cohort = ComparePage(bench, knowing), CohortPage(bench, knowing)
        self.pages = (self.errors, self.plots, self.samples, self.why, self.compare, self.cohort)
        self.tabs = QTabWidget()
        self.tabs.setStyleSheet("QTabBar::tab { padding: 3px 7px; margin: 0; min-width: 0; }")
        for page in self.pages:
            self.tabs.setTabToolTip(self.tabs.addTab(page, page.title), tooltip(page.tip))
        layout = column(self)
        layout.setContentsMargins(4, 2, 4, 2)
        for widget in (self.header, knowing.work, knowing.listing, self.tabs):
            layout.addWidget(widget, int(widget is self.tabs))

        self._front: Page | None = None
        self._before: Layout | None = None
        self.tabs.currentChanged.connect(lambda _: self.turned())
        bench.watch(self._refresh, "case", "result", "sequence")
        bench.follow(self._on_run, "sampling")
        self.ending.callback(bench.detach)
        self.destroyed.connect(lambda: bench.unfollow())

    @property
    def busy(self) -> bool:
        return super().busy or any(page.busy for page in self.pages)

    def open_evaluation(self, path: Path) -> None:
        self.tabs.setCurrentWidget(self.cohort)
        self.cohort.open(path)

    def turned(self) -> None:
        state = self.bench.state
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
            self.knowing.clear()

    def _refresh(self) -> None:
        if self._front is not None:
            self.knowing.refresh()
            self._front.refresh()
            self._front.arrange()

    def _on_run(self) -> None:
        """A run that begins or is cancelled changes only what the tab says is lacking."""
        if self._front not in (None, self.cohort) and self.bench.result is None:
            self.pages[self.tabs.currentIndex()].note.say(self.bench.no_result)


def error_dock_of(viewer: Viewer) -> ErrorDock:
    """The viewer's error analysis, which is opened if need be."""
    return dock_of(viewer, NAME)
