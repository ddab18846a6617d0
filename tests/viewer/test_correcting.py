"""Correcting in the dock, with a real mouse on the canvas."""

import threading

import numpy as np
import pytest
from qtpy.QtCore import QEvent, Qt
from qtpy.QtGui import QCloseEvent, QMouseEvent
from qtpy.QtWidgets import QApplication

from napari_pbnn.data.phantom import phantom
from napari_pbnn.errors import PbnnError
from napari_pbnn.runs import drafts
from napari_pbnn.runs.refining import refine
from napari_pbnn.runs.result import Result
from napari_pbnn.user_folders import data_folder
from napari_pbnn.viewer import strokes
from napari_pbnn.viewer.strokes import ADD, NOT_TUMOUR, TUMOUR


@pytest.fixture
def cut(regions_result):
    """A result that has missed the back of the tumour, and a voxel deep in what is missed."""
    result, middle = regions_result.copy(), np.median(np.argwhere(regions_result.truth), axis=0)
    for statistics in result.statistics.values():
        statistics.mean[:, int(middle[1]) :] *= 0.4
    return result, (int(middle[0]), int(middle[1]) + 2, int(middle[2]))


def use(dock, tool, *voxels):
    """Press at the first voxel, move through the others, and let go. The result comes later."""
    if dock.state.tool != tool:
        dock.correct.tools[tool].click()
    dock.canvas.go_to(voxels[0])
    overlay = dock.views.overlay if dock.views.view else dock.strokes
    widget, view = overlay if dock.views.view else overlay.canvas, overlay.views()[0]
    kinds = [QEvent.Type.MouseButtonPress, *[QEvent.Type.MouseMove] * (len(voxels) - 1)]
    left, plain = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    for kind, voxel in zip(
        [*kinds, QEvent.Type.MouseButtonRelease], [*voxels, voxels[-1]], strict=True
    ):
        at = view.to_screen(voxel)
        QApplication.sendEvent(widget, QMouseEvent(kind, at, at, left, left, plain))


def test_a_click_is_shown_undone_kept_and_saved(dock, viewer, settle, cut, tmp_path, monkeypatch):
    result, missed = cut
    dock.controller.open_made(lambda: result)
    settle()
    findings, panel = dock.state.findings, dock.correct
    use(dock, TUMOUR, missed)
    assert dock.thresholds.volume.text() == panel.change.text() == "Redrawing…"
    assert (dock.readouts.metrics.text(), dock.canvas.text("status")) == ("", "REDRAWING")
    assert not dock.saving.save.isEnabled()
    settle()
    expected = refine(result, inside=[missed])
    added = np.count_nonzero(expected.prediction) - np.count_nonzero(result.prediction)
    assert added > 50
    for name in ("prediction", "uncertainty", "discrepancy", "probability"):
        np.testing.assert_array_equal(viewer.layers[name].data, getattr(expected, name), name)
    assert panel.change.text().startswith(f"{added / 1000:.2f} mL added, in ")
    assert dock.readouts.metrics.text().startswith(f"Dice {expected.metrics.dice:.3f}")
    panel.undo.click()
    settle()
    np.testing.assert_array_equal(viewer.layers["prediction"].data, result.prediction)
    np.testing.assert_array_equal(viewer.layers["uncertainty"].data, result.uncertainty)
    panel.redo.click()
    settle()
    assert dock.state.findings is findings

    monkeypatch.setenv("NAPARI_PBNN_CACHE", str(tmp_path / "emptied"))
    dock.controller.open_made(lambda: result)
    settle()
    assert not dock.state.result.edited
    panel.restore.click()
    saved = []
    monkeypatch.setattr(Result, "save", lambda self, to, **_: saved.append(self) or to)
    dock.controller.save(tmp_path)
    settle()
    np.testing.assert_array_equal(saved[0].labels, expected.labels)
    dock.controller.open_made(lambda: result)
    settle()
    assert not panel.restore.isVisible()


def test_findings_the_brush_and_three_planes(dock, viewer, settle, cut):
    result, _ = cut
    dock.controller.open_made(lambda: result)
    settle()
    panel, first = dock.correct, dock.state.findings[0]
    assert "Possibly missed tumour" in panel.findings.itemText(1)
    panel.findings.activated.emit(1)
    assert dock.canvas.point == first.voxel
    panel.take.click()
    settle()
    taken = result.prediction | first.mask(result.prediction.shape)
    np.testing.assert_array_equal(viewer.layers["prediction"].data, taken)
    assert "(included)" in panel.findings.itemText(1)

    dock.thresholds.region.setCurrentText("Enhancing tumour")
    assert not taken[12, 30:34, 10].any()
    use(dock, ADD, (12, 30, 10), (12, 33, 10))
    settle()
    assert (dock.state.result.labels[12, 30:34, 10] == 3).all()
    dock.thresholds.region.setCurrentText("Whole tumour")
    dock.views.buttons["7"].click()
    use(dock, NOT_TUMOUR, (12, 31, 10))
    dock.views.buttons["7"].click()
    settle()
    assert not viewer.layers["enhancing"].data[12, 31, 10]
    panel.discard.click()
    settle()
    np.testing.assert_array_equal(dock.state.result.labels, result.labels)


