"""Choosing whose header to trust, with the truth drawn both ways."""

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QGridLayout, QRadioButton, QWidget

from napari_pbnn.data.case import Case
from napari_pbnn.viewer.opening import pictures
from napari_pbnn.viewer.widgets.question import Question, plain_label

_SIDE = 280
_CHOICES = {
    "images": ("Trust the images' header", "The two arrays line up as they are stored."),
    "truth": ("Trust the truth's header", "The truth lies where its own header puts it."),
}


class TruthDialog(Question[str]):
    """The answer is "images" or "truth". Nothing is chosen at first."""

    def __init__(self, case: Case, parent: QWidget) -> None:
        text = (
            "The headers of the truth and of the images disagree about where the truth lies. "
            "Choose the outline that fits the tumour. Until then no metrics are given."
        )
        super().__init__("Where does the truth lie?", text, "Use this", parent)
        self.choices = {key: QRadioButton(title) for key, (title, _) in _CHOICES.items()}
        self.pictures = {key: plain_label() for key in _CHOICES}
        self.accept_button.setEnabled(False)
        grid = QGridLayout()
        for column, (key, choice) in enumerate(self.choices.items()):
            choice.setToolTip(_CHOICES[key][1])
            choice.toggled.connect(self._allow)
            self.pictures[key].setFixedSize(_SIDE, _SIDE)
            self.pictures[key].setAlignment(Qt.AlignmentFlag.AlignCenter)
            grid.addWidget(self.pictures[key], 0, column)
            grid.addWidget(choice, 1, column)
            self._draw(key, case, case.truth_by_header.get(key))
        self.body.addLayout(grid)

    def answer(self) -> str:
        return next(key for key, choice in self.choices.items() if choice.isChecked())

    def _allow(self, *_: object) -> None:
        self.accept_button.setEnabled(True)

    def _draw(self, key: str, case: Case, placed: NDArray[np.bool_] | None) -> None:
        if placed is None:
            self.pictures[key].setText("Not possible: the two arrays differ in shape.")
            self.choices[key].setEnabled(False)
        elif not placed.any():
            self.pictures[key].setText("This puts the truth wholly outside the images.")
        else:
            level = int(placed.sum(axis=(1, 2)).argmax())
            image = case.sequences["t2" if "flair" in case.missing else "flair"]
            picture = pictures.grey(image[level], placed[level])
            self.pictures[key].setPixmap(pictures.pixmap(picture, _SIDE))
