"""The review window, by keys and mouse. One window serves all, as a new one takes seconds."""

import csv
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
from reading_room import LEFT, PLAIN, Reader
from review_files import RUN, SHAPE, Sampler, ball, depth, key_of, write_balls
from scan_files import Scans
from scipy import special
from soaking.review import ReviewSoak

from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.reader import read_case
from napari_pbnn.review.blinding import Blinding
from napari_pbnn.review.corrections import Corrections
from napari_pbnn.review.session import Review
from napari_pbnn.uncertainty.boxes import Box
from napari_pbnn.uncertainty.push_forward import Moments
from napari_pbnn.viewer.opening.roles import RolesDialog
from napari_pbnn.viewer.overlays import PREDICTED, TRUE
from napari_pbnn.viewer.review import controller, lettering, listing
from napari_pbnn.viewer.review.panels.history import history
from napari_pbnn.viewer.review.window import ReviewWindow
from napari_pbnn.viewer.window import LAPTOP, wait_until

TESTS = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def room(qapp, quick_napari, tmp_path_factory):
    """The window, with a sampler that needs no network, on the cases a, b and c."""
    root = tmp_path_factory.mktemp("room")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NAPARI_PBNN_CACHE", str(root / "cache"))
        patch.setattr(listing, "sampler_for", lambda *_: Sampler())
        patch.setattr(controller, "_GLANCE_S", 0)
        patch.setattr(controller, "_KEEP_UP_MS", 10**9)  # No test may depend on when it strikes.
        patch.setattr(listing, "_PATIENCE_S", {True: 600, False: 600})
        scans = write_balls(root / "scans", a=0, b=1, c=2)
        window = ReviewWindow(Review.open(scans, reader="Ann", run=RUN), size=LAPTOP)
        Reader(window).wait()
        yield SimpleNamespace(window=window, scans=scans)
        window.close()
        qapp.processEvents()


@pytest.fixture
def begin(room, tmp_path):
    """Start a review of its own in that window."""

    def begin(folder=room.scans, *, queue=True, store="review.sqlite", **asked):
        asked = {"reader": "Ann", "run": RUN, "store": store and tmp_path / store} | asked
        room.window.desk.change_reader(Review.open(folder, **asked))
        reader = Reader(room.window)
        reader.wait(queue=queue)
        reader.press("Esc 4", queue=queue)
        return reader

    return begin


@pytest.fixture
def reader(begin):
    return begin()


def extent(mask):
    places = np.argwhere(mask)
    return np.concatenate([places.min(axis=0), places.max(axis=0)])


def listed(window):
    model = window.worklist.model
    return [[model.index(row, n).data() for n in range(2)] for row in range(model.rowCount())]


def test_it_opens_on_the_tumour_with_a_thin_outline_and_hides_it_while_space_is_held(reader):
    window, handle = reader.window, reader.window.window.windowHandle()
    assert reader.sitting.row.name == "c", "the least trusted, though only the cache knew of it"
    assert reader.sitting.mask[window.camera.point]
    docks = window.window.findChildren(QDockWidget)
    assert {dock.windowTitle() for dock in docks if dock.isVisible()} == {"Worklist", "Review"}
    assert window.viewer.window.geometry()[2:] == LAPTOP

    def coloured():
        return np.ptp(reader.see()[:-70], axis=-1) > 30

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
    assert list(strip.lanes()) == ["tumour", "doubt", "error"]
    reader.press("S")
    np.testing.assert_allclose(strip.lanes()["tumour"], reader.sitting.mask.sum((0, 1)) / 1000)
    QTest.mouseClick(strip, LEFT, PLAIN, QPoint(round(strip.place_of(9)), 40))
    assert camera.point[2] == 9
    QTest.mouseClick(strip, LEFT, PLAIN, strip.badges()[1].center().toPoint())
    assert camera.point == reader.sitting.opened.findings[1].voxel


