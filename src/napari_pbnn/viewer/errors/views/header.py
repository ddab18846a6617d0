"""The part above the tabs: whose prediction this is, its thresholds, and the run's progress."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtWidgets import QFileDialog

from napari_pbnn.data.sequences import SEQUENCE_LABELS, SEQUENCES
from napari_pbnn.plotting.planes import PLANES
from napari_pbnn.runs.comparison import cautions_of, maker_of, on_same_case
from napari_pbnn.runs.imported import Predictions
from napari_pbnn.runs.result import Result
from napari_pbnn.viewer.dock import Dock
from napari_pbnn.viewer.errors.controller import AnalysisController
from napari_pbnn.viewer.errors.views.figure_dialog import FigureDialog
from napari_pbnn.viewer.widgets.parts import Column, Text, button, choice
from napari_pbnn.viewer.widgets.thresholds import RegionChoice, Thresholds
from napari_pbnn.viewer.widgets.work import WorkStatus


class Header(Column):
    """The main dock lies behind this one, so what is needed of it is repeated here."""

    def __init__(
        self, controller: AnalysisController, main: Dock, second: Callable[[], Result | None]
    ) -> None:
        super().__init__()
        self._second = second
        self.controller, self.state, self.main = controller, controller.state, main
        commands = controller.main
        self.whose, self.warnings = Text("small"), Text("warning")
        self.status, self.region = WorkStatus(commands.cancel), RegionChoice(commands.set_region)
        self.sample = button("Sample", "Run the model on this case.", commands.sample)
        self.sequence = choice("The sequence under the overlays.", *SEQUENCE_LABELS.values())
        self.state.watch(
            lambda: self.sequence.setCurrentIndex(SEQUENCES.index(self.state.sequence)), "sequence"
        )
        self.sequence.currentIndexChanged.connect(
            lambda at: self.state.update(sequence=SEQUENCES[at])
        )
        self.theirs = button(
            "Predictions…",
            "Show another program's masks, probabilities or folds for this case.",
            self._ask_predictions,
        )
        self.figure = button(
            "Figure…",
            "A figure for a paper: choose its slices, planes, panels, colours and size.",
            self._ask_figure,
        )
        self.thresholds = Thresholds(commands.set_threshold, commands.set_uncertainty_threshold)
        self.add_row(self.sequence, self.theirs, self.figure, self.sample)
        self.add_row(self.whose, self.region, wide=self.whose)
        self.add(self.warnings, self.status, self.thresholds)
        changes = ("maps", "result", "opening", "sampling", "error")
        controller.follow(self._show, *changes, "threshold", "uncertainty_threshold")
        self.state.watch(self._show, "result", "failure")

    def open_predictions(self, folder: Path) -> None:
        if (case := self.state.case) is not None:
            source = self.state.main.source
            self.controller.main.open_made(lambda: Predictions(folder).result(case), source)

    def figure_dialog(self) -> FigureDialog | None:
        """The choices of a figure, which start from the slice on screen."""
        canvas, first, second = self.main.canvas, self.state.result, self._second()
        if first is None:
            return None
        results = [first]
        if second is not None:  # As the Compare tab shows it.
            results.append(on_same_case(first, second).with_thresholds(first.thresholds))
        plane, per_image = PLANES[canvas.through], self.state.main.per_image_scale
        return FigureDialog(self, results, canvas.point, plane, per_image=per_image)

    def _show(self) -> None:
        state, result = self.state.main, self.state.result
        progress = state.opening or state.sampling
        self.status.follow(progress)
        self.region.set(state.result.regions if state.result else (), state.region)
        self.thresholds.set(*state.thresholds)
        self.sample.setVisible(bool(state.case and not result and not progress))
        self.status.error.say(state.error or self.state.failure)
        self.theirs.setEnabled(state.case is not None)
        self.figure.setEnabled(result is not None)
        self.thresholds.setVisible(state.result is None or state.result.has_probability)
        self.whose.say(f"{result.case.name}: {maker_of(result)}" if result else "")
        said = [each.message for each in state.case.warnings] if state.case else []
        said += cautions_of(result) if result else ()
        more = f" (and {len(said) - 1} more)" * (len(said) > 1)
        self.warnings.say(said[0] + more if said else "", "\n".join(said))

    def _ask_predictions(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose the folder of predictions"):
            self.open_predictions(Path(folder))

    def _ask_figure(self) -> None:
        if dialog := self.figure_dialog():
            dialog.exec()
            dialog.deleteLater()
