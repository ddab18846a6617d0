"""The open case's record: its figures at the top of the dock, and the verdict at the foot."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QLabel, QLineEdit, QSlider

from napari_pbnn.data.regions import WHOLE
from napari_pbnn.measures.wording import finding
from napari_pbnn.review import wording
from napari_pbnn.review.record import CHOICES, WITHOUT_RESULT, CaseRecord
from napari_pbnn.runs.folder import NO_IMAGES
from napari_pbnn.runs.notices import INTERVAL, VOLUME_OF
from napari_pbnn.viewer.naming import title_of
from napari_pbnn.viewer.review.controller import THRESHOLD_STEP, ReviewController
from napari_pbnn.viewer.review.panels.controls import action
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.review.worklist import needs_roles
from napari_pbnn.viewer.widgets.parts import Column, Text, tooltip


class CasePanel(Column):
    """The case in the words of a report, and what to bear in mind."""

    def __init__(self, state: ReviewState, bring_up_to_date: Callable[[], object]) -> None:
        super().__init__()
        self._state = state
        self.name, self.volume, self.finding = Text("strong"), Text("title"), Text("small")
        self.cautions = Text("small warning")
        self.update_now = action(state, "", "Key F5.", bring_up_to_date)
        self.add(self.name, self.volume, self.update_now, self.cautions, self.finding)
        state.watch(self._show, "record", "opened", "newer_result", "result", "updating", "strokes")

    def _show(self) -> None:
        state, record = self._state, self._state.record or CaseRecord(name="")
        self.name.say(title_of(record))
        offer = ""
        if state.newer_result:
            offer = "F5  There is a newer result: show it"
        elif needs_roles(record):
            offer = "F5  Say which series is which…"
        elif record.cause and record.status != "missing":
            offer = "F5  Try again"
        elif record.status == "provisional":
            offer = "F5  Finish this case first"
        self.update_now.setText(offer)
        self.update_now.setVisible(bool(offer))
        if state.opened is None or record.figures is None:
            for text in (self.volume, self.finding, self.cautions):
                text.say("")
            return
        headline = wording.volume_lines(record)[0].removesuffix(f" ({VOLUME_OF})")
        self.volume.say("Updating…" if state.changing else headline, f"Of the {VOLUME_OF}.")
        said = " ".join(finding(state.result.measures)) if state.result else "Measuring…"
        if interval := state.result and state.result.measures.volumes[WHOLE].interval_ml:
            said = f"{INTERVAL.format(*interval)}\n{said}"
        if record.annotations.no_tumour:
            said = "You see no tumour."
        self.finding.say(said.replace(" mL", "\N{NO-BREAK SPACE}mL") * (not record.rejected))
        no_images = [NO_IMAGES] * (not state.opened.result.case.has_images)
        self.cautions.say("\n".join(no_images + wording.caution_lines(record)))


class ModelPanel(Column):
    """The model's own figures, its threshold, and how it was run."""

    def __init__(self, state: ReviewState, controller: ReviewController) -> None:
        super().__init__(spacing=8)
        self._state = state
        self.figures, self.run, self._number = Text("small"), Text("small"), QLabel()
        self._number.setStyleSheet("font-size: 8pt;")
        self.threshold = QSlider(Qt.Orientation.Horizontal)
        self.threshold.setRange(1, 19)
        self.threshold.setPageStep(1)
        self.threshold.setToolTip(
            tooltip(
                "Voxels whose mean probability is over this are in the chosen region. It holds for "
                "this case, and leaves your corrections alone. Keys , and ."
            )
        )
        self.threshold.valueChanged.connect(
            lambda steps: controller.set_threshold(steps * THRESHOLD_STEP)
        )
        self.add_row(self._number, self.threshold)
        self.add(self.figures, self.run)
        state.watch(self._show_record, "record", "opened", "updating", "strokes")
        state.watch(self._show_threshold, "opened", "region", "thresholds")

    def _show_record(self) -> None:
        record = self._state.record
        if self._state.opened is None or record is None or (figures := record.figures) is None:
            self.figures.say("")
            self.run.say("")
            return
        promises = (figures.promises.get(n, "") for n in ("volume_interval_ml", "expected_dice"))
        lines = "\n".join(wording.volume_lines(record)).replace(" mL", "\N{NO-BREAK SPACE}mL")
        lines = "Updating…" if self._state.changing else lines
        self.figures.say(lines, "\n".join(promises).strip())
        self.run.say(wording.run_line(figures.shown))

    def _show_threshold(self) -> None:
        opened = self._state.opened
        threshold = self._state.thresholds.get(self._state.region, 0)
        # Sweeping the threshold shows the uncertainty as plainly as its map does.
        for widget in (self.threshold, self._number):
            widget.setVisible(opened is not None and opened.risk is not None)
        self._number.setText(f"Prediction threshold {threshold:.2f}")
        with QSignalBlocker(self.threshold):
            self.threshold.setValue(round(threshold / THRESHOLD_STEP))


class VerdictPanel(Column):
    def __init__(
        self, state: ReviewState, controller: ReviewController, judge: Callable[[str], object]
    ) -> None:
        super().__init__()
        self._state = state
        self.given = Text("small")
        self.comment = QLineEdit()
        self.comment.setPlaceholderText("Comment (Enter), then your verdict")
        self.comment.setToolTip(tooltip("Saved as you type, and recorded with your verdict."))
        self.comment.textEdited.connect(controller.autosave.type_comment)
        self.choices = {
            choice: action(
                state,
                f"Ctrl+{key}  {label}",
                "Record this verdict.",
                partial(judge, choice),
                lit=True,
            )
            for key, (choice, label) in enumerate(CHOICES.items(), 1)
        }
        buttons = list(self.choices.values())
        self.add(self.given, self.comment)
        self.add_row(*buttons[:3])
        self.add_row(*buttons[3:])
        state.watch(self._show, "record", "loading", "opened", "comment")

    def _show(self) -> None:
        state, record = self._state, self._state.record or CaseRecord(name="")
        if self.comment.text() != state.comment:
            self.comment.setText(state.comment)
        self.comment.setEnabled(state.key is not None)
        ready = state.key is not None and not state.loading
        for choice, each in self.choices.items():
            each.setChecked(record.choice == choice)
            each.setEnabled(ready and (state.opened is not None or choice in WITHOUT_RESULT))
        lines: list[str] = []
        if ready and (verdict := record.verdict):
            label, who, *notes = wording.verdict_lines(record, comment=False)
            lines += [f"{label}. {who}", *notes]
            if state.opened and verdict.settled and verdict.shown and not record.is_judged:
                lines.append("Exports keep that result until you give a verdict on this one.")
            if state.comment.strip() != verdict.comment:
                lines.append("Give the verdict again to record the changed comment.")
        self.given.say("\n".join(lines))