def test_a_finding_is_ruled_on_by_one_key_and_that_outlives_a_new_threshold(reader):
    window, sitting = reader.window, reader.sitting
    predicted, (first, second, *_) = sitting.opened.result.prediction, sitting.opened.findings
    assert "interval: " in window.case.figures.text()
    reader.press("X")
    assert not sitting.corrections, "no finding was chosen"
    reader.press("N")
    assert window.camera.point == first.voxel
    reader.press("X N I")
    expected = (predicted & ~first.mask(SHAPE)) | second.mask(SHAPE)
    assert window.case.volume.text() == f"Corrected volume: {expected.sum() / 1000:.1f} mL"
    assert "interval: " not in window.case.figures.text()
    assert [window.findings.table.item(row, 5).text() for row in (0, 1)] == ["excluded", "included"]
    assert listed(window)[0] == ["c", "ready*"]
    layer = window.viewer.layers["corrections"]
    np.testing.assert_array_equal(layer.data, expected.astype(int) - predicted)

    reader.press("Ctrl+Z Ctrl+Z")
    np.testing.assert_array_equal(sitting.mask, predicted)
    assert "interval: " in window.case.figures.text()
    reader.press("Ctrl+Y Ctrl+Shift+Z . .")
    stricter = sitting.opened.result.probability > 0.6
    assert stricter.sum() < predicted.sum()
    expected = (stricter & ~first.mask(SHAPE)) | second.mask(SHAPE)
    np.testing.assert_array_equal(sitting.mask, expected)
    assert window.camera.point == second.voxel, "the view stays"
    reader.press("Right Left")
    np.testing.assert_array_equal(sitting.mask, expected)


def test_keys_work_in_mid_stroke_and_the_ruler_measures_millimetres(reader):
    window, sitting = reader.window, reader.sitting
    window.camera.go_to((1, 0, 0))
    reader.press("B [ [ [ [")
    reader.drag(reader.at((1, 4, 5)), reader.at((1, 4, 9)), release=False)
    reader.press("2 Up")
    assert "T1ce" in window.viewer.layers
    QTest.mouseMove(reader.canvas, reader.at((2, 20, 5)))
    QTest.mouseMove(reader.canvas, reader.at((2, 22, 5)))
    QTest.mouseRelease(reader.canvas, LEFT, PLAIN, reader.at((2, 22, 5)))
    expected = np.zeros(SHAPE, bool)
    expected[1, 4, 5:10] = expected[2, 20:23, 5] = True
    saved = sitting.review.corrections(sitting.key)
    np.testing.assert_array_equal(saved.added, np.flatnonzero(expected))
    reader.press("E")
    reader.drag(reader.at((2, 21, 5)))
    assert list(sitting.mask[2, 20:23, 5]) == [True, False, True]

    reader.press("C R")
    reader.wheel(120, Qt.KeyboardModifier.ControlModifier)
    reader.drag(reader.at((10, 0, 8)), reader.at((19, 0, 20)))
    (ruler,) = sitting.rulers
    assert ruler.length_mm == pytest.approx(15, abs=0.1)
    reader.press("Right")
    assert not sitting.rulers
    reader.press("Left")
    assert sitting.rulers[0].through == 1
    np.testing.assert_allclose(sitting.rulers[0].places, ruler.places[[0, -1]], atol=0.001)
    reader.press("Del")
    assert sitting.review.rulers(sitting.key) == []


def test_verdicts_comments_and_a_second_reader(begin, monkeypatch):
    reader = begin()
    window, sitting, review = reader.window, reader.sitting, reader.sitting.review
    reader.press(". Enter")
    reader.write("<b>1 x</b>")
    assert (sitting.layout, sitting.corrections) == ("flair", Corrections()), "typing is no command"
    monkeypatch.setattr(controller, "_GLANCE_S", 3600)
    reader.press("Ctrl+2 Ctrl+2")
    assert listed(window) == [["c", "minor"], ["b", "ready"], ["a", "ready"]]
    assert (sitting.row.name, window.verdict.comment.text()) == ("b", "")
    verdict = review.verdict(key_of(review, "c"))
    assert (verdict.comment, verdict.reader) == ("<b>1 x</b>", "Ann")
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
    told = history(sitting.review, key_of(review, "c"))
    assert "Ann and Bo" in told and "reject" in told and "minor" not in told.split("History")[1]


def test_what_is_hidden_changes_no_pixel_and_no_word(begin, tmp_path, monkeypatch):
    class Sure(Sampler):
        """The same outline, however doubtful."""

        blurs = None

        def _fill(self, case, stats, settings):
            blur, box = self.blurs[case.name], Box(0, 0, *SHAPE[1:])
            for index in stats.slices:
                draws = range(stats.drawn[index], settings.samples)
                mean = special.expit(depth(11.4)[index] / blur).astype("f4")
                stats.add(index, draws, [Moments(box, mean, mean * (1 - mean) * blur, 0 * mean)])
                if not draws.start:
                    stats.keep_draws(index, 0, box, np.stack([mean] * 8))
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
        layers = {
            layer.name: layer.data.sum() for layer in reader.window.viewer.layers if layer.visible
        }
        return reader.see(whole=True), words, layers, QApplication.clipboard().text()

    monkeypatch.setattr(listing, "sampler_for", lambda *_: Sure())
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
            assert not {"truth", "doubt", "uncertainty"} & reader.window.state.maps.arrays.keys()
            reader.press("Ctrl+6 Left")
            assert reader.sitting.opened.hidden, "deferring reveals nothing"
            reader.press("Ctrl+1 T")
            assert reader.sitting.row.name == "a" and reader.sitting.opened.findings
            assert reader.find(TRUE).sum() > 100
    np.testing.assert_equal(seen[0], seen[1])


