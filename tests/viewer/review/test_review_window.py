"""The review window, by keys and mouse. One window serves all, as a new one takes seconds."""

import json
import re
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
from dicom_files import write_study
from model_fixtures import write_case
from qtpy.QtCore import QPoint, Qt
from qtpy.QtGui import QCloseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import (
    QAbstractButton,
    QApplication,
    QComboBox,
    QDockWidget,
    QFileDialog,
    QWidget,
)
from reading_room import LEFT, PLAIN
from review_files import (
    RUN,
    SHAPE,
    Page,
    Sampler,
    ball,
    depth,
    key_of,
    paint,
    read_csv,
    write_balls,
    write_regions_result,
)
from scan_files import Scans
from scipy import ndimage, special
from soaking.review import ReviewSoak

from napari_pbnn.data.corrections import INCLUDED, Corrections
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.reader import read_case
from napari_pbnn.measures.wording import millilitres
from napari_pbnn.plotting import palette
from napari_pbnn.review.blinding import Blinding
from napari_pbnn.review.corrections import Ruler
from napari_pbnn.review.session import Review
from napari_pbnn.runs.refining import refine
from napari_pbnn.viewer.opening.roles import RolesDialog
from napari_pbnn.viewer.review import captions, controller, worklist
from napari_pbnn.viewer.review.panels.output import history
from napari_pbnn.viewer.window import LAPTOP, wait_until

TESTS = Path(__file__).parents[2]


def extent(mask):
    places = np.argwhere(mask)
    return np.concatenate([places.min(axis=0), places.max(axis=0)])


def listed(window):
    model = window.worklist.model
    return [[model.index(row, n).data() for n in range(2)] for row in range(model.rowCount())]


def test_it_opens_on_the_tumour_with_a_thin_outline_and_hides_it_while_space_is_held(reader):
    window, handle = reader.window, reader.window.window.windowHandle()
    assert reader.state.record.name == "c", "the least trusted, though only the cache knew of it"
    assert reader.state.mask[window.camera.point]
    docks = window.window.findChildren(QDockWidget)
    assert {dock.windowTitle() for dock in docks if dock.isVisible()} == {"Worklist", "Review"}
    assert window.viewer.window.geometry()[2:] == LAPTOP

    def coloured():
        return np.ptp(reader.see()[:-70], axis=-1) > 15

    top, _, bottom, _ = extent(plain := coloured())
    assert plain.sum() < 3.5 * np.pi * (bottom - top), "a ring, at most 3 pixels thick"
    reader.press("U")
    assert coloured().sum() > 10 * plain.sum()
    QTest.keyPress(handle, Qt.Key.Key_Space)
    assert not coloured()[30:].any()
    QTest.keyRelease(handle, Qt.Key.Key_Space)
    assert coloured().sum() > 10 * plain.sum()
    reader.press("U")
    np.testing.assert_array_equal(coloured(), plain)


def test_wheel_keys_and_strip_go_through_the_slices(reader):
    camera, strip = reader.window.camera, reader.window.strip
    first = camera.point[0]
    reader.wheel(240)
    for _ in range(4):  # A touchpad's small steps add up.
        reader.wheel(-30)
    assert camera.point[0] == first + 1
    reader.press("PgUp PgUp PgUp PgUp Down")
    assert camera.point[0] == SHAPE[0] - 2
    assert [each.name for each in strip.profiles()] == ["tumour", "uncertainty", "error"]
    reader.press("S")
    np.testing.assert_allclose(next(iter(strip.profiles().values())), reader.state.mask.sum((0, 1)))
    QTest.mouseClick(strip, LEFT, PLAIN, QPoint(round(strip.place_of(9)), 40))
    assert camera.point[2] == 9
    QTest.mouseClick(strip, LEFT, PLAIN, strip.badges()[1].center().toPoint())
    assert camera.point == reader.state.opened.findings[1].voxel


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
    assert listed(window)[0] == ["c", "ready*"]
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


