"""The model of three regions on real scans that it has not seen. The limits catch a broken one."""

import json

import nibabel as nib
import numpy as np
from model_fixtures import CANDIDATE

from napari_pbnn import predict


def test_it_outlines_three_regions_with_read_outs(real_data, command, tmp_path):
    folder = real_data / "test" / "BraTS2021_00000"
    assert (
        command("predict", folder, "--model", CANDIDATE, "--samples", 4, "--out", tmp_path).status
        == 0
    )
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


def test_it_finds_no_tumour_in_multiple_sclerosis(real_data):
    (folder,) = (real_data / "tumour-free" / "test").iterdir()
    summary = predict(folder, CANDIDATE, samples=4).summary()
    assert summary["volume_ml"] < 1
    assert summary["tumour_found"] is False
