"""Masks that do not lie as the scan does. Only a real tumour's edge shows that."""

import nibabel as nib
import numpy as np
import pytest
from scan_files import save
from scipy import ndimage

from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.formats import read_file
from napari_pbnn.io.mask_checks import turned, unlike_tumour
from napari_pbnn.io.predictions.reader import read_area
from napari_pbnn.io.reader import ReadOptions
from napari_pbnn.io.truth import with_truth
from napari_pbnn.runs.imported import Predictions


def test_a_turned_mask_is_refused_and_a_poor_one_is_not(real_data, real_case, tmp_path):
    folder, case = real_data / "test/BraTS2021_00000", real_case
    truth, bare = case.truth, case.without_truth()
    for mask, cause in [
        (truth[:, :, ::-1], "it is flipped left to right."),
        (truth[::-1], "it is flipped top to bottom."),
        (truth[:, ::-1, ::-1], "it is flipped front to back and left to right."),
        (truth.transpose(0, 2, 1), "its axes are exchanged."),
    ]:
        assert cause in turned(mask, bare)
    box, shrunk = nonzero_box(truth), np.zeros_like(truth)
    shrunk[box] = ndimage.binary_erosion(truth[box], iterations=5)
    poor = [np.roll(truth, 15, 1), np.roll(truth, 50, 2), shrunk, case.truth_of("enhancing")]
    assert [turned(mask, case) for mask in (truth, *poor)] == [""] * 5

    flair = case.sequences["flair"]
    ventricles = case.brain & (flair < np.percentile(flair[case.brain], 10))
    ventricles[:, :, :100] = ventricles[:, :, 140:] = False
    assert "dark on FLAIR" in unlike_tumour(ventricles, case)
    deep = np.zeros_like(truth)
    deep[45:95, 130:190, 80:160] = True
    assert "no brighter on FLAIR" in unlike_tumour(deep & case.brain, case)

    labels = nib.load(next(folder.glob("*seg*")))
    stored = np.asarray(labels.dataobj).astype(np.uint8)
    save(tmp_path / f"{case.name}.nii", stored[:224, :224, :144], labels.affine)
    np.testing.assert_array_equal(Predictions(tmp_path).result(case).prediction, truth)
    for wrong, cause in [
        (stored.T, "axes are reversed"),
        (stored[8:-8, 8:-8, 5:-6], "cropped or padded to 224 x 224 x 144"),
        (np.pad(stored, [(0, 0), (0, 0), (3, 2)]), "cropped or padded to 240 x 240 x 160"),
        (stored[::-1], "flipped left to right"),
    ]:
        file = save(tmp_path / f"{case.name}.nii", wrong, labels.affine)
        with pytest.raises(PbnnError, match=cause):
            Predictions(tmp_path).result(case)
        refused = with_truth(bare, read_file(file), ReadOptions())
        assert refused.truth is None and cause in refused.warnings[0].message
    # The mirror image of a tumour is a sound area to study.
    np.testing.assert_array_equal(read_area(file, case)[0], truth[:, :, ::-1])