def test_the_queue_fills_the_list_without_moving_it(begin, tmp_path, monkeypatch):
    class Held(Sampler):
        def _fill(self, case, stats, settings):
            while settings.samples == RUN.settings.samples and not go.wait(0.01):
                yield SimpleNamespace(done=0)
            yield from super()._fill(case, stats, settings)

    go, scans = threading.Event(), write_balls(tmp_path / "scans", a=3, b=4, d=5)
    (scans / "b" / "b_t2.nii.gz").write_bytes(b"rubbish")
    monkeypatch.setattr(listing, "sampler_for", lambda *_: Held())
    reader = begin(scans, queue=False)
    window, sitting = reader.window, reader.sitting
    wait_until(lambda: sitting.opened and "waiting" not in {row.status for row in sitting.rows})
    assert listed(window) == [["a", "provisional"], ["b", "failed"], ["d", "provisional"]]
    assert window.case.volume.text().startswith("Provisional volume")
    reader.press("N X", queue=False)
    corrections = sitting.corrections
    go.set()
    reader.wait()
    assert listed(window) == [["a", "ready*"], ["b", "failed"], ["d", "ready"]]
    assert sitting.opened.provisional, "not under the reader's hands"
    reader.press("F5")
    assert not sitting.opened.provisional and sitting.corrections == corrections

    reader.press("Right")
    assert "b_t2" in sitting.row.cause
    assert not reader.find(PREDICTED).any(), "the last case is not read under this name"
    assert [c for c, each in window.verdict.choices.items() if each.isEnabled()] == [
        "unreadable",
        "defer",
    ]
    write_balls(scans, e=0)
    reader.press("Ctrl+R")
    assert [name for name, _ in listed(window)] == ["d", "a", "e", "b"]


def test_slices_are_numbered_as_on_napari_s_slider(reader, monkeypatch):
    written = []
    monkeypatch.setattr(lettering, "write", lambda _, __, text, *___, **____: written.append(text))
    reader.window.camera.go_to_slice(0)
    reader.see()
    assert f"axial 0 / {SHAPE[0] - 1}" in {text.partition("\n")[0] for text in written}


def test_a_stroke_is_kept_if_the_window_closes_under_it(reader):
    window, sitting = reader.window, reader.sitting
    window.camera.go_to((1, 0, 0))
    reader.press("B")
    reader.drag(reader.at((1, 4, 5)), reader.at((1, 4, 9)), release=False)
    window.eventFilter(window.window, QCloseEvent())
    assert sitting.review.corrected(sitting.key)
    QTest.mouseRelease(reader.canvas, LEFT, PLAIN, reader.at((1, 4, 9)))


def test_another_window_s_correction_and_measurement_are_taken_in(reader):
    sitting, review = reader.sitting, reader.sitting.review
    other = Review.open(review.folder, reader="Ann", run=RUN, store=review.store.file)
    other.correct(sitting.key, Corrections(), Corrections().add(np.array([5])))
    other.save_rulers(sitting.key, [{"plane": "axial", "ends_mm": [[0, 0, 1], [3, 4, 1]]}])
    reader.window.desk.keep_up()
    assert sitting.mask.flat[5] and reader.window.viewer.layers["corrections"].data.flat[5] == 1
    assert [ruler.length_mm for ruler in sitting.rulers] == [pytest.approx(5)]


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
    assert reader.sitting.verdict.shown["case_fingerprint"] == ball(1).fingerprint
    assert not reader.sitting.corrections


