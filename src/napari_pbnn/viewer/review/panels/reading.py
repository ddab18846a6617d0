"""The dock beside the canvas, read top to bottom: case, findings, verdict."""

from collections.abc import Sequence

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFrame, QScrollArea, QWidget

from napari_pbnn.results import notices
from napari_pbnn.viewer.panels.parts import Column, Text, column
from napari_pbnn.viewer.review.panels.parts import leave_keys_alone
from napari_pbnn.viewer.review.sitting import Sitting

_WIDTH = 364


class ReadingDock(Column):
    """What is `fixed` keeps its place at the foot, however much there is to say of a case."""

    def __init__(
        self, sitting: Sitting, scrolling: Sequence[QWidget], fixed: Sequence[QWidget]
    ) -> None:
        super().__init__()
        self.error, self.notice = Text("error"), Text("good")
        page = QWidget()
        sections = column(page, spacing=8)
        for section in scrolling:
            sections.addWidget(section)
        sections.addStretch(1)
        self.scroller = QScrollArea()
        self.scroller.setWidget(page)
        self.scroller.setWidgetResizable(True)
        self.scroller.setFrameShape(QFrame.Shape.NoFrame)
        self.scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.add(
            self.scroller, self.error, self.notice, *fixed, Text("small", notices.INTENDED_USE)
        )
        self.column.setStretchFactor(self.scroller, 1)
        self.column.setContentsMargins(0, 4, 4, 2)
        self.setFixedWidth(_WIDTH)
        leave_keys_alone(self)
        sitting.watch(lambda: self.error.say(sitting.error), "error")
        sitting.watch(lambda: self.notice.say(sitting.notice), "notice")