def test_every_output_gives_the_same_numbers(begin, command, tmp_path):
    reader = begin(scans := write_balls(tmp_path / "scans", a=0), store=None)
    window, state = reader.window, reader.state

    def check(mask, rulers="", *, masks=False, page=False):
        """`mask` is the outline that stands, or None for a rejected one."""
        reader.press("Ctrl+C")
        shutil.rmtree(out := tmp_path / "out", ignore_errors=True)
        lines = window.measures.lines
        listed = [lines.item(row, 0).text() for row in range(lines.rowCount())]
        panel = "\n".join([window.case.volume.text(), window.model.figures.text(), *listed])
        texts = [panel.replace("\xa0", " "), QApplication.clipboard().text()]
        texts.append(command("report", scans, "--only", "a").out)
        command("report", scans, "--out", out / "r.csv", *["--masks", out / "masks"] * masks)
        if page:
            command("report", scans, "--out", out / "r.html", "--only", "a")
            texts.append(Page(out / "r.html").text)
        (row,) = read_csv(out / "r.csv")
        predicted, cell = state.opened.prediction, window.worklist.model.index(0, 2).data()
        wanted = [f"Ruler 1: {rulers} mm"] * bool(rulers)
        if mask is None:
            assert (cell, row["final_ml"]) == ("", "")
            assert not any("olume:" in text for text in texts)
        else:
            assert (cell, float(row["final_ml"])) == (f"{mask.sum() / 1000:.1f}", mask.sum() / 1000)
            dice = 2 * (mask & ball(0).truth).sum() / (mask.sum() + ball(0).truth.sum())
            assert float(row["corrected_dice"] or row["dice"]) == round(dice, 4)
            wanted += [f": {cell} mL", f"Dice {round(dice, 4):.3f}"]
        if mask is not None and (removed := (predicted & ~mask).sum() / 1000):
            assert float(row["removed_ml"]) == removed
            wanted.append(f"{millilitres(removed)} removed")
            said = re.findall(r"([\d.]+) mL removed", " ".join(texts))
            assert max(map(float, said)) == round(removed, 2 if removed < 1 else 1)
        if row["expected_dice"]:
            wanted.append(
                f"{float(row['interval_low_ml']):.1f} to {float(row['interval_high_ml']):.1f}"
            )
            wanted.append(f"Expected Dice: {float(row['expected_dice']):.2f}")
        assert (row["rulers_mm"], float(row["volume_ml"])) == (rulers, predicted.sum() / 1000)
        for text in texts:
            assert [part for part in wanted if part not in text] == []
            assert ("Expected Dice:" in text, "Ruler" in text) == (
                bool(row["expected_dice"]),
                bool(rulers),
            )
        assert ("needs review" in texts[1]) == (row["needs_review"] == "True")
        if masks:
            (about,) = json.loads((out / "masks" / "masks.json").read_text())["cases"]
            assert (about["volume_ml"], about["rulers"][0]["length_mm"]) == (
                float(row["final_ml"]),
                15,
            )
            assert np.array_equal(nib.load(out / "masks" / "a" / "seg.nii.gz").get_fdata().T, mask)

    number, found = next((n, f) for n, f in enumerate(state.opened.findings, 1) if not f.adds)
    predicted, finding = state.opened.prediction, found.mask(SHAPE)
    reader.press("N " * number + "X")
    check(predicted & ~finding)
    reader.press("Ctrl+Z")
    check(predicted)
    reader.press("Ctrl+Y R")
    index = window.camera.point[0]
    reader.drag(reader.at((index, 4, 8)), reader.at((index, 13, 20)))
    reader.press("Ctrl+4")
    check(None, "15.0", page=True)
    assert QApplication.clipboard().text().splitlines()[1].endswith("its verdict is reject.")
    reader.press("Ctrl+Z . . . .")
    judged = (state.opened.result.probability > 0.7) & ~finding
    check(judged, "15.0")
    reader.press("Ctrl+2")

    other = replace(RUN, threshold=0.3, settings=replace(RUN.settings, seed=3))
    begin(scans, store=None, run=other)
    check(judged, "15.0", masks=True, page=True)
    reader.press("F5")
    assert "Exports keep that result" in window.verdict.given.text()
    reader.press("Ctrl+2")
    assert state.opened.result.settings.seed == 3
    check(state.opened.result.prediction & ~finding, "15.0", masks=True)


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


