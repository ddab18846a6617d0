"""The follow-up window's dock: what is new, each change, the studies, and the export."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path

from napari import Viewer
from qtpy.QtWidgets import QApplication, QCheckBox, QFileDialog

from napari_pbnn.data.regions import REGIONS, region_title
from napari_pbnn.follow_up import pictures, wording
from napari_pbnn.follow_up.change import Change, reader_regions
from napari_pbnn.follow_up.comparison import Comparison
from napari_pbnn.follow_up.matching import NEW, POSSIBLY_NEW
from napari_pbnn.plotting.planes import PLANES
from napari_pbnn.plotting.windowing import IMAGE_LABELS
from napari_pbnn.runs.notices import INTENDED_USE
from napari_pbnn.viewer.follow_up.canvas import PANES, SideBySide
from napari_pbnn.viewer.follow_up.controller import FollowUpController
from napari_pbnn.viewer.follow_up.state import Study
from napari_pbnn.viewer.follow_up.tasks import sequences_of
from napari_pbnn.viewer.jobs import once
from napari_pbnn.viewer.naming import new_folder, title_of
from napari_pbnn.viewer.widgets import parts
from napari_pbnn.viewer.widgets.parts import Column, Text, button, choice, tooltip
from napari_pbnn.viewer.widgets.plot import Plot
from napari_pbnn.viewer.widgets.table import Table
from napari_pbnn.viewer.widgets.work import Work

_WIDTH, _MOST_ROWS = 400, 6
_COLUMNS = {
    "Lesion": "Click one to go there. Its tooltip gives the interval.",
    "mL": "Earlier, and later.",
    "Change": "A star marks a change that is larger than the uncertainty.",
}


class StudyRow(Column):
    """Who stands behind one study's outline, and the ways to become that person."""

    def __init__(
        self, which: str, controller: FollowUpController, correct: Callable[[Study], object]
    ) -> None:
        super().__init__()
        self._which, self.name = which, Text("small")
        self._study: Study | None = None
        self.confirmed = QCheckBox("Confirm")
        self.confirmed.setToolTip(
            tooltip("I have checked every region of this outline, and it is right as it is.")
        )
        self.confirmed.clicked.connect(
            lambda on: controller.confirm(self._study.key, on) if self._study else None
        )
        tip = "Open this study to correct it. The comparison follows."
        self.correct = button("Correct…", tip, lambda: self._study and correct(self._study))
        self.add_row(self.name, self.confirmed, self.correct, wide=self.name)

    def follow(self, study: Study) -> None:
        self._study, result = study, study.result
        standing = study.standing
        outline = wording.outlined_by(standing) if standing else "not outlined"
        self.name.say(f"{self._which}: {title_of(study.case)}, {outline}")
        self.confirmed.setChecked(study.confirmed)
        self.confirmed.setVisible(not result or len(reader_regions(result)) < len(result.regions))
        self.confirmed.setEnabled(result is not None)


class ViewRows(Column):
    """What the panes show, with the legend of the layer of change."""

    def __init__(self, controller: FollowUpController, canvas: SideBySide) -> None:
        super().__init__()
        state = self._state = controller.state
        self.prior = choice("The earlier study to set beside the latest.")
        self.region = choice("The region that is outlined and coloured by its change.")
        self.sequence = choice("The image in both panes.")
        self.plane = choice("The plane of both panes.", *map(str.capitalize, PLANES))
        self.prior.activated.connect(lambda: controller.show(prior=self.prior.currentData()))
        self.region.activated.connect(
            lambda: controller.show(region=self.region.currentData(), sequence="")
        )
        self.sequence.activated.connect(
            lambda: controller.show(sequence=self.sequence.currentData())
        )
        self.plane.currentIndexChanged.connect(canvas.turn_to)
        self.outlines, self.changes = QCheckBox("Outlines"), QCheckBox("Change")
        for box, name, tip in (
            (self.outlines, "outlines_on", "Each study's own outline."),
            (self.changes, "changes_on", "Where tumour is new, stable or resolved."),
        ):
            box.setChecked(getattr(state, name))
            box.setToolTip(tooltip(tip))
            box.toggled.connect(lambda on, name=name: state.update(**{name: on}))
        legend = []
        for each in pictures.CHANGES.values():
            legend.append(key := Text("small", each.name))
            key.setStyleSheet(f"QLabel {{ border-left: 10px solid {each.colour}; }}")
            key.setMinimumWidth(64)
        self.add(self.prior)
        self.add_row(self.region, self.sequence, self.plane, button("Fit", "Zoom out.", canvas.fit))
        self.add_row(self.outlines, self.changes, *legend)

    def follow(self) -> None:
        self.prior.setVisible(len(self._state.studies) > 2)
        if not (scene := self._state.scene):
            return
        pair = scene.pair
        priors = {each.key: title_of(each.case) for each in self._state.studies[:-1]}
        for box, titles, chosen in (
            (self.prior, priors, pair.before.case.fingerprint),
            (self.region, {name: name.capitalize() for name in pair.regions}, scene.region),
            (self.sequence, {n: IMAGE_LABELS[n] for n in sequences_of(pair)}, scene.sequence),
        ):
            box.clear()
            for key, title in titles.items():
                box.addItem(title, key)
            box.setCurrentIndex(box.findData(chosen))


