"""Correcting the result in the main window: clicks, the brush, findings, and undo."""

from contextlib import suppress

from napari_pbnn.data.corrections import Corrections
from napari_pbnn.errors import PbnnError
from napari_pbnn.runs import drafts
from napari_pbnn.runs.refining import findings_of, scene_of
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.jobs import JobRunner, once
from napari_pbnn.viewer.strokes import LOOK, Change, Stroke


class Correcting:
    """Changes the corrections of a finished result, and keeps its findings up to date."""

    def __init__(self, controller: Controller) -> None:
        self._controller, self._state = controller, controller.state
        self.finding = JobRunner()
        self._found_for: object = None
        self._state.watch(self._start_case, "maps")
        self._state.watch(self._find, "maps", "result", "readouts", "sampling")
        self._state.watch(self._keep_draft, "saved_to")

    def choose_tool(self, tool: str) -> None:
        """Take up a tool, or put it down if it is in hand."""
        self._state.update(tool=LOOK if tool == self._state.tool else tool, drag=None)

    def draw(self, stroke: Stroke) -> None:
        """Apply a click, a scribble or a stroke of the brush to the chosen region."""
        state, result, maps = self._state, self._state.result, self._state.maps
        if result is None or maps is None or not state.final:
            return
        points = stroke.points(maps.case.geometry.shape)
        low, high = zip(*((axis.start, axis.stop) for axis in maps.box), strict=True)
        shown = ((points >= low) & (points < high)).all(axis=1) & maps.has_brain[points[:, 0]]
        if shown.any():
            self._correct(stroke.applied(scene_of(result), result.corrections, points[shown]))
        else:
            state.update(change=Change("That is outside the brain, so nothing changed."))

    def take_finding(self) -> None:
        """Put the chosen finding's outline in the place of the model's."""
        if (finding := self._state.current_finding) and self._state.final:
            self._correct(finding.taken(self._state.corrections))

    def undo(self) -> None:
        if (state := self._state).earlier and state.final:
            later = (*state.later, state.corrections)
            self._show(state.earlier[-1], "Undone. ", earlier=state.earlier[:-1], later=later)

    def redo(self) -> None:
        if (state := self._state).later and state.final:
            earlier = (*state.earlier, state.corrections)
            self._show(state.later[-1], "Redone. ", earlier=earlier, later=state.later[:-1])

    def discard(self) -> None:
        if self._state.final:
            self._correct(Corrections())

    def restore(self) -> None:
        """Bring back the corrections of these scans that were never saved."""
        if self._state.draft is not None and self._state.final:
            self._correct(self._state.draft)
            self._state.update(draft=None)

    def _correct(self, corrections: Corrections) -> None:
        if corrections != (state := self._state).corrections:
            self._show(corrections, "", earlier=(*state.earlier, state.corrections), later=())

    def _show(self, corrections: Corrections, said: str, **history: object) -> None:
        state = self._state
        assert state.maps is not None
        before = state.maps.arrays["prediction"] > 0
        self._controller.show_corrections(corrections)
        change = Change.between(before, state.maps.arrays["prediction"] > 0, state.region, said)
        state.update(change=change, **history)
        self._keep_draft()

    def _keep_draft(self) -> None:
        """Keep unsaved corrections in the cache, so that leaving the case does not lose them."""
        state = self._state
        if state.case is not None and (state.earlier or state.later):
            try:
                drafts.keep(state.case, Corrections() if state.saved_to else state.corrections)
            except PbnnError as error:
                state.update(error=f"Save your corrections before you leave this case. {error}")

    def _start_case(self) -> None:
        state, draft = self._state, None
        with suppress(PbnnError):
            draft = drafts.recall(state.case) if state.case else None
        draft = None if draft == state.corrections else draft
        state.update(tool=LOOK, drag=None, change=None, earlier=(), later=(), draft=draft)

    def _find(self) -> None:
        """The findings are of the model's mask, so the list stays put while that is corrected."""
        state, result = self._state, self._state.result
        ready = result is not None and state.final and result.has_probability
        of = (state.maps, result.push_forward, result.deciding_thresholds) if result else None
        if not ready or of != self._found_for:
            self.finding.cancel()
            self._found_for = None
            state.update(findings=None, finding=None)
        if result is not None and ready and state.readouts and self._found_for is None:
            self._found_for = of
            self.finding.start(
                once(lambda: tuple(findings_of(result.uncorrected)[1])),
                done=lambda findings: state.update(findings=findings),
                failed=self._controller.show_error,
            )
