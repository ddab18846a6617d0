"""The worst errors of all cases of an evaluation, as thumbnails that open at a click."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QComboBox, QFileDialog

from napari_pbnn.data.regions import REGIONS, region_title
from napari_pbnn.errors import PbnnError
from napari_pbnn.evaluation.gallery.cohort import CohortError, Gallery, gallery_of, tags_of
from napari_pbnn.evaluation.gallery.pages import GALLERY_FILES
from napari_pbnn.runs.error_kinds import CONFIDENCES, KINDS, ClassifiedError
from napari_pbnn.viewer.errors import tasks
from napari_pbnn.viewer.errors.views.saving import ask_file
from napari_pbnn.viewer.errors.views.tagging import Tagging
from napari_pbnn.viewer.errors.views.thumbnails import ThumbnailList
from napari_pbnn.viewer.jobs import once
from napari_pbnn.viewer.widgets.parts import Column, Menu, Text, button, choice, fold
from napari_pbnn.viewer.widgets.work import Work

if TYPE_CHECKING:
    from napari_pbnn.viewer.errors.views.cohort import CohortTab

_SIZES = {
    "Any size": (None, None),
    "Under 0.1 mL": (None, 0.099),
    "0.1 to 1 mL": (0.1, 0.999),
    "0.1 mL or more": (0.1, None),
    "1 mL or more": (1, None),
    "5 mL or more": (5, None),
}


class GalleryView(Column):
    """It shows the errors as they were scored, whatever the thresholds now are."""

    title = "Gallery"
    tip = "The worst errors of all cases, by kind, size, confidence and tag."

    def __init__(self, tab: "CohortTab") -> None:
        super().__init__()
        self._tab = tab
        self.every: Gallery | None = None
        self.shown: Gallery | None = None
        self.kind = _filter("Any kind", "The kind of error, with its count and volume.", KINDS)
        self.volume = choice("The error's volume. Thin and scattered errors have no size.", *_SIZES)
        self.confidence = _filter(
            "Any confidence",
            "An error is confident if the model was confident of at least half of it. That is "
            "unknown for a plain mask.",
            CONFIDENCES,
        )
        self.tag = _filter("Any tag", "Only the errors with one of your tags.", ())
        self.region = _filter("Any region", "Only the errors that make this region wrong.", ())
        for region in REGIONS:
            self.region.addItem(region_title(region), region)
        self.export = button("Export…", "Write what passes the filters.", lambda: menu.drop())
        menu = Menu(
            self.export,
            {
                "Counts per kind (CSV)…": partial(self._ask_table, "kinds", Gallery.write_counts),
                "Every error (CSV)…": partial(self._ask_table, "errors", Gallery.write_errors),
                "Page of thumbnails, with both tables…": self._ask_folder,
            },
        )
        self.answer, self.notes, self.work, self.saving = (
            Text("small"),
            Text("warning"),
            Work(),
            Work(),
        )
        self.list = ThumbnailList(self._open)
        self.tagging = Tagging(tab.state, tab.main, self._chosen)
        self.add_row(self.kind, self.volume, self.export, wide=self.kind)
        row = self.add_row(self.confidence, self.region, self.tag)
        for place, width in enumerate((5, 4, 4)):
            row.setStretch(place, width)
        self.add(self.work, self.saving, self.list.work, self.notes, self.answer)
        self.add(
            self.list,
            fold("Tag the chosen error", "Once its case is open.", self.tagging),
            tall=self.list,
        )
        for each in (self.kind, self.volume, self.confidence, self.tag, self.region):
            each.currentIndexChanged.connect(self.refresh)
        tab.state.watch(self._read_tags, "tags_revision")

    def load(self) -> None:
        """Read the errors of the tab's evaluation."""
        self.every = None
        self.list.forget()
        self.refresh()
        self._read_tags()

    def refresh(self) -> None:
        self.shown, board = None, self._tab.board
        if self.every is not None and board is not None:
            least, most = _SIZES[self.volume.currentText()]
            chosen = {n: getattr(self, n).currentData() for n in ("confidence", "tag", "region")}
            kinds = self.every.filtered(model=board.label, min_ml=least, max_ml=most, **chosen)
            for place, row in enumerate(kinds.counts(), 1):
                known = row["volume_ml"] is not None
                told = f"{row['errors']}, {row['volume_ml']:.1f} mL" if known else "not known"
                self.kind.setItemText(place, f"{row['kind'].capitalize()}: {told}")
            self.shown = kinds.filtered(kind=self.kind.currentData())
            main = " ".join(kinds.main_kinds()).removeprefix(f"{board.label}: ")
            among = "Among these, " if kinds.filters else "For this model, "
            self.answer.say(main and among + main)
        else:
            self.answer.say("")
        self.notes.say(" ".join(self.shown.notes) if self.shown else "")
        self.list.fill(self.shown.errors if self.shown else ())
        self.export.setEnabled(self.shown is not None)

    def write(self, writer: Callable[[Gallery, Path], object], place: Path) -> None:
        if self.shown is not None:
            self.saving.start("Writing…", once(partial(writer, self.shown, place)))

    def _read_tags(self) -> None:
        folder, boards, known = self._tab.state.evaluation, self._tab.boards, self.every
        others = [each for each in (self.tagging.folder,) if each]

        def read() -> Gallery:
            assert folder is not None
            return (known or gallery_of(folder, boards)).tagged(tags_of(folder, boards, *others))

        def take(every: Gallery) -> None:
            self.every, chosen = every, self.tag.currentData()
            with QSignalBlocker(self.tag):
                while self.tag.count() > 1:
                    self.tag.removeItem(1)
                for name in sorted({name for each in every.errors for name in each.tags}):
                    self.tag.addItem(name, name)
                self.tag.setCurrentIndex(max(self.tag.findData(chosen), 0))
            self.refresh()

        if folder is not None:
            self.work.start("Reading the errors…", once(read), take)

    def _chosen(self) -> ClassifiedError | None:
        each = self.list.current
        return each.error if each and self._tab.opened == (each.model, each.case) else None

    def _open(self, each: CohortError) -> None:
        if (board := self._tab.board) is not None:
            error, scored = each.error, partial(tasks.kinds_as_scored, each.saved)
            self._tab.open_case(board, each.case, error.region, error.voxel, scored)
            if sequence := each.saved.crops[each.number][0]:
                self._tab.state.update(sequence=sequence)

    def _ask_table(self, name: str, writer: Callable[[Gallery, Path], object]) -> None:
        if file := ask_file(self, "Export the table", name, (".csv",)):
            self.write(writer, file)

    def _ask_folder(self) -> None:
        if not (folder := QFileDialog.getExistingDirectory(self, "Write the gallery into")):
            return
        if taken := [name for name in GALLERY_FILES if (Path(folder) / name).exists()]:
            self.saving.fail(PbnnError(f"That folder has a {taken[0]} already. Choose another."))
        else:
            self.write(Gallery.save, Path(folder))


def _filter(unfiltered: str, tip: str, values: tuple[str, ...]) -> QComboBox:
    box = choice(tip, unfiltered)
    for value in values:
        box.addItem(value.capitalize(), value)
    return box
