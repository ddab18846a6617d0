"""The default model on real scans that it has not seen. The limits catch a broken one."""

import json

import nibabel as nib
import numpy as np

from napari_pbnn import load_model, predict


def sampled(case):
    """Given a `Model`, predict spends no time on the store."""
    return predict(case, load_model(), samples=8)


def test_it_outlines_three_regions_with_read_outs(real_data, command, tmp_path, shipped):
    folder = real_data / "test" / "BraTS2021_00000"
    assert command("predict", folder, "--samples", 8, "--out", tmp_path).status == 0
    truth = np.asarray(nib.load(folder / f"{folder.name}_seg.nii.gz").dataobj)
    labels = np.asarray(nib.load(tmp_path / folder.name / "labels.nii.gz").dataobj)
    summary = json.loads((tmp_path / folder.name / "summary.json").read_bytes())
    for name, theirs, ours in (
        ("whole", (1, 2, 4), (1, 2, 3)),
        ("core", (1, 4), (1, 3)),
        ("enhancing", (4,), (3,)),
    ):
        true, found = np.isin(truth, theirs), np.isin(labels, ours)
        dice = 2 * found[true].sum() / (found.sum() + true.sum())
        region = summary["regions"][name]
        assert dice > 0.75
        assert abs(region["metrics"]["dice"] - dice) < 1e-5
        low, high = region["volume_interval_ml"]
        assert low <= found.sum() / 1000 <= high


def test_it_finds_no_tumour_in_multiple_sclerosis(real_data, shipped):
    (folder,) = (real_data / "tumour-free" / "test").iterdir()
    summary = sampled(folder).summary()
    assert summary["volume_ml"] < 1
    assert summary["tumour_found"] is False


def test_it_makes_no_promise_for_a_scan_after_surgery(real_data, shipped):
    result = sampled(real_data / "follow-up" / "after")
    for region in map(result.for_region, result.regions):
        found = region.assessment()
        assert "after surgery" in found.withheld
        assert found.volume_interval_ml is found.expected_dice is None


def test_the_rule_keeps_what_it_finds_in_the_miniature_phantom(small_case, shipped, life_size):
    """That is the first example of the released Python API. Its whole tumour has 1 mL."""
    result = sampled(small_case)
    assert result.volume_ml > result.left_out_ml
    assert small_case.truth[result.prediction].mean() > 0.8
