"""Choosing studies in an archive and fetching them: one to open, a worklist, or priors."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QLabel, QWidget

from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.pacs.folders import studies_folder, worklist_folder
from napari_pbnn.pacs.studies import ListedStudy, Query
from napari_pbnn.viewer.naming import title_of
from napari_pbnn.viewer.pacs.dialog import ArchiveDialog, Steps, line_edit
from napari_pbnn.viewer.widgets.parts import Text, button, tooltip
from napari_pbnn.viewer.widgets.question import confirm
from napari_pbnn.viewer.widgets.table import Table, words

if TYPE_CHECKING:
    from napari_pbnn.pacs.archive import Archive
    from napari_pbnn.pacs.fetching import Fetched

_COLUMNS = {
    "Patient": "The patient's name.",
    "ID": "The patient's ID.",
    "Born": "The date of birth.",
    "Date": "The date of the study.",
    "Accession": "The accession number.",
    "Study": "The study's description.",
}


class Choice(NamedTuple):
    """What was fetched. `folder` is the one study's, or that of a worklist of `studies`."""

    folder: Path
    is_worklist: bool
    studies: list[Path]


def open_from_pacs(parent: QWidget, *, worklist: bool = False) -> Choice | None:
    """Ask for a study or a worklist, and fetch it. With `worklist`, one study makes one too."""
    return OpenDialog(parent, worklist=worklist).ask()


def priors_from_pacs(case: Case, parent: QWidget) -> list[Path]:
    """Ask for earlier studies of a case's patient, and give their folders; none if cancelled."""
    choice = PriorDialog(case, parent).ask()
    return choice.studies if choice else []


class _StudiesDialog(ArchiveDialog[Choice]):
    """A list in which nothing is selected at first, so that nothing is fetched by accident."""

    def __init__(self, title: str, text: str, one: str, every: str, parent: QWidget) -> None:
        super().__init__(title, text, one, parent)
        self.studies: list[ListedStudy] = []
        self._choice = Choice(Path(), False, [])
        self.search_button = button("Search", "List the studies.", self.search)
        self.table = Table(_COLUMNS, lambda _: self.refresh(), wide=5, sort_by=None)
        self.table.setToolTip("MR studies, the latest first. A double click fetches one.")
        self.table.itemDoubleClicked.connect(self.accept)
        self.found = Text()
        self.found.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.all_series = QCheckBox("All MR series")
        self.all_series.setToolTip(
            tooltip("Use this if a sequence was missed. Otherwise only those needed are fetched.")
        )
        self.accept_button.setToolTip("Fetch the selected study.")
        self.all_button = self.add_action(
            every, "Fetch every study in the list.", lambda: self._fetch(self.studies, every=True)
        )

    def lay_out(self, *query: QWidget, places: str) -> None:
        self.form.add_row(*query, self.search_button).insertStretch(len(query), int(not query))
        self.form.add(self.table, tall=self.table)
        self.form.add_row(self.all_series, self.found, wide=self.found)
        self.form.add(Text("small", f"Fetched scans name the patient, and are kept in {places}."))
        self.default_to(self.search_button)
        self.resize(780, 480)
        self.refresh()

    def search(self) -> None:
        raise NotImplementedError

    def worklist(self, studies: list[ListedStudy], *, every: bool) -> Path | None:
        """The folder of the worklist that these studies make, if they make one."""
        return None

    def answer(self) -> Choice:
        return self._choice

    def accept(self) -> None:
        if self.table.current is not None and not self.busy:
            self._fetch([self.studies[self.table.current]], every=False)

    def forget(self) -> None:
        self.show_studies([], "")

    def show_studies(self, studies: list[ListedStudy], none: str) -> None:
        self.studies, count = studies, len(studies)
        self.table.fill([[words(text) for text in study.columns.values()] for study in studies])
        self.found.say(f"{count} MR {'study' if count == 1 else 'studies'}." if count else none)
        self.refresh()

    def refresh(self) -> None:
        self.accept_button.setEnabled(self.table.current is not None and not self.busy)
        self.all_button.setEnabled(bool(self.studies) and not self.busy)

    def _fetch(self, studies: list[ListedStudy], *, every: bool) -> None:
        worklist, all_series = self.worklist(studies, every=every), self.all_series.isChecked()

        def work(archive: "Archive") -> "Steps[Fetched]":
            from napari_pbnn.pacs.fetching import fetch_all

            return fetch_all(archive, studies, worklist or studies_folder(), all_series=all_series)

        def done(fetched: "Fetched") -> None:
            lines = [f"{study.title}: {why}" for study, why in fetched.skipped.items()]
            text = "\n".join([f"Not fetched: {len(lines)}.", *lines[:10], "Go on with the others?"])
            if not lines or confirm(self, "Some studies are left out", text):
                folders = [*fetched.folders.values()]
                self._choice = Choice(worklist or folders[0], worklist is not None, folders)
                self.done(self.DialogCode.Accepted)

        self.on_archive(work, done)


class OpenDialog(_StudiesDialog):
    def __init__(self, parent: QWidget, *, worklist: bool) -> None:
        text = "Search by patient, date or accession number."
        one = "Review" if worklist else "Open"
        super().__init__("Open from PACS", text, one, "Review all", parent)
        self._always_worklist, self._query = worklist, Query(date="today")
        self.patient = line_edit(
            "ID or name", "A whole ID, or how a name begins, family name first."
        )
        self.date = line_edit(
            "YYYY-MM-DD", "A day, today, yesterday, or a range such as 2024-01-01..2024-01-31."
        )
        self.accession = line_edit("number", "A whole accession number.")
        self.all_button.setToolTip("Fetch every study in the list, as the worklist of a review.")
        worklists = f"{worklist_folder('', self._query).parent} for a review"
        self.lay_out(
            *(QLabel("Patient"), self.patient, QLabel("Date"), self.date),
            *(QLabel("Accession"), self.accession),
            places=worklists if worklist else f"{studies_folder()}, or in {worklists}",
        )
        (self.patient if self.address.text() else self.address).setFocus()

    def search(self) -> None:
        self.forget()
        try:
            self._query = query = Query(
                self.patient.text(), self.date.text(), self.accession.text()
            )
        except PbnnError as error:
            self.fail(error)
            return

        def work(archive: "Archive") -> Steps[list[ListedStudy]]:
            yield "Searching…", 0.0
            return archive.find(query)

        self.on_archive(work, lambda studies: self.show_studies(studies, "No MR study matches."))

    def worklist(self, studies: list[ListedStudy], *, every: bool) -> Path | None:
        if not (every or self._always_worklist):
            return None
        query = self._query if every else Query(study_uid=studies[0].uid)
        return worklist_folder(self.address.text(), query)


class PriorDialog(_StudiesDialog):
    def __init__(self, case: Case, parent: QWidget) -> None:
        text = f"Earlier studies of the patient of {title_of(case)}."
        super().__init__("Priors from PACS", text, "Compare", "Compare with all", parent)
        self._case = case
        self.lay_out(places=str(studies_folder()))
        if self.address.text():
            self.search()

    def search(self) -> None:
        self.forget()
        case = self._case

        def work(archive: "Archive") -> Steps[list[ListedStudy]]:
            from napari_pbnn.pacs.matching import study_in

            yield "Searching…", 0.0
            return archive.priors(study_in(archive, case))

        self.on_archive(
            work, lambda studies: self.show_studies(studies, "There is no earlier MR study.")
        )
