"""Comparing with a prior from the dock, in real windows."""

import os

import numpy as np
from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import QAbstractButton, QApplication, QComboBox, QOpenGLWidget
from study_fixtures import HERE, THERE, distance, study


def test_the_window_follows_both_studies_and_shows_nothing_stale(
    dock, follow_up, photograph, settle, tmp_path
):
    prior, current = study("prior", {HERE: 8}), study("current", {HERE: 4, THERE: 6}, shift=2)
    dock.controller.open_made(lambda: current)
    settle()
    follow_up.compare_with([lambda: study("other", {HERE: 8}, patient=1)])
    settle()
    assert "two different patients" in follow_up.work.error.text()
    assert follow_up.shown is None

    follow_up.compare_with(
        [saved := prior.save(tmp_path / "prior"), lambda: study("old", {HERE: 7.5}, shift=1)]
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
    assert all(pane.std() > 10 for pane in photograph())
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