def test_verdicts_comments_and_a_second_reader(begin, monkeypatch):
    reader = begin()
    window, state, review = reader.window, reader.state, reader.state.review
    reader.press(". Enter")
    reader.write("<b>1 x</b>")
    assert (state.layout, state.corrections) == ("flair", Corrections()), "typing is no command"
    monkeypatch.setattr(controller, "_DOUBLE_PRESS_S", 3600)
    reader.press("Ctrl+2 Ctrl+2")
    assert listed(window) == [["c", "minor"], ["b", "ready"], ["a", "ready"]]
    assert (state.record.name, window.verdict.comment.text()) == ("b", "")
    verdict = review.record(key_of(review, "c")).verdict
    assert (verdict.comment, verdict.event.reader) == ("<b>1 x</b>", "Ann")
    assert verdict.shown["threshold"] == 0.55 and verdict.seconds > 0

    reader.press("Left Ctrl+C")
    assert "Comment: <b>1 x</b>" in QApplication.clipboard().text()
    reader.press("Ctrl+F")
    reader.write("a")
    assert [name for name, _ in listed(window)] == ["c", "a"], "the open case stays"
    assert window.worklist.table.currentIndex().row() == 0, "and stays highlighted"
    reader.press("Backspace Esc")

    reader = begin(reader="Bo")
    assert [status for _, status in listed(window)] == ["ready"] * 3
    reader.press("Ctrl+4")
    told = history(state.review, key_of(review, "c"))
    assert "Ann and Bo" in told and "reject" in told and "minor" not in told.split("History")[1]


def test_what_is_hidden_changes_no_pixel_and_no_word(begin, tmp_path, monkeypatch):
    class Sure(Sampler):
        """The same outline, however uncertain."""

        blurs = None

        def _fill(self, case, stats, settings):
            for index in stats.slices:
                mean = special.expit(depth(11.4)[index] / self.blurs[case.name]).astype("f4")
                stack = np.stack(
                    [mean[stats.open[index]]] * (settings.samples - stats.drawn[index])
                )
                stats.add_samples(index, stack)
                yield SimpleNamespace(done=1)

    def everything(reader):
        widgets = [w for w in reader.window.window.findChildren(QWidget) if w.isVisible()]
        words = [w.toolTip() for w in widgets]
        words += [
            w.itemText(n) for w in widgets if isinstance(w, QComboBox) for n in range(w.count())
        ]
        model = reader.window.worklist.model
        words += [model.index(row, 0).data(Qt.ItemDataRole.ToolTipRole) for row in range(2)]
        reader.press("U T N , Ctrl+C")
        maps = {name: array.sum() for name, array in reader.window.display.maps.arrays.items()}
        tabs, pictures = reader.window.reading.tabs, []
        for index in reversed(range(tabs.count())):
            tabs.setCurrentIndex(index)
            pictures.append(reader.see(whole=True))
        return pictures, words, maps, QApplication.clipboard().text()

    monkeypatch.setattr(worklist, "sampler_for", lambda *_: Sure())
    seen = []
    for world, blurs, truth in (("one", (0.3, 2), depth() > 0), ("two", (2.5, 0.4), None)):
        monkeypatch.setenv("NAPARI_PBNN_CACHE", str(tmp_path / f"{world}-cache"))
        Sure.blurs = dict(zip("ab", blurs, strict=True))
        for seed, name in enumerate("ab"):
            write_case(replace(ball(seed), truth=truth), tmp_path / world / name)
        reader = begin(tmp_path / world, store=f"{world}.sqlite", blinding=Blinding(True, True))
        reader.press("Ctrl+R")
        seen.append(everything(reader))
        if world == "one":
            assert (
                not {"truth", "risk map", "uncertainty"} & reader.window.display.maps.arrays.keys()
            )
            reader.press("Ctrl+6 Left")
            assert reader.state.opened.hidden, "deferring reveals nothing"
            reader.press("Ctrl+1 T")
            assert reader.state.record.name == "a" and reader.state.opened.findings
            assert reader.find(palette.TRUTH.colour).sum() > 100
    np.testing.assert_equal(seen[0], seen[1])


