"""Whole processes: what they import, how they end, and the `view` command."""

import os
import subprocess
import sys

import numpy as np
import pytest
from imageio.v3 import imread

from napari_pbnn.cli.main import main

# One process for all that needs a whole life, as each costs a window and the import of torch.
LIFE = """
import gc, importlib.util, sys, weakref
from napari_pbnn.cli.main import main
from napari_pbnn.viewer import screen

def start_and_watch(start=screen.start_virtual_screen):
    start()
    import napari
    from qtpy.QtCore import QTimer
    from napari_pbnn.viewer import window
    from napari_pbnn.viewer.controller import Controller

    asked, sample, finish = [], Controller.sample, window.finish

    def sample_once_open(dock):
        seen = []
        dock.state.watch(
            lambda: seen.append((len(dock._viewer.layers), dock.canvas.text("status"))),
            "adding_layers",
        )
        finish(dock)
        assert seen[1:] == [(1, "OVERLAYS ARE LOADING"), (16, "NOT SAMPLED YET")], seen
        assert not dock.state.shows_patient
        assert not {"torch", "monai"} & sys.modules.keys()
        if importlib.util.find_spec("triton"):
            import triton
        sample(*asked)
        finish(dock)

    def close_in_mid_run(viewer):
        dock = window.dock_of(viewer)
        state, controller = dock.state, dock.controller
        controller.configure(samples=10_000, exact=True)
        sample(controller)
        window.wait_until(lambda: state.error or state.result.settings.exact)
        window.wait_until(lambda: state.error or state.maps.draws.any())
        assert state.sampling and not state.error, state.error
        samples = weakref.ref(state.result.push_forward)
        QTimer.singleShot(0, dock.window().close)
        napari.run()
        window.wait_until(lambda: not controller.busy)
        gc.collect()
        assert state.result is None and samples() is None
        print("ended in order")

    Controller.sample = lambda controller: asked.append(controller)
    window.finish, napari.Viewer.close = sample_once_open, close_in_mid_run

screen.start_virtual_screen = start_and_watch
main()
"""

ABANDONED = """
import time
from qtpy.QtCore import QCoreApplication
from napari_pbnn.viewer.jobs import JobRunner

def endless():
    while True:
        yield time.sleep(0.3)

application = QCoreApplication([])
JobRunner().start(endless(), done=print, failed=print)
time.sleep(0.1)
"""


def python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, timeout=900, **options
    )


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can lack a display")
def test_view_opens_without_torch_or_display_survives_triton_and_closes_in_mid_run(
    small_folder, tmp_path
):
    environment = {**os.environ, "DISPLAY": "", "QT_QPA_PLATFORM": "offscreen"}
    file = tmp_path / "window.png"
    command = ["view", str(small_folder), "--samples", "3", "--screenshot", str(file)]
    ran = python("-c", LIFE, *command, env=environment)
    assert ran.returncode == 0, ran.stderr
    assert "Traceback" not in ran.stderr
    assert "Dice" in ran.stdout
    assert "not for diagnosis" in ran.stdout
    assert ran.stdout.endswith("ended in order\n")
    picture = imread(file)[..., :3]
    assert picture.shape[:2] == (768, 1366)
    assert np.all(picture[:, :1000] == (0, 215, 255), axis=-1).sum() > 500  # the outline


def test_a_script_that_ends_in_mid_run_ends_quietly():
    ran = python("-c", ABANDONED)
    assert (ran.returncode, ran.stderr) == (0, "")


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
