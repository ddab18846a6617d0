"""A few seeded steps of `benchmarks/soak.py`. The review's are with its window's tests."""

import threading

import numpy as np
import pytest
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QOpenGLWidget
from soak import faults_in, write_phantoms
from soaking.dock import DockSoak

from napari_pbnn.viewer.errors.dock import error_dock_of
from napari_pbnn.viewer.window import wait_until


@pytest.fixture
def soak(dock, viewer, tmp_path):
    errors = error_dock_of(viewer)
    wait_until(lambda: not errors.busy)  # Qt tells of a change of tab only once it is laid out.
    canvas = dock.window().centralWidget().findChild(QOpenGLWidget)
    canvas.setUpdatesEnabled(True)
    soak = DockSoak(errors, write_phantoms(tmp_path / "cases", 3), samples=(1, 4), seed=40)
    soak.go_home()  # Away from the fixture's case, which the other tests keep.
    soak.rest()
    yield soak
    canvas.setUpdatesEnabled(False)
    viewer.window.remove_dock_widget(errors.parent())


def test_random_steps_leave_nothing_stale_and_hold_one_case(soak):
    soak.run(switches=3)
    wanted = {"run_model", "cancel", "change_layout", "delete_layer", "change_view", "correct"}
    assert wanted <= soak.taken.keys()
    assert soak.measure().cases == 1


def test_the_soak_sees_what_is_stale_and_an_error_that_qt_would_only_print(soak):
    truth = soak.state.maps.arrays["truth"]
    with soak.watching():
        soak.controller.show_overlay("truth", True)
        soak.check()
        truth ^= 1
        with pytest.raises(AssertionError, match="truth is stale"):
            soak.check()
        soak.layers.showing("truth")[0].refresh()
        truth ^= 1
        with pytest.raises(AssertionError, match="truth is not drawn as it now is"):
            soak.check()
        QTimer.singleShot(0, lambda: 1 / 0)
        soak.wait(lambda: False)
        with pytest.raises(AssertionError, match="ZeroDivisionError"):
            soak.check()


def test_the_soak_sees_a_case_a_thread_and_memory_that_are_kept(soak):
    before = soak.measure()
    kept = [soak.state.case, np.ones(before.resident_mb * 200_000, np.uint8)]
    done = threading.Event()
    for _ in range(before.threads):
        threading.Thread(target=done.wait).start()
    try:
        assert len(faults_in([before, soak.measure()], "dock")) == 3
    finally:
        done.set()
        kept.clear()
