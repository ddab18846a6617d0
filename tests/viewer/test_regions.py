"""A result of several regions in the dock."""

from dataclasses import replace

import numpy as np
import pytest

from napari_pbnn.measures.wording import millilitres
from napari_pbnn.plotting.palette import PREDICTION, REGION_COLOURS
from napari_pbnn.viewer.overlays import REGION_OUTLINES


@pytest.fixture
def regions(dock, settle, regions_result):
    dock.controller.open_made(lambda: regions_result)
    settle()
    return dock


def test_each_region_has_its_own_maps_threshold_and_figures(regions, viewer, settle, small_case):
    panel, layers = regions.thresholds, viewer.layers
    mean = {name: each.mean for name, each in regions.state.result.statistics.items()}
    panel.prediction.setValue(99)
    panel.region.setCurrentText("Tumour core")
    assert panel.prediction.value() == 50
    panel.prediction.setValue(5)
    settle()

    whole = mean["whole"] > 0.99
    core = (mean["core"] > 0.05) & whole
    assert core.any() and (core != (mean["core"] > 0.05)).any(), "the nesting must bite"
    truth = small_case.truth_of("core")
    expected = {
        "prediction": core,
        "truth": truth,
        "discrepancy": truth.astype(int) - core,
        "probability": mean["core"],
        "uncertainty": regions.state.result.statistics["core"].deviation,
        "whole": whole,
        "non-enhancing core": core & ~(mean["enhancing"] > 0.5),
        "enhancing": (mean["enhancing"] > 0.5) & core,
    }
    for name, array in expected.items():
        np.testing.assert_array_equal(layers[name].data, array, name)
    assert panel.volume.text() == millilitres(core.sum() / 1000)
    assert panel.volume_of.text() == "Volume of tumour core"
    dice = 2 * (core & truth).sum() / (core.sum() + truth.sum())
    assert regions.readouts.metrics.text().startswith(f"Dice {dice:.3f}")

    panel.region.setCurrentText("Whole tumour")
    assert panel.prediction.value() == 99
    np.testing.assert_array_equal(layers["discrepancy"].data, small_case.truth.astype(int) - whole)


def test_t1ce_has_every_outline_and_a_whole_tumour_model_has_none(
    regions, viewer, settle, pixels, small_result
):
    def panes_with(colour):
        return {tuple(pane) for pane in (pixels(colour, 10) // 0.5).astype(int).tolist()}

    regions.thresholds.region.setCurrentText("Enhancing tumour")
    regions.canvas.go_to_tumour()
    settle()
    assert (
        panes_with(REGION_COLOURS["enhancing"]) == panes_with(REGION_COLOURS["whole"]) == {(0, 1)}
    )
    assert (0, 0) in panes_with(PREDICTION)
    assert regions.canvas.text("legend 1") == "enhancing tumour"

    regions.controller.open_made(lambda: small_result)
    settle()
    assert panes_with(PREDICTION) >= {(0, 0), (0, 1), (1, 0)}
    assert not any(name in viewer.layers for name in REGION_OUTLINES)
    assert not regions.thresholds.region.isVisible()
    assert not regions.display.ticks["non-enhancing core"].isVisible()


def test_a_plain_truth_is_not_held_against_the_core(dock, viewer, settle, regions_result):
    case = regions_result.case.with_truth({"whole": regions_result.case.truth})
    dock.controller.open_made(lambda: replace(regions_result, case=case))
    settle()
    dock.thresholds.region.setCurrentText("Tumour core")
    assert "discrepancy" not in viewer.layers and "truth" not in viewer.layers
    assert dock.readouts.metrics.text() == "The truth does not mark the tumour core."
    dock.thresholds.region.setCurrentText("Whole tumour")
    np.testing.assert_array_equal(viewer.layers["discrepancy"].data, regions_result.discrepancy)
