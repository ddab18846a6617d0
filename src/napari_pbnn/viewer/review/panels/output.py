"""What leaves the review: the summary, reports, the table and the masks."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QApplication, QFileDialog

from napari_pbnn.viewer.jobs import JobRunner, once
from napari_pbnn.viewer.review.controller import ReviewController
from napari_pbnn.viewer.review.panels.controls import action
from napari_pbnn.viewer.review.panels.history import show_history
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.widgets.parts import Column, Menu


class OutputPanel(Column):
    def __init__(
        self, sitting: ReviewState, desk: ReviewController, show_help: Callable[[], object]
    ) -> None:
        super().__init__()
        self._sitting, self._desk = sitting, desk
        self._lane, self._folder = JobRunner(), Path.home()
        make = partial(action, sitting)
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
            self.export, {label: partial(sitting.perform, act) for label, act in exports.items()}
        )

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
            self.menu.drop()

    def show_history(self) -> None:
        show_history(self._sitting.review, self._sitting.key, self)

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
        from napari_pbnn.review.masks import write_masks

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

        self._desk.notes.save()
        self._folder = target.parent
        self._sitting.update(notice=f"Writing {target.name}…")
        self._lane.start(once(write), done=done, failed=self._sitting.fail)
