"""What the dock and the canvas show of a result."""

import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest
from qtpy.QtCore import QEvent, Qt
from qtpy.QtWidgets import QAbstractButton, QApplication, QComboBox, QSlider, QSpinBox
from scipy import ndimage, stats

from napari_pbnn.data.case import CaseWarning
from napari_pbnn.io.reader import case_from_arrays
from napari_pbnn.measures.wording import millilitres
from napari_pbnn.plotting.palette import OUTER, PREDICTION
from napari_pbnn.runs import notices
from napari_pbnn.runs.assessment import Assessment
from napari_pbnn.runs.result import Result
from napari_pbnn.sampling.sampler import Sampler
from napari_pbnn.uncertainty.push_forward import PushForward
from napari_pbnn.viewer.overlays import FOUR_PANES, Layout, Pane
from napari_pbnn.viewer.widgets.work import time_left


@pytest.fixture
def calibrated(monkeypatch):
    """Known read-outs at a threshold of 0.5, in place of the model's."""

    def assessment(result):
        if result.threshold != 0.5:
            return Assessment(("Calibrated for 0.5 only.",), "Calibrated for 0.5 only.")
        return Assessment(
            ("The expected Dice is low.",),
            error_risk=result.case.brain * np.float32(0.25),
            inner=ndimage.binary_erosion(result.prediction),
            outer=ndimage.binary_dilation(result.prediction, iterations=3),
            volume_interval_ml=(1.0, 2.5),
            expected_dice=0.61,
            promises={"volume_interval_ml": "Holds nine in ten."},
        )

    monkeypatch.setattr(Result, "assessment", assessment)


def test_thresholds_act_at_once_without_the_network(sampled, viewer, pixels, monkeypatch):
    monkeypatch.delattr(Sampler, "run")
    result, panel = sampled.state.result, sampled.thresholds
    outlines = []
    for hundredths in (80, 2, 60):
        panel.prediction.setValue(hundredths)
        expected = result.probability > hundredths / 100
        np.testing.assert_array_equal(viewer.layers["prediction"].data, expected)
        np.testing.assert_array_equal(
            viewer.layers["discrepancy"].data, result.case.truth.astype(int) - expected
        )
        assert panel.volume.text() == millilitres(expected.sum() / 1000)
        outlines.append(len(pixels(PREDICTION)))
    assert outlines[0] != outlines[1]
    for hundredths in (50, 1, 5):
        panel.uncertainty.setValue(hundredths)
        expected = result.uncertainty > hundredths / 100
        np.testing.assert_array_equal(viewer.layers["undecided"].data, expected)
    panel.uncertainty.setValue(1)
    volume = (result.uncertainty > 0.01).sum() / 1000
    assert panel.undecided.text() == f"Undecided: {millilitres(volume)}"


def test_the_scale_is_fixed_unless_the_paper_s_is_asked_for(sampled, viewer):
    layer = viewer.layers["uncertainty"]
    assert layer.colorbar.visible
    assert list(layer.contrast_limits) == [0, 0.5]
    sampled.display.per_image.click()
    for index in viewer.dims.current_step[0] + np.arange(2):
        viewer.dims.set_current_step(0, index)
        assert layer.contrast_limits[1] == pytest.approx(layer.data[index].max())
    assert layer.name == "uncertainty, per image"
    sampled.display.per_image.click()
    assert list(layer.contrast_limits) == [0, 0.5]


def test_each_uncertainty_map_shows_under_its_own_name(sampled, viewer):
    result = sampled.state.result
    sampled.display.uncertainty_map.setCurrentText("Predictive entropy")
    bits = stats.entropy([result.probability, 1 - result.probability], base=2)
    np.testing.assert_allclose(viewer.layers["predictive entropy"].data, bits, atol=1e-5)
    sampled.display.uncertainty_map.setCurrentText("Mutual information")
    np.testing.assert_array_equal(
        viewer.layers["mutual information"].data, result.push_forward.mutual_information()
    )


