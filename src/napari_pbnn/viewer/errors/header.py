"""Above the tabs: whose prediction this is, both thresholds, and what the main dock is doing."""

from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QFileDialog

from napari_pbnn.data.sequences import SEQUENCE_LABELS, SEQUENCES
from napari_pbnn.errors import PbnnError
from napari_pbnn.plotting.figure import save_figure
from napari_pbnn.plotting.planes import PLANES
from napari_pbnn.runs.comparison import cautions_of, maker_of
from napari_pbnn.runs.imported import Predictions
from napari_pbnn.viewer.errors.state import AnalysisState
from napari_pbnn.viewer.jobs import once
from napari_pbnn.viewer.widgets.parts import Column, Text, button, choice
from napari_pbnn.viewer.widgets.progress import describe
from napari_pbnn.viewer.widgets.thresholds import Thresholds
from napari_pbnn.viewer.widgets.work import Work

_FILTERS = {"PNG (*.png)": ".png", "SVG (*.svg)": ".svg", "PDF (*.pdf)": ".pdf"}


class Header(Column):
    """The main dock lies behind this one, so what is needed of it is repeated here."""

    def __init__(self, bench: AnalysisState) -> None:
        super().__init__()
        self._bench, controller = bench, bench.controller
        self.whose, self.doing, self.error = Text("small"), Text("small"), Text("error")
        self.warnings = Text("warning")
        self.cancel = button("Cancel", "Stop opening or sampling.", controller.cancel)
        self.sample = button("Sample", "Run the model on this case.", controller.sample)
        self.sequence = choice("The sequence under the overlays.", *SEQUENCE_LABELS.values())
        self.sequence.setCurrentIndex(SEQUENCES.index(bench.sequence))
        self.sequence.currentIndexChanged.connect(lambda at: bench.update(sequence=SEQUENCES[at]))
        self.theirs = button(
            "Predictions…",
            "Show another program's masks, probabilities or folds for this case.",
            self._ask_predictions,
        )
        self.figure = button(
            "Figure…",
            "Save this slice as the paper's Figure 10, as PNG, SVG or PDF.",
            self._ask_figure,
        )
        self.work = Work()
        self.thresholds = Thresholds(controller.set_threshold, controller.set_uncertainty_threshold)
        self.add_row(self.sequence, self.theirs, self.figure, self.sample)
        self.add(self.whose, self.warnings, self.error)
        self.add_row(self.doing, self.cancel, wide=self.doing)
        self.add(self.work, self.thresholds)
        bench.follow(
            lambda: self.thresholds.set(*bench.state.thresholds),
            "threshold",
            "uncertainty_threshold",
        )
        bench.follow(self._show, "maps", "result", "opening", "sampling", "error", "readouts")

    def open_predictions(self, folder: Path) -> None:
        if (case := self._bench.case) is not None:
            source = self._bench.state.source
            self._bench.controller.open_made(lambda: Predictions(folder).result(case), source)

    def save_figure(self, file: Path) -> None:
        """Of the slice on screen, in its plane."""
        bench, canvas = self._bench, self._bench.main.canvas
        if bench.result is None:
            return
        if not canvas.plane:
            self.work.fail(PbnnError("A figure shows one slice. Leave the 3-D view first."))
            return
        axis = canvas.through
        saving = partial(save_figure, bench.result, file, PLANES[axis], canvas.point[axis])
        steps = once(partial(saving, per_image=bench.state.per_image_scale))
        self.work.start(
            "Drawing the figure…", steps, lambda _: self.doing.say(f"Saved {file.name}.")
        )

    def _show(self) -> None:
        state, result = self._bench.state, self._bench.result
        progress = state.opening or state.sampling
        self.doing.say(describe(progress) if progress else "")
        self.cancel.setVisible(progress is not None)
        self.sample.setVisible(bool(state.case and not result and not progress))
        self.error.say(state.error)
        self.theirs.setEnabled(state.case is not None)
        self.figure.setEnabled(result is not None)
        self.thresholds.setVisible(state.result is None or state.result.has_doubt)
        self.whose.say(f"{result.case.name}: {maker_of(result)}" if result else "")
        doubts = [*(each.message for each in state.case.warnings)] if state.case else []
        doubts += cautions_of(result) if result else ()
        more = f" (and {len(doubts) - 1} more)" * (len(doubts) > 1)
        self.warnings.say(doubts[0] + more if doubts else "", "\n".join(doubts))

    def _ask_predictions(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose the folder of predictions"):
            self.open_predictions(Path(folder))

    def _ask_figure(self) -> None:
        dialog = QFileDialog(self, "Save the figure", "figure", ";;".join(_FILTERS))
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        # The dialog adds the suffix itself, so that it asks about the file that will be replaced.
        dialog.setDefaultSuffix("png")
        dialog.filterSelected.connect(lambda chosen: dialog.setDefaultSuffix(_FILTERS[chosen]))
        if dialog.exec():
            self.save_figure(Path(dialog.selectedFiles()[0]))
        dialog.deleteLater()
