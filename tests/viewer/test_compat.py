"""Each workaround, with the fault that it covers. A failure here can mean that it is mended."""

import gc
import inspect
import re
import subprocess
import sys
import weakref
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
from napari.components import ViewerModel
from napari.layers import Labels
from qtpy.QtGui import QOffscreenSurface, QOpenGLContext
from vispy.gloo import program

from napari_pbnn.viewer import compat
from napari_pbnn.viewer.overlays import FOUR_PANES

UNGUARDED = """
from qtpy.QtWidgets import QApplication, QOpenGLWidget
application = QApplication([])
canvas = QOpenGLWidget()
canvas.show()
canvas.grabFramebuffer()
import triton
"""


def test_napari_s_panes_are_equal_runs_of_the_list_unless_we_assign_them():
    model = ViewerModel()
    grid, layers = model.canvas.grid, model.layers
    *ours, own = (model.add_image(np.zeros((2, 2))) for _ in range(5))

    def columns():
        return [grid.position(index, layers)[1] for index in range(len(layers))]

    grid.update({"enabled": True, "stride": 3, "shape": (1, -1)})
    assert columns() == [0, 0, 0, 1, 1]
    compat.assign_panes(dict(zip(ours, (0, 1, 1, 1), strict=True)))
    assert columns() == [0, 1, 1, 1, 2]
    layers.remove(ours[1])
    layers.move(layers.index(own), 0)
    assert columns() == [2, 0, 1, 1]


def test_napari_s_own_batch_fails_on_a_new_pane_and_collects_all_garbage(dock, viewer, monkeypatch):
    frozen = []
    monkeypatch.setattr(
        "napari._vispy.canvas.gc.collect", lambda: frozen.append(gc.get_freeze_count() > 0)
    )

    def place_captions_with_a_fifth_pane():
        compat.assign_panes({viewer.layers["uncertainty"]: 4})
        try:
            viewer.window._qt_viewer.canvas._update_overlay_canvas_positions()
        finally:
            compat.assign_panes({viewer.layers["uncertainty"]: 3})

    with pytest.raises(IndexError), viewer.layers.batched_update():
        place_captions_with_a_fifth_pane()
    with compat.batched(viewer, enabled=True):
        place_captions_with_a_fifth_pane()
    assert frozen == [False, True]
    assert not gc.get_freeze_count()
    assert viewer.canvas.grid.enabled


def test_napari_keeps_a_discarded_grid_until_we_release_it(dock, viewer):
    canvas = viewer.window._qt_viewer.canvas
    old = weakref.ref(canvas.grid)
    dock.state.update(layout=replace(FOUR_PANES, rows=1))
    dock.state.update(layout=FOUR_PANES)
    assert old() is not canvas.grid
    assert old() in canvas.central_widget._widgets, "napari no longer needs the cure"
    viewer.screenshot(flash=False)
    gc.collect()
    assert old() is None


def test_a_hidden_layer_outlives_the_grid_that_it_was_last_in(dock, viewer, settle):
    own = viewer.add_labels(np.zeros((24, 64, 56), np.uint8), units=("mm",) * 3)
    own.bounding_box.visible = True
    settle()
    own.visible = False
    viewer.screenshot(flash=False)
    gc.collect()
    viewer.layers.remove(own)
    assert viewer.canvas.grid.actual_shape(viewer.layers) == (2, 2)


@pytest.mark.parametrize("cured", [False, True])
def test_napari_s_commands_run_in_the_canvas_s_context(dock, viewer, monkeypatch, cured):
    canvas = viewer.window._qt_viewer.canvas._scene_canvas
    viewer.screenshot(flash=False)
    other, surface, used = QOpenGLContext(), QOffscreenSurface(), []
    surface.create()
    assert other.create()
    with monkeypatch.context() as patch:
        if not cured:
            patch.delattr(canvas.context, "flush_commands")
        patch.setattr(canvas.context.glir, "flush", lambda _: used.append(other.currentContext()))
        with viewer.layers.batched_update():
            assert other.makeCurrent(surface)
    canvas.set_current()
    assert used[0] is (canvas.native.context() if cured else other)


def test_our_layers_show_what_napari_s_do_without_redoing_their_transforms():
    model, labels = ViewerModel(), np.random.default_rng(0).integers(-1, 2, (4, 6, 5), np.int8)
    labels = labels.repeat(3, axis=1).repeat(3, axis=2)
    theirs, ours = (model.add_layer(kind(labels)) for kind in (Labels, compat.Labels))
    theirs.contour = ours.contour = 1
    for order in ((2, 0, 1), (0, 1, 2)):
        model.dims.order = order
        before = [layer._transforms.simplified for layer in (theirs, ours)]
        model.dims.set_point(order[0], 3)
        np.testing.assert_array_equal(ours._data_view, theirs._data_view)
        assert theirs._transforms.simplified is not before[0], "napari no longer needs the cure"
        assert ours._transforms.simplified is before[1]
    ours.catch_up(model.dims)
    np.testing.assert_array_equal(ours.thumbnail, theirs.thumbnail)
    assert ours.as_layer_data_tuple()[2] == "labels"
    assert theirs._overlays["polygon"].visible and not ours._overlays["polygon"].visible
    ours.mode = "polygon"
    assert ours._overlays["polygon"].visible


def test_vispy_s_shaders_lose_the_same_comments_as_before(dock):
    pattern, code = "(.*)(//.*)", "uniform float a; // one // two\nfloat b;\n// three"
    assert pattern in inspect.getsource(program.Program), "vispy no longer needs the cure"
    stripped = [each.sub(pattern, r"\1", code, flags=re.M) for each in (re, program.re)]
    assert stripped == ["uniform float a; // one \nfloat b;\n"] * 2


def test_a_longer_caption_is_in_its_place_in_the_first_frame(dock, viewer):
    widget = dock.strokes.canvas
    for name in ("A", "A much longer name"):
        viewer.canvas.overlays["pbnn case"].text = name
        first = widget.grabFramebuffer()
    assert first == widget.grabFramebuffer()


@pytest.mark.skipif(not find_spec("triton"), reason="this build of torch has no triton")
def test_triton_does_crash_a_viewer_without_the_guard(tmp_path):
    ran = subprocess.run([sys.executable, "-c", UNGUARDED], capture_output=True, cwd=tmp_path)
    if ran.returncode == 0:
        pytest.skip("this OpenGL driver does not clash with triton")
    assert ran.returncode < 0, ran.stderr
