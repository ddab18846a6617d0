"""The user's own categories and notes on errors."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QLineEdit

from napari_pbnn.data.regions import WHOLE
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.source import CaseSource
from napari_pbnn.review.location import find_store
from napari_pbnn.review.tags import TRUTH_IS_WRONG, Tag, TagBook
from napari_pbnn.runs.comparison import maker_of
from napari_pbnn.runs.diagnosis import ErrorComponent
from napari_pbnn.runs.error_kinds import ClassifiedError
from napari_pbnn.viewer.dock import Dock
from napari_pbnn.viewer.errors.state import AnalysisState
from napari_pbnn.viewer.errors.views.saving import ask_file
from napari_pbnn.viewer.widgets.parts import Column, Text, button, choice, tooltip


class Tagging(Column):
    """Tags go into the review store of the open evaluation, or else of the case's cohort.

    No store is made until there is a tag to keep.
    """

    def __init__(
        self,
        state: AnalysisState,
        main: Dock,
        chosen: Callable[[], ErrorComponent | ClassifiedError | None],
    ) -> None:
        super().__init__()
        self.state, self._chosen = state, chosen
        self._own_folder: Path | None = None
        self._listed_for: tuple[Path | None] | None = None
        self.tags: list[Tag] = []
        self.category = choice("Choose a category, or type a new one.")
        self.category.setEditable(True)
        self.note = QLineEdit()
        self.note.setPlaceholderText("Note")
        self.note.setToolTip(tooltip("Kept with the tag. Return adds it."))
        self.note.returnPressed.connect(self._add)
        self.tag = button("Tag", "Tag the error that is chosen in the list.", self._add)
        self.listed = choice("This case's tags. Choose one to go there.")
        self.listed.activated.connect(lambda at: main.canvas.go_to(self.tags[at].voxel))
        self.remove = button("Remove", "Remove that tag.", self._remove)
        self.export = button(
            "Export…", "Every case's tags as CSV, with the count of each category.", self._ask_file
        )
        self.keep_in = button("Keep in…", "Use another folder's review store.", self._ask_folder)
        self.counts, self.error = Text("small"), Text("error")
        self.add_row(self.category, self.note, self.tag, wide=self.category)
        self.add_row(self.listed, self.remove, self.export, self.keep_in, wide=self.listed)
        self.add(self.counts, self.error)
        self.note.setMaximumWidth(150)
        state.watch(self._follow_case, "case")
        state.watch(self._follow_evaluation, "evaluation")
        state.watch(self._relist, "tags_revision")

    @property
    def folder(self) -> Path | None:
        if chosen := self._own_folder or self.state.evaluation:
            return chosen
        if (source := self.state.main.source) is None:
            return None
        path = source.paths.folder if isinstance(source.paths, CaseSource) else source.paths[0]
        path = path.absolute()
        return (path if path.is_dir() else path.parent).parent

    def refresh(self) -> None:
        self.setVisible(self.state.result is not None and not self.state.no_truth)
        if (wanted := (self.folder,)) != self._listed_for:
            self._listed_for = wanted
            self._relist()

    def use(self, folder: Path) -> None:
        self._own_folder = folder
        self.refresh()

    def export_to(self, file: Path) -> None:
        with self._refusing():
            if book := self._book():
                book.write_csv(file)

    def _follow_case(self) -> None:
        self._listed_for = None

    def _follow_evaluation(self) -> None:
        self._own_folder = None

    def _book(self) -> TagBook | None:
        store = find_store(self.folder) if self.folder else None
        return TagBook(store) if store else None

    def _add(self) -> None:
        result, error = self.state.result, self._chosen()
        if result is None or error is None:
            self.error.say("Choose an error in the list first.")
            return
        if self.folder is None:
            self._ask_folder()
        if (folder := self.folder) is not None:
            with self._refusing():
                TagBook.at(folder).add(
                    result.case,
                    self.category.currentText(),
                    voxel=error.voxel,
                    kind=error.kind + f" {result.region}" * (result.region != WHOLE),
                    volume_ml=round(error.volume_ml, 3),
                    model=maker_of(result),
                    note=self.note.text(),
                )
                self.note.clear()

    def _remove(self) -> None:
        with self._refusing():
            if self.tags and (book := self._book()):
                book.remove(self.tags[self.listed.currentIndex()])

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        """Say what goes wrong, and otherwise show the store as it then is."""
        try:
            yield
        except PbnnError as error:
            self.error.say(str(error))
        else:
            self.state.update(tags_revision=self.state.tags_revision + 1)

    def _relist(self) -> None:
        try:
            self._list()
            self.error.say("")
        except PbnnError as error:
            self.error.say(str(error))

    def _list(self) -> None:
        case, typed = self.state.case, self.category.currentText()
        self.tags = []
        self.listed.clear()
        book = self._book()
        self.tags = book.tags(case) if book and case else []
        counts = book.counts() if book else {}
        self.category.clear()
        self.category.addItems(book.categories() if book else [TRUTH_IS_WRONG])
        self.category.setCurrentText(typed or TRUTH_IS_WRONG)
        self.listed.setPlaceholderText("No tags")
        for tag in self.tags:
            self.listed.addItem(f"{tag.category}, slice {tag.voxel[0]}. {tag.note}".strip())
        self.listed.setCurrentIndex(len(self.tags) - 1)
        self.remove.setEnabled(bool(self.tags))
        self.export.setEnabled(bool(counts))
        told = "; ".join(f"{category}: {count}" for category, count in list(counts.items())[:4])
        where = f"Tags go into the folder {self.folder.name}. " if self.folder else ""
        self.counts.say(where + told, str(book.store.file if book else self.folder or ""))

    def _ask_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Keep the tags in"):
            self.use(Path(folder))

    def _ask_file(self) -> None:
        if file := ask_file(self, "Export tags", "tags", (".csv",)):
            self.export_to(file)
