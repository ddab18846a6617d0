"""Three planes, 3-D and the subtraction in the main window."""

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

from napari_pbnn.viewer.overlays import FOUR_PANES


def test_the_views_share_napari_s_point_and_give_way_to_its_layers(sampled, viewer, settle):
    views, canvas, state = sampled.views, sampled.canvas, sampled.state
    canvas.go_to((12, 30, 20))
    assert canvas.text("slice") == "FLAIR axial, z 12.0 mm"
    views.buttons["7"].click()
    overlay = views.overlay
    assert overlay.isVisible() and [view.point for view in overlay.views()] == [(12, 30, 20)] * 3
    at = overlay.views()[2].to_screen((9, 40, 20)).toPoint()
    QTest.mouseClick(overlay, Qt.MouseButton.LeftButton, pos=at)
    overlay.grab()
    settle()
    solid = overlay.grab(views.camera.solid_rect().toRect()).toImage()
    colours = [solid.pixelColor(x, y) for x in range(0, 200, 4) for y in range(40, 200, 4)]
    assert sum(each.blue() - each.red() > 70 for each in colours) > 5, "the prediction is cyan"
    views.buttons["7"].click()
    assert not overlay.isVisible() and canvas.point == (9, 40, 20)

    viewer.keymap[next(key for key in viewer.keymap if str(key) == "D")](viewer)
    assert np.shares_memory(viewer.layers["T1ce minus T1"].data, state.maps.images["subtraction"])
    views.buttons["D"].click()
    assert state.layout == FOUR_PANES and "T1" in viewer.layers


def test_one_pane_leads_the_slider_and_the_layers_follow_it(sampled, viewer, settle, look):
    views, canvas = sampled.views, sampled.canvas
    canvas.go_to((13, 30, 20))
    expected = look()
    canvas.go_to_slice(9)
    views.buttons["9"].click()
    assert [view.point for view in views.overlay.views()] == [(9, 30, 20)]
    views.camera.step(3)
    assert viewer.dims.current_step[0] == sampled.controller.focus == 12
    viewer.dims.set_current_step(0, 13)
    assert views.camera.point == (13, 30, 20)
    views.buttons["9"].click()
    np.testing.assert_array_equal(look(), expected)

    views.buttons["9"].click()
    canvas.turn_to("coronal")
    assert views.overlay.views()[0].letters == "SIRL"
    views.buttons["9"].click()
