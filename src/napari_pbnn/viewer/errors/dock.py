"""The error analysis: a dock of tabs that works on the main dock's case and canvas."""

from pathlib import Path

from napari import Viewer
from qtpy.QtCore import QEvent, QObject, QSize
from qtpy.QtWidgets import QApplication, QDockWidget, QMainWindow, QTabWidget, QWidget

from napari_pbnn.viewer.errors.bench import Bench
from napari_pbnn.viewer.errors.header import Header
from napari_pbnn.viewer.errors.knowing import Knowing
from napari_pbnn.viewer.errors.pages.cohort import CohortPage
from napari_pbnn.viewer.errors.pages.compare import ComparePage
from napari_pbnn.viewer.errors.pages.errors import ErrorsPage
from napari_pbnn.viewer.errors.pages.page import Page
from napari_pbnn.viewer.errors.pages.plots import PlotsPage
from napari_pbnn.viewer.errors.pages.samples import SamplesPage
from napari_pbnn.viewer.errors.pages.why import WhyPage
from napari_pbnn.viewer.errors.plot import Plot
from napari_pbnn.viewer.errors.work import Work
from napari_pbnn.viewer.jobs import soon
from napari_pbnn.viewer.layout import Layout
from napari_pbnn.viewer.panels.parts import column, tooltip
from napari_pbnn.viewer.window import dock_of

NAME = "Error analysis"
_WIDTH = 400


class ErrorDock(QWidget):
    """While it is in front it lays the canvas out for its tab, and afterwards puts it back."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)  # A proxy hides layer types.
        self.bench = bench = Bench(viewer, dock_of(viewer))
        self.knowing = knowing = Knowing(bench)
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
        self.setMinimumWidth(_WIDTH)

        self._front: Page | None = None
        self._before: Layout | None = None
        self._visible = self._ended = False
        self._joining, self._leaving = soon(self._join, self), soon(self._leave, self)
        QObject.installEventFilter(bench.main, self)
        self.tabs.currentChanged.connect(self._turn)
        bench.watch(self._refresh, "case", "result", "sequence")
        bench.follow(self._on_run, "sampling")
        viewer.events.theme.connect(self._restyle)
        QApplication.instance().aboutToQuit.connect(self._end)
        self.destroyed.connect(lambda: bench.unfollow())

    @property
    def busy(self) -> bool:
        """Whether anything that was set going has yet to reach the screen."""
        parts = (self.bench.main, self.knowing, self.header.work, *self.pages)
        return self._joining.isActive() or any(part.busy for part in parts)

    def open_evaluation(self, path: Path) -> None:
        self.tabs.setCurrentWidget(self.cohort)
        self.cohort.open(path)

    def sizeHint(self) -> QSize:
        return QSize(_WIDTH, 2000)

    def event(self, event: QEvent | None) -> bool:
        if event and event.type() == QEvent.Type.ParentChange:
            if self.parent() is None:  # napari removes a dock by letting go of it.
                self._end()
            else:
                self._joining.start()
        return super().event(event)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if event and event.type() == QEvent.Type.ParentChange and watched and not watched.parent():
            self._end()
            self._leaving.start()  # Without the main dock there is nothing to work on.
        return False

    def _leave(self) -> None:
        if self.parent() is not None:
            self.bench.viewer.window.remove_dock_widget(self.parent())

    def _join(self) -> None:
        """Share the main dock's place: a laptop has no room for both."""
        window, own, other = self.window(), self.parent(), self.bench.main.parent()
        if isinstance(own, QDockWidget):
            own.visibilityChanged.connect(self._on_visibility)
            if isinstance(window, QMainWindow) and isinstance(other, QDockWidget):
                window.tabifyDockWidget(other, own)
            own.show()
            own.raise_()
        self._set_visible(True)

    def _on_visibility(self, visible: bool) -> None:
        window = self.window()
        # A window that closes or is minimised needs no other layout.
        if window is not None and window.isVisible() and not window.isMinimized():
            self._set_visible(visible)

    def _set_visible(self, visible: bool) -> None:
        if visible != self._visible and not self._ended:
            self._visible = visible
            self._turn()

    def _turn(self) -> None:
        state = self.bench.state
        if self._front is None:
            self._before = state.layout
        else:
            self._front.in_front = False
            self._front.leave()
        self._front = self.pages[self.tabs.currentIndex()] if self._visible else None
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

    def _restyle(self) -> None:
        for plot in self.findChildren(Plot):
            plot.restyle()

    def _end(self) -> None:
        if not self._ended:
            self._set_visible(False)
            self._ended = True
            for work in self.findChildren(Work):
                work.stop()
            self.bench.viewer.events.theme.disconnect(self._restyle)
            self.bench.detach()


def error_dock_of(viewer: Viewer) -> ErrorDock:
    """The viewer's error analysis, which is opened if need be."""
    dock = viewer.window.add_plugin_dock_widget("napari-pbnn", NAME)[1]
    return getattr(dock, "__wrapped__", dock)
