"""What every tab has."""

from napari_pbnn.viewer.errors.outcomes import OutcomeView
from napari_pbnn.viewer.errors.state import AnalysisState
from napari_pbnn.viewer.layout import Layout
from napari_pbnn.viewer.widgets.parts import Column, Text
from napari_pbnn.viewer.widgets.work import Work


class Page(Column):
    """A tab works only while it is in front.

    Attributes
    ----------
    note
        Says what is lacking, where something is.
    """

    title = tip = ""

    def __init__(self, bench: AnalysisState, knowing: OutcomeView) -> None:
        super().__init__(spacing=4)
        self.bench, self.knowing = bench, knowing
        self.in_front = False
        self.note, self.work = Text("warning"), Work()
        self.column.setContentsMargins(2, 4, 2, 2)
        self.add(self.note)

    @property
    def busy(self) -> bool:
        """Whether a timer is about to start some work."""
        return False

    def panes(self) -> Layout:
        """What the canvas shows while this tab is in front."""
        return self.knowing.layout()

    def refresh(self) -> None:
        """The tab has come to the front, or is there and the result has changed."""

    def leave(self) -> None:
        """Another tab has come to the front, or the dock is hidden."""

    def arrange(self) -> None:
        if self.in_front:
            self.bench.state.update(layout=self.panes())
