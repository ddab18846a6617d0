"""The main job, from end to end, in a real window on a real scan."""

import nibabel as nib
import numpy as np
import pytest

from napari_pbnn.data.regions import REGION_COLOURS
from napari_pbnn.measures.wording import millilitres
from napari_pbnn.plotting.palette import MISSED, OVERCALLED, PREDICTION


def test_open_sample_and_look(dock, viewer, settle, pixels, real_data, shipped):
    folder = real_data / "test" / "BraTS2021_00000"

    def stored(role):  # These files are stored in LPS order, so transposing gives the working grid.
        return np.asarray(nib.load(folder / f"{folder.name}_{role}.nii.gz").dataobj).T

    dock.controller.open([folder])
    settle()
    truth = stored("seg") > 0
    for name in ("T1", "T1ce", "T2", "FLAIR"):
        np.testing.assert_array_equal(viewer.layers[name].data, stored(name.lower()))
        assert str(viewer.layers[name].units[0]) == "millimeter"
    assert truth[viewer.dims.current_step[0]].any(), "it opens on the tumour"
    assert len(pixels(PREDICTION)) == 0
    assert dock.canvas.text("status") == "NOT SAMPLED YET"

    dock.run.samples.setValue(2)
    dock.run.start.click()
    settle()
    dock.thresholds.to_tumour.click()
    assert dock.state.error == dock.canvas.text("status") == ""
    assert "2 samples on the CPU" in dock.run.status.text()

    probability, prediction, uncertainty, discrepancy = (
        viewer.layers[name].data
        for name in ("probability", "prediction", "uncertainty", "discrepancy")
    )
    left_out = (probability > 0.5) & (prediction == 0)
    assert not prediction[probability <= 0.5].any()
    assert left_out.sum() / 1000 == pytest.approx(dock.state.result.summary()["left_out_ml"])
    np.testing.assert_array_equal(discrepancy, truth.astype(np.int8) - prediction)
    np.testing.assert_array_equal(uncertainty, dock.state.result.uncertainty)
    dice = 2 * prediction[truth].sum() / (prediction.sum() + truth.sum())
    assert dice > 0.8
    assert dock.thresholds.volume.text() == f"{prediction.sum() / 1000:.1f} mL"
    assert dock.readouts.metrics.text() == (
        f"Dice {dice:.3f}: {millilitres((discrepancy > 0).sum() / 1000)} missed, "
        f"{millilitres((discrepancy < 0).sum() / 1000)} over-called"
    )

    # This tumour is left frontal: in every pane it belongs at the top, on the side marked L.
    assert (dock.canvas.text("left"), dock.canvas.text("right")) == ("R", "L")
    for pane in np.ndindex(2, 2):
        # On T1ce each region has its own colour.
        colour = REGION_COLOURS["enhancing"] if pane == (0, 1) else PREDICTION
        panes, within = np.divmod(pixels(colour), 0.5)
        above_legend = within[:, 0] < 0.45
        down, across = within[(panes == pane).all(axis=1) & above_legend].mean(axis=0)
        assert down < 0.25 < across
    for colour, pane in ((MISSED, (1, 0)), (OVERCALLED, (1, 0))):
        panes, within = np.divmod(pixels(colour), 0.5)
        assert np.count_nonzero((panes == pane).all(axis=1) & (within[:, 0] < 0.35)) > 10

    before = viewer.screenshot(flash=False)[..., 0].astype(int)
    dock.thresholds.uncertainty.setValue(2)
    assert np.count_nonzero(viewer.screenshot(flash=False)[..., 0] - before > 25) > 50
    with_uncertainty = viewer.screenshot(flash=False)
    viewer.layers["uncertainty"].opacity = 0
    changed = (viewer.screenshot(flash=False) != with_uncertainty).any(axis=-1)
    viewer.layers["uncertainty"].opacity = 1
    rows, columns = changed.shape
    flair = changed[rows // 2 :, columns // 2 :]
    assert changed.sum() == flair.sum() > 50
    assert flair.mean() < 0.15, "anatomy shows where uncertainty is low"