def test_calibrated_read_outs_show_and_go_as_the_threshold_moves(
    calibrated, sampled, viewer, settle, pixels
):
    panel = sampled.readouts
    sampled.display.uncertainty_map.setCurrentText("Error risk")
    assert viewer.layers["error risk"].data.max() == 0.25
    assert panel.interval.text() == "90% volume interval: 1.0 to 2.5 mL"
    assert panel.expected_dice.text() == "Expected Dice: 0.61"
    assert panel.flag.text() == "Needs review. The expected Dice is low."
    assert "Holds nine in ten." in sampled.readouts.promises.text()
    assert (pixels(OUTER, 10) < 0.5)[:, 0].sum() > 50

    sampled.thresholds.prediction.setValue(40)
    assert panel.interval.text() == panel.expected_dice.text() == ""  # before the worker answers
    assert not viewer.layers["outer"].data.any()
    np.testing.assert_array_equal(
        viewer.layers["uncertainty"].data, sampled.state.result.uncertainty
    )
    settle()
    assert "Calibrated for 0.5 only." in panel.flag.text()
    assert panel.withheld.text().startswith("Withheld: volume interval, expected Dice, contours")
    assert sampled.display.stand_in.isVisible()
    assert (pixels(OUTER, 10) < 0.5)[:, 0].sum() == 0

    sampled.thresholds.prediction.setValue(50)
    settle()
    assert viewer.layers["error risk"].data.max() == 0.25


def test_an_empty_result_does_not_exclude_tumour(dock, settle, small_result):
    nothing = PushForward(small_result.case.brain)
    nothing.drawn[:] = nothing.count[nothing.brain] = small_result.settings.samples
    dock.controller.open_made(lambda: replace(small_result, statistics={"whole": nothing}))
    settle()
    assert dock.thresholds.volume.text() == "0.0 mL"
    assert "does not exclude tumour" in dock.readouts.flag.text()


def test_the_values_under_the_cursor(sampled, viewer):
    result = sampled.state.result
    voxel = np.unravel_index(result.probability.argmax(), result.probability.shape)
    viewer.cursor.position = tuple(place + 0.3 for place in voxel)
    text = sampled.values.text()
    assert f"Patient's {'left' if voxel[2] >= 28 else 'right'}: tumour" in text
    assert f"probability {result.probability[voxel]:.3f}" in text
    assert f"uncertainty {result.uncertainty[voxel]:.3f}" in text
    viewer.cursor.position = (-3, 0, 900)
    assert "probability" not in sampled.values.text()


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (2, 0, 1)])
def test_the_letters_are_true_in_every_plane(dock, viewer, pixels, order):
    marker = dock.state.maps.arrays["prediction"]
    dock.state.maps.draws[:] = 1
    marker[18:22, 8:16, 42:50] = 1  # superior, anterior and on the patient's left
    viewer.dims.order = order
    viewer.dims.point = (20, 12, 46)
    dock.layers.showing("prediction")[0].refresh()
    down, across = (pixels(PREDICTION) % 0.5).mean(axis=0)
    assert down < 0.25
    assert dock.canvas.text("right" if across > 0.25 else "left") == ("A" if order[0] == 2 else "L")
    assert dock.canvas.text("left") == ("A" if order[0] == 2 else "R")


def test_a_tick_and_napari_s_eye_agree(sampled, viewer, pixels):
    sampled.display.ticks["prediction"].click()
    assert len(pixels(PREDICTION)) == 0
    sampled.display.ticks["prediction"].click()
    assert len(pixels(PREDICTION)) > 0
    viewer.layers["probability"].visible = True
    assert sampled.display.ticks["probability"].isChecked()


def panes_of(viewer):
    grid, layers = viewer.canvas.grid, viewer.layers
    return {each.name: grid.position(n, layers) for n, each in enumerate(layers) if each.visible}


def test_a_user_s_own_layers_do_not_shift_the_panes(dock, viewer, settle):
    own = viewer.add_labels(np.zeros((24, 64, 56), np.uint8), name="own", units=("mm",) * 3)
    before = panes_of(viewer)
    assert [name for name, pane in before.items() if pane == before["own"]] == ["own"]
    viewer.layers.move(viewer.layers.index(own), 0)
    settle()
    assert panes_of(viewer) == before


def test_the_list_holds_only_the_layout_s_layers_and_no_picture_of_the_last_case(
    sampled, viewer, settle, small_case
):
    names = [layer.name for layer in viewer.layers if layer.name not in ("truth", "discrepancy")]
    for shown in (True, False):
        sampled.controller.show_overlay("probability", shown)
    assert viewer.layers["probability"].thumbnail[..., :3].any()
    sampled.controller.open_made(small_case.without_truth)
    settle()
    assert not viewer.layers["probability"].thumbnail[..., :3].any()
    assert [layer.name for layer in viewer.layers] == names

    removed = weakref.ref(viewer.layers["undecided"].data)
    sampled.state.update(layout=Layout((Pane("t2", ("prediction",)), Pane("t1", ())), rows=1))
    assert panes_of(viewer) == {"T2": (0, 0), "prediction": (0, 0), "T1": (0, 1)}
    assert len(viewer.layers) == 3
    sampled.state.update(layout=FOUR_PANES)
    assert [layer.name for layer in viewer.layers] == names
    sampled.controller.open_made(lambda: small_case)
    settle()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    viewer.screenshot(flash=False)
    gc.collect()
    assert removed() is None


