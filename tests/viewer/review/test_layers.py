"""The review with napari's own layers on screen, and under random steps."""

import numpy as np
import pytest
from qtpy.QtCore import QPoint
from reading_room import extent
from review_files import (
    SHAPE,
)
from soaking.review import ReviewSoak

from napari_pbnn.data.corrections import INCLUDED, Corrections
from napari_pbnn.plotting import palette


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


def test_keys_do_no_harm_while_deleted_layers_are_brought_back(layered):
    reader = layered
    window, flair = reader.window, reader.state.opened.result.case.sequences["flair"]
    window.viewer.layers.clear()
    window.camera.look_closely()
    window.camera.turn_to("sagittal")
    window.navigation.start_again()
    reader.wait()
    assert np.array_equal(window.layers.showing("flair")[0].data, flair)


def test_random_steps_leave_nothing_stale_and_hold_three_cases(reader):
    soak = ReviewSoak(reader.window, seed=22)
    reader.window.window.setUpdatesEnabled(True)
    soak.run(switches=1, every_step=True, without="compare_with_a_prior")
    assert soak.measure().cases <= 3 and soak.checked["painted panes"] and soak.checked["measures"]
    reader.window.window.setUpdatesEnabled(False)