def test_the_user_s_own_layers_break_nothing(reader):
    window, viewer, sitting = reader.window, reader.window.viewer, reader.sitting
    before = extent(reader.find(PREDICTED))
    own = viewer.add_labels(np.zeros((2, *SHAPE), np.uint8), units=("mm",) * 4)
    own.mode = "paint"
    reader.wait()
    np.testing.assert_allclose(extent(reader.find(PREDICTED)), before, atol=1)
    reader.drag(QPoint(300, 300))
    assert own.data.any() and not sitting.corrections
    reader.press("3 C N X Del")
    assert "T2" in viewer.layers and own in viewer.layers and sitting.corrections
    assert "".join(window.camera.letters().values()) == "SIRL"
    viewer.layers.remove(own)
    viewer.layers.remove("T2")
    reader.wait()
    assert "T2" in viewer.layers and viewer.layers["corrections"].data.any()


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
    window.wait_until(lambda: reader.sitting.review.draft(reader.sitting.key) == "=half typed")
    assert "torch" not in sys.modules
    print(reader.sitting.row.name, reader.sitting.mask.sum(), flush=True)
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
    window, sitting = reader.window, reader.sitting
    assert (sitting.row.name, sitting.mask.sum()) == (second, int(voxels))
    assert sitting.mask.sum() < sitting.opened.result.prediction.sum()
    assert window.verdict.comment.text() == "=half typed"
    reader.press("Ctrl+3 Ctrl+5")
    assert [status for _, status in listed(window)] == ["reject", "major*", "unreadable"]

    out = tmp_path / "out"
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(out / "masks"))
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *a: (str(out / f"r{a[3][1:]}"), ""))
    for letter in "CTM":
        reader.press(f"Ctrl+E {letter}")
    with (out / "r.csv").open(encoding="utf-8-sig", newline="") as stream:
        rows = {row["case"]: row for row in csv.DictReader(stream)}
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
    assert sitting.row.name in page and "Unreadable" in page


# Last, because the layers of these layouts stay in the window, and slow down what follows.


def test_random_steps_leave_nothing_stale_and_hold_two_cases(reader):
    soak = ReviewSoak(reader.window, seed=22)
    soak.run(switches=4)
    assert {"run_model", "correct", "change_layout", "delete_layer"} <= soak.taken.keys()
    assert soak.measure().cases <= 2


@pytest.mark.parametrize("layout", ["4", "5"])
def test_outline_layers_and_letters_agree_in_every_plane(reader, layout):
    window, marker = reader.window, np.zeros(SHAPE, bool)
    marker[23:27, 2:5, 29:34] = True  # superior, anterior, on the patient's left, clear of the ball
    window.editing.show(Corrections().add(np.flatnonzero(marker)))
    reader.press(layout)
    window.camera.go_to((25, 3, 31))
    reader.sitting.mask &= marker
    reader.sitting.update(edits=reader.sitting.edits + 1)
    for key, letters in (("A", "APRL"), ("C", "SIRL"), ("S", "SIAP")):
        reader.press(f"{key} Esc")
        assert "".join(window.camera.letters().values()) == letters
        assert window.camera.point == (25, 3, 31)
        picture, rect = reader.see(), window.glass.views()[-1].rect.toRect()
        pane = np.s_[rect.top() : rect.bottom() - 70, rect.left() : rect.right()]
        layer = window.viewer.screenshot(flash=False)[..., :3].astype(int)
        tinted = extent((layer[..., 1] - layer[..., 0] > 40)[pane])
        outlined = extent(reader.find(PREDICTED, picture)[pane])
        np.testing.assert_allclose(outlined, tinted, atol=2)
        assert tinted[2] < rect.height() / 2
        assert letters[2 + int(tinted[1] > rect.width() / 2)] == ("A" if key == "S" else "L")


def test_each_layout_is_one_key_and_a_sequence_keeps_its_window(reader):
    window, layers = reader.window, reader.window.viewer.layers
    sequences = reader.sitting.opened.result.case.sequences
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
    result = reader.sitting.opened.result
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
    reader.window.desk.open(key_of(reader.sitting.review, "a"))
    reader.wait()
    assert "F5 shows them" in lettering.veil_text(reader.sitting)

    monkeypatch.setattr(RolesDialog, "exec", lambda _: False)
    reader.press("F5")
    assert [row.status for row in reader.sitting.rows] == ["failed", "failed"]

    def swap_the_t1s(dialog):
        boxes = {box.currentData(): box for box in dialog.choices.values()}
        for role, other in (("t1", "t1ce"), ("t1ce", "t1")):
            boxes[role].setCurrentIndex(boxes[role].findData(other))
        return True

    monkeypatch.setattr(RolesDialog, "exec", swap_the_t1s)
    reader.press("F5")
    assert [row.status for row in reader.sitting.rows] == ["final", "final"]
    meant = read_case(tmp_path / "studies" / "a", ReadOptions(t1="9", t1ce="3"))
    assert reader.sitting.opened.result.case.fingerprint == meant.fingerprint


def test_keys_do_no_harm_while_deleted_layers_are_brought_back(reader):
    window, flair = reader.window, reader.sitting.opened.result.case.sequences["flair"]
    window.viewer.layers.clear()
    window.camera.look_closely()
    window.camera.turn_to("sagittal")
    window.looking.start_again()
    reader.wait()
    assert np.array_equal(window.layers.showing("flair")[0].data, flair)
