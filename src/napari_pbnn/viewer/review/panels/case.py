"""The open case: its volume, and how far that can be trusted."""

from collections.abc import Callable

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QLabel, QSlider

from napari_pbnn.review import wording
from napari_pbnn.review.verdicts import provenance
from napari_pbnn.runs.notices import VOLUME_OF
from napari_pbnn.viewer.naming import title_of
from napari_pbnn.viewer.review.confirming import needs_roles
from napari_pbnn.viewer.review.controller import THRESHOLD_STEP, ReviewController
from napari_pbnn.viewer.review.panels.controls import action
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.widgets.parts import Column, Text, tooltip


class CasePanel(Column):
    def __init__(
        self, sitting: ReviewState, desk: ReviewController, bring_up_to_date: Callable[[], object]
    ) -> None:
        super().__init__()
        self._sitting = sitting
        self.name, self.volume, self.figures = Text("strong"), Text("title"), Text("small")
        self.cautions, self.run = Text("small warning"), Text("small")
        self.update_now = action(sitting, "", "Key F5.", bring_up_to_date)
        self.threshold = QSlider(Qt.Orientation.Horizontal)
        self.threshold.setRange(1, 19)
        self.threshold.setPageStep(1)
        self.threshold.setToolTip(
            tooltip(
                "Voxels whose mean probability is over this are predicted as tumour. It holds for "
                "this case, and leaves your corrections alone. Keys , and ."
            )
        )
        self.threshold.valueChanged.connect(
            lambda steps: desk.set_threshold(steps * THRESHOLD_STEP)
        )
        self._number = QLabel()
        self._number.setStyleSheet("font-size: 8pt;")
        self.add(self.name, self.volume, self.figures, self.cautions, self.update_now)
        self.add_row(self._number, self.threshold)
        self.add(self.run)
        sitting.watch(self._show_row, "key", "rows", "opened", "fresher")
        sitting.watch(self._show_volume, "opened", "edits")
        sitting.watch(self._show_run, "opened")
        sitting.watch(self._show_threshold, "opened", "threshold")

    def _show_row(self) -> None:
        sitting, row = self._sitting, self._sitting.row
        self.name.say(title_of(row) if row else "")
        offer = ""
        if sitting.fresher:
            offer = "F5  The full result is ready: show it"
        elif needs_roles(row):
            offer = "F5  Say which series is which…"
        elif row and row.cause and row.status != "missing":
            offer = "F5  Try again"
        elif row and row.status == "provisional":
            offer = "F5  Finish this case first"
        self.update_now.setText(offer)
        self.update_now.setVisible(bool(offer))

    def _show_volume(self) -> None:
        opened, corrections = self._sitting.opened, self._sitting.corrections
        if opened is None:
            self.volume.say("")
            self.figures.say("")
            return
        volume, *figures = wording.volume_lines(opened, corrections)
        promises = opened.assessment.promises if opened.assessment and not corrections else {}
        self.volume.say(volume.removesuffix(f" ({VOLUME_OF})"))
        self.figures.say(
            "\n".join([f"Of {VOLUME_OF}", *figures]).replace(" mL", "\N{NO-BREAK SPACE}mL"),
            "\n".join(
                promises.get(name, "") for name in ("volume_interval_ml", "expected_dice")
            ).strip(),
        )

    def _show_run(self) -> None:
        opened = self._sitting.opened
        self.cautions.say("\n".join(wording.caution_lines(opened)) if opened else "")
        shown = opened and provenance(opened.result, provisional=opened.provisional)
        self.run.say(wording.run_line(shown) if shown else "")

    def _show_threshold(self) -> None:
        opened, threshold = self._sitting.opened, self._sitting.threshold
        # Sweeping the threshold shows the doubt as plainly as its map does.
        offered = opened is not None and opened.doubt is not None
        self.threshold.setVisible(offered)
        self._number.setVisible(offered)
        self._number.setText(f"Prediction threshold {threshold:.2f}")
        with QSignalBlocker(self.threshold):
            self.threshold.setValue(round(threshold / THRESHOLD_STEP))
