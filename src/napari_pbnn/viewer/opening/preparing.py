"""Preparing a raw case in a worker, and showing the outcome before anything is written."""

from collections.abc import Generator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from qtpy.QtCore import Qt
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QDialogButtonBox, QFileDialog, QProgressBar, QPushButton, QWidget

from napari_pbnn.errors import PbnnError
from napari_pbnn.io.discovery import find_one
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.source import CaseSource
from napari_pbnn.viewer.naming import new_folder, title_of
from napari_pbnn.viewer.opening.ambiguous_input import resolve
from napari_pbnn.viewer.widgets.question import Question, plain_label

if TYPE_CHECKING:
    from napari_pbnn.preprocess.preparation import Preparation

_PREVIEW_SIZE = (680, 476)

Step = tuple[str, float]


class _Outcome(NamedTuple):
    source: CaseSource
    preparation: "Preparation"
    preview: bytes


class PrepareDialog(Question[Path]):
    """Starts at once. Accepting it saves the case, and the answer is that folder."""

    def __init__(
        self, paths: Sequence[Path] | CaseSource, options: ReadOptions, parent: QWidget
    ) -> None:
        super().__init__("Prepare raw scans", "", "Save and open", parent)
        self._paths, self._options = paths, options
        self._outcome: _Outcome | None = None
        self._folder = Path()
        self.preview = plain_label()
        self.preview.setFixedSize(*_PREVIEW_SIZE)
        self.preview.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.bar = QProgressBar()
        self.status = plain_label()
        self.body.addWidget(self.preview, 0, Qt.AlignmentFlag.AlignHCenter)
        self.body.addWidget(self.bar)
        self.body.addWidget(self.status)
        self.mask_button = QPushButton("Use my brain mask…")
        self.mask_button.setToolTip("Prepare again, with your mask in place of skull stripping.")
        self.mask_button.clicked.connect(self._choose_mask)
        self.folder_button = QPushButton("Save elsewhere…")
        self.folder_button.setToolTip("Choose where the prepared case's folder is made.")
        self.folder_button.clicked.connect(self._choose_folder)
        for button in (self.mask_button, self.folder_button):
            self.buttons.addButton(button, QDialogButtonBox.ButtonRole.ActionRole)
        self._start()

    def answer(self) -> Path:
        return self._folder

    def accept(self) -> None:
        if self._outcome:
            self._work(busy=True)
            self.runner.start(
                _save(self._outcome, self._folder),
                step=self._progress,
                done=self._saved,
                failed=self._failed,
            )

    def reject(self) -> None:
        self._outcome = None
        super().reject()

    def _start(self) -> None:
        self._outcome = None
        self.preview.clear()
        self.text.setText("Co-registering the sequences and stripping the skull.")
        self._work(busy=True)
        self.runner.start(
            _prepare(self._paths, self._options),
            step=self._progress,
            done=self._show,
            failed=self._ask_or_fail,
        )

    def _work(self, *, busy: bool) -> None:
        self.bar.setVisible(busy)
        self.mask_button.setEnabled(not busy)
        for button in (self.accept_button, self.folder_button):
            button.setEnabled(not busy and self._outcome is not None)
        # A window does not grow by itself when wrapped text does.
        self.resize(self.width(), max(self.height(), self.heightForWidth(self.width())))

    def _progress(self, step: Step) -> None:
        self.status.setText(f"{step[0]}…")
        self.bar.setValue(round(100 * step[1]))

    def _show(self, outcome: _Outcome) -> None:
        self._outcome, case = outcome, outcome.preparation.case
        self._paths = outcome.source
        picture = QPixmap()
        picture.loadFromData(outcome.preview)
        smooth = Qt.TransformationMode.SmoothTransformation
        self.preview.setPixmap(picture.scaledToWidth(_PREVIEW_SIZE[0], smooth))
        self.text.setText(
            f"{title_of(case)}\nThe outline must hold the brain and the tumour in every scan."
        )
        self._aim_at(outcome.source.folder.parent)

    def _aim_at(self, parent: Path) -> None:
        assert self._outcome is not None
        preparation = self._outcome.preparation
        self._folder = new_folder(parent, f"{preparation.case.name}_prepared")
        warnings = [f"Warning: {warning.message}" for warning in preparation.case.warnings]
        lines = [preparation.describe(), *warnings, f"It will be saved as {self._folder}"]
        self.status.setText("\n".join(lines))
        self._work(busy=False)

    def _saved(self, _: None) -> None:
        self._outcome = None
        super().accept()

    def _ask_or_fail(self, error: PbnnError) -> None:
        if answer := resolve(error, self._paths, self._options, self):
            self._paths, self._options = answer
            self._start()
        else:
            self._failed(error)

    def _failed(self, error: PbnnError) -> None:
        self.status.setText(str(error))
        self._work(busy=False)

    def _choose_mask(self) -> None:
        if file := QFileDialog.getOpenFileName(self, "Choose a brain mask")[0]:
            self._options = replace(self._options, brain_mask=Path(file))
            self._start()

    def _choose_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Save into", str(self._folder.parent)):
            self._aim_at(Path(folder))


def _prepare(
    paths: Sequence[Path] | CaseSource, options: ReadOptions
) -> Generator[Step, None, _Outcome]:
    yield "Finding the scans", 0.0
    from napari_pbnn.plotting.preview import draw_preview
    from napari_pbnn.preprocess.preparation import prepare_steps

    source = find_one(paths, options)
    preparation = yield from prepare_steps(source)
    return _Outcome(source, preparation, draw_preview(preparation))


def _save(outcome: _Outcome, folder: Path) -> Generator[Step, None, None]:
    from napari_pbnn.preprocess.preparation import check_destination

    yield "Saving", 1.0
    check_destination(folder, outcome.source, overwrite=False)
    outcome.preparation.save(folder, outcome.preview)
