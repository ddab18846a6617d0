"""A few seeded steps of `benchmarks/soak.py`. The review's are with its window's tests."""

import mmap
import threading

import numpy as np
import pytest
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QOpenGLWidget
from soak import faults_in, write_phantoms
from soaking.dock import DockSoak

from napari_pbnn.viewer.errors.dock import error_dock_of
from napari_pbnn.viewer.window import wait_until


@pytest.fixture(scope="module")
def soak(window, reset, tmp_path_factory):
    (viewer, dock), root = window, tmp_path_factory.mktemp("soak")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("CACHE", "CONFIG", "DATA"):
            patch.setenv(f"NAPARI_PBNN_{name}", str(root / name))
        reset()
        errors = error_dock_of(viewer)
        wait_until(lambda: not errors.busy)  # Qt tells of a change of tab only once it is laid out.
        canvas = dock.window().centralWidget().findChild(QOpenGLWidget)
        canvas.setUpdatesEnabled(True)
        soak = DockSoak(errors, write_phantoms(root / "cases", 3), samples=(1, 4), seed=40)
        soak.go_home()  # Away from the case that other tests keep.
        soak.rest()
        yield soak
        canvas.setUpdatesEnabled(False)
        viewer.window.remove_dock_widget(errors.parent())


def test_steps_leave_nothing_stale_and_hold_one_case(soak):
    steps = (
        "switch_case run_model cancel delete_layer switch_case run_model rest change_view "
        "show_measures correct rest change_layout switch_case"
    )
    with soak.watching():
        for name in steps.split():
            soak.take(getattr(soak, name))
    assert soak.checked["layers"] and soak.checked["measures"]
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
    # New pages, since malloc might hand out free ones that are resident already.
    kept = [soak.state.case, np.frombuffer(mmap.mmap(-1, before.resident_mb * 200_000), np.uint8)]
    kept[1].fill(1)
    done = threading.Event()
    for _ in range(before.threads):
        threading.Thread(target=done.wait).start()
    try:
        assert len(faults_in([before, soak.measure()], "dock")) == 3
    finally:
        done.set()
        kept.clear()
