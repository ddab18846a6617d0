"""What every tab has."""

from collections.abc import Sequence
from typing import Any

from qtpy.QtWidgets import QTabWidget

from napari_pbnn.viewer.dock import Dock
from napari_pbnn.viewer.errors.controller import AnalysisController
from napari_pbnn.viewer.errors.overlays import OUTCOMES, TRUTH
from napari_pbnn.viewer.overlays import Layout, Pane
from napari_pbnn.viewer.widgets.parts import Column, Text, tooltip
from napari_pbnn.viewer.widgets.work import Work


class Tab(Column):
    """A tab works only while it is in front. Its `note` says what is lacking, if anything is."""

    title = tip = ""

    def __init__(self, controller: AnalysisController, main: Dock) -> None:
        super().__init__(spacing=4)
        self.controller, self.state, self.main = controller, controller.state, main
        self.in_front = False
        self.note, self.work = Text("warning"), Work()
        self.column.setContentsMargins(2, 4, 2, 2)
        self.add(self.note)
        self.build()

    def build(self) -> None:
        """Make the tab's widgets, and watch what they show."""

    def panes(self) -> Layout:
        """What the canvas shows while this tab is in front."""
        sequence = self.state.sequence
        first = Pane(sequence, ("prediction", "uncertainty"))
        if not self.state.no_truth:
            first = Pane(sequence, (OUTCOMES,), "Did it know?")
        return Layout((first, Pane(sequence, (TRUTH, "prediction"))), rows=1)

    def refresh(self) -> None:
        """The tab has come to the front, or is there and the result has changed."""

    def leave(self) -> None:
        """Another tab has come to the front, or the dock is hidden."""

    def arrange(self) -> None:
        if self.in_front:
            self.state.main.update(layout=self.panes())


def tabs_of(pages: Sequence[Any]) -> QTabWidget:
    """Narrow tabs for widgets that have a `title` and a `tip`."""
    tabs = QTabWidget()
    tabs.setStyleSheet("QTabBar::tab { padding: 3px 7px; margin: 0; min-width: 0; }")
    for page in pages:
        tabs.setTabToolTip(tabs.addTab(page, page.title), tooltip(page.tip))
    return tabs
