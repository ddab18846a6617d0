"""The dock beside the canvas, read top to bottom: case, findings, verdict."""

from collections.abc import Sequence

from qtpy.QtWidgets import QWidget

from napari_pbnn.runs import notices
from napari_pbnn.viewer.review.panels.controls import leave_keys_alone
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.widgets.parts import Column, Text, scroller

_WIDTH = 364


class ReadingDock(Column):
    """What is `fixed` keeps its place at the foot, however much there is to say of a case."""

    def __init__(
        self, sitting: ReviewState, scrolling: Sequence[QWidget], fixed: Sequence[QWidget]
    ) -> None:
        super().__init__()
        self.error, self.notice = Text("error"), Text("good")
        page = Column(spacing=8)
        page.add(*scrolling)
        page.column.addStretch(1)
        self.scroller = scroller(page)
        self.add(self.scroller, self.error, self.notice, tall=self.scroller)
        self.add(*fixed, Text("small", notices.INTENDED_USE))
        self.column.setContentsMargins(0, 4, 4, 2)
        self.setFixedWidth(_WIDTH)
        leave_keys_alone(self)
        sitting.watch(lambda: self.error.say(sitting.error), "error")
        sitting.watch(lambda: self.notice.say(sitting.notice), "notice")
