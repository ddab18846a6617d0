"""Modal dialogs: a question, buttons, an answer, and a worker that ends with them."""

from functools import cache
from typing import Generic, TypeVar

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QLabel,
    QMessageBox,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from napari_pbnn.viewer.jobs import JobRunner

Answer = TypeVar("Answer")


def plain_label(text: str = "") -> QLabel:
    """A label that wraps, and never reads a file's name as markup."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    return label


def confirm(parent: QWidget, title: str, text: str) -> bool:
    """Ask yes or no. Return and Esc both mean no."""
    buttons = QMessageBox.StandardButton
    box = QMessageBox(parent)
    box.setWindowTitle(title)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(text)
    box.setStandardButtons(buttons.Yes | buttons.Cancel)
    box.setDefaultButton(buttons.Cancel)
    answer = box.exec()
    box.deleteLater()
    return answer == buttons.Yes


@cache
def _runner(kind: str) -> JobRunner:
    """Each kind of dialog has one runner. It outlives them, as a cancelled worker still reports."""
    return JobRunner()


class Question(QDialog, Generic[Answer]):
    """A modal dialog. Subclasses fill `body`, and say in `answer` what was chosen."""

    def __init__(self, title: str, text: str, accept: str, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.runner = _runner(type(self).__name__)
        self.text = plain_label(text)
        self.body = QVBoxLayout()
        self.buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.accept_button = QPushButton(accept)
        self.buttons.addButton(self.accept_button, QDialogButtonBox.ButtonRole.AcceptRole)
        self.buttons.accepted.connect(self.accept)
        self.buttons.rejected.connect(self.reject)
        layout = QVBoxLayout(self)
        layout.addWidget(self.text)
        layout.addLayout(self.body, 1)
        layout.addWidget(self.buttons)

    def answer(self) -> Answer:
        """What the controls say now."""
        raise NotImplementedError

    def ask(self) -> Answer | None:
        """Show the dialog, and dispose of it afterwards. None means that the user cancelled."""
        try:
            return self.answer() if self.exec() else None
        finally:
            self.runner.cancel()
            self.deleteLater()
