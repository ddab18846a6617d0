"""What leaves the review: the summary, reports, the table, the masks and a case's history."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QDialog, QFileDialog, QPlainTextEdit, QVBoxLayout

from napari_pbnn.review.agreement import agreements
from napari_pbnn.review.session import Review
from napari_pbnn.viewer.jobs import JobRunner, once
from napari_pbnn.viewer.review.controller import ReviewController
from napari_pbnn.viewer.review.panels.controls import action
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.widgets.parts import Column, Menu

_EVENTS = {
    "visit": "opened it",
    "correction": "corrected it",
    "rulers": "changed its rulers",
    "verdict": "gave a verdict",
    "withdrawal": "undid a verdict",
}


class OutputPanel(Column):
    def __init__(
        self, state: ReviewState, controller: ReviewController, show_help: Callable[[], object]
    ) -> None:
        super().__init__()
        self._state, self._controller = state, controller
        self._runner, self._folder = JobRunner(), Path.home()
        make = partial(action, state)
        self.copy = make("Copy summary", "This case as text. Ctrl+C.", self.copy_summary)
        self.export = make("Export…", "Reports, a table or the masks. Ctrl+E.", self.offer_exports)
        self.history = make(
            "History", "Of this case; and readers' agreement. H.", self.show_history
        )
        self.add_row(self.copy, self.export, self.history, make("F1 Keys", "All keys.", show_help))
        exports: dict[str, Callable[[], None]] = {
            "Report of this &case (HTML)…": partial(self._report, whole=False),
            "&Report of the review (HTML)…": partial(self._report, whole=True),
            "&Table of the review (CSV)…": self._table,
            "Corrected &masks, for training…": self._masks,
        }
        self.menu = Menu(
            self.export, {label: partial(state.perform, act) for label, act in exports.items()}
        )

    @property
    def busy(self) -> bool:
        return self._runner.busy

    def copy_summary(self) -> None:
        state = self._state
        if state.record and not state.loading and (clipboard := QApplication.clipboard()):
            clipboard.setText(state.review.summary_text(state.record, state.opened))
            state.update(notice="The summary is copied.")

    def offer_exports(self) -> None:
        if self.busy:
            self._state.update(notice="The last export is still being written.")
        else:
            self.menu.drop()

    def show_history(self) -> None:
        dialog, text = QDialog(self), QPlainTextEdit(history(self._state.review, self._state.key))
        dialog.setWindowTitle("History and agreement (Esc closes)")
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        text.setReadOnly(True)
        QVBoxLayout(dialog).addWidget(text)
        dialog.resize(640, 420)
        dialog.open()

    def _report(self, *, whole: bool) -> None:
        from napari_pbnn.review.report.page import write_report

        review, row = self._state.review, None if whole else self._state.record
        only = ([row.key], self._state.opened) if row else (None, None)
        if file := self._ask(row.name if row else "review", ".html"):
            self._write(file, partial(write_report, review, file, *only))

    def _table(self) -> None:
        from napari_pbnn.review.table import write_csv

        if file := self._ask("review", ".csv"):
            self._write(file, partial(write_csv, self._state.review, file))

    def _masks(self) -> None:
        from napari_pbnn.review.masks import write_masks

        title = "Choose a new or empty folder for the masks"
        if folder := QFileDialog.getExistingDirectory(self, title, str(self._folder)):
            review, target = self._state.review, Path(folder)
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
            self._state.update(notice=" ".join([f"Written: {target}", *notes]))

        self._controller.autosave.save()
        self._folder = target.parent
        self._state.update(notice=f"Writing {target.name}…")
        self._runner.start(once(write), done=done, failed=self._state.fail)


def history(review: Review, key: str | None) -> str:
    """Who did what to a case, and how far the readers agree. No other reader's verdict is told."""
    review.refresh()
    lines = [each.describe() for each in agreements(review)]
    lines = ["Agreement", *(lines or ["No two readers have judged the same case yet."])]
    if key is not None:
        lines += ["", f"History of {review.record(key).name}, in UTC"]
        for event in review.history(key):
            # How often another reader has come back to a case tells something of it too.
            seen = event.reader == review.reader or (
                event.kind == "visit" and not review.hidden(key)
            )
            if event.kind in _EVENTS and seen:
                what = f": {event.body['choice']}" if event.kind == "verdict" else ""
                when = event.at[:19].replace("T", " ")
                lines.append(f"{when}  {event.reader} {_EVENTS[event.kind]}{what}")
    return "\n".join([*lines, "", f"The review is kept in {review.store.file}"])
