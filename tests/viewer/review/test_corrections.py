"""Correcting in the review window, also more quickly than its workers can follow."""

import threading

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtGui import QCloseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication
from reading_room import LEFT, PLAIN
from review_files import (
    RUN,
    SHAPE,
    key_of,
    paint,
    write_regions_result,
)
from scipy import ndimage

from napari_pbnn.data.corrections import INCLUDED
from napari_pbnn.errors import PbnnError
from napari_pbnn.measures.diameters import Diameters
from napari_pbnn.measures.wording import millilitres
from napari_pbnn.plotting import palette
from napari_pbnn.review.annotations import KeyImage
from napari_pbnn.review.corrections import Ruler
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.session import Review
from napari_pbnn.runs.refining import refine
from napari_pbnn.viewer import strokes
from napari_pbnn.viewer.review import captions
from napari_pbnn.viewer.review.calipers import Calipers
from napari_pbnn.viewer.review.panels import output
from napari_pbnn.viewer.window import wait_until

FIRST, SECOND = (14, 16, 30), (14, 3, 17)  # Just outside the predicted ball.


def test_a_finding_is_ruled_on_by_one_key_and_that_outlives_a_new_threshold(reader):
    window, state = reader.window, reader.state
    predicted, (first, second, *_) = state.opened.result.prediction, state.opened.findings
    assert "interval: " in window.model.figures.text()
    reader.press("X")
    assert not state.corrections, "no finding was chosen"
    reader.press("N")
    assert window.camera.point == first.voxel
    reader.press("Y N " + ("I" if second.adds else "X"))
    expected = predicted ^ first.mask(SHAPE) ^ second.mask(SHAPE)
    assert window.case.volume.text() == f"Corrected volume: {expected.sum() / 1000:.1f} mL"
    assert "(of the prediction)" in window.model.figures.text()
    words = ["included" if each.adds else "excluded" for each in (first, second)]
    assert [window.findings.table.item(row, 4).text() for row in (0, 1)] == words
    assert reader.listed()[0] == ["c", "ready*"]
    changes = window.display.maps.arrays["corrections"]
    np.testing.assert_array_equal(changes, expected.astype(int) - predicted)

    reader.press("Ctrl+Z Ctrl+Z")
    np.testing.assert_array_equal(state.mask, predicted)
    assert "(of the prediction)" not in window.model.figures.text()
    reader.press("Ctrl+Y Ctrl+Shift+Z . .")
    stricter = state.opened.result.probability > 0.6
    assert stricter.sum() < predicted.sum()
    expected = (stricter & ~first.mask(SHAPE)) | second.mask(SHAPE)
    np.testing.assert_array_equal(state.mask, expected)
    assert window.camera.point == second.voxel, "the view stays"
    reader.press("Right Left")
    np.testing.assert_array_equal(state.mask, expected)