def test_corrections_outlast_more_samples(sampled, settle):
    use(sampled, ADD, (12, 30, 10))
    sampled.controller.configure(samples=13)
    sampled.controller.sample()
    settle()
    assert sampled.state.result.settings.samples == 13
    assert sampled.state.result.prediction[12, 30, 10]
    assert sampled.state.maps.arrays["prediction"][12, 30, 10]


def test_acts_keep_their_order_and_their_region_while_a_click_is_worked_out(
    dock, viewer, settle, cut, monkeypatch
):
    result, missed = cut
    dock.controller.open_made(lambda: result)
    settle()
    go_on = threading.Event()

    def held(*arguments, clicked=strokes.clicked, **side):
        assert threading.current_thread() is not threading.main_thread() and go_on.wait(60)
        return clicked(*arguments, **side)

    monkeypatch.setattr(strokes, "clicked", held)
    use(dock, TUMOUR, missed)
    use(dock, ADD, (12, 30, 10))
    dock.correct.undo.click()
    use(dock, ADD, (12, 34, 10))
    dock.thresholds.region.setCurrentText("Tumour core")
    dock.thresholds.prediction.setValue(30)
    assert len(dock.state.pending) == 3
    go_on.set()
    settle()
    shown, expected = dock.state.result, refine(result, inside=[missed])
    assert (shown.region, shown.threshold, dock.state.pending) == ("core", 0.3, ())
    np.testing.assert_array_equal(viewer.layers["prediction"].data, shown.prediction)
    assert (shown.labels[12, 30, 10], shown.labels[12, 34, 10]) == (0, 2)
    assert dock.state.earlier == (result.corrections, expected.corrections)


def test_a_click_goes_to_its_own_case_s_draft_which_nothing_replaces(
    dock, settle, cut, monkeypatch
):
    result, missed = cut
    dock.controller.open_made(lambda: result)
    settle()

    def held(*arguments, clicked=strokes.clicked, **side):
        if threading.current_thread() is not threading.main_thread():
            assert left.wait(60)
        return clicked(*arguments, **side)

    left, other = threading.Event(), phantom(1, small=True)
    monkeypatch.setattr(strokes, "clicked", held)
    use(dock, TUMOUR, missed)
    dock.controller.open_made(lambda: other, then=left.set)
    settle()
    assert (dock.state.draft, dock.state.corrections.regions, dock.state.earlier) == (None, {}, ())
    assert drafts.recall(result.case) == refine(result, inside=[missed]).corrections

    dock.controller.open_made(lambda: result)
    settle()
    use(dock, ADD, (12, 30, 10))
    settle()
    both = result.with_corrections(drafts.recall(result.case)).prediction
    assert both[missed] and both[12, 30, 10], "a new stroke does not displace the draft"
    dock.correct.restore.click()
    settle()
    np.testing.assert_array_equal(dock.state.result.prediction, both)

    (file,) = data_folder().glob("drafts/*")
    file.write_bytes(file.read_bytes()[:100])
    dock.controller.open_made(lambda: result)
    settle()
    assert "unsaved corrections" in dock.error.text() and file.exists()


def test_the_window_stays_open_once_if_the_draft_cannot_be_written(sampled, settle, monkeypatch):
    def full_disk(*_):
        raise PbnnError("The disk is full.")

    window = sampled.window()
    with monkeypatch.context() as patch:
        patch.setattr(drafts, "keep", full_disk)
        use(sampled, ADD, (12, 30, 10))
        assert not window.close() and window.isVisible()
        assert "Save your corrections" in sampled.error.text()
        assert not sampled.eventFilter(window, QCloseEvent())
        use(sampled, ADD, (12, 34, 10))
        settle()
    assert not sampled.eventFilter(window, QCloseEvent()), "there is room again"
    kept = sampled.state.result.uncorrected.with_corrections(drafts.recall(sampled.state.case))
    assert kept.prediction[12, 30, 10] and kept.prediction[12, 34, 10]
