"""Opening cases, judging them, and undoing what was done to them."""

import time
from collections.abc import Callable
from functools import partial

from qtpy.QtCore import QTimer

from napari_pbnn.data.corrections import Corrections
from napari_pbnn.data.regions import WHOLE, region_title
from napari_pbnn.errors import PbnnError
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.record import CHOICES
from napari_pbnn.review.session import Review
from napari_pbnn.review.worklist import neighbour
from napari_pbnn.viewer.review.autosave import Autosave
from napari_pbnn.viewer.review.editing import Action, Editing
from napari_pbnn.viewer.review.loader import Loaded, Loader
from napari_pbnn.viewer.review.navigation import Navigation
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.review.worklist import WorklistController
from napari_pbnn.viewer.review.writer import Writer
from napari_pbnn.viewer.strokes import LOOK

THRESHOLD_STEP = 0.05
_SYNCHRONISE_MS = 15_000
_DOUBLE_PRESS_S = 0.6  # A verdict sooner than this after the last is a key pressed twice.


class ReviewController:
    """Keeps the chosen case on screen. What the reader asks for waits for their earlier clicks."""

    def __init__(
        self, state: ReviewState, navigation: Navigation, editing: Editing, device: str
    ) -> None:
        self._state, self._navigation, self.editing = state, navigation, editing
        self._writer = writer = Writer(state)
        self.worklist = WorklistController(
            state, writer, device, self._on_changed, self._on_replaced
        )
        self.autosave, self.loader = Autosave(state, writer), Loader(state, writer, self._show)
        self._advanced_to, self._shown_at = "", 0.0
        self._ticking = QTimer()
        self._ticking.timeout.connect(state.guarded(self.synchronise))
        self._ticking.start(_SYNCHRONISE_MS)

    @property
    def busy(self) -> bool:
        """Whether a case is on its way to the screen. The queue does not count."""
        parts = (self.loader, self.editing.order, self.worklist.scanning, self.worklist.gathering)
        return self._writer.busy or any(part.busy for part in parts)

    def resume(self) -> None:
        """Open the case at which the reader stopped, or else the first that needs them."""
        state = self._state

        def begin() -> None:
            rows = state.listed
            first = neighbour(rows, None, unread=True) or neighbour(rows, None)
            if key := state.key or state.review.last_key or first:
                self.open(key)
            self.worklist.work()

        state.update(notice=" ".join(state.review.notes))
        if state.review.last_key:
            begin()
        else:
            self.worklist.gather(begin)

    def change_reader(self, review: Review) -> None:
        """Go on as another reader, or under another blinding."""
        self._finish_edits()
        if review is not self._state.review:
            self._state.review.record_showings()
        self._leave(None)
        self.loader.forget()
        self.editing.actions.forget()
        self._state.review = review
        self.worklist.begin()
        self._state.update(reader_changes=self._state.reader_changes + 1)
        self.resume()

    def end(self) -> None:
        """Save what is in hand, and stop all work."""
        self._ticking.stop()
        self.save()
        self.loader.cancel()
        self.loader.forget()
        for runner in self.worklist.runners:
            runner.cancel()
        self._writer.close()

    def save(self) -> bool:
        """Save the strokes under way, the time and the comment, since the window is closing.

        It gives False if a correction, a verdict or the record of what was shown has failed.
        """
        self._state.update(error="")
        self._finish_edits()
        self._writer.wait()
        self._state.guarded(self._state.review.record_showings)()
        kept = not self._state.error
        self._state.guarded(partial(self.autosave.save, closing=True))()
        return kept

    def _finish_edits(self) -> None:
        self.editing.end_drag()
        self.editing.order.finish()

    # Going from case to case

    def open(self, key: str) -> None:
        self.editing.in_turn(partial(self._open, key), any_case=True)

    def step(self, step: int, *, unread: bool = False) -> None:
        state = self._state

        def act() -> None:
            if key := neighbour(state.listed, state.key, step, unread):
                self._open(key)
            elif unread:
                state.update(notice="No other case in the list needs a verdict.")
            else:
                state.update(notice=f"This is the {'last' if step > 0 else 'first'} case.")

        self.editing.in_turn(act, any_case=True)

    def _open(self, key: str) -> None:
        if key != self._state.key:
            self._leave(key)
            self.worklist.refresh()
            self.worklist.queue.focus(key, self._next_key())
            self.loader.open(key)

    def bring_up_to_date(self) -> None:
        """Show the open case's newest result; or have it finished now, or tried again."""
        state, row = self._state, self._state.record
        if row is None:
            return
        if state.newer_result or (state.opened is None and row.status in ("final", "provisional")):
            self.load(latest=state.newer_result)
        elif row.status == "final":
            state.update(notice="This result is final.")
        elif row.status != "missing":
            self.worklist.queue.retry(row.key)
            self.worklist.queue.hurry(row.key)
            self.worklist.refresh()
            state.update(notice="This case is sampled first now.")
        self.worklist.work()

    def set_region(self, region: str) -> None:
        """Choose the region whose maps and findings show, and that the brush and eraser work on."""
        state = self._state
        if state.opened and region != state.region and region in state.opened.regions:
            self.editing.end_drag()
            state.update(region=region, notice=f"You work on the {region_title(region).lower()}.")
            self._change_view()

    def step_region(self) -> None:
        if opened := self._state.opened:
            following = opened.regions.index(self._state.region) + 1
            self.set_region(opened.regions[following % len(opened.regions)])

    def set_threshold(self, threshold: float) -> None:
        """Set it for the chosen region of this case. The outline follows in a moment."""
        self.editing.in_turn(partial(self._set_threshold, self._state.region, lambda _: threshold))

    def move_threshold(self, steps: int) -> None:
        region, step = self._state.region, steps * THRESHOLD_STEP
        self.editing.in_turn(partial(self._set_threshold, region, lambda now: now + step))

    def _set_threshold(self, region: str, change: Callable[[float], float]) -> None:
        state, opened = self._state, self._state.opened
        if opened is None:
            return
        if opened.hidden.uncertainty:
            state.update(notice="Moving the threshold would show the uncertainty, which is hidden.")
            return
        if opened.earlier:
            state.update(notice="This outline is of an earlier result. F5 shows the current one.")
            return
        before = state.thresholds[region]
        after = round(min(max(change(before), 0.05), 0.95), 2)

        def apply(forward: bool) -> None:
            state.update(thresholds=state.thresholds | {region: after if forward else before})
            self._change_view()

        if after != before:
            apply(True)
            self.editing.actions.push(Action(opened.key, "the new threshold", apply, region=region))

    def undo(self, *, redo: bool = False) -> None:
        """Take back the last action or do it again, and go to where that can be seen."""
        self.editing.in_turn(partial(self._undo, redo), any_case=True)

    def _undo(self, redo: bool) -> None:
        state, actions = self._state, self.editing.actions
        if (action := actions.next(state.key, redo=redo)) is None:
            state.update(notice=f"There is nothing to {'redo' if redo else 'undo'} in this case.")
            return
        if not action.is_verdict and (state.opened is None or not self._navigation.display.maps):
            state.update(notice="Nothing has changed: wait for the case to show.")
            return
        actions.take(action, redo=redo)
        self.set_region(action.region or state.region)
        if action.voxel is not None:
            self._navigation.show_place(action.voxel, action.axis)
        state.update(notice=f"{'Redone' if redo else 'Undone'}: {action.name}.")

    def _leave(self, key: str | None) -> None:
        state, review = self._state, self._state.review
        self.autosave.save()
        self.loader.cancel()
        self._advanced_to = ""
        state.masks, state.outlines, state.corrections = {}, {}, Corrections()
        state.update_case(
            key=key,
            loading=key is not None,
            updating=False,
            opened=None,
            drag=None,
            newer_result=False,
            finding=None,
            region=WHOLE,
            comment=review.draft(key) if key else "",
            impression=review.annotations(key).impression if key else "",
            pointed=False,
            risk_on=False,
            truth_on=False,
            tool=LOOK,
        )

    def _next_key(self) -> str | None:
        rows, key = self._state.listed, self._state.key
        return neighbour(rows, key, unread=True) or neighbour(rows, key)

    def load(self, *, latest: bool = False) -> None:
        """Read the chosen case anew: as the reader left it, or else its `latest` result."""
        state, review, before = self._state, self._state.review, self._state.opened
        key, region, thresholds = state.key, state.region, state.thresholds

        def read() -> Opened | None:
            if not (key and (opened := review.load(key, latest=latest))):
                return None
            # Thresholds that were chosen for one model say nothing of another.
            models = {
                each.figures.shown["model_fingerprint"] for each in (before or opened, opened)
            }
            return opened.at(thresholds if before and len(models) == 1 else {}, region)

        if key is not None:
            state.update(updating=before is not None)
            self.loader.start(read)

    def _change_view(self) -> None:
        state, opened = self._state, self._state.opened
        assert opened is not None
        now = state.review.hidden(opened.key), state.review.annotations(opened.key).treated
        if (opened.hidden, opened.treated) != now:  # The case is being read anew for that.
            self.load()
        else:
            state.update(updating=True)
            self.loader.start(partial(opened.at, state.thresholds, state.region))

    def _show(self, loaded: Loaded | None) -> None:
        state, review = self._state, self._state.review
        if loaded is None:
            self._shown_at = time.monotonic()
            if kept := state.opened:  # The controls go back to the view that is still on screen.
                state.update(region=kept.region, thresholds=kept.figures.thresholds)
            state.update(loading=False, updating=False)
            self.worklist.refresh()
            self.worklist.work()
            return
        before, opened = state.opened, loaded.opened
        self.editing.end_drag()
        corrections = review.corrections_on(opened)  # If this fails, the screen is as it was.
        if before is None:
            self.autosave.start_clock()
        self._navigation.show_case(opened, loaded.maps, same_case=before is not None)
        self.editing.show(
            corrections,
            opened=opened,
            finding=None,
            loading=False,
            updating=False,
            newer_result=opened.earlier,
            region=opened.region,
            thresholds=opened.figures.thresholds,
        )
        self._writer.later(partial(review.visit, opened), self.worklist.refresh)
        self._shown_at = time.monotonic()
        self._offer_final()  # It may have finished meanwhile.
        self.loader.fetch(self._next_key())

    def _on_replaced(self, key: str) -> None:
        """The files may be another patient's now, so nothing of the old ones may stay in hand."""
        self.loader.forget(key)
        self.editing.actions.forget(key)
        if key == self._state.key:
            self.editing.drop_strokes()
            self._state.update(opened=None, finding=None, notice="This case's files have changed.")
            self._leave(key)
            self.load()

    def _on_changed(self, key: str) -> None:
        state = self._state
        self.loader.forget(key)
        if key != state.key:
            if state.opened is not None:
                self.loader.fetch(self._next_key())
        elif state.opened is None:
            self.load()
        else:
            self._offer_final()

    def _offer_final(self) -> None:
        """Replace a provisional result with the final one, unless the reader has worked on it."""
        state, opened, record = self._state, self._state.opened, self._state.record
        if opened and record and opened.figures.provisional and record.status == "final":
            in_hand = state.drag or self.editing.order.waiting or state.finding is not None
            if in_hand or record.corrected or record.is_judged:
                state.update(newer_result=True)
            else:
                self.load(latest=True)
                state.update(notice="The full result replaces the provisional one.")

    # Verdicts, and other windows

    def give_verdict(self, choice: str) -> None:
        """Record it, and go on; or stay, if that reveals something."""
        self.editing.in_turn(partial(self._give_verdict, choice, self._state.opened))

    def _give_verdict(self, choice: str, seen: Opened | None) -> None:
        state, review, key = self._state, self._state.review, self._state.key
        if key is None or state.loading or state.updating:
            what = "the new outline" if state.updating else "the case"
            state.update(notice=f"No verdict was recorded: wait for {what} to show.")
            return
        if state.opened is not seen:
            state.update(notice="No verdict was recorded: the outline has changed. Look again.")
            return
        if key == self._advanced_to and time.monotonic() - self._shown_at < _DOUBLE_PRESS_S:
            state.update(notice="No verdict was recorded: this is the next case already.")
            return
        self.autosave.save()
        opened, comment = seen, state.comment

        def failed(error: PbnnError) -> None:
            self.editing.drop_strokes()
            state.fail(error)

        # It follows the time and the visit into the file, and the reader's next act follows it.
        written = self._writer.submit(partial(review.give_verdict, key, choice, opened, comment))
        go_on = state.guarded(lambda _: self._go_on(key, choice, opened, comment))
        self.editing.order.start(written.result, done=go_on, failed=failed)

    def _go_on(self, key: str, choice: str, opened: Opened | None, comment: str) -> None:
        state, review = self._state, self._state.review

        def apply(forward: bool) -> None:
            if forward:
                review.give_verdict(key, choice, state.opened, comment)
            elif verdicts := review.verdicts(key):
                review.withdraw(verdicts[-1])
                self._open(key)
            self.worklist.refresh()

        self.worklist.refresh()
        said = f"{review.record(key).name}: {CHOICES[choice]}."
        name = f"the verdict {CHOICES[choice]}"
        self.editing.actions.push(Action(key, name, apply, is_verdict=True))
        if opened is not None and opened.hidden != review.hidden(key):
            self.load()
            said += f" Now with {opened.hidden.describe()}; → goes on."
        elif following := neighbour(state.listed, key, unread=True):
            self._open(following)
            self._advanced_to = following
        else:
            said += " No other case in the list needs a verdict."
        state.update(notice=said)

    def synchronise(self) -> None:
        """Save, and take in what another window has done."""
        self.autosave.save()
        self._writer.later(self._state.review.refresh, self._take_in)

    def _take_in(self) -> None:
        state, review, key = self._state, self._state.review, self._state.key
        self.worklist.refresh()
        if key is None or state.loading or state.updating:
            return
        if (opened := state.opened) is None:
            if review.status(key) in ("final", "provisional"):
                self.load()
        elif (opened.hidden | review.hidden(key)) != opened.hidden:
            self.change_reader(review)
        elif (corrections := review.corrections_on(opened)) != state.corrections:
            self.editing.show(corrections)
