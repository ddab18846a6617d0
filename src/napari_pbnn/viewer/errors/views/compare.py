"""Two models or methods on one case, side by side."""

from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QLabel

from napari_pbnn.data.regions import region_title
from napari_pbnn.errors import PbnnError
from napari_pbnn.models.card import read_card
from napari_pbnn.models.model_file import find_model, shipped_models
from napari_pbnn.runs import store
from napari_pbnn.runs.comparison import Comparison, cautions_of, maker_of
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.settings import MAX_SAMPLES, Settings
from napari_pbnn.sampling.starting import sampler_for
from napari_pbnn.viewer.errors import overlays, tasks
from napari_pbnn.viewer.errors.overlays import SIDES
from napari_pbnn.viewer.errors.views.tab import Tab
from napari_pbnn.viewer.overlays import Layout, Pane
from napari_pbnn.viewer.widgets.parts import Text, button, choice, spin_box
from napari_pbnn.viewer.widgets.table import Table, figure, words
from napari_pbnn.viewer.widgets.work import Work

DISAGREEMENT = "disagreement"


class CompareTab(Tab):
    """A is the result on screen. B stays for as long as the case does."""

    title = "Compare"
    tip = "Another model or method on this case, side by side, with their disagreement."

    def build(self) -> None:
        self.second: Result | None = None
        self.comparison: Comparison | None = None
        self._map_names: dict[str, str] = {}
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
        self.state.watch(self._forget, "case")
        self.state.watch(self._drop_if_sampling, "result")

    def panes(self) -> Layout:
        sequence = self.state.sequence
        sides = [
            Pane(sequence, (self._map_names.get(side, ""), f"prediction of {side}"), side)
            for side in SIDES
        ]
        outlines = (overlays.TRUTH, "prediction of A", "prediction of B")
        below = Pane(sequence, (DISAGREEMENT,), "Only one calls tumour"), Pane(sequence, outlines)
        return Layout((*sides, *below), rows=2) if self.comparison else super().panes()

    def refresh(self) -> None:
        first, second = self.state.result, self.second
        if first and second and first.region not in second.regions:
            self.note.say(f"B does not give the {region_title(first.region).lower()}.")
            second = None
        else:
            self.note.say(self.state.no_result or self.state.empty_truth)
        for widget in (self.start, self.saved):
            widget.setEnabled(first is not None)
        if first is None or second is None:
            self._take(None)
        elif first is not self._of:
            if self._of is None or first.push_forward is not self._of.push_forward:
                self._take(None)
            self._of = first
            steps = tasks.compare_with(first, second, has_truth=not self.state.no_truth)
            self._comparing.start("", steps, self._take)

    def open(self, folder: Path) -> None:
        """Take B from a saved result, or from a folder of predictions."""
        if (first := self.state.result) is not None:
            self.work.start("Reading B…", tasks.read_second(folder, first), self._set_second)

    def _sample(self) -> None:
        if (first := self.state.result) is not None:
            method, seed = self.method.currentText() or "auto", first.settings.seed
            settings = Settings(samples=self.samples.value(), seed=seed, method=method)
            run = Run(model=self.model.currentText(), settings=settings)
            steps = store.sample(first.case, run, sampler_for(run, self.state.main.device))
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
        if self.state.result is None and self._of is not None:
            self._take(None)

    def _take(self, made: tuple[Comparison, dict[str, list[float | None]]] | None) -> None:
        first = self._of
        self.comparison, rows = made or (None, {})
        self.table.fill(
            [
                [words(name), *(figure(each, ".1f" if "mL" in name else ".3f") for each in values)]
                for name, values in rows.items()
            ]
        )
        for widget in (self.table, self.most):
            widget.setVisible(made is not None)
        if self.comparison is None or first is None:
            self._comparing.stop()
            self.arrange()
            sides = (f"prediction of {side}" for side in SIDES)
            self.controller.hide(DISAGREEMENT, *sides, *self._map_names.values())
            self._of, self._map_names = None, {}
            self.names.say("")
            self.agreement.say("")
        else:
            results = dict(zip(SIDES, (first, self.comparison.second), strict=True))
            for side, result in results.items():
                style = overlays.outline(side, SIDES[side])
                self.controller.show(f"prediction of {side}", style, result.prediction)
                if side not in self._map_names and (values := result.uncertainty_score) is not None:
                    self._map_names[side] = f"{side}: {result.uncertainty_score_name}"
                    self.controller.show(self._map_names[side], overlays.uncertainty(), values)
            self.controller.show(DISAGREEMENT, overlays.DISAGREEMENT, self.comparison.disagreement)
            self.names.say(
                "\n".join(
                    f"{side}: {maker_of(each)}"
                    + ("" if each.has_probability else ", with no uncertainty")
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
            canvas = self.main.canvas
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
