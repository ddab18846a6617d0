"""The reader's verdict and comment."""

from collections.abc import Callable
from functools import partial

from qtpy.QtWidgets import QLineEdit

from napari_pbnn.review import wording
from napari_pbnn.review.verdicts import CHOICES, WITHOUT_RESULT, provenance
from napari_pbnn.viewer.review.controller import ReviewController
from napari_pbnn.viewer.review.panels.controls import action
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.widgets.parts import Column, Text, tooltip


class VerdictPanel(Column):
    def __init__(
        self, sitting: ReviewState, desk: ReviewController, judge: Callable[[str], object]
    ) -> None:
        super().__init__()
        self._sitting = sitting
        self.given = Text("small")
        self.comment = QLineEdit()
        self.comment.setPlaceholderText("Comment (Enter), then your verdict")
        self.comment.setToolTip(tooltip("Saved as you type, and recorded with your verdict."))
        self.comment.textEdited.connect(desk.notes.type_comment)
        self.choices = {
            choice: action(
                sitting,
                f"{label}\nCtrl+{key}",
                "Record this verdict.",
                partial(judge, choice),
                lit=True,
            )
            for key, (choice, label) in enumerate(CHOICES.items(), 1)
        }
        buttons = list(self.choices.values())
        self.add(self.given, self.comment)
        self.add_row(*buttons[:3])
        self.add_row(*buttons[3:])
        sitting.watch(self._show, "key", "loading", "opened", "verdict", "comment")

    def _show(self) -> None:
        sitting, opened, verdict = self._sitting, self._sitting.opened, self._sitting.verdict
        if self.comment.text() != sitting.comment:
            self.comment.setText(sitting.comment)
        self.comment.setEnabled(sitting.key is not None)
        ready = sitting.key is not None and not sitting.loading
        for choice, each in self.choices.items():
            each.setChecked(verdict is not None and verdict.choice == choice)
            each.setEnabled(ready and (opened is not None or choice in WITHOUT_RESULT))
        if verdict is None or not ready:
            self.given.say("")
            return
        now = provenance(opened.result, provisional=opened.provisional) if opened else None
        lines = [
            each for each in wording.verdict_lines(verdict, now) if not each.startswith("Comment")
        ]
        if sitting.comment.strip() != verdict.comment:
            lines.append("Give the verdict again to record the changed comment.")
        self.given.say("\n".join(lines))
