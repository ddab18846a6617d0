"""Two models or methods on one case, side by side."""

from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QLabel

from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.metrics.outcomes import Outcome
from napari_pbnn.models.card import read_card
from napari_pbnn.models.shipped import find_model, shipped_models
from napari_pbnn.runs.comparison import Comparison, cautions_of, compare, maker_of
from napari_pbnn.runs.diagnosis import split_of
from napari_pbnn.runs.folder import is_result, open_result
from napari_pbnn.runs.imported import Predictions
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import MAX_SAMPLES, Settings
from napari_pbnn.viewer import tasks
from napari_pbnn.viewer.errors import overlays
from napari_pbnn.viewer.errors.outcomes import TRUE_OUTLINE, OutcomeView
from napari_pbnn.viewer.errors.pages.page import Page
from napari_pbnn.viewer.errors.state import AnalysisState
from napari_pbnn.viewer.jobs import Steps, once
from napari_pbnn.viewer.layout import Layout, Pane
from napari_pbnn.viewer.overlays import PREDICTED
from napari_pbnn.viewer.state import Request
from napari_pbnn.viewer.widgets.parts import Text, button, choice, spin_box
from napari_pbnn.viewer.widgets.table import Cell, Table, figure, words
from napari_pbnn.viewer.widgets.work import Work

DISAGREEMENT = "disagreement"
_COLOURS = {"A": PREDICTED, "B": overlays.SECOND}


