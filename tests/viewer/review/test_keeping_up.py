"""A reader who is quicker than the workers: nothing is lost, out of order, or stale."""

import threading

import numpy as np
import pytest
from qtpy.QtGui import QCloseEvent
from review_files import RUN, key_of, write_regions_result

from napari_pbnn.errors import PbnnError
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.session import Review
from napari_pbnn.runs.refining import refine
from napari_pbnn.viewer import strokes
from napari_pbnn.viewer.review import captions

FIRST, SECOND = (14, 16, 30), (14, 3, 17)  # Just outside the predicted ball.


def held(monkeypatch, owner, name):
    """Make a worker's function wait until the event that this gives is set."""
    go, real = threading.Event(), getattr(owner, name)

    def waiting(*arguments, **more):
        assert go.wait(60)
        return real(*arguments, **more)

    monkeypatch.setattr(owner, name, waiting)
    return go


@pytest.fixture
def clicked(reader, monkeypatch):
    """The reader has clicked on `FIRST`, which takes until the event is set."""
    go = held(monkeypatch, strokes, "clicked")
    reader.window.camera.go_to(FIRST)
    reader.press("Q")
    reader.drag(reader.at(FIRST))
    yield go
    go.set()


def test_what_follows_a_click_waits_for_it_and_the_window_says_so(reader, clicked):
    window, state = reader.window, reader.state
    key, result = state.key, state.opened.result
    reader.drag(reader.at(SECOND))
    reader.hit("Ctrl+Z Ctrl+Z Ctrl+Y 2 Ctrl+2 Ctrl+4")
    reader.drag(reader.at(SECOND))
    assert (state.key, state.layout, state.record.verdict) == (key, "t1ce", None)
    assert "UPDATING" in captions.banner(state, window.display)
    assert "mL" not in window.case.volume.text() + window.case.finding.text()
    assert state.result is None, "so there is nothing to copy, compare or send"
    clicked.set()
    reader.wait()
    record, expected = state.review.record(key), refine(result, inside=[FIRST])
    assert state.review.corrections(key, result.case.geometry.working) == expected.corrections
    assert (record.choice, record.corrected_after_verdict) == ("minor-edits", False)
    assert record.verdict.figures["corrected_ml"] == round(expected.volume_ml, 3)
    assert state.key != key and not state.changing
    assert (state.record.verdict, state.record.corrected) == (None, False), "it was never seen"


def test_a_click_is_kept_if_the_window_closes_before_it_is_done(reader, clicked):
    state = reader.state
    clicked.set()
    reader.window.eventFilter(reader.window.window, QCloseEvent())
    assert state.review.corrections_on(state.opened)["whole"].voxels.size > 1
    reader.wait()
    assert len(reader.window.editing.actions.done) == 1


def test_no_verdict_follows_a_click_that_could_not_be_saved(reader, clicked, monkeypatch):
    def full_disk(*_):
        raise PbnnError("The disk is full.")

    state = reader.state
    monkeypatch.setattr(state.review, "correct", full_disk)
    reader.hit("Ctrl+1")
    clicked.set()
    with pytest.raises(AssertionError, match=r"not saved\. The disk is full"):
        reader.wait()
    assert (state.record.verdict, state.changing, state.mask[FIRST]) == (None, False, False)


def test_before_another_view_shows_the_brush_follows_it_and_a_verdict_is_refused(
    begin, tmp_path, monkeypatch
):
    write_regions_result(tmp_path / "results" / "a")
    reader = begin(tmp_path / "results")
    state, middle, go = reader.state, (14, 16, 17), held(monkeypatch, Opened, "at")
    reader.window.camera.go_to(middle)
    reader.hit("G . E")
    reader.drag(reader.at(middle))
    reader.hit("Ctrl+1")
    assert "wait for the new outline" in state.notice and state.record.verdict is None
    go.set()
    reader.wait()
    assert [bool(mask[middle]) for mask in state.masks.values()] == [True, False, False]
    assert (state.opened.region, state.opened.figures.thresholds["core"]) == ("core", 0.55)


def test_the_next_case_and_the_last_are_kept_unless_they_have_changed(reader, monkeypatch):
    state, review, read = reader.state, reader.state.review, []
    real = review.load
    monkeypatch.setattr(review, "load", lambda key, **how: read.append(key) or real(key, **how))
    reader.press(". N X")
    mask, risk = state.mask, reader.window.display.maps.arrays["risk map"]
    reader.press("Right Left")
    assert read == [key_of(review, "a")], "only the case after next"
    np.testing.assert_array_equal(state.mask, mask)
    np.testing.assert_array_equal(reader.window.display.maps.arrays["risk map"], risk)

    other = Review.open(review.folder, reader="Ann", run=RUN, store=review.store.file)
    other.annotate(key_of(review, "b"), treated=True)
    review.refresh()
    reader.press("Right")
    assert state.opened.treated and not state.opened.calibrated
