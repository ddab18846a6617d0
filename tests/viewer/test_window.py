"""Whole processes: what they import, how they end, and the `view` command."""

import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from imageio.v3 import imread

from napari_pbnn.cli.main import main

LIFE = """
import gc, importlib.util, sys, weakref
import napari
from qtpy.QtCore import QThreadPool, QTimer
from napari_pbnn.viewer.window import LAPTOP, open_window, wait_until

viewer, dock = open_window(LAPTOP)
state, controller = dock.state, dock.controller
controller.open([sys.argv[1]])
wait_until(lambda: not dock.busy)
assert not {"torch", "monai"} & sys.modules.keys()
if importlib.util.find_spec("triton"):
    import triton

controller.configure(samples=10_000, exact=True)
controller.sample()
wait_until(lambda: state.maps.draws.any() or state.error)
assert not state.error, state.error

samples = weakref.ref(state.result.push_forward)
QTimer.singleShot(0, dock.window().close)
napari.run()
assert QThreadPool.globalInstance().waitForDone(120_000)
gc.collect()
assert state.result is None and samples() is None
print("ended in order")
"""

ABANDONED = """
import time
from qtpy.QtCore import QCoreApplication
from napari_pbnn.viewer.jobs import Lane

def endless():
    while True:
        yield time.sleep(0.3)

application = QCoreApplication([])
Lane().start(endless(), done=print, failed=print)
time.sleep(0.1)
"""

UNGUARDED = """
import napari, numpy
viewer = napari.Viewer()
viewer.add_image(numpy.eye(4))
viewer.screenshot(flash=False)
import triton
"""


def python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, timeout=900, **options
    )


def test_a_process_opens_without_torch_survives_triton_and_closes_in_mid_run(small_folder):
    ran = python("-c", LIFE, str(small_folder))
    assert (ran.returncode, ran.stdout.strip()) == (0, "ended in order"), ran.stderr
    assert "Traceback" not in ran.stderr


def test_a_script_that_ends_in_mid_run_ends_quietly():
    ran = python("-c", ABANDONED)
    assert (ran.returncode, ran.stderr) == (0, "")


@pytest.mark.skipif(not find_spec("triton"), reason="this build of torch has no triton")
def test_triton_does_crash_a_viewer_without_the_guard(tmp_path):
    ran = python("-c", UNGUARDED, cwd=tmp_path)
    if ran.returncode == 0:
        pytest.skip("this OpenGL driver does not clash with triton")
    assert ran.returncode < 0, ran.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can lack a display")
def test_a_screenshot_is_not_blank_even_with_no_display(small_folder, tmp_path):
    environment = {**os.environ, "DISPLAY": "", "QT_QPA_PLATFORM": "offscreen"}
    file = tmp_path / "window.png"
    command = ["view", str(small_folder), "--samples", "3", "--screenshot", str(file)]
    ran = python("-c", "from napari_pbnn.cli.main import main; main()", *command, env=environment)
    assert ran.returncode == 0, ran.stderr
    assert "Dice" in ran.stdout
    assert "not for diagnosis" in ran.stdout
    picture = imread(file)[..., :3]
    assert picture.shape[:2] == (768, 1366)
    assert np.all(picture[:, :1000] == (0, 215, 255), axis=-1).sum() > 500  # the outline


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere"], "no file or folder"),
        (["--model", "nothing"], "no model file"),
        (["--samples", "0"], "samples must be"),
        (["--screenshot", "window.txt"], ".png"),
        ([], "no display"),
    ],
)
def test_view_refuses_before_it_opens_a_window(arguments, cause, capsys, monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    with pytest.raises(SystemExit) as stopped:
        main(["view", *arguments])
    assert stopped.value.code == 2
    assert cause in capsys.readouterr().err