class ComparePage(Page):
    """A is the result on screen. B stays for as long as the case does."""

    title = "Compare"
    tip = "Another model or method on this case, side by side, with their disagreement."

    def __init__(self, bench: AnalysisState, knowing: OutcomeView) -> None:
        super().__init__(bench, knowing)
        self.second: Result | None = None
        self.comparison: Comparison | None = None
        self._doubts: dict[str, str] = {}
        self._of: Result | None = None
        self._comparing = Work(quiet=True)
        self.model = choice("The model of B.", *shipped_models())
        self.method = choice("How B is sampled.")
        self.samples = spin_box("Weight draws for B.", 1, MAX_SAMPLES, 20)
        self.file = button("File…", "Use a model file as B.", self._ask_model)
        self.start = button("Sample B", "Run that model on this case.", self._sample)
        self.saved = button(
            "Open a saved result or predictions as B…",
            "A folder that predict or Save wrote, or one of another program's predictions.",
            self._ask_folder,
        )
        self.names, self.agreement = Text(), Text()
        self.cautions = Text("warning")
        self.table = Table({"": "", "A": "", "B": ""}, lambda _: None, wide=0, sort_by=None)
        self.most = button(
            "Go to the most disagreement", "The slice on which they differ most.", self._go
        )
        self.add_row(QLabel("B"), self.model, self.file, wide=self.model)
        self.add_row(self.method, self.samples, self.start, wide=self.method)
        self.add(self.saved, self.work, self._comparing, self.names, self.cautions)
        self.add(self.agreement, self.table, self.most, tall=self.table)
        self.column.addStretch()
        self.model.currentTextChanged.connect(lambda _: self._list_methods())
        self._list_methods()
        bench.watch(self._forget, "case")
        bench.watch(self._drop_if_sampling, "result")

    def panes(self) -> Layout:
        sequence = self.bench.sequence
        sides = [
            Pane(sequence, (self._doubts.get(side, ""), f"prediction of {side}"), side)
            for side in _COLOURS
        ]
        outlines = (TRUE_OUTLINE, "prediction of A", "prediction of B")
        below = Pane(sequence, (DISAGREEMENT,), "Only one calls tumour"), Pane(sequence, outlines)
        return Layout((*sides, *below), rows=2) if self.comparison else self.knowing.layout()

    def refresh(self) -> None:
        first, second = self.bench.result, self.second
        self.note.say(self.bench.no_result)
        for widget in (self.start, self.saved):
            widget.setEnabled(first is not None)
        if first is None or second is None:
            self._take(None)
        elif first is not self._of:
            if self._of is None or first.push_forward is not self._of.push_forward:
                self._take(None)
            self._of = first
            steps = _compare(first, second, has_truth=not self.bench.no_truth)
            self._comparing.start("", steps, self._take)

    def open(self, folder: Path) -> None:
        """Take B from a saved result, or from a folder of predictions."""
        if (first := self.bench.result) is not None:
            self.work.start("Reading B…", once(partial(_read, folder, first)), self._set_second)

    def _sample(self) -> None:
        if (first := self.bench.result) is not None:
            method, seed = self.method.currentText() or "auto", first.settings.seed
            settings = Settings(samples=self.samples.value(), seed=seed, method=method)
            request = Request(self.model.currentText(), settings)
            steps = _sample(first.case, request, self.bench.state.device)
            self.work.start("Sampling B…", steps, self._set_second)

    def _set_second(self, second: Result | None) -> None:
        self.second = second
        self.cautions.say("\n".join(f"B: {each}" for each in cautions_of(second)) if second else "")
        self._take(None)
        if self.in_front:
            self.refresh()

    def _forget(self) -> None:
        self.work.stop()
        self._set_second(None)

    def _drop_if_sampling(self) -> None:
        """Further samples change A's maps in place, usually while this tab is out of sight."""
        if self.bench.result is None and self._of is not None:
            self._take(None)

    def _take(self, made: tuple[Comparison, list[list[Cell]]] | None) -> None:
        bench, first = self.bench, self._of
        self.comparison, rows = made or (None, [])
        self.table.fill(rows)
        for widget in (self.table, self.most):
            widget.setVisible(made is not None)
        if self.comparison is None or first is None:
            self._comparing.stop()
            self.arrange()
            sides = (f"prediction of {side}" for side in _COLOURS)
            bench.hide(DISAGREEMENT, *sides, *self._doubts.values())
            self._of, self._doubts = None, {}
            self.names.say("")
            self.agreement.say("")
        else:
            results = dict(zip(_COLOURS, (first, self.comparison.second), strict=True))
            for side, result in results.items():
                style = overlays.outline(side, _COLOURS[side])
                bench.show(f"prediction of {side}", style, result.prediction)
                if side not in self._doubts and (doubt := result.doubt) is not None:
                    self._doubts[side] = f"{side}: {result.doubt_name}"
                    bench.show(self._doubts[side], overlays.doubt(), doubt)
            bench.show(DISAGREEMENT, overlays.DISAGREEMENT, self.comparison.disagreement)
            self.names.say(
                "\n".join(
                    f"{side}: {maker_of(each)}" + ("" if each.has_doubt else ", with no doubt")
                    for side, each in results.items()
                )
            )
            self.agreement.say(
                f"Dice between them {self.comparison.dice:.3f}; they disagree on "
                f"{sum(self.comparison.only_ml):.1f} mL."
            )
            self.arrange()

    def _go(self) -> None:
        if self.comparison is not None and (differ := self.comparison.disagreement != 0).any():
            index = int(differ.sum(axis=(1, 2)).argmax())
            canvas = self.bench.main.canvas
            canvas.go_to((index, *(int(at[at.size // 2]) for at in differ[index].nonzero())))

    def _list_methods(self) -> None:
        self.method.clear()
        try:
            self.method.addItems(read_card(find_model(self.model.currentText())).methods)
        except PbnnError as error:
            self.work.fail(error)

    def _ask_model(self) -> None:
        file, _ = QFileDialog.getOpenFileName(self, "Choose a model", "", "Models (*.safetensors)")
        if file:
            self.model.addItem(file)
            self.model.setCurrentText(file)

    def _ask_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose a result or predictions"):
            self.open(Path(folder))


def _read(folder: Path, first: Result) -> Result:
    saved = next(filter(is_result, (folder, folder / first.case.name)), None)
    second = open_result(saved) if saved else Predictions(folder).result(first.case)
    return compare(first, second).second


def _sample(case: Case, request: Request, device: str) -> Steps:
    sampler = yield from tasks.make_sampler(case, request, device, None)
    for step in sampler.run():
        yield float(step.done)
    return sampler.result


def _compare(first: Result, second: Result, *, has_truth: bool) -> Steps:
    yield
    comparison = compare(first, second)
    both = (first, comparison.second)
    rows: dict[str, list[float | None]] = {
        "Volume, mL": [each.volume_ml for each in both],
        "Called by it alone, mL": list(comparison.only_ml),
        "Undecided, mL": [each.undecided_ml if each.has_spread else None for each in both],
    }
    if has_truth and comparison.right_ml is not None:
        yield
        metrics = [each.metrics for each in both if each.metrics]
        wrong = Outcome.CONFIDENTLY_WRONG
        rows |= {
            "Dice": [each.dice for each in metrics],
            "Missed, mL": [each.missed_ml for each in metrics],
            "Over-called, mL": [each.overcalled_ml for each in metrics],
            "Right where they disagree, mL": list(comparison.right_ml),
        }
        if first.doubt_name == second.doubt_name:  # One threshold means little across two kinds.
            rows["Confidently wrong, mL"] = [split_of(each).volumes_ml.get(wrong) for each in both]
    return comparison, [
        [words(name), *(figure(value, ".3f" if name == "Dice" else ".1f") for value in values)]
        for name, values in rows.items()
    ]
