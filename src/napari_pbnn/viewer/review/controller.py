"""Opening cases, and judging them."""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from qtpy.QtCore import QTimer

from napari_pbnn.errors import PbnnError
from napari_pbnn.review.corrections import Corrections
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.session import Review
from napari_pbnn.review.worklist import neighbour
from napari_pbnn.viewer.jobs import JobRunner, once
from napari_pbnn.viewer.maps import Maps
from napari_pbnn.viewer.review.editing import Editing
from napari_pbnn.viewer.review.listing import Listing
from napari_pbnn.viewer.review.navigation import Navigation
from napari_pbnn.viewer.review.notes import Notes
from napari_pbnn.viewer.review.overlays import maps_of
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.review.strokes import LOOK

THRESHOLD_STEP = 0.05
_KEEP_UP_MS = 15_000
_GLANCE_S = 0.6  # A verdict sooner than this after the last is a key pressed twice.


class Loaded(NamedTuple):
    opened: Opened
    maps: Maps


class ReviewController:
    """Keeps the chosen case on screen, and the next one ready."""

    def __init__(
        self, sitting: ReviewState, looking: Navigation, editing: Editing, device: str
    ) -> None:
        self._sitting, self._looking, self._editing = sitting, looking, editing
        self.listing = Listing(sitting, device, self._on_changed, self._on_replaced)
        self.notes = Notes(sitting)
        self._loading, self._fetching = JobRunner(), JobRunner()
        self._ahead: tuple[str, Loaded | None] | None = None  # with None while it is fetched
        self._thresholds: dict[str, float] = {}
        self._edits_at_opening = 0
        self._advanced_to, self._shown_at = "", 0.0
        self._ticking = QTimer()
        self._ticking.timeout.connect(sitting.guarded(self.keep_up))
        self._ticking.start(_KEEP_UP_MS)

    @property
    def busy(self) -> bool:
        """Whether a case is on its way to the screen. The queue does not count."""
        lanes = (self._loading, self._fetching, self.listing.scanning, self.listing.gathering)
        return any(lane.busy for lane in lanes)

    def resume(self) -> None:
        """Open the case at which the reader stopped, or else the first that needs them."""
        sitting = self._sitting

        def begin() -> None:
            rows = sitting.listed
            first = neighbour(rows, None, unread=True) or neighbour(rows, None)
            if key := sitting.key or sitting.review.last_key or first:
                self.open(key)
            self.listing.work()

        sitting.update(notice=" ".join(sitting.review.notes))
        if sitting.review.last_key:
            begin()
        else:
            self.listing.gather(begin)

    def change_reader(self, review: Review) -> None:
        """Go on as another reader, or under another blinding."""
        self._leave(None)
        self._ahead, self._thresholds = None, {}
        self._fetching.cancel()
        self._editing.forget()
        self._sitting.review = review
        self.listing.begin()
        self._sitting.update(review_changes=self._sitting.review_changes + 1)
        self.resume()

    def end(self) -> None:
        """Save what is in hand, and stop all work."""
        self._ticking.stop()
        for lane in (self._loading, self._fetching, *self.listing.lanes):
            lane.cancel()
        self._ahead = None
        self.put_down()

    def put_down(self) -> None:
        """Save the stroke under way too, as the window is closing."""
        self._sitting.guarded(self._editing.end_drag)()
        self._sitting.guarded(self.notes.save)()

    # Going from case to case

    def open(self, key: str) -> None:
        sitting = self._sitting
        if key == sitting.key:
            return
        self._leave(key)
        self.listing.refresh()
        self.listing.queue.focus(key, self._next_key())
        ahead, ready = self._ahead or ("", None)
        if ahead == key and ready is None:
            return  # It shows as soon as it has been fetched.
        if ahead == key and ready and ready.opened.hidden == sitting.review.hidden(key):
            self._ahead = None
            self._show(ready)
        else:
            self.load()

    def step(self, step: int, *, unread: bool = False) -> None:
        sitting = self._sitting
        if key := neighbour(sitting.listed, sitting.key, step, unread):
            self.open(key)
        elif unread:
            sitting.update(notice="No other case in the list needs a verdict.")
        else:
            sitting.update(notice=f"This is the {'last' if step > 0 else 'first'} case.")

    def bring_up_to_date(self) -> None:
        """Show the open case's newest result; or have it finished now, or tried again."""
        sitting, row = self._sitting, self._sitting.row
        if row is None:
            return
        if sitting.fresher or (sitting.opened is None and row.status in ("final", "provisional")):
            self.load()
        elif row.status == "final":
            sitting.update(notice="This result is final.")
        elif row.status != "missing":
            self.listing.queue.retry(row.key)
            self.listing.queue.hurry(row.key)
            self.listing.refresh()
            sitting.update(notice="This case is sampled first now.")
        self.listing.work()

    def set_threshold(self, threshold: float) -> None:
        """For this case alone. It takes a moment, as the findings follow."""
        sitting, opened = self._sitting, self._sitting.opened
        if opened is None or sitting.key is None:
            return
        if opened.hidden.uncertainty:
            sitting.update(notice="Moving the threshold would show the doubt, which is hidden.")
            return
        self._thresholds[sitting.key] = threshold = round(min(max(threshold, 0.05), 0.95), 2)
        sitting.update(threshold=threshold)
        if opened.hidden != sitting.review.hidden(sitting.key):  # A verdict is revealing it.
            self.load()
        else:
            self._start(self._loading, lambda: opened.at(threshold), self._show)

    def _leave(self, key: str | None) -> None:
        sitting, review = self._sitting, self._sitting.review
        self._editing.end_drag()
        self.notes.save()
        self._loading.cancel()
        self._advanced_to = ""
        sitting.mask, sitting.corrections = None, Corrections()
        sitting.update(
            key=key,
            loading=key is not None,
            opened=None,
            fresher=False,
            finding=None,
            verdict=key and review.verdict(key),
            comment=review.draft(key) if key else "",
            rulers=(),
            pointed=False,
            doubt_on=False,
            truth_on=False,
            tool=LOOK,
        )

    def _next_key(self) -> str | None:
        rows, key = self._sitting.listed, self._sitting.key
        return neighbour(rows, key, unread=True) or neighbour(rows, key)

    def load(self) -> None:
        """Read the chosen case anew."""
        if (key := self._sitting.key) is not None:
            self._start(self._loading, self._reader_of(key), self._show)

    def _reader_of(self, key: str) -> Callable[[], Opened | None]:
        review = self._sitting.review
        verdict = review.verdict(key)
        threshold = self._thresholds.get(key, verdict.shown.get("threshold") if verdict else None)
        return lambda: (opened := review.load(key)) and opened.at(threshold)

    def _start(
        self,
        lane: JobRunner,
        make: Callable[[], Opened | None],
        done: Callable[[Loaded | None], None],
    ) -> None:
        def failed(error: PbnnError) -> None:
            done(None)
            self._sitting.fail(error)

        steps = once(lambda: (opened := make()) and Loaded(opened, maps_of(opened)))
        lane.start(steps, done=self._sitting.guarded(done), failed=failed)

    def _show(self, loaded: Loaded | None) -> None:
        sitting, review, key = self._sitting, self._sitting.review, self._sitting.key
        assert key is not None
        if loaded is None:
            self._shown_at = time.monotonic()
            sitting.update(loading=False)
            self.listing.refresh()
            self.listing.work()
            return
        before, opened = sitting.opened, loaded.opened
        self._editing.end_drag()
        corrections = review.corrections(key)
        if before is None:
            self.notes.start_clock()
        if before is None or before.hidden != opened.hidden:
            review.visit(key)
        self._looking.show_case(opened, loaded.maps, same_case=before is not None)
        sitting.corrections = Corrections()
        self._editing.show(
            corrections,
            opened=opened,
            finding=None,
            loading=False,
            fresher=False,
            threshold=opened.result.threshold,
            rulers=self._editing.saved_rulers(opened),
        )
        self._edits_at_opening, self._shown_at = sitting.edits, time.monotonic()
        if opened.provisional and review.status(key) == "final":  # It finished meanwhile.
            self.load()
        self._fetch_next()

    def _fetch_next(self) -> None:
        key = self._next_key()
        if self._ahead is None or self._ahead[0] != key:
            self._fetching.cancel()
            self._ahead = None
            if key and self._sitting.review.status(key) in ("final", "provisional"):
                self._ahead = key, None
                self._start(self._fetching, self._reader_of(key), partial(self._on_fetched, key))

    def _on_fetched(self, key: str, loaded: Loaded | None) -> None:
        wanted = key == self._sitting.key and self._sitting.loading
        self._ahead = (key, loaded) if loaded and not wanted else None
        if wanted:
            self._show(loaded)

    def _drop_ahead(self, key: str) -> None:
        if self._ahead and self._ahead[0] == key:
            self._fetching.cancel()
            self._ahead = None

    def _on_replaced(self, key: str) -> None:
        """The files may be another patient's now, so nothing of the old ones may stay in hand."""
        self._drop_ahead(key)
        self._editing.forget(key)
        self._thresholds.pop(key, None)
        if key == self._sitting.key:
            self._sitting.update(drag=None, opened=None, notice="This case's files have changed.")
            self._leave(key)
            self.load()

    def _on_changed(self, key: str) -> None:
        sitting = self._sitting
        self._drop_ahead(key)
        if key != sitting.key:
            if sitting.opened is not None:
                self._fetch_next()
        elif sitting.opened is None:
            self.load()
        elif sitting.opened.provisional and sitting.review.status(key) == "final":
            # The outline and the findings do not change under a reader who is working on them.
            at_work = sitting.drag or sitting.finding is not None
            if at_work or sitting.edits != self._edits_at_opening:
                sitting.update(fresher=True)
            else:
                self.load()
                sitting.update(notice="The full result replaces the provisional one.")

    # Verdicts, and other windows

    def give_verdict(self, choice: str) -> None:
        """Record it, and go on; or stay, if that reveals something."""
        sitting, review, key = self._sitting, self._sitting.review, self._sitting.key
        if key is None or sitting.loading:
            sitting.update(notice="No verdict was recorded: wait for the case to show.")
            return
        if key == self._advanced_to and time.monotonic() - self._shown_at < _GLANCE_S:
            sitting.update(notice="No verdict was recorded: this is the next case already.")
            return
        self._editing.end_drag()
        self.notes.save()
        opened = sitting.opened
        result = opened.result if opened else None
        verdict = review.give_verdict(key, choice, result, sitting.comment)
        sitting.update(verdict=verdict)
        self.listing.refresh()
        said = f"{review.row(key).name}: {verdict.label}."
        if opened is not None and opened.hidden != review.hidden(key):
            self.load()
            said += f" Now with {opened.hidden.describe()}; → goes on."
        elif following := neighbour(sitting.listed, key, unread=True):
            self.open(following)
            self._advanced_to = following
        else:
            said += " No other case in the list needs a verdict."
        sitting.update(notice=said)

    def keep_up(self) -> None:
        """Save, and take in what another window has done."""
        sitting, review, key = self._sitting, self._sitting.review, self._sitting.key
        self.notes.save()
        review.refresh()
        self.listing.refresh()
        if key is None or self._loading.busy or sitting.loading:
            return
        sitting.update(verdict=review.verdict(key))
        if (opened := sitting.opened) is None:
            if review.status(key) in ("final", "provisional"):
                self.load()
        elif (opened.hidden | review.hidden(key)) != opened.hidden:
            self.change_reader(review)
        else:
            # Or the next measurement here would be saved over those made there.
            sitting.update(rulers=self._editing.saved_rulers(opened))
            if (corrections := review.corrections(key)) != sitting.corrections:
                self._editing.show(corrections)
