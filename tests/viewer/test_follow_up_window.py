"""Comparing with a prior from the dock, in real windows."""

import json
import os
import subprocess
from shutil import which

import numpy as np
import pytest
from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import QAbstractButton, QApplication, QComboBox, QOpenGLWidget
from study_fixtures import HERE, THERE, distance, study

from napari_pbnn.viewer.strokes import ADD, Stroke


@pytest.fixture
def follow_up(dock, qapp):
    yield dock.follow_up
    dock.follow_up.forget()
    qapp.processEvents()


def photograph(window, file):
    """The two panes as (row, column, RGB). The whole window goes into `file`."""
    QApplication.processEvents()
    window.viewer.screenshot(flash=False)  # New panes are aimed only after their first frame.
    window.viewer.window.screenshot(str(file), flash=False)
    return np.array_split(window.viewer.screenshot(flash=False)[..., :3].astype(int), 2, axis=1)


def test_the_window_follows_both_studies_and_shows_nothing_stale(dock, follow_up, settle, tmp_path):
    prior, current = study("prior", {HERE: 8}), study("current", {HERE: 4, THERE: 6}, shift=2)
    dock.controller.open_made(lambda: current)
    settle()
    follow_up.compare_with([lambda: study("other", {HERE: 8}, patient=1)])
    settle()
    assert "two different patients" in follow_up.work.error.text()
    assert follow_up.shown is None

    follow_up.compare_with(
        [saved := prior.save(tmp_path / "prior"), lambda: study("old", {HERE: 6}, shift=1)]
    )
    settle()
    window = follow_up.shown
    panel, canvas, dims = window.panel, window.canvas, window.viewer.dims
    assert (panel.view.prior.count(), panel.plot.isVisible()) == (2, True)
    assert follow_up.prior_of(current.case).case.name == "prior"
    panel.view.prior.setCurrentIndex(1)
    panel.view.prior.activated.emit(1)
    settle()
    assert panel.headline.text().startswith("New enhancing lesion")
    assert np.array_equal(canvas.outlines[0].data, np.roll(prior.labels == 3, 2, axis=1))
    controls = panel.findChildren((QAbstractButton, QComboBox))
    assert all(each.toolTip() for each in controls)
    dims.point = (5, 5, 5)
    panel.go.click()
    assert dims.point == (28, 58, 46)
    photograph(window, tmp_path / "series.png")
    at, no = QPointF(50, 50), (Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier)
    notch = QWheelEvent(at, at, QPoint(), QPoint(0, 120), *no, Qt.ScrollPhase.NoScrollPhase, False)
    QApplication.sendEvent(window.window.findChild(QOpenGLWidget), notch)
    assert dims.point[0] == 29

    without = current.corrected(np.where(distance(THERE) < 15, 0, current.labels))
    dock.controller.show_corrections(without)
    assert (panel.regions["whole"][0].text(), panel.lesions.texts()) == ("", [])
    assert (panel.export.isEnabled(), canvas.changes[1].opacity) == (False, 0)
    settle()
    assert panel.headline.text().startswith("No new enhancing lesion")

    prior.corrected(np.where(distance(HERE) >= 4, 0, prior.labels)).save(saved, overwrite=True)
    os.utime(saved / "state.npz", (0, 0))  # Some file systems count whole seconds.
    follow_up.controller.look_at_disk()
    assert not panel.export.isEnabled()
    settle()
    assert "enhancing tumour +0.0 mL (+0%), cannot be told" in panel.headline.text()

    dock.controller.open_made(lambda: study("next", {HERE: 8}, patient=1))
    settle()
    assert (follow_up.shown, follow_up.prior_of(current.case)) == (None, None)


def test_the_real_pair_is_opened_corrected_compared_and_exported(
    real_data, shipped, dock, follow_up, settle, tmp_path, monkeypatch
):
    before, after = (real_data / "follow-up" / name for name in ("before", "after"))
    dock.controller.open([after])
    settle()
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getExistingDirectory", lambda *_: str(before))
    follow_up.button.click()  # This samples both.
    settle()
    window, state = follow_up.shown, follow_up.controller.state
    panel, draft = window.panel, state.comparison
    assert "new enhancing lesion" in panel.headline.text()[:26].lower()
    assert "draft" in panel.headline.text()
    assert draft.regions["whole"].exceeds_uncertainty is None
    # Two nodules enhance in the left hemisphere of the later T1ce, and not in the earlier one.
    for nodule in ((100, 167, 146), (81, 118, 151)):
        assert any(np.linalg.norm(np.subtract(m.voxel, nodule)) < 6 for m in draft.new_enhancing)
    panel.go.click()
    panes = photograph(window, tmp_path / "draft.png")
    then, now = (pane[len(pane) // 2, pane.shape[1] // 2 - 9 :][:18].mean() for pane in panes)
    assert now > 1.15 * then > 0

    # The reader outlines the enhancement beside the cavity.
    dock.tabs.setCurrentIndex(1)  # The measures, which have the report.
    dock.controller.set_region("enhancing")
    settle()
    dock.correcting.draw(Stroke(ADD, 0, np.array([[104.0, 143, 126], [104, 143, 129]]), 6))
    assert not panel.export.isEnabled()
    settle()
    panel.rows[0].confirmed.click()
    settle()
    assert state.comparison.regions["whole"].exceeds_uncertainty is None
    panel.rows[1].confirmed.click()
    settle()
    change = state.comparison.regions["enhancing"]
    assert change.after_ml == round(dock.state.result.volume_ml, 3)
    assert change.after_ml > draft.regions["enhancing"].after_ml
    assert "draft" not in panel.headline.text()
    panel.lesions.choose(len(panel.lesions.texts()) - 1)
    settle()
    window.canvas.fit()
    photograph(window, tmp_path / "corrected.png")

    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getExistingDirectory", lambda *_: str(tmp_path))
    panel.export.click()
    report = tmp_path / "report.pdf"
    monkeypatch.setattr("napari_pbnn.viewer.measures.ask_report_file", lambda *_: report)
    dock.measures.save_report()
    settle()
    saved = json.loads((tmp_path / "comparison" / "comparison.json").read_bytes())
    assert saved["regions"]["enhancing"]["change_ml"] == change.change_ml
    assert saved["regions"]["whole"]["change_interval_ml"][1] < 0
    assert saved["regions"]["whole"]["exceeds_uncertainty"] is True
    assert saved["headline"] == panel.headline.text()
    assert report.read_bytes().startswith(b"%PDF")
    if which("pdftotext"):
        page = subprocess.check_output(["pdftotext", "-l", "1", report, "-"], text=True)
        assert "new enhancing lesion" in " ".join(page.lower().split())

    # Its landmarks are millimetres towards left, posterior and superior.
    earlier, later = (
        np.loadtxt(next(each.glob("*.csv")), delimiter=",", skiprows=1)[:, 1:] * (-1, -1, 1)
        for each in (before, after)
    )
    moved = np.c_[earlier, np.ones(6)] @ np.transpose(
        saved["registration"]["before_to_after_ras_mm"]
    )
    assert np.linalg.norm(moved[:, :3] - later, axis=1).max() < 4
