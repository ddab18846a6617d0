"""Reading cases in workers. The next case is kept ready, and so is the one just left."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from napari_pbnn.data.regions import WHOLE
from napari_pbnn.errors import PbnnError
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.session import Review
from napari_pbnn.viewer.jobs import Job, JobRunner, Report
from napari_pbnn.viewer.maps import Maps
from napari_pbnn.viewer.review.layouts import maps_of
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.review.writer import Writer

Read = Callable[[], Opened | None]


class Loaded(NamedTuple):
    opened: Opened
    maps: Maps


class Loader:
    """Hands `show` each case that was asked for, or None if it has no result."""

    def __init__(
        self, state: ReviewState, writer: Writer, show: Callable[[Loaded | None], object]
    ) -> None:
        self._state, self._writer, self._hand_over = state, writer, show
        # Two, so that a reader who moves on does not wait for the case that they have passed over.
        self._loading, self._fetching = (JobRunner(), JobRunner()), JobRunner()
        self._ahead: tuple[str, Loaded | None] | None = None  # None while it is being fetched.
        self._shown: Opened | None = None
        self._left: Opened | None = None
        state.watch(self._remember, "opened")

    @property
    def busy(self) -> bool:
        return any(runner.busy for runner in (*self._loading, self._fetching))

    def next_case(self) -> Opened | None:
        return self._ahead[1].opened if self._ahead and self._ahead[1] else None

    def open(self, key: str) -> None:
        """Show a case as the reader left it."""
        ahead, ready = self._ahead or ("", None)
        if ahead == key and ready is None:
            return  # It shows as soon as it has been fetched.
        if ahead == key and ready and self._state.review.would_load(ready.opened):
            self._ahead = None
            # Not at once, since leaving one case and showing another would make one long stall.
            self._load(lambda _: ready)
        else:
            self.start(self._reading(key))

    def start(self, read: Read) -> None:
        """Show what `read` gives, in the place of anything that was asked for before."""
        self._load(partial(_prepared, read))

    def cancel(self) -> None:
        for runner in self._loading:
            runner.cancel()

    def fetch(self, key: str | None) -> None:
        """Have this case ready, if it has a result."""
        if self._ahead is None or self._ahead[0] != key:
            self._fetching.cancel()
            self._ahead = None
            if key and self._state.review.status(key) in ("final", "provisional"):
                self._ahead = key, None
                job = partial(_prepared, self._reading(key))
                self._start(self._fetching, job, partial(self._on_fetched, key))

    def forget(self, key: str | None = None) -> None:
        """Drop what is kept of one case, or of all."""
        if self._ahead and key in (None, self._ahead[0]):
            self.fetch(None)
        if self._shown and key in (None, self._shown.key):
            self._shown = None
        if self._left and key in (None, self._left.key):
            self._left = None

    def _remember(self) -> None:
        """A case opens on its whole tumour, so that is the view to keep."""
        if (opened := self._state.opened) and opened.region == WHOLE:
            if self._shown and self._shown.key != opened.key:
                self._left = self._shown
            self._shown = opened

    def _reading(self, key: str) -> Read:
        review = self._state.review
        for kept in (self._shown, self._left):
            if kept and kept.key == key:
                return partial(self._again, review, kept)
        return partial(review.load, key)

    def _again(self, review: Review, kept: Opened) -> Opened | None:
        self._writer.wait()  # The threshold that it was left at may not be on disk yet.
        return kept if review.would_load(kept) else review.load(kept.key)

    def _load(self, job: Callable[[Report], Loaded | None]) -> None:
        def work(report: Report) -> Loaded | None:
            loaded = job(report)
            self._writer.wait()  # Showing it reads the review's file, which a write locks.
            return loaded

        self.cancel()
        self._start(min(self._loading, key=lambda runner: runner.busy), work, self._show)

    def _start(self, runner: JobRunner, job: Job, done: Callable[[Loaded | None], object]) -> None:
        def failed(error: PbnnError) -> None:
            done(None)
            self._state.fail(error)

        runner.start(job, done=done, failed=failed)

    def _show(self, loaded: Loaded | None) -> None:
        try:
            self._hand_over(loaded)
        except PbnnError as error:
            if loaded is not None:  # The window and the queue must not go on waiting for it.
                self._show(None)
            self._state.fail(error)

    def _on_fetched(self, key: str, loaded: Loaded | None) -> None:
        wanted = key == self._state.key and self._state.loading
        self._ahead = (key, loaded) if loaded and not wanted else None
        if wanted:
            self._show(loaded)


def _prepared(read: Read, report: Report) -> Loaded | None:
    if (opened := read()) is None:
        return None
    report(None)
    _ = opened.snapshot.event, opened.risk_by_slice  # The window needs these at once.
    return Loaded(opened, maps_of(opened))
