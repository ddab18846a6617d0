"""Everything that the dock asks in a window of its own."""

from dataclasses import replace
from pathlib import Path

from napari import Viewer
from qtpy.QtWidgets import QFileDialog, QWidget

from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.models.card import read_card
from napari_pbnn.runs.saving import ResultExists
from napari_pbnn.viewer.controller import Controller, Questions
from napari_pbnn.viewer.jobs import JobRunner, once
from napari_pbnn.viewer.layers import Layers
from napari_pbnn.viewer.opening.ambiguous_input import resolve
from napari_pbnn.viewer.opening.layers import LayerChoice
from napari_pbnn.viewer.opening.preparing import PrepareDialog
from napari_pbnn.viewer.opening.segments import SegmentsDialog
from napari_pbnn.viewer.opening.truth import TruthDialog
from napari_pbnn.viewer.state import Source
from napari_pbnn.viewer.widgets.question import confirm


class Dialogs(Questions):
    """Each method asks, and has the controller act on the answer."""

    def __init__(
        self, viewer: Viewer, controller: Controller, layers: Layers, parent: QWidget
    ) -> None:
        self._viewer, self._layers, self._parent = viewer, layers, parent
        self._controller, self._state = controller, controller.state
        self._opened_in = self._saved_in = ""
        self.listing = JobRunner()

    def open_folder(self) -> None:
        if folder := self._ask_folder("Open a case or a saved result"):
            self._controller.open([folder])

    def open_files(self) -> None:
        files, _ = QFileDialog.getOpenFileNames(
            self._parent, "Open a case's files", self._opened_in
        )
        if files:
            self._opened_in = str(Path(files[0]).parent)
            self._controller.open(files)

    def locate_scans(self) -> None:
        if folder := self._ask_folder("Choose the folder of this result's scans"):
            self._controller.attach_scans(Path(folder))

    def choose_layers(self) -> None:
        layers = [layer for layer in self._viewer.layers if not self._layers.owns(layer)]
        try:
            choice = LayerChoice(layers, self._parent)
        except PbnnError as error:
            self._controller.show_error(error)
            return
        if open_with := choice.ask():
            open_with(self._controller)

    def review_folder(self) -> None:
        if folder := self._ask_folder("Choose the folder of cases to review"):
            self._review(Path(folder))

    def open_from_pacs(self) -> None:
        """Open a study from the archive, and prepare it if it is raw; or review a worklist."""
        from napari_pbnn.viewer.pacs.opening import open_from_pacs

        def prepare_if_raw() -> None:
            if self._state.looks_raw:
                self.prepare()

        if (choice := open_from_pacs(self._parent)) and choice.is_worklist:
            self._review(choice.folder)
        elif choice:
            self._controller.open([choice.folder], then=prepare_if_raw)

    def send(self) -> None:
        from napari_pbnn.viewer.pacs.sending import send_to_pacs

        if self._state.result is not None and self._state.final:
            send_to_pacs(self._state.result, self._parent)

    def _review(self, folder: Path) -> None:
        """Ask who reads the folder, before any of it shows; then open the review."""
        from napari_pbnn.review.session import Review
        from napari_pbnn.viewer.review.panels.reader import ReaderDialog
        from napari_pbnn.viewer.review.window import ReviewWindow

        def listed(review: Review) -> None:
            try:
                if chosen := ReaderDialog(review, self._parent).ask():
                    ReviewWindow(chosen, device=self._state.device)
            except PbnnError as error:
                self._controller.show_error(error)

        self._state.update(error="")
        job = once(lambda: Review.open(folder))
        self.listing.start(job, done=listed, failed=self._controller.show_error)

    def open_dock(self, name: str) -> None:
        """Open another of the plugin's docks, or bring it to the front."""
        frame, _ = self._viewer.window.add_plugin_dock_widget("napari-pbnn", name, tabify=True)
        frame.show()
        frame.raise_()

    def choose_model(self) -> None:
        file, _ = QFileDialog.getOpenFileName(self._parent, "Use a model", "", "*.safetensors")
        if not file:
            return
        try:
            read_card(Path(file))
        except PbnnError as error:
            self._controller.show_error(error)
        else:
            self._state.update(error="")
            self._controller.configure(model=file)

    def prepare(self) -> None:
        """Prepare the open case if it looks raw, and otherwise one that the user picks."""
        source = self._state.source
        if source is None or not self._state.looks_raw:
            if not (folder := self._ask_folder("Choose the folder of raw scans")):
                return
            source = Source((Path(folder),))
        if prepared := PrepareDialog(source.paths, source.options, self._parent).ask():
            options = ReadOptions(allow_missing=source.options.allow_missing)
            self._controller.open([prepared], options)

    def settle_truth(self) -> None:
        case, source = self._state.case, self._state.source
        if case and source and (trusted := TruthDialog(case, self._parent).ask()):
            options = replace(source.options, trust_header=trusted)
            self._controller.open_source(Source(source.paths, options), keep_samples=True)

    def choose_segments(self) -> None:
        if (source := self._state.source) and (
            answer := SegmentsDialog(source.paths, source.options, self._parent).ask()
        ):
            self._controller.open_source(Source(*answer), keep_samples=True)

    def save(self, *, pseudonym: bool) -> None:
        folder = QFileDialog.getExistingDirectory(self._parent, "Save into", self._saved_in)
        if folder:
            self._saved_in = folder
            self._controller.save(Path(folder), pseudonym=pseudonym)

    def settle_reading(self, error: PbnnError, source: Source) -> Source | None:
        answer = resolve(error, source.paths, source.options, self._parent)
        return answer and Source(*answer)

    def may_replace(self, error: ResultExists) -> bool:
        other = ", but of OTHER SCANS, perhaps another patient's" * error.other_scans
        text = f"That folder holds an earlier result of this name{other}. Replace it?"
        return confirm(self._parent, "Replace the earlier result?", text)

    def _ask_folder(self, title: str) -> str:
        folder = QFileDialog.getExistingDirectory(self._parent, title, self._opened_in)
        if folder:
            self._opened_in = str(Path(folder).parent)
        return folder