def test_the_queue_fills_the_list_without_moving_it(begin, tmp_path, monkeypatch):
    class Held(Sampler):
        def _fill(self, case, stats, settings):
            while settings.samples == RUN.settings.samples and not go.wait(0.01):
                yield SimpleNamespace(done=0)
            yield from super()._fill(case, stats, settings)

    go, scans = threading.Event(), write_balls(tmp_path / "scans", a=3, b=4, d=5)
    (scans / "b" / "b_t2.nii.gz").write_bytes(b"rubbish")
    monkeypatch.setattr(worklist, "sampler_for", lambda *_: Held())
    reader = begin(scans, queue=False)
    window, state = reader.window, reader.state
    wait_until(lambda: state.opened and "waiting" not in {row.status for row in state.rows})
    assert listed(window) == [["a", "provisional"], ["b", "failed"], ["d", "provisional"]]
    assert window.case.volume.text().startswith("Provisional volume")
    reader.press("N X", queue=False)
    corrections = state.corrections
    go.set()
    reader.wait()
    assert listed(window) == [["a", "ready*"], ["b", "failed"], ["d", "ready"]]
    assert state.opened.figures.provisional, "not under the reader's hands"
    reader.press("F5")
    assert not state.opened.figures.provisional and state.corrections == corrections

    reader.press("Right")
    assert "b_t2" in state.record.cause
    assert not reader.find(palette.PREDICTION.colour).any(), (
        "the last case is not read under this name"
    )
    assert [c for c, each in window.verdict.choices.items() if each.isEnabled()] == [
        "unreadable",
        "defer",
    ]
    write_balls(scans, e=0)
    reader.press("Ctrl+R")
    assert [name for name, _ in listed(window)] == ["d", "a", "e", "b"]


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
    assert state.mask.flat[5] and reader.window.display.maps.arrays["corrections"].flat[5] == 1
    assert [ruler.length_mm for ruler in state.record.rulers] == [pytest.approx(5)]


def test_a_case_s_report_shows_what_is_on_screen(reader, tmp_path, monkeypatch):
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "r.html"), ""))
    reader.press(". . Ctrl+E C")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert reader.window.case.volume.text() in page and "thresholds 0.6 and" in page


def test_scans_that_are_replaced_leave_the_screen(begin, tmp_path):
    reader = begin(scans := write_balls(tmp_path / "scans", a=0))
    reader.press("N X")
    shutil.rmtree(scans / "a")
    write_balls(scans, a=1)
    reader.press("Ctrl+R Ctrl+Z Ctrl+Y Ctrl+1")
    assert reader.state.record.verdict.shown["case_fingerprint"] == ball(1).fingerprint
    assert not reader.state.corrections


def test_the_user_s_own_layers_break_nothing(reader):
    window, viewer, state = reader.window, reader.window.viewer, reader.state
    before = extent(reader.find(palette.PREDICTION.colour))
    assert not viewer.layers, "they are slow to make and to draw"
    own = viewer.add_labels(np.zeros((2, *SHAPE), np.uint8), units=("mm",) * 4)
    own.mode = "paint"
    reader.wait()
    np.testing.assert_allclose(extent(reader.find(palette.PREDICTION.colour)), before, atol=1)
    reader.drag(QPoint(300, 300))
    assert own.data.any() and not state.corrections
    reader.press("3 C N X Del")
    assert "T2" in viewer.layers and own in viewer.layers and state.corrections
    assert window.overlay.views()[0].letters == "SIRL"
    viewer.layers.remove("T2")
    reader.wait()
    assert "T2" in viewer.layers and viewer.layers["corrections"].data.any()
    point = window.camera.point
    viewer.layers.remove(own)
    reader.wait()
    assert not viewer.layers and (window.camera.through, window.camera.point) == (1, point)


def test_the_manual_has_every_key_and_every_control_a_tooltip(room):
    manual = (TESTS.parent / "docs" / "review.md").read_text(encoding="utf-8")
    names = [name for keys in room.window.keys.values() for key in keys for name in key.names]
    assert len(names) == len(set(names))
    assert set(names) <= set(re.findall(r"<kbd>(.+?)</kbd>", manual))
    for panel in (room.window.worklist, room.window.reading, room.window.toolbar):
        controls = [*panel.findChildren(QAbstractButton), *panel.findChildren(QComboBox)]
        assert [each for each in controls if each.isVisible() and not each.toolTip()] == []


KILLED = """
import sys
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication
from reading_room import Reader
from napari_pbnn.cli.main import main
from napari_pbnn.viewer import window
from napari_pbnn.viewer.review.window import ReviewWindow

def read():
    (found,) = filter(None, (w.findChild(ReviewWindow) for w in QApplication.topLevelWidgets()))
    reader = Reader(found)
    reader.wait()
    reader.press("2 N K 4 Ctrl+4 N X Enter")
    reader.write("=half typed")
    window.wait_until(lambda: reader.state.review.draft(reader.state.key) == "=half typed")
    assert "torch" not in sys.modules
    print(reader.state.record.name, reader.state.mask.sum(), flush=True)
    QTest.qWait(600_000)

window.run = read
main()
"""


