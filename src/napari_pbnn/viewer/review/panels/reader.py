"""Asking who reads, and what is to be hidden from them."""

from qtpy.QtWidgets import QCheckBox, QFormLayout, QLineEdit, QWidget

from napari_pbnn.review.blinding import Blinding
from napari_pbnn.review.session import Review
from napari_pbnn.viewer.widgets.parts import tooltip
from napari_pbnn.viewer.widgets.question import Question


class ReaderDialog(Question[Review]):
    def __init__(self, review: Review, parent: QWidget) -> None:
        text = "Each reader has verdicts and corrections of their own."
        super().__init__("Who is reading?", text, "OK", parent)
        self._review = review
        self.name = QLineEdit(review.reader)
        self.name.setToolTip(tooltip("It is recorded with each verdict."))
        self.truth, self.uncertainty = QCheckBox("the truth"), QCheckBox("the uncertainty")
        self.truth.setToolTip(tooltip("With Dice and the discrepancy."))
        self.uncertainty.setToolTip(
            tooltip("With findings, interval, expected Dice, and the order by trust.")
        )
        form = QFormLayout()
        form.addRow("Your name", self.name)
        form.addRow("Until each verdict, hide", self.truth)
        form.addRow("", self.uncertainty)
        self.body.addLayout(form)
        self.name.textChanged.connect(self._recall)
        self._show(review.blinding)

    def answer(self) -> Review:
        """The same review, as the reader who is named."""
        review, name = self._review, self._review.readers.spelling(self.name.text())
        if name != review.reader:
            review = Review.open(
                review.folder,
                reader=name,
                run=review.run,
                options=review.options,
                store=review.store.file,
            )
            review.notes = self._review.notes
        if self._ticked() != review.blinding:
            review.set_blinding(self._ticked())
        return review

    def _ticked(self) -> Blinding:
        return Blinding(self.truth.isChecked(), self.uncertainty.isChecked())

    def _recall(self, name: str) -> None:
        """A reader who is blinded stays so, unless they untick it."""
        readers = self._review.readers
        self._show(self._ticked() | readers.blinding_of(readers.spelling(name)))

    def _show(self, blinding: Blinding) -> None:
        self.truth.setChecked(blinding.truth)
        self.uncertainty.setChecked(blinding.uncertainty)
