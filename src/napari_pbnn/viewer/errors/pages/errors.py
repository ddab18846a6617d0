"""Did it know? The volumes, the list of errors, and the user's tags on them."""

from qtpy.QtWidgets import QGridLayout, QLabel

from napari_pbnn.metrics.error_regions import LEAST_VOXELS, ErrorRegion
from napari_pbnn.metrics.outcomes import Outcome
from napari_pbnn.viewer.errors.outcomes import OutcomeView
from napari_pbnn.viewer.errors.overlays import OUTCOME_COLOURS
from napari_pbnn.viewer.errors.pages.page import Page
from napari_pbnn.viewer.errors.state import AnalysisState
from napari_pbnn.viewer.errors.tagging import Tagging
from napari_pbnn.viewer.widgets.parts import Text, millilitres, swatch
from napari_pbnn.viewer.widgets.table import Cell, Table, figure, words

_MOST_LISTED = 200
_NO_SAMPLES = (
    "There are no samples to differ. Here a voxel is unsure where its probability is further from "
    "0 or 1 than the uncertainty threshold."
)
_COLUMNS = {
    "#": "The most confidently wrong volume comes first, then the largest.",
    "Error": "Missed or over-called, and on which side of the patient.",
    "mL": "The region's volume.",
    "Sure": "The mL of it that are confidently wrong: not over the uncertainty threshold.",
    "Doubt": "Its mean uncertainty.",
    "Prob.": "Its mean probability. Samples can agree on a probability near 0.5.",
    "Truth": "For missed tumour, what it is labelled as.",
}


class ErrorsPage(Page):
    title = "Errors"
    tip = "Did it know? Where the prediction is wrong, and whether it was in doubt there."

    def __init__(self, bench: AnalysisState, knowing: OutcomeView) -> None:
        super().__init__(bench, knowing)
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
        self.tagging = Tagging(bench, lambda: self.chosen)
        self.add(self.table, self.rest, self.tagging, tall=self.table)
        self.column.addStretch()
        knowing.watch(self._show_split, "split")
        knowing.watch(self._show_regions, "regions")

    @property
    def chosen(self) -> ErrorRegion | None:
        number, regions = self.table.current, self.knowing.regions
        return regions[number] if regions and number is not None else None

    @property
    def volumes(self) -> list[str]:
        return [text.text() for _, text in self._keys if text.text()]

    def refresh(self) -> None:
        bench = self.bench
        lack = bench.no_result or bench.no_truth
        note = bench.result.doubt_note if bench.result else ""
        if note and bench.result and bench.result.has_doubt:
            note = _NO_SAMPLES
        self.note.say(lack or note)
        self.table.setVisible(not lack)
        self.tagging.refresh()

    def _show_split(self) -> None:
        split = self.knowing.split
        volumes = list(split.volumes_ml.items()) if split else []
        for place, (key, text) in enumerate(self._keys):
            key.setVisible(place < len(volumes))
            if split is None or place >= len(volumes):
                text.say("")
                continue
            outcome, volume = volumes[place]
            line = f"{outcome.label.capitalize()}: {millilitres(volume)}"
            if outcome == Outcome.CONFIDENTLY_WRONG and split.wrong_ml:
                line += f" ({volume / split.wrong_ml:.0%} of the errors)"
            key.setPixmap(swatch([OUTCOME_COLOURS[outcome]]).pixmap(12, 12))
            text.restyle("plain" if place else "strong")
            text.say(line, "Unsure and flagged mean: over the uncertainty threshold.")

    def _show_regions(self) -> None:
        regions, split = self.knowing.regions, self.knowing.split
        listed = (regions or [])[:_MOST_LISTED]
        self.table.fill([[figure(n, "d"), *_cells(each)] for n, each in enumerate(listed, 1)])
        if split is None:
            self.rest.say("")
        elif regions is None:
            self.rest.say("Listing the errors…")
        else:
            rest = max(split.wrong_ml - sum(region.volume_ml for region in listed), 0)
            self.rest.say(
                f"{len(listed)} listed. {millilitres(round(rest, 6))} more is thin rim or specks.",
                f"Not listed: errors under 3 mm thick along the outline, those under "
                f"{LEAST_VOXELS} mm³, and any beyond the first {_MOST_LISTED}.",
            )

    def _go_to(self, _: int) -> None:
        if self.chosen is not None:
            self.bench.main.canvas.go_to(self.chosen.voxel)


def _cells(region: ErrorRegion) -> list[Cell]:
    parts = ", ".join(f"{name} {share:.0%}" for name, share in region.parts.items())
    return [
        words(f"{region.kind}, {region.side}"),
        figure(region.volume_ml, ".2f"),
        figure(region.confident_ml, ".2f"),
        figure(region.doubt, ".2f"),
        figure(None if region.doubt is None else region.probability, ".2f"),
        words(parts),
    ]