def test_a_click_redraws_in_three_dimensions_is_saved_and_can_be_undone(reader):
    state, result = reader.state, reader.state.opened.result
    edge = np.argwhere(ndimage.binary_dilation(result.prediction, iterations=2) > result.prediction)
    point = tuple(edge[len(edge) // 2])
    reader.window.camera.go_to(point)
    reader.press("Q")
    reader.drag(reader.at(point))
    reader.wait()
    expected = refine(result, inside=[point])
    np.testing.assert_array_equal(state.mask, expected.prediction)
    assert state.notice.startswith(f"{millilitres(expected.volume_ml - result.volume_ml)} added")
    assert state.review.corrections_on(state.opened) == expected.corrections
    reader.press("V")
    reader.drag(reader.at(point))
    reader.wait()
    assert not state.mask[point]
    reader.press("Ctrl+Z Ctrl+Z")
    np.testing.assert_array_equal(state.mask, result.prediction)


def test_keys_work_in_mid_stroke_and_the_ruler_measures_millimetres(reader):
    window, state = reader.window, reader.state
    window.camera.go_to((1, 0, 0))
    reader.press("B [ [ [ [")
    reader.drag(reader.at((1, 4, 5)), reader.at((1, 4, 9)), release=False)
    reader.press("2 Up")
    assert state.layout == "t1ce"
    QTest.mouseMove(reader.canvas, reader.at((2, 20, 5)))
    QTest.mouseMove(reader.canvas, reader.at((2, 22, 5)))
    QTest.mouseRelease(reader.canvas, LEFT, PLAIN, reader.at((2, 22, 5)))
    expected = np.zeros(SHAPE, bool)
    expected[1, 4, 5:10] = expected[2, 20:23, 5] = True
    saved = state.review.corrections_on(state.opened)["whole"]
    np.testing.assert_array_equal(saved.having(INCLUDED), np.flatnonzero(expected))
    reader.press("E")
    reader.drag(reader.at((2, 21, 5)))
    assert list(state.mask[2, 20:23, 5]) == [True, False, True]

    reader.press("C R")
    reader.wheel(120, Qt.KeyboardModifier.ControlModifier)
    reader.drag(reader.at((10, 0, 8)), reader.at((19, 0, 20)))
    (ruler,) = state.record.rulers
    assert ruler.length_mm == pytest.approx(15, abs=0.1)
    reader.press("Right")
    assert not state.record.rulers
    reader.press("Left")
    assert (state.record.rulers, ruler.plane) == ((ruler,), "coronal")
    np.testing.assert_allclose(
        ruler.ends(state.opened.snapshot.grid), [[10, 0, 8], [19, 0, 20]], atol=0.1
    )
    reader.press("Del")
    assert state.review.rulers(state.key) == ()


def test_undo_takes_back_the_last_action_of_any_kind_and_shows_it(reader):
    window, state, camera = reader.window, reader.state, reader.window.camera
    key, finding = state.key, state.opened.findings[1]

    def work():
        record = state.review.record(key)
        marks = state.review.corrections(key, state.opened.snapshot.grid)["whole"]
        return record.choice, len(record.rulers), marks.voxels.size, record.figures.thresholds

    stages = [work()]
    camera.go_to((1, 0, 0))
    reader.press("B")
    reader.drag(reader.at((1, 4, 5)), reader.at((1, 4, 9)))
    stages.append(work())
    reader.press("N N K")
    stages.append(work())
    camera.go_to((0, 3, 0))
    reader.press("C R")
    reader.drag(reader.at((10, 3, 8)), reader.at((19, 3, 20)))
    for keys in ("Del", ".", "Ctrl+2", ""):
        stages.append(work())
        reader.press(keys)
    assert len({str(stage) for stage in stages}) == 6 and state.key != key

    places = [None, None, (1, 3), (1, 3), (2, finding.voxel[2]), (0, 1)]
    for keys, steps in (("Ctrl+Z", stages[-2::-1]), ("Ctrl+Y", stages[1:])):
        for stage, place in zip(steps, places, strict=True):
            reader.press("S")
            camera.go_to((27, 31, 35))
            reader.press(keys)
            assert (state.key, work()) == (key, stage)
            assert place in (None, (camera.through, camera.point[camera.through]))
        places.reverse()
    assert window.reading.notice.text() == "Redone: the verdict Minor edits."


def test_brush_and_eraser_work_on_the_chosen_region_and_the_regions_nest(begin, tmp_path):
    write_regions_result(tmp_path / "results" / "a")
    reader = begin(tmp_path / "results")
    window, state, outside, middle = reader.window, reader.state, (14, 2, 3), (14, 16, 17)
    assert all(reader.find(colour).sum() > 50 for colour in palette.REGION_COLOURS.values())

    def regions_at(voxel):
        whole, rest, enhancing = (bool(mask[voxel]) for mask in state.outlines.values())
        return [whole, enhancing or rest, enhancing]

    reader.press("G")
    core = state.opened.source.for_region("core")
    np.testing.assert_array_equal(state.mask, core.prediction)
    np.testing.assert_array_equal(window.display.maps.arrays["discrepancy"], core.discrepancy)
    window.camera.go_to(middle)
    for tool, voxel in (("B", outside), ("E", middle)):
        reader.press(tool)
        reader.drag(reader.at(voxel))
    assert (regions_at(outside), regions_at(middle)) == ([True, True, False], [True, False, False])
    assert f"Tumour core: {state.mask.sum() / 1000:.1f}" in window.model.figures.text()
    reader.press(". G Ctrl+Z")
    assert (state.region, set(state.thresholds.values())) == ("core", {0.5})
    reader.press("Ctrl+Z")
    assert regions_at(middle) == [True] * 3


def test_a_stroke_is_kept_if_the_window_closes_under_it(reader):
    window, state = reader.window, reader.state
    window.camera.go_to((1, 0, 0))
    reader.press("B")
    reader.drag(reader.at((1, 4, 5)), reader.at((1, 4, 9)), release=False)
    window.eventFilter(window.window, QCloseEvent())
    assert state.review.record(state.key).corrected
    QTest.mouseRelease(reader.canvas, LEFT, PLAIN, reader.at((1, 4, 9)))


def test_another_window_s_correction_and_measurement_are_taken_in(reader):
    state, review = reader.state, reader.state.review
    other = Review.open(review.folder, reader="Ann", run=RUN, store=review.store.file)
    paint(other, state.record.name, [5])
    other.set_ruler(state.key, Ruler("axial", [[0, 0, 1], [3, 4, 1]]))
    reader.window.controller.synchronise()
    reader.wait()
    assert state.mask.flat[5] and reader.window.display.maps.arrays["corrections"].flat[5] == 1
    assert [ruler.length_mm for ruler in state.record.rulers] == [pytest.approx(5)]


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


def test_a_verdict_behind_a_click_is_refused_if_another_result_has_shown_since(reader, clicked):
    state, seen = reader.state, reader.state.opened
    reader.hit("Ctrl+1")
    reader.window.controller.load(latest=True)
    wait_until(lambda: state.opened is not seen)
    clicked.set()
    reader.wait()
    assert state.review.verdicts(seen.key) == () and "outline has changed" in state.notice
    assert state.key == seen.key and state.mask[FIRST]


def test_deletions_and_drags_behind_one_click_all_count(reader, clicked):
    state, measuring = reader.state, reader.window.measuring
    images = tuple(KeyImage("axial", "flair", [0, 0, z]) for z in (10, 12, 14))
    state.review.annotate(state.key, key_images=images)
    state.update_case()
    for image in images[:2]:
        measuring.delete(image)
    for z in (12, 14):
        lines = np.array([[(z, 10, 17), (z, 22, 17)], [(z, 16, 12), (z, 16, 23)]], float)
        state.update(calipers=Calipers(0, lines, of=Diameters.drawn(*lines.tolist())))
        measuring.let_go()
    clicked.set()
    reader.wait()
    said, grid = state.record.annotations, state.opened.snapshot.grid
    assert said.key_images == images[2:]
    assert [pair.long.index(grid) for pair in said.diameters] == [12, 14]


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


def test_a_slow_disk_holds_up_no_key_and_the_verdict_is_written_before_the_next_case(
    reader, monkeypatch
):
    state, key = reader.state, reader.state.key
    go = held(monkeypatch, state.review.store, "append")
    reader.hit("Ctrl+1 2 Right")
    assert (state.key, state.layout, state.review.verdicts(key)) == (key, "t1ce", ())
    go.set()
    reader.wait()
    assert (state.review.record(key).choice, state.record.name) == ("accept", "a")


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


@pytest.mark.parametrize("error", [PbnnError("The disk is full."), MemoryError()])
def test_the_window_stays_open_once_to_say_that_a_verdict_was_lost(reader, monkeypatch, error):
    def fail(*_):
        raise error

    window, state = reader.window, reader.state
    monkeypatch.setattr(state.review, "give_verdict", fail)
    window.judge("accept")
    assert window.eventFilter(window.window, event := QCloseEvent()) and not event.isAccepted()
    assert state.error.startswith(("The disk is full", "Out of memory"))
    assert not window.eventFilter(window.window, QCloseEvent())
    reader.wait()


def test_no_figure_of_an_outline_that_is_being_replaced_is_handed_out(reader, monkeypatch):
    state, go = reader.state, held(monkeypatch, Opened, "at")
    monkeypatch.setattr(output, "ask_report_file", lambda *_: state.update(notice="Asked."))
    QApplication.clipboard().setText("as before")
    reader.hit(". Ctrl+C")
    copying = state.notice
    reader.hit("Ctrl+E C")
    go.set()
    reader.wait()
    assert copying.startswith("Nothing was copied") and state.notice.startswith("No report")
    assert QApplication.clipboard().text() == "as before"


def test_a_view_that_fails_leaves_the_threshold_of_the_outline_on_screen(reader, monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(Opened, "at", fail)
    with pytest.raises(AssertionError, match="Out of memory"):
        reader.press(".")
    assert (reader.state.thresholds, reader.window.model.threshold.value()) == ({"whole": 0.5}, 10)


def test_a_new_threshold_does_not_overtake_the_mark_treated(reader):
    reader.window.report.treated.click()
    reader.window.controller.move_threshold(1)
    reader.wait()
    opened = reader.state.opened
    assert (opened.treated, opened.calibrated) == (True, False)
    assert opened.figures.thresholds == {"whole": 0.55}
