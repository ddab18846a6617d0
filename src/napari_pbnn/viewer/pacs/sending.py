"""Sending a result to the archive, or saving it as DICOM files, once the reader says so."""

import getpass
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtWidgets import QCheckBox, QFileDialog, QWidget

from napari_pbnn.errors import PbnnError
from napari_pbnn.pacs.matching import Destination, destination_of, series_of
from napari_pbnn.pacs.reader_notes import ReaderNotes
from napari_pbnn.review.record import CaseRecord
from napari_pbnn.runs.result import Result
from napari_pbnn.viewer.naming import title_of
from napari_pbnn.viewer.pacs.dialog import ArchiveDialog, Steps, line_edit
from napari_pbnn.viewer.widgets.parts import Text, button, tooltip

if TYPE_CHECKING:
    from napari_pbnn.pacs.archive import Archive


def send_to_pacs(result: Result, parent: QWidget, record: CaseRecord | None = None) -> None:
    """Offer to send a result. A review's `record` says who approved it, or else the user."""
    SendDialog(result, parent, record).ask()


class SendDialog(ArchiveDialog[None]):
    """Send is enabled only once the dialog shows under whom the archive would file the result."""

    def __init__(self, result: Result, parent: QWidget, record: CaseRecord | None = None) -> None:
        edited = "A reader has edited the mask." if result.edited else "The mask is not edited."
        text = (
            f"{title_of(result.case)}\nThe mask, its measures and any error risk are sent as new "
            f"series of the study. {edited}"
        )
        super().__init__("Send to PACS", text, "Send", parent)
        self._result, self._reviewed = result, record is not None
        self._destination: Destination | None = None
        self._notes: ReaderNotes | None = None
        self.look_up_button = button(
            "Find the study", "Look for these scans in the archive. Nothing is sent.", self.look_up
        )
        self.filed, self.outcome = Text("strong"), Text("good")
        self.approved = QCheckBox("Checked and approved by")
        self.approved.setToolTip(tooltip("Without this, the objects say that they are a draft."))
        self.reader = line_edit("your name", "The name that the objects give as the approver's.")
        self.form.add_row(self.filed, self.look_up_button, wide=self.filed)
        self.form.add_row(self.approved, self.reader, wide=self.reader)
        self.form.add(self.outcome)
        self.form.column.addStretch(1)
        self.accept_button.setToolTip("Store them in the archive, where they cannot be taken back.")
        self.save_button = self.add_action(
            "Save as DICOM files…", "Write the same objects into a folder instead.", self.save
        )
        self.default_to(self.look_up_button)
        self.resize(640, 340)
        self._begin(record)
        self.approved.toggled.connect(self._approval_changed)
        self.reader.textChanged.connect(self._approval_changed)

    def _begin(self, record: CaseRecord | None) -> None:
        with suppress(KeyError, OSError):  # A container's user may have no name.
            self.reader.setText(record.reader if record else getpass.getuser())
        try:
            series_of(self._result.case)
            self._notes = ReaderNotes.of(record) if record else ReaderNotes()
        except PbnnError as error:
            self.fail(error)
            return
        self.approved.setChecked(self._reviewed)
        self.refresh()
        if self.address.text():
            self.look_up()

    @property
    def notes(self) -> ReaderNotes:
        assert self._notes is not None
        name = self.reader.text().strip() if self.approved.isChecked() else ""
        return replace(self._notes, approved_by=name)

    def answer(self) -> None:
        return None

    def forget(self) -> None:
        self._destination = None
        self.filed.say("")
        self.outcome.say("")
        self.refresh()

    def refresh(self) -> None:
        approved, possible = self.approved.isChecked(), self._notes is not None and not self.busy
        ready = possible and (not approved or bool(self.reader.text().strip()))
        self.form.setEnabled(possible)
        self.approved.setEnabled(not self._reviewed)
        self.reader.setEnabled(approved and not self._reviewed)
        self.accept_button.setText("Send" if approved else "Send as a draft")
        self.accept_button.setEnabled(ready and self._destination is not None)
        self.save_button.setEnabled(ready)

    def look_up(self) -> None:
        self.forget()
        case, host = self._result.case, self.address.text().strip()

        def work(archive: "Archive") -> Steps[Destination]:
            yield "Looking for the study…", 0.0
            return destination_of(archive, case)

        def found(destination: Destination) -> None:
            self._destination = destination
            self.filed.say(f"To be filed under {destination.study.title}.", host)
            self.refresh()

        self.on_archive(work, found)

    def accept(self) -> None:
        if not (self.accept_button.isEnabled() and (destination := self._destination)):
            return
        result, notes = self._result, self.notes

        def work(archive: "Archive") -> Steps[list[str]]:
            from napari_pbnn.pacs.sending import send

            return send(archive, destination, result, notes)

        self.outcome.say("")
        self.on_archive(work, self._tell)

    def save(self) -> None:
        result, notes = self._result, self.notes

        def work(folder: Path) -> Steps[list[str]]:
            from napari_pbnn.pacs.sending import save

            return (yield from save(result, notes, folder))

        if folder := QFileDialog.getExistingDirectory(self, "Save the DICOM files into"):
            self.outcome.say("")
            self.start(work(Path(folder)), self._tell)

    def stopped(self) -> None:
        self.stop()
        if self._destination:
            self.note.say("Stopped. A part may have arrived; sending again adds what is missing.")

    def _approval_changed(self) -> None:
        self.outcome.say("")
        self.refresh()

    def _tell(self, lines: list[str]) -> None:
        self.outcome.say("\n".join(lines))