@pytest.fixture
def bright_flair(tmp_path):
    """A tiny network that calls bright FLAIR tumour."""
    import torch

    from napari_pbnn.models.card import Architecture, Card
    from napari_pbnn.models.model import Model, build_network

    card = Card(architecture=Architecture(width=2, growth=1, dropout=0))
    network = build_network(card)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.zero_()
        network.encoder_1a.weight[0, card.preprocessing.sequences.index("flair")] = 1 / 9
        network.encoder_1b.weight[0, 0] = network.decoder_1b.weight[0, 0] = 1 / 9
        network.decoder_1a.weight[0, -2] = 1 / 9
        network.output_layer.weight[0, 0], network.output_layer.bias[0] = 8, -12
    Model(card, (network,)).save(file := tmp_path / "tiny.safetensors")
    return file


def write_middle_slices(case, folder):
    """The 16 slices round a real tumour's middle: whole scans would take a minute longer."""
    folder.mkdir(parents=True)
    truth = nib.load(next(case.glob("*_seg.*")))
    middle = int(np.count_nonzero(truth.dataobj, axis=(0, 1)).argmax())
    for file in case.iterdir():
        part = nib.load(file).slicer[:, :, middle - 8 : middle + 8]
        image = nib.Nifti1Image(part.get_fdata(dtype=np.float32), part.affine)
        nib.save(image, folder / f"{file.name.split('.')[0]}.nii")


def test_three_real_cases_are_reviewed_by_keys_killed_resumed_and_exported(
    begin, command, bright_flair, real_data, tmp_path, monkeypatch
):
    scans = tmp_path / "scans"
    for name in ("BraTS2021_00000", "BraTS2021_00009", "BraTS2021_01485"):
        write_middle_slices(real_data / "test" / name, scans / name)
    assert command("predict", scans, "--cache", "--model", bright_flair).status == 0
    arguments = ["review", str(scans), "--model", str(bright_flair), "--reader", "Ann"]
    with subprocess.Popen(
        [sys.executable, "-c", KILLED, *arguments], cwd=TESTS, stdout=subprocess.PIPE, text=True
    ) as process:
        said = process.stdout.readline().split()
        process.kill()
    second, voxels = said

    reader = begin(scans.rename(tmp_path / "moved"), run=None, store=None)
    window, state = reader.window, reader.state
    assert (state.record.name, state.mask.sum()) == (second, int(voxels))
    assert state.mask.sum() < state.opened.result.prediction.sum()
    assert window.verdict.comment.text() == "=half typed"
    reader.press("Ctrl+3 Ctrl+5")
    assert [status for _, status in listed(window)] == ["reject", "major*", "unreadable"]

    out = tmp_path / "out"
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(out / "masks"))
    monkeypatch.setattr(
        QFileDialog,
        "getSaveFileName",
        lambda *a: (str(out / ("r.csv" if "csv" in a[3] else "r.html")), ""),
    )
    for letter in "CTM":
        reader.press(f"Ctrl+E {letter}")
    rows = {row["case"]: row for row in read_csv(out / "r.csv")}
    assert sorted(row["verdict"] for row in rows.values()) == [
        "major-edits",
        "reject",
        "unreadable",
    ]
    assert rows[second]["comment"] == "'=half typed"
    assert float(rows[second]["corrected_ml"]) == int(voxels) / 1000
    assert np.count_nonzero(nib.load(next(out.glob(f"masks/{second}/*seg*"))).dataobj) == int(
        voxels
    )
    page = (out / "r.html").read_text(encoding="utf-8")
    assert state.record.name in page and "Unreadable" in page


def test_random_steps_leave_nothing_stale_and_hold_three_cases(reader):
    soak = ReviewSoak(reader.window, seed=22)
    reader.window.window.setUpdatesEnabled(True)
    soak.run(switches=1, every_step=True, without="compare_with_a_prior")
    reader.window.window.setUpdatesEnabled(False)
    assert soak.measure().cases <= 3 and soak.checked["painted panes"] and soak.checked["measures"]


