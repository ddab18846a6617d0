"""What leaves the review: the summary, reports, the table and the masks."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtGui import QAction
from qtpy.QtWidgets import QApplication, QDialog, QFileDialog, QMenu, QPlainTextEdit, QVBoxLayout

from napari_pbnn.review.session import Review
from napari_pbnn.viewer.jobs import Lane, once
from napari_pbnn.viewer.panels.parts import Column
from napari_pbnn.viewer.review.desk import Desk
from napari_pbnn.viewer.review.panels.parts import action
from napari_pbnn.viewer.review.sitting import Sitting

_TOLD = {"visit": "opened it", "correction": "corrected it", "verdict": "gave a verdict"}


class OutputPanel(Column):
    def __init__(self, sitting: Sitting, desk: Desk, show_help: Callable[[], object]) -> None:
        super().__init__()
        self._sitting, self._desk = sitting, desk
        self._lane, self._folder = Lane(), Path.home()
        make = partial(action, sitting)
        self.copy = make("Copy summary", "This case as text. Ctrl+C.", self.copy_summary)
        self.export = make("Export…", "Reports, a table or the masks. Ctrl+E.", self.offer_exports)
        self.history = make(
            "History", "Of this case; and readers' agreement. H.", self.show_history
        )
        self.add_row(self.copy, self.export, self.history, make("F1 Keys", "All keys.", show_help))
        self.menu = QMenu(self)
        for label, act in (
            ("Report of this &case (HTML)…", partial(self._report, whole=False)),
            ("&Report of the review (HTML)…", partial(self._report, whole=True)),
            ("&Table of the review (CSV)…", self._table),
            ("Corrected &masks, for training…", self._masks),
        ):
            entry = QAction(label, self.menu)
            entry.triggered.connect(lambda _=False, act=act: sitting.perform(act))
            self.menu.addAction(entry)

    @property
    def busy(self) -> bool:
        return self._lane.busy

    def copy_summary(self) -> None:
        sitting = self._sitting
        if sitting.key and not sitting.loading and (clipboard := QApplication.clipboard()):
            clipboard.setText(sitting.review.summary_text(sitting.key, sitting.opened))
            sitting.update(notice="The summary is copied.")

    def offer_exports(self) -> None:
        if self.busy:
            self._sitting.update(notice="The last export is still being written.")
        else:
            self.menu.popup(self.export.mapToGlobal(self.export.rect().bottomLeft()))

    def show_history(self) -> None:
        dialog, text = (
            QDialog(self),
            QPlainTextEdit(history(self._sitting.review, self._sitting.key)),
        )
        dialog.setWindowTitle("History and agreement (Esc closes)")
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        text.setReadOnly(True)
        QVBoxLayout(dialog).addWidget(text)
        dialog.resize(640, 420)
        dialog.open()

    def _report(self, *, whole: bool) -> None:
        from napari_pbnn.review.report.page import write_report

        review, row = self._sitting.review, None if whole else self._sitting.row
        only = (self._sitting.opened or row.key) if row else None
        if file := self._ask(row.name if row else "review", ".html"):
            self._write(file, partial(write_report, review, file, only))

    def _table(self) -> None:
        from napari_pbnn.review.exporting import write_csv

        if file := self._ask("review", ".csv"):
            self._write(file, partial(write_csv, self._sitting.review, file))

    def _masks(self) -> None:
        from napari_pbnn.review.exporting import write_masks

        title = "Choose a new or empty folder for the masks"
        if folder := QFileDialog.getExistingDirectory(self, title, str(self._folder)):
            review, target = self._sitting.review, Path(folder)
            self._write(target, partial(write_masks, review, target, overwrite=False))

    def _ask(self, name: str, suffix: str) -> Path | None:
        offered = self._folder / (re.sub(r"[^\w.-]+", "_", name) + suffix)
        file, _ = QFileDialog.getSaveFileName(self, "Export", str(offered), f"*{suffix}")
        return Path(file) if file else None

    def _write(self, target: Path, write: Callable[[], object]) -> None:
        def done(said: object) -> None:
            notes = said if isinstance(said, list) else []
            if len(notes) > 4:
                notes = [*notes[:3], f"{len(notes) - 3} more cases are left out or have notes."]
            self._sitting.update(notice=" ".join([f"Written: {target}", *notes]))

        self._desk.save()
        self._folder = target.parent
        self._sitting.update(notice=f"Writing {target.name}…")
        self._lane.start(once(write), done=done, failed=self._sitting.fail)


def history(review: Review, key: str | None) -> str:
    """Who did what to a case, and how far the readers agree. No other reader's verdict is told."""
    lines = [each.describe() for each in review.agreement()]
    lines = ["Agreement", *(lines or ["No two readers have judged the same case yet."])]
    if key is not None:
        lines += ["", f"History of {review.row(key).name}, in UTC"]
        for event in review.history(key):
            own = event.reader == review.reader
            if event.kind in _TOLD and (own or event.kind == "visit"):
                what = f": {event.body['choice']}" if event.kind == "verdict" else ""
                when = event.at[:19].replace("T", " ")
                lines.append(f"{when}  {event.reader} {_TOLD[event.kind]}{what}")
    return "\n".join([*lines, "", f"The review is kept in {review.store.file}"])