class FollowUpPanel(Column):
    """It shows no figure unless that is of the studies as they are now."""

    def __init__(
        self,
        viewer: Viewer,
        controller: FollowUpController,
        canvas: SideBySide,
        correct: Callable[[Study], object],
    ) -> None:
        super().__init__()
        self._controller, self._state, self._canvas = controller, controller.state, canvas
        self.headline, self.cautions, self.error = Text("strong"), Text("small"), Text("error")
        self.go = button("Go to the new lesion", "Show it in both studies.", partial(self._go, 0))
        self.regions = {name: (Text(), Text("small")) for name in reversed(REGIONS)}
        self.rano, self.claims = Text(), Text("small")
        self.lesions = Table(_COLUMNS, self._go, wide=0, sort_by=None)
        self.lesions.setToolTip("The lesions of both studies, matched. The new come first.")
        self.rows = [StudyRow(which, controller, correct) for which in PANES]
        self.view = ViewRows(controller, canvas)
        self.plot = Plot(viewer, "Volume over time. A hollow point is a draft.", 170)
        self.plot.setMinimumHeight(170)
        self.work, self.written = Work(), Text("small")
        self.copy = button("Copy", "The comparison as plain text.", self._copy)
        self.export = button("Export…", "Write its page, figures and maps.", self._ask_folder)

        page, regions = Column(spacing=6), Column(spacing=0)
        regions.add(*chain(*self.regions.values()))
        page.add(self.headline, self.go, regions, self.lesions, self.cautions, self.rano)
        page.add(self.plot, self.claims)
        page.column.addStretch()
        scroller = parts.scroller(page)
        self.add(self.error, scroller, *self.rows, self.view, tall=scroller)
        self.add_row(self.copy, self.export)
        self.add(self.work, self.written, Text("small", INTENDED_USE))
        self.column.setContentsMargins(4, 4, 4, 2)
        self.setFixedWidth(_WIDTH)

    def refresh(self) -> None:
        state, pair = self._state, self._state.pair
        self.error.say(state.error)
        self.view.follow()
        self.written.say("")
        if state.studies:
            shown = state.study(pair.before.case.fingerprint if pair else state.prior)
            earlier = state.studies[-2] if shown in (None, state.studies[-1]) else shown
            assert earlier is not None
            for row, study in zip(self.rows, (earlier, state.studies[-1]), strict=True):
                row.follow(study)
        for each in (self.copy, self.export):
            each.setEnabled(pair is not None)
        new = bool(pair and pair.lesions and pair.lesions[0].status in (NEW, POSSIBLY_NEW))
        self.go.setVisible(new)
        self.headline.restyle("strong warning" if new else "strong")
        self.headline.say(pair.headline if pair else self._why_none())
        self.lesions.setVisible(bool(pair and pair.lesions))
        self.plot.setVisible(bool(state.comparison and state.comparison.older))
        for text in (*chain(*self.regions.values()), self.rano, self.cautions, self.claims):
            text.say("")
        if pair is None or state.comparison is None:
            self.lesions.fill([])
            return
        self._show(pair)
        if state.comparison.older:
            self.plot.plot(partial(pictures.draw_volumes, comparison=state.comparison))

    def save_into(self, parent: Path) -> None:
        """Export into a new folder under `parent`, so that nothing is replaced."""
        if comparison := self._state.comparison:
            folder = new_folder(parent, "comparison")
            self.work.start(
                "Exporting…",
                once(partial(comparison.save, folder)),
                lambda _: self.written.say(f"Written: {folder}"),
            )

    def _show(self, pair: Comparison) -> None:
        for name, change in pair.regions.items():
            verdict, details = self.regions[name]
            verdict.say(f"{region_title(name)} {change.amount}: {change.verdict}")
            details.say(change.volumes + f"; interval {change.full_range}" * bool(change.range))
        self.rano.say("\n".join(f"RANO: {line}" for line in pair.rano_lines))
        self.cautions.restyle("small warning")
        self.cautions.say("\n".join(pair.cautions))
        self.claims.say(" ".join(wording.claims(pair)))
        rows = []
        for match in pair.lesions:
            title, change = wording.lesion_title(match), match.change
            told = f"{wording.change_line(title, change)} {wording.lesion_diameters(match)}"
            amount = change.amount + " *" * bool(change.exceeds_uncertainty)
            rows.append([(title, told), (_volumes(change), None), (amount, None)])
        self.lesions.fill(rows)
        self.lesions.setFixedHeight(
            28 + self.lesions.sizeHintForRow(0) * min(len(rows), _MOST_ROWS)
        )

    def _why_none(self) -> str:
        if waiting := [study.case.name for study in self._state.studies if not study.result]:
            return f"Waiting for {waiting[0]} to be outlined in its own window."
        return "" if self._state.error else "Comparing…"

    def _go(self, row: int) -> None:
        if (pair := self._state.pair) and (scene := self._state.scene):
            match = pair.lesions[row]
            self._canvas.go_to(match.voxel)
            if match.region != scene.region:
                self._controller.show(region=match.region, sequence="")

    def _copy(self) -> None:
        if (pair := self._state.pair) and (clipboard := QApplication.clipboard()):
            clipboard.setText("\n".join([*wording.lines(pair), INTENDED_USE]))

    def _ask_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Export into"):
            self.save_into(Path(folder))


def _volumes(change: Change) -> str:
    return change.volumes.replace(" mL", "")
