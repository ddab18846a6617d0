"""A result follows a reader's corrections: its masks, maps, range and files."""

import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

from napari_pbnn.data.regions import REGIONS
from napari_pbnn.errors import PbnnError
from napari_pbnn.runs.assessment import Assessment
from napari_pbnn.runs.folder import read_state
from napari_pbnn.runs.result import Result


def test_any_label_map_comes_back_exactly_even_after_other_corrections(regions_result):
    random, result = np.random.default_rng(0), regions_result
    for _ in range(3):
        labels = result.labels
        chosen = random.random(labels.shape) < 0.3
        labels[chosen] = random.integers(0, 4, chosen.sum())
        result = result.corrected(labels)
        np.testing.assert_array_equal(result.labels, labels)
        assert result.edited
        assert result.volume_ml == pytest.approx(np.count_nonzero(labels) / 1000)
        listed = result.corrections.apply(
            {n: np.flatnonzero(regions_result.for_region(n).prediction) for n in REGIONS}
        )
        for name in REGIONS:
            view = result.for_region(name)
            np.testing.assert_array_equal(listed[name], np.flatnonzero(view.prediction))
            assert not view.uncertainty.flat[result.corrections[name].voxels].any()
    assert not regions_result.edited
    assert not result.corrected(regions_result.labels).edited
    np.testing.assert_array_equal(result.uncorrected.labels, regions_result.labels)


def test_a_boolean_mask_is_of_the_results_own_region(regions_result):
    core = regions_result.for_region("core")
    result = core.corrected(np.zeros(core.prediction.shape, bool))
    assert set(np.unique(result.labels)) == {0, 2}
    assert result.for_region("whole").volume_ml == regions_result.volume_ml


@pytest.mark.parametrize("spoil", [lambda a: a[1:], lambda a: a + 4, lambda a: a / 2.5])
def test_what_is_no_label_map_is_refused(regions_result, spoil):
    with pytest.raises(PbnnError, match=r"[Ll]abels"):
        regions_result.corrected(spoil(regions_result.labels))


def test_a_corrected_result_is_saved_and_opened_as_such(regions_result, tmp_path):
    labels = regions_result.labels
    labels[0, :3, :4] = 3
    folder = regions_result.corrected(labels).save(tmp_path / "result")
    np.testing.assert_array_equal(nib.load(folder / "labels.nii.gz").dataobj, labels.T)
    summary = json.loads((folder / "summary.json").read_text())
    assert (summary["edited"], summary["added_ml"], summary["removed_ml"]) == (True, 0.012, 0)
    opened = read_state(folder)
    assert opened.edited
    np.testing.assert_array_equal(opened.labels, labels)
    np.testing.assert_array_equal(opened.uncorrected.labels, regions_result.labels)


def test_the_range_holds_the_models_and_the_readers_volume(regions_result):
    mask, volume = regions_result.prediction, regions_result.volume_ml
    risk = np.full(mask.shape, 0.4, np.float32)
    theirs = Assessment((), "", risk, mask, mask, (volume - 0.1, volume + 0.1), 0.9)
    theirs = replace(theirs, promises={"volume_interval_ml": "Holds."})

    class Calibrated(Result):
        def assessment(self):
            return super().assessment() if self.corrections else theirs

    result = Calibrated(*(getattr(regions_result, n) for n in Result.__match_args__[:5]))
    grown = mask.copy()
    grown[0, :10, :30] = True
    ours = result.corrected(grown).assessment()
    assert ours.volume_interval_ml == pytest.approx((volume - 0.1, volume + 0.4))
    assert ours.expected_dice is None
    assert not ours.error_risk[0, :10, :30].any()
    assert ours.outer[grown].all()
    emptied = result.corrected(np.zeros_like(mask)).assessment()
    assert emptied.volume_interval_ml is None
    assert "reader has redrawn" in emptied.withheld
