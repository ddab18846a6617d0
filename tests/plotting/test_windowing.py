"""The first window, the subtraction, and what a slice is called."""

from dataclasses import replace

import numpy as np
import pytest
from dicom_files import write_study
from scan_files import Scans
from scipy import ndimage

from napari_pbnn.data.case import Case
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.reader import read_case
from napari_pbnn.plotting.slice_names import describe_slice
from napari_pbnn.plotting.windowing import first_window, readable, subtraction

RADIUS = np.linalg.norm(np.indices((72, 72, 72)) - 36, axis=0)
BRAIN, LESION = RADIUS < 34, RADIUS < 6
TISSUE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=BRAIN.shape), 2)
TISSUE /= TISSUE.std()


@pytest.mark.parametrize(("level", "contrast"), [(400, 60), (28_000, 900), (-3, 0.01)])
def test_the_window_follows_the_tissue_and_not_zero_or_the_faded_rim(level, contrast):
    image = (level + contrast * TISSUE) * np.clip((34 - RADIUS) / 3, 0, 1)
    black, white = first_window(image, BRAIN)
    grey = (image[RADIUS < 28] - black) / (white - black)
    assert 0.3 < np.median(grey) < 0.55 and 0.1 < grey.std() < 0.25
    assert np.mean((grey < 0) | (grey > 1)) < 0.01


def test_a_scan_of_brats_africa_is_not_washed_out(real_data):
    import nibabel as nib

    (file,) = (real_data / "africa/train/BraTS-SSA-00011-000").glob("*t1c*")
    image = np.asarray(nib.load(file).dataobj, np.float32)
    black, white = first_window(image, image != 0)
    low, high = np.percentile(image[image != 0], (25, 75))
    assert (high - low) / (white - black) > 0.15 and black > 0.4 * low


def test_the_subtraction_leaves_what_enhances_however_t1_was_scaled():
    noise = np.random.default_rng(1).normal(0, 2, BRAIN.shape)
    images = {"t1": 30 + 4 * TISSUE, "t1ce": 900 + 50 * TISSUE + 400 * LESION + noise}
    images |= dict.fromkeys(("t2", "flair"), TISSUE)
    case = Case("c", {n: each * BRAIN for n, each in images.items()}, Geometry.plain(BRAIN.shape))
    image, (black, white) = subtraction(case)
    np.testing.assert_allclose(image[BRAIN], 400 * LESION[BRAIN], atol=12)
    assert image[~BRAIN].max() < black < 0 < white
    del images["t1"]
    assert subtraction(replace(case, sequences=images)) is None


def test_intensities_have_no_exponent():
    values = (28840.3, 841.2, 62.14, 0.000123456, -0.0, -1.5)
    assert list(map(readable, values)) == ["28840", "841", "62.1", "0.000123", "0", "-1.5"]


def test_a_dicom_slice_has_the_number_and_position_of_its_file(tmp_path, small_case):
    import pydicom

    arrays = {n: (100 * image.T).astype(np.int16) for n, image in small_case.sequences.items()}
    write_study(tmp_path, Scans(arrays))
    case = read_case(tmp_path, ReadOptions(confirm_roles=True))
    series = case.origins["t2"].series
    headers = [pydicom.dcmread(file) for file in tmp_path.rglob("*") if file.is_file()]
    for header in [each for each in headers if each.SeriesInstanceUID == series.series_uid][::7]:
        z = float(header.ImagePositionPatient[2])
        voxel = np.linalg.solve(case.geometry.working.affine, [0, 0, z, 1])[:3]
        name = describe_slice(case, 0, (voxel[0], 30, 30), "t2")
        assert name.startswith(f"axial image {header.InstanceNumber}")
        assert name.endswith(f"z {z:.1f} mm")
    assert describe_slice(case, 1, (3, 30, 30)).startswith("coronal reformat, ")
