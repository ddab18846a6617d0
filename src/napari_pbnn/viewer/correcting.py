"""Correcting the result in the main window: clicks, the brush, findings, and undo."""

from collections.abc import Callable
from functools import partial
from threading import Event

from napari_pbnn.data.corrections import Corrections
from napari_pbnn.errors import PbnnError
from napari_pbnn.runs import drafts
from napari_pbnn.runs.refining import findings_of, scene_of
from napari_pbnn.runs.result import Result
from napari_pbnn.uncertainty.findings import Finding
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.jobs import JobRunner, after_frame, once
from napari_pbnn.viewer.strokes import LOOK, Change, Stroke
from napari_pbnn.viewer.tasks import prepared

Correct = Callable[[Result], Corrections]


class Correcting:
    """Changes the corrections of a finished result, and keeps its findings up to date.

    Each change is worked out in a worker, and those that follow it wait their turn.
    """

    def __init__(self, controller: Controller) -> None:
        self._controller, self._state = controller, controller.state
        self.finding = JobRunner()
        self._found_for: object = None
        self._unkept = self._warned = False
        self._state.watch(self._start_case, "maps")
        self._state.watch(self._find, "maps", "result", "readouts", "sampling")
        self._state.watch(self._keep_draft, "saved_to")

    def choose_tool(self, tool: str) -> None:
        """Take up a tool, or put it down if it is in hand."""
        self._state.update(tool=LOOK if tool == self._state.tool else tool, drag=None)

    def draw(self, stroke: Stroke) -> None:
        """Apply a click, a scribble or a stroke of the brush to the chosen region."""
        state, maps, region = self._state, self._state.maps, self._state.region
        if maps is None or not state.sampled:
            return
        points = stroke.points(maps.case.geometry.shape)
        low, high = zip(*((axis.start, axis.stop) for axis in maps.box), strict=True)
        shown = ((points >= low) & (points < high)).all(axis=1) & maps.has_brain[points[:, 0]]
        if not shown.any():
            outside = Change("That is outside the brain, so nothing changed.")
            self._in_turn(lambda: state.update(change=outside))
            return

        def apply(result: Result) -> Corrections:
            scene = scene_of(result.for_region(region))
            return stroke.applied(scene, result.corrections, points[shown])

        state.update(pending=(*state.pending, stroke))
        self._in_turn(partial(self._correct, apply, stroke), stroke)

    def take_finding(self) -> None:
        """Put the chosen finding's outline in the place of the model's."""
        if finding := self._state.current_finding:
            self._in_turn(partial(self._correct, lambda result: finding.taken(result.corrections)))

    def undo(self) -> None:
        def act() -> None:
            if earlier := self._state.earlier:
                later = (*self._state.later, self._state.corrections)
                self._change(lambda _: earlier[-1], "Undone. ", earlier=earlier[:-1], later=later)

        self._in_turn(act)

    def redo(self) -> None:
        def act() -> None:
            if later := self._state.later:
                earlier = (*self._state.earlier, self._state.corrections)
                self._change(lambda _: later[-1], "Redone. ", earlier=earlier, later=later[:-1])

        self._in_turn(act)

    def discard(self) -> None:
        self._in_turn(partial(self._correct, lambda _: Corrections()))

    def restore(self) -> None:
        """Bring back the corrections of these scans that were never saved."""

        def act() -> None:
            restored = self._with_draft()
            self._correct(lambda _: restored, draft=None)

        self._in_turn(act)

    def may_close(self) -> bool:
        """Finish the corrections under way. If closing would lose any, say so and refuse once."""
        self._controller.in_order.finish()
        if self._unkept and not self._warned:
            self._keep_draft()
            self._warned = self._unkept
            return not self._unkept
        return True

    def _with_draft(self) -> Corrections:
        """The draft, if one has yet to be restored, with what has been corrected since."""
        state = self._state
        since = state.corrections.difference((*state.earlier, state.corrections)[0])
        return state.corrections if state.draft is None else state.draft.updated(since)

    def _in_turn(self, act: Callable[[], object], stroke: Stroke | None = None) -> None:
        """Act after all earlier acts, unless one of those has started a run."""
        state = self._state
        self._controller.in_order.do(
            lambda: act() if state.sampled else state.update(pending=self._without(stroke))
        )

    def _without(self, stroke: Stroke | None) -> tuple[Stroke, ...]:
        return tuple(each for each in self._state.pending if each is not stroke)

    def _correct(self, make: Correct, stroke: Stroke | None = None, **more: object) -> None:
        earlier = (*self._state.earlier, self._state.corrections)
        self._change(make, "", stroke, earlier=earlier, later=(), **more)

    def _change(
        self, make: Correct, said: str, stroke: Stroke | None = None, **history: object
    ) -> None:
        state, before = self._state, self._state.result
        assert before is not None

        def work() -> tuple[Result, Change]:
            after = prepared(before.with_corrections(make(before)))
            return after, Change.between(before.prediction, after.prediction, before.region, said)

        def done(made: tuple[Result, Change]) -> None:
            same = not said and made[0].corrections == before.corrections
            ended = {"redrawing": False, "pending": self._without(stroke), "change": made[1]}
            self._controller.show_corrections(made[0], **ended, **({} if same else history))
            self._keep_draft()

        def failed(error: PbnnError) -> None:
            trouble = f"That correction was not made. {error}"
            state.update(redrawing=False, pending=self._without(stroke), error=trouble)

        self._controller.in_order.start(work, done=done, failed=failed)
        state.update(redrawing=True)

    def _keep_draft(self) -> None:
        """Keep unsaved corrections on disk, so that leaving the case does not lose them."""
        state = self._state
        self._unkept = self._warned = False
        if state.case is not None and (state.earlier or state.later):
            all_saved = state.saved_to and state.draft is None
            try:
                drafts.keep(state.case, Corrections() if all_saved else self._with_draft())
            except PbnnError as error:
                self._unkept = not all_saved
                state.update(error=f"Save your corrections before you leave this case. {error}")

    def _start_case(self) -> None:
        state, draft = self._state, None
        self._unkept = False
        try:
            draft = drafts.recall(state.case) if state.case else None
        except PbnnError as error:
            state.update(error=str(error))
        draft = None if draft == state.corrections else draft
        state.update(tool=LOOK, drag=None, change=None, earlier=(), later=(), draft=draft)

    def _find(self) -> None:
        """The findings are of the model's mask, so the list stays put while that is corrected."""
        state, result = self._state, self._state.result
        ready = result is not None and state.sampled and result.has_probability
        of = (state.maps, result.push_forward, result.deciding_thresholds) if result else None
        if not ready or of != self._found_for:
            self.finding.cancel()
            self._found_for = None
            state.update(findings=None, finding=None)
        if result is not None and ready and state.readouts and self._found_for is None:
            self._found_for, drawn = of, Event()
            after_frame(drawn.set, 30)  # The search would slow the frame that shows the read-outs.

            def find() -> tuple[Finding, ...]:
                drawn.wait(0.3)
                return tuple(findings_of(result.uncorrected)[1])

            self.finding.start(
                once(find),
                done=lambda findings: state.update(findings=findings),
                failed=self._controller.show_error,
            )
