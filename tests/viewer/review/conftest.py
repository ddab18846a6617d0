"""One review window for each module of tests. napari is imported late, once it has a screen."""

import operator
from contextlib import nullcontext
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="module")
def room(qapp, quick_napari, tmp_path_factory):
    """The window, with a sampler that needs no network, on the cases a, b and c."""
    from reading_room import Reader
    from review_files import RUN, Sampler, remember_read_outs, write_balls

    from napari_pbnn.review.session import Review
    from napari_pbnn.viewer.review import controller, measuring, worklist
    from napari_pbnn.viewer.review.window import ReviewWindow
    from napari_pbnn.viewer.window import LAPTOP

    root = tmp_path_factory.mktemp("room")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NAPARI_PBNN_CACHE", str(root / "cache"))
        remember_read_outs(patch)
        patch.setattr(worklist, "sampler_for", lambda *_: Sampler())
        # The tests hold their samplers back and look into them, which needs one process.
        patch.setattr(worklist, "ChildProcess", lambda: nullcontext(operator.call))
        patch.setattr(controller, "_DOUBLE_PRESS_S", 0)
        patch.setattr(controller, "_SYNCHRONISE_MS", 10**9)  # No test may depend on its timing.
        patch.setattr(measuring, "_PAUSE_MS", 0)
        patch.setattr(worklist, "_PATIENCE_S", {True: 600, False: 600})
        scans = write_balls(root / "scans", a=0, b=1, c=2)
        window = ReviewWindow(Review.open(scans, reader="Ann", run=RUN), size=LAPTOP)
        Reader(window).wait()
        # Without a GPU, frames that nobody looks at are a third of the cost. `see` draws one.
        window.window.setUpdatesEnabled(False)
        yield SimpleNamespace(window=window, scans=scans)
        window.close()
        qapp.processEvents()


@pytest.fixture
def begin(room, tmp_path):
    """Start a review of its own in that window."""
    from reading_room import Reader
    from review_files import RUN

    from napari_pbnn.review.session import Review

    def begin(folder=room.scans, *, queue=True, store="review.sqlite", **asked):
        asked = {"reader": "Ann", "run": RUN, "store": store and tmp_path / store} | asked
        review = Review.open(folder, **asked)
        room.window.state.perform(lambda: room.window.controller.change_reader(review))
        reader = Reader(room.window)
        reader.wait(queue=queue)
        reader.state.update(layout="flair", sequence="flair", filled=False)
        reader.press("Esc", queue=queue)
        room.window.reading.tabs.setCurrentIndex(0)
        return reader

    return begin


@pytest.fixture
def reader(begin):
    return begin()


@pytest.fixture
def layered(reader):
    """A reader who has napari's panels, and so its layers, on screen."""
    reader.press("P")
    yield reader
    reader.press("P")