def test_a_hidden_pane_keeps_its_layers_and_never_shows_them(sampled, viewer, settle):
    before, panes = list(viewer.layers), panes_of(viewer)
    only_t2 = tuple(replace(pane, hidden=pane.sequence != "t2") for pane in FOUR_PANES.panes)
    sampled.state.update(layout=Layout(only_t2, rows=1))
    viewer.layers["T1"].visible = viewer.layers["undecided"].visible = True
    settle()
    assert list(panes_of(viewer)) == ["T2", "prediction on T2", "discrepancy"]
    assert sampled.layers.places() == {(0, 0): 2}
    sampled.state.update(layout=FOUR_PANES)
    assert (list(viewer.layers), panes_of(viewer)) == (before, panes)


def test_the_slider_spans_the_open_case_though_hidden_layers_held_another(
    dock, viewer, settle, small_case
):
    images = {name: image[8:18] for name, image in small_case.sequences.items()}
    thin = case_from_arrays("thin", images, small_case.geometry.working.affine)
    assert not viewer.layers["probability"].visible
    dock.controller.open_made(lambda: thin)
    settle()
    assert viewer.dims.nsteps == thin.brain.shape == (10, 64, 56)


def test_a_case_says_what_it_is_and_its_text_stays_text(
    dock, viewer, settle, small_case, monkeypatch
):
    assert dock.canvas.text("synthetic") == "SYNTHETIC"
    assert notices.SYNTHETIC in dock.case.warnings.text()
    odd = replace(
        small_case,
        name="<b>case</b>",
        display_id="ID 42, 2020-01-31",
        sequences={name: small_case.sequences[name] for name in ("t1", "t1ce", "flair")},
        truth=None,
        synthetic=False,
        warnings=(CaseWarning("skull", "The skull is <i>there</i>."),),
    )
    dock.controller.open_made(lambda: odd)
    settle()
    assert dock.case.name.text() == "<b>case</b> · ID 42, 2020-01-31"
    assert dock.case.name.textFormat() == dock.case.warnings.textFormat() == Qt.TextFormat.PlainText
    assert "ID 42, 2020-01-31" in dock.canvas.text("case")
    assert dock.canvas.text("synthetic") == ""
    assert "<i>there</i>" in dock.case.warnings.text()
    assert "T2 is missing" in dock.case.warnings.text()
    assert not viewer.layers["T2 missing"].data.any()
    assert "discrepancy" not in viewer.layers
    flair = viewer.layers.index("FLAIR")
    assert viewer.canvas.grid.position(flair, viewer.layers) == (1, 1)

    monkeypatch.setattr(dock.state, "shows_patient", False)
    dock.controller.open_made(lambda: odd)
    settle()
    assert dock.case.name.text() == dock.canvas.text("case") == "<b>case</b>"


@pytest.mark.parametrize(
    ("theme", "result"), [("light", "regions_result"), ("dark", "small_result")]
)
def test_it_fits_a_laptop(calibrated, sampled, viewer, qtbot, settle, request, theme, result):
    sampled.controller.open_made(request.getfixturevalue(result).copy)
    settle()
    viewer.theme = theme
    qtbot.wait(50)
    assert viewer.window.geometry()[2:] == (1366, 768)
    assert sampled.scroller.verticalScrollBar().maximum() == 0
    assert sampled.scroller.widget().width() <= sampled.scroller.viewport().width()
    assert sampled.notice.isVisible()
    brain = [span.stop - span.start for span in sampled.state.maps.box[1:]]
    filled = np.divide(brain, viewer.canvas.viewbox_size(viewer.layers)) * viewer.scene.camera.zoom
    assert 0.7 < filled.max() < 1
    assert "not for diagnosis" in sampled.notice.text()


def test_every_control_has_a_tooltip(dock):
    controls = [
        control
        for kind in (QAbstractButton, QComboBox, QSlider, QSpinBox)
        for control in dock.findChildren(kind)
        if not control.objectName().startswith("qt_")
    ]
    assert len(controls) > 25
    assert [control for control in controls if not control.toolTip()] == []


def test_time_left_is_no_more_precise_than_it_is():
    assert [time_left(s) for s in (None, 1, 43, 200)] == [
        "",
        ", about 5 s left",
        ", about 45 s left",
        ", about 3 min left",
    ]
