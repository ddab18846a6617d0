"""The tab that opens an evaluation, and leads from its cases, gallery or pairs to a place."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QFileDialog

from napari_pbnn.data.regions import REGIONS, WHOLE
from napari_pbnn.evaluation.catalogue import named
from napari_pbnn.evaluation.scoreboard import Scoreboard, evaluation_folder, read_evaluation
from napari_pbnn.evaluation.warnings import sentences_of
from napari_pbnn.viewer.errors.tasks import AsScored
from napari_pbnn.viewer.errors.views.cases import CasesView
from napari_pbnn.viewer.errors.views.gallery import GalleryView
from napari_pbnn.viewer.errors.views.paired import PairedView
from napari_pbnn.viewer.errors.views.tab import Tab, tabs_of
from napari_pbnn.viewer.jobs import once
from napari_pbnn.viewer.overlays import Layout, Pane
from napari_pbnn.viewer.widgets.parts import button, choice
from napari_pbnn.viewer.widgets.work import Work


class _Place(NamedTuple):
    """What was clicked. Without a `voxel` it is the worst error of the region."""

    label: str
    case: str
    region: str
    voxel: Sequence[int] | None
    scored: Callable[[], AsScored] | None


class CohortTab(Tab):
    title = "Cohort"
    tip = "The output of evaluate: its cases, a gallery of their errors, and two models paired."

    def build(self) -> None:
        self.boards: list[Scoreboard] = []
        self._asked: _Place | None = None
        self._opened: _Place | None = None
        self._scored: AsScored | None = None
        self._must_jump, self._drawing = False, Work(quiet=True)
        self.open_button = button("Open evaluation…", "The folder that evaluate wrote.", self._ask)
        self.locate_button = button(
            "Locate cases…",
            "Say where the scans are now, or their saved results, which need no sampling.",
            self._ask_cases,
        )
        self.entry = choice("Which of the evaluation's models.")
        self.cases, self.gallery, self.paired = CasesView(self), GalleryView(self), PairedView(self)
        self._views = (self.cases, self.gallery, self.paired)
        self.views = tabs_of(self._views)
        self.add_row(self.entry, self.open_button, self.locate_button, wide=self.entry)
        self.add(self.work, self._drawing, self.views, tall=self.views)
        self.add(self.note)  # Above them, it would move the lists from under the pointer.
        self.column.addStretch()
        self.entry.currentIndexChanged.connect(self._show)
        self.views.currentChanged.connect(self._show)
        self.state.watch(self._forget, "case")
        self.state.watch(self._jump, "errors")
        self._show()

    @property
    def board(self) -> Scoreboard | None:
        return self.boards[self.entry.currentIndex()] if self.boards else None

    @property
    def regions(self) -> list[str]:
        cases = [each for board in self.boards for each in board.cases.values()]
        return [r for r in REGIONS if any(named("dice", r) in each for each in cases)]

    @property
    def opened(self) -> tuple[str, str] | None:
        """The entry and the case that are on the canvas, if they were opened from here."""
        return self._opened and self._opened[:2]

    def open(self, path: Path) -> None:
        def take(boards: list[Scoreboard]) -> None:
            self.boards, self._asked = boards, None
            self.open_button.setText("Open…")  # The entry's name needs the room.
            self._forget()
            with QSignalBlocker(self.entry):
                self.entry.clear()
                self.entry.addItems([board.label for board in boards])
            self.state.update(evaluation=evaluation_folder(path.absolute()))
            for view in self._views:
                view.load()
            self._show()
            self.refresh()

        self.work.start("Reading the evaluation…", once(partial(read_evaluation, path)), take)

    def locate(self, folder: Path) -> None:
        self.boards = [board.found_in(folder) for board in self.boards]
        if self._asked is not None:
            self._opened = None
            self.open_case(self._board_of(self._asked), *self._asked[1:])

    def open_case(
        self,
        board: Scoreboard,
        case: str,
        region: str,
        voxel: Sequence[int] | None = None,
        scored: Callable[[], AsScored] | None = None,
    ) -> None:
        """Open an entry's result at a place. `scored` makes overlays of what was kept."""
        place = self._asked = _Place(board.label, case, region, voxel, scored)
        result = self.state.main.result
        # The user may have sampled another model since, or another case may be on its way.
        still = self.opened == place[:2] and not self.state.main.opening
        scored_run = board.fingerprint, board.settings
        if (
            still
            and result
            and (result.imported or scored_run == (result.model.fingerprint, result.settings))
        ):
            self._arrive(place)
        else:
            self.controller.main.open_made(
                partial(board.read, case), then=partial(self._arrive, place)
            )

    def panes(self) -> Layout:
        if self._scored is None:
            return super().panes()
        sequence = self.state.sequence
        return Layout(tuple(Pane(sequence, *each) for each in self._scored.panes), rows=1)

    def refresh(self) -> None:
        said = [self.board.note] if self.board else []
        if self._opened and (result := self.state.result) is not None:
            board, case = self._board_of(self._opened), self._opened.case
            said += [
                board.differs(case, result.for_region(WHOLE)),
                *sentences_of(board.cases[case]),
            ]
        self.note.say(" ".join(said).strip())
        self.gallery.tagging.refresh()

    def _board_of(self, place: _Place) -> Scoreboard:
        return next(board for board in self.boards if board.label == place.label)

    def _forget(self) -> None:
        self._opened, self._must_jump = None, False
        self._drawing.stop()
        self._take_scored(None)

    def _show(self) -> None:
        for widget in (self.entry, self.views):
            widget.setVisible(self.board is not None)
        self.locate_button.setEnabled(self.board is not None)
        self._drawing.stop()
        self._take_scored(None)
        self._views[self.views.currentIndex()].refresh()

    def _arrive(self, place: _Place) -> None:
        if place is not self._asked:  # Another evaluation has been opened meanwhile.
            return
        controller, board = self.controller.main, self._board_of(place)
        self._opened, self._must_jump = place, True
        # The slice on screen is sampled first, so the error shows long before the run ends.
        if place.voxel:
            self.main.canvas.go_to(place.voxel)
        if self.state.main.result is None:
            controller.configure(model=board.locations.model or board.model, **vars(board.settings))
            controller.set_threshold(board.threshold)
            controller.sample()
        if place.scored:
            self._drawing.start("", once(place.scored), self._take_scored)
        self._jump()
        self.refresh()

    def _take_scored(self, scored: AsScored | None) -> None:
        if scored and (
            self.state.case is None or scored.fingerprint != self.state.case.fingerprint
        ):
            scored = None  # `refresh` says that the case has changed.
        before, self._scored = self._scored, scored
        for name, (overlay, values) in scored.overlays.items() if scored else ():
            self.controller.show(name, overlay, values)
        if before or scored:
            self.arrange()
        if before:
            self.controller.hide(
                *before.overlays.keys() - (scored.overlays.keys() if scored else ())
            )

    def _jump(self) -> None:
        """Show the region that was asked for, and its worst error unless a place was given."""
        result, errors, place = self.state.result, self.state.errors, self._opened
        if not self._must_jump or result is None or errors is None or place is None:
            return
        if place.region != result.region and place.region in result.regions:
            self.controller.main.set_region(place.region)  # Its errors will bring us back here.
            return
        self._must_jump = False
        if errors and not place.voxel:
            self.main.canvas.go_to(errors[0].voxel)

    def _ask(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose the output of evaluate"):
            self.open(Path(folder))

    def _ask_cases(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose the scans or saved results"):
            self.locate(Path(folder))
