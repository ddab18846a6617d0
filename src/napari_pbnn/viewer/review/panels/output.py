"""What leaves the review: the summary, reports, the table, the masks and a case's history."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QDialog, QFileDialog, QPlainTextEdit, QVBoxLayout

from napari_pbnn.data.case import Case
from napari_pbnn.review.agreement import agreements
from napari_pbnn.review.report.contents import case_text, write_report
from napari_pbnn.review.session import Review
from napari_pbnn.runs.result import Result
from napari_pbnn.viewer.jobs import JobRunner, once
from napari_pbnn.viewer.measures import ask_report_file
from napari_pbnn.viewer.review.controller import ReviewController
from napari_pbnn.viewer.review.panels.controls import action
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.widgets.parts import Column, Menu

_EVENTS = {
    "visit": "opened it",
    "correction": "corrected it",
    "rulers": "changed its rulers",
    "annotations": "changed what the report says",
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
        self._copier = JobRunner()
        self.prior_of: Callable[[Case], Result | None] = lambda _: None
        """Gives the study that a case has been compared with, to set beside it in its report."""
        self.is_confirmed: Callable[[Case], bool] = lambda _: False
        make = partial(action, state)
        self.copy = make("Copy summary", "This case as text. Ctrl+C.", self.copy_summary)
        self.export = make("Export…", "Reports, a table or the masks. Ctrl+E.", self.offer_exports)
        self.history = make(
            "History", "Of this case; and readers' agreement. H.", self.show_history
        )
        self.add_row(self.copy, self.export, self.history, make("F1 Keys", "All keys.", show_help))
        exports: dict[str, Callable[[], None]] = {
            "Report of this &case (PDF or HTML)…": partial(self._report, whole=False),
            "&Report of the review (PDF or HTML)…": partial(self._report, whole=True),
            "&Table of the review (CSV)…": self._table,
            "Corrected &masks, for training…": self._masks,
        }
        self.menu = Menu(
            self.export, {label: partial(state.perform, act) for label, act in exports.items()}
        )

    @property
    def busy(self) -> bool:
        return self._runner.busy or self._copier.busy

    def copy_summary(self) -> None:
        state = self._state

        def done(text: str) -> None:
            if clipboard := QApplication.clipboard():
                clipboard.setText(text)
                state.update(notice="The summary is copied.")

        def act() -> None:
            if state.updating:
                state.update(notice="Nothing was copied: wait for the new outline to show.")
            elif state.record and not state.loading:
                self._controller.autosave.save()
                state.update(notice="Copying the summary…")
                write = partial(case_text, state.review, state.record, state.opened)
                self._copier.start(once(write), done=done, failed=state.fail)

        self._controller.editing.in_turn(act)

    def offer_exports(self) -> None:
        if self._runner.busy:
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
        if self._state.changing and not whole:
            self._state.update(notice="No report was made: wait for the new outline to show.")
            return
        review, row = self._state.review, None if whole else self._state.record
        opened = self._state.opened if row else None
        prior = self.prior_of(opened.source.case) if opened else None
        confirmed = bool(opened and self.is_confirmed(opened.source.case))
        if file := ask_report_file(self, self._folder, row.name if row else "review"):
            keys = [row.key] if row else None
            # The prior's patient ID was checked, or overruled, when it was chosen.
            write = partial(write_report, review, file, keys, opened, prior, same_patient=True)
            self._write(file, partial(write, confirmed=confirmed))

    def _table(self) -> None:
        from napari_pbnn.review.table import write_csv

        offered = str(self._folder / "review.csv")
        if chosen := QFileDialog.getSaveFileName(self, "Export", offered, "*.csv")[0]:
            file = Path(chosen)
            self._write(file, partial(write_csv, self._state.review, file))

    def _masks(self) -> None:
        from napari_pbnn.review.masks import write_masks

        title = "Choose a new or empty folder for the masks"
        if folder := QFileDialog.getExistingDirectory(self, title, str(self._folder)):
            review, target = self._state.review, Path(folder)
            self._write(target, partial(write_masks, review, target, overwrite=False))

    def _write(self, target: Path, write: Callable[[], object]) -> None:
        def done(said: object) -> None:
            notes = said if isinstance(said, list) else []
            if len(notes) > 4:
                notes = [*notes[:3], f"{len(notes) - 3} more cases are left out or have notes."]
            self._state.update(notice=" ".join([f"Written: {target}", *notes]))

        def act() -> None:
            self._controller.autosave.save()
            self._folder = target.parent
            self._state.update(notice=f"Writing {target.name}…")
            self._runner.start(once(write), done=done, failed=self._state.fail)

        self._controller.editing.in_turn(act, any_case=True)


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
