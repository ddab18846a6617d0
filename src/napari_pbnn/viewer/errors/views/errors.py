"""The tab that shows each outcome's volume, the list of errors, and the user's tags."""

from qtpy.QtWidgets import QGridLayout, QLabel

from napari_pbnn.measures.wording import millilitres
from napari_pbnn.runs.diagnosis import CONFIDENT, LEAST_VOXELS, ErrorComponent, Outcome
from napari_pbnn.viewer.errors.overlays import OUTCOME_COLOURS
from napari_pbnn.viewer.errors.views.tab import Tab
from napari_pbnn.viewer.errors.views.tagging import Tagging
from napari_pbnn.viewer.widgets.parts import Text, swatch
from napari_pbnn.viewer.widgets.table import Cell, Table, figure, words

_MOST_LISTED = 200
_DEFINITION = (
    f"Confident means that the model gives its answer a probability of {CONFIDENT} or more, and "
    "that its uncertainty is not over the threshold. Otherwise it is hesitant."
)
_NO_SAMPLES = "There are no samples to differ, so confidence is judged by the probability alone."
_COLUMNS = {
    "#": "The most confidently wrong volume comes first, then the largest.",
    "Error": "Missed or over-called, and on which side of the patient.",
    "mL": "The error's volume.",
    "Conf.": f"The mL of it that are confidently wrong. {_DEFINITION}",
    "Unc.": "Its mean uncertainty.",
    "Prob.": "Its mean probability.",
    "Truth": "For missed tumour, what it is labelled as.",
}


class ErrorsTab(Tab):
    title = "Errors"
    tip = "Did it know? Where the prediction is wrong, and whether it was confident there."

    def build(self) -> None:
        grid = QGridLayout()
        grid.setSpacing(3)
        self._keys = [(QLabel(), Text()) for _ in range(4)]
        for place, (key, text) in enumerate(self._keys):
            grid.addWidget(key, place, 0)
            grid.addWidget(text, place, 1)
        grid.setColumnStretch(1, 1)
        self.column.addLayout(grid)
        self.table = Table(_COLUMNS, self._go_to, wide=6, sort_by=0)
        self.rest = Text("small")
        self.tagging = Tagging(self.state, self.main, lambda: self.chosen)
        self.add(self.work, self.table, self.rest, self.tagging, tall=self.table)
        self.column.addStretch()
        self.state.watch(self._show_outcomes, "outcomes")
        self.state.watch(self._show_errors, "errors")

    @property
    def chosen(self) -> ErrorComponent | None:
        number, errors = self.table.current, self.state.errors
        return errors[number] if errors and number is not None else None

    @property
    def volumes(self) -> list[str]:
        return [text.text() for _, text in self._keys if text.text()]

    def refresh(self) -> None:
        lack = self.state.no_result or self.state.no_truth
        note = self.state.result.uncertainty_note if self.state.result else ""
        if note and self.state.result and self.state.result.has_probability:
            note = _NO_SAMPLES
        self.note.say(lack or f"{self.state.empty_truth} {note}".strip())
        self.table.setVisible(not lack)
        self.tagging.refresh()

    def _show_outcomes(self) -> None:
        outcomes = self.state.outcomes
        volumes = list(outcomes.volumes_ml.items()) if outcomes else []
        for place, (key, text) in enumerate(self._keys):
            key.setVisible(place < len(volumes))
            if outcomes is None or place >= len(volumes):
                text.say("")
                continue
            outcome, volume = volumes[place]
            line = f"{outcome.label.capitalize()}: {millilitres(volume)}"
            if outcome == Outcome.CONFIDENTLY_WRONG and outcomes.wrong_ml:
                line += f" ({volume / outcomes.wrong_ml:.0%} of the errors)"
            key.setPixmap(swatch([OUTCOME_COLOURS[outcome]]).pixmap(12, 12))
            text.restyle("plain" if place else "strong")
            text.say(line, _DEFINITION)

    def _show_errors(self) -> None:
        errors, outcomes = self.state.errors, self.state.outcomes
        listed = (errors or [])[:_MOST_LISTED]
        self.table.fill([[figure(n, "d"), *_cells(each)] for n, each in enumerate(listed, 1)])
        if outcomes is None:
            self.rest.say("")
        elif errors is None:
            self.rest.say("Listing the errors…")
        else:
            rest = max(outcomes.wrong_ml - sum(error.volume_ml for error in listed), 0)
            self.rest.say(
                f"{len(listed)} listed. {millilitres(round(rest, 6))} more is thin rim or specks.",
                f"Not listed: errors under 3 mm thick along the outline, those under "
                f"{LEAST_VOXELS} mm³, and any beyond the first {_MOST_LISTED}.",
            )

    def _go_to(self, _: int) -> None:
        if self.chosen is not None:
            self.main.canvas.go_to(self.chosen.voxel)


def _cells(error: ErrorComponent) -> list[Cell]:
    parts = ", ".join(f"{name} {share:.0%}" for name, share in error.tissues.items())
    return [
        words(f"{error.kind}, {error.side}"),
        figure(error.volume_ml, ".2f"),
        figure(error.confident_ml, ".2f"),
        figure(error.uncertainty, ".2f"),
        figure(None if error.uncertainty is None else error.probability, ".2f"),
        words(parts),
    ]
