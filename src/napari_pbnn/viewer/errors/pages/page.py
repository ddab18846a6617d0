"""What every tab has."""

from qtpy.QtWidgets import QComboBox, QHBoxLayout, QWidget

from napari_pbnn.viewer.errors.bench import Bench
from napari_pbnn.viewer.errors.knowing import Knowing
from napari_pbnn.viewer.errors.work import Work
from napari_pbnn.viewer.layout import Layout
from napari_pbnn.viewer.panels.parts import Text, column, tooltip


class Page(QWidget):
    """A tab works only while it is in front.

    Attributes
    ----------
    note
        Says what is lacking, where something is.
    """

    title = tip = ""

    def __init__(self, bench: Bench, knowing: Knowing) -> None:
        super().__init__()
        self.bench, self.knowing = bench, knowing
        self.in_front = False
        self.note, self.work = Text("warning"), Work()
        self.column = column(self, spacing=4)
        self.column.setContentsMargins(2, 4, 2, 2)
        self.column.addWidget(self.note)

    @property
    def busy(self) -> bool:
        return self.work.busy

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

    def add_row(self, *widgets: QWidget, wide: QWidget | None = None) -> None:
        self.column.addLayout(row(*widgets, wide=wide))


def row(*widgets: QWidget, wide: QWidget | None = None) -> QHBoxLayout:
    line = QHBoxLayout()
    line.setSpacing(4)
    for widget in widgets:
        line.addWidget(widget, int(widget is wide))
    return line


def choice(tip: str, *items: str) -> QComboBox:
    """A list that long items do not widen."""
    box = QComboBox()
    box.addItems(items)
    box.setToolTip(tooltip(tip))
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMinimumContentsLength(5)
    return box