@pytest.mark.parametrize(("kind", "layout"), [("reader", "4"), ("reader", "5"), ("layered", "5")])
def test_outline_overlay_and_letters_agree_in_every_plane(request, kind, layout):
    reader = request.getfixturevalue(kind)
    window, marker = reader.window, np.zeros(SHAPE, bool)
    marker[23:27, 2:5, 29:34] = True  # superior, anterior, on the patient's left, clear of the ball
    window.editing.show(Corrections().marked(np.flatnonzero(marker), INCLUDED))
    reader.press(layout)
    window.camera.go_to((25, 3, 31))
    reader.state.outlines = {palette.CORRECTED: marker}
    reader.state.update(edits=reader.state.edits + 1)
    for key, letters in (("A", "APRL"), ("C", "SIRL"), ("S", "SIAP")):
        reader.press(f"{key} Esc")
        assert window.overlay.views()[0].letters == letters
        assert window.camera.point == (25, 3, 31)
        picture, rect = reader.see(), window.overlay.views()[-1].rect.toRect()
        pane = np.s_[rect.top() : rect.bottom() - 70, rect.left() : rect.right()]
        tinted = extent((picture[..., 1] - picture[..., 0] > 40)[pane])
        outlined = extent(reader.find(palette.CORRECTED.colour, picture)[pane])
        np.testing.assert_allclose(outlined, tinted, atol=2)
        assert tinted[2] < rect.height() / 2
        assert letters[2 + int(tinted[1] > rect.width() / 2)] == ("A" if key == "S" else "L")


def test_each_layout_is_one_key_and_a_sequence_keeps_its_window(layered):
    reader = layered
    window, layers = reader.window, reader.window.viewer.layers
    sequences = reader.state.opened.result.case.sequences
    reader.press("2")
    assert layers["T1ce"].data is sequences["t1ce"]
    (black, white), before = layers["T1ce"].contrast_limits, reader.see().mean()
    reader.drag(QPoint(300, 300), QPoint(340, 400))
    changed = layers["T1ce"].contrast_limits
    assert np.ptp(changed) > white - black and np.mean(changed) > (black + white) / 2
    assert reader.see().mean() < before

    reader.press("6")
    grid, names = window.viewer.canvas.grid, ["T1", "T1ce", "T2", "FLAIR"]
    names += ["truth", "prediction", "uncertainty", "discrepancy"]
    assert [grid.position(layers.index(name), layers) for name in names] == list(np.ndindex(2, 4))
    assert [
        layers[name].data is image for name, image in zip(names, sequences.values(), strict=False)
    ] == [True] * 4
    assert layers["T1ce"].contrast_limits == changed
    result = reader.state.opened.result
    np.testing.assert_array_equal(layers["uncertainty"].data, result.uncertainty)
    np.testing.assert_array_equal(layers["discrepancy"].data, result.discrepancy)
    reader.press("Home")
    assert layers["T1ce"].contrast_limits == [black, white]


def test_a_reader_says_which_dicom_series_is_which_once_for_a_protocol(
    begin, tmp_path, monkeypatch
):
    monkeypatch.setenv("NAPARI_PBNN_CONFIG", str(tmp_path / "config"))
    for seed, name in enumerate("ab"):
        arrays = {
            role: np.pad(1000 * image.T[1:-1], ((1, 1), (0, 0), (0, 0))).astype(np.int16)
            for role, image in ball(seed).sequences.items()
        }
        write_study(tmp_path / "studies" / name, Scans(arrays), described=False, study=name)
    reader = begin(tmp_path / "studies")
    reader.window.controller.open(key_of(reader.state.review, "a"))
    reader.wait()
    assert "F5 shows them" in captions.why_blank(reader.state)

    monkeypatch.setattr(RolesDialog, "exec", lambda _: False)
    reader.press("F5")
    assert [row.status for row in reader.state.rows] == ["failed", "failed"]

    def swap_the_t1s(dialog):
        boxes = {box.currentData(): box for box in dialog.choices.values()}
        for role, other in (("t1", "t1ce"), ("t1ce", "t1")):
            boxes[role].setCurrentIndex(boxes[role].findData(other))
        return True

    monkeypatch.setattr(RolesDialog, "exec", swap_the_t1s)
    reader.press("F5")
    assert [row.status for row in reader.state.rows] == ["final", "final"]
    meant = read_case(tmp_path / "studies" / "a", ReadOptions(t1="9", t1ce="3"))
    assert reader.state.opened.result.case.fingerprint == meant.fingerprint


def test_keys_do_no_harm_while_deleted_layers_are_brought_back(layered):
    reader = layered
    window, flair = reader.window, reader.state.opened.result.case.sequences["flair"]
    window.viewer.layers.clear()
    window.camera.look_closely()
    window.camera.turn_to("sagittal")
    window.navigation.start_again()
    reader.wait()
    assert np.array_equal(window.layers.showing("flair")[0].data, flair)
