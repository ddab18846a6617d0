"""Asking the user to settle ambiguous input: which case, scan or segment is meant."""

from collections.abc import Sequence
from pathlib import Path

from qtpy.QtWidgets import QLineEdit, QListWidget, QWidget

from napari_pbnn.errors import PbnnError
from napari_pbnn.io.labels import UnsettledSegments
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.source import CaseSource, SeveralCases, UnsettledRoles
from napari_pbnn.viewer.opening.roles import RolesDialog
from napari_pbnn.viewer.opening.segments import SegmentsDialog
from napari_pbnn.viewer.widgets.question import Question


def resolve(
    error: PbnnError, paths: Sequence[Path] | CaseSource, options: ReadOptions, parent: QWidget
) -> tuple[CaseSource, ReadOptions] | None:
    """Ask what a refusal leaves open, and return what to read next.

    None means that the user cancelled, or that no answer could help. Reading may raise again: a
    choice of study can be followed by a question about its series.
    """
    if isinstance(error, SeveralCases) and error.sources:
        source = CaseDialog(error.sources, parent).ask()
        return (source, options) if source else None
    if isinstance(error, UnsettledRoles) and error.source and len(error.scans) >= 3:
        answer = RolesDialog(error, error.source, parent).ask()
        return (error.source, answer) if answer else None
    if isinstance(error, UnsettledSegments):
        return SegmentsDialog(paths, options, parent).ask()
    return None


class CaseDialog(Question[CaseSource]):
    """A list that can be filtered. Nothing is selected at first, so nothing opens by accident."""

    def __init__(self, sources: Sequence[CaseSource], parent: QWidget) -> None:
        kind = "studies" if all(source.dicom for source in sources) else "cases"
        super().__init__("Choose a case", f"There are {len(sources)} {kind} here.", "Open", parent)
        self._sources = sorted(sources, key=lambda source: source.display_id)
        self.filter = QLineEdit()
        self.filter.setPlaceholderText("Filter")
        self.filter.setToolTip("Show only the lines that hold this text.")
        self.list = QListWidget()
        self.list.setToolTip("DICOM studies show the patient's ID and the study's date.")
        self.list.addItems(
            [f"{s.display_id}   ({s.name})" if s.display_id else s.name for s in self._sources]
        )
        self.body.addWidget(self.filter)
        self.body.addWidget(self.list)
        self.filter.textChanged.connect(self._narrow)
        self.list.itemSelectionChanged.connect(self._follow)
        self.list.itemDoubleClicked.connect(self.accept)
        self._follow()
        self.resize(480, 380)

    def answer(self) -> CaseSource:
        return self._sources[self.list.row(self.list.selectedItems()[0])]

    def _narrow(self, text: str) -> None:
        self.list.clearSelection()
        for row in range(self.list.count()):
            if item := self.list.item(row):
                item.setHidden(text.casefold() not in item.text().casefold())

    def _follow(self) -> None:
        self.accept_button.setEnabled(bool(self.list.selectedItems()))
