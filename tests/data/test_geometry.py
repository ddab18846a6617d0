"""Round trips between stored and working grids, with a marker on the patient's left."""

from itertools import permutations, product

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from scan_files import LPS, SEQUENCES, centre_of, dice, miniature, rigid, save

from napari_pbnn.checks.input_warnings import edge_warnings
from napari_pbnn.io.reader import read_case
from napari_pbnn.io.writer import write_nifti

ORIENTATIONS = [
    np.column_stack([order, flips])
    for order in permutations(range(3))
    for flips in product((1, -1), repeat=3)
]
MARKER_MM = np.array([-12.0, 5.0, 3.0])  # RAS, so on the left


def turned(array, affine, orientation):
    image = nib.Nifti1Image(array, affine).as_reoriented(orientation)
    return np.asarray(image.dataobj), image.affine


def random_scan(rng, shear=0.0):
    """A ball with a bright marker, on a random grid: image, marker and affine."""
    spacing = rng.choice([0.6, 0.9, 1.0, 1.3, 2.0], 3)
    spacing[rng.integers(3)] = rng.choice([1.0, 3.0, 4.0])
    shape = (64 / spacing).astype(int)
    affine = np.diag([*spacing, 1.0])
    affine[0, 2] = shear * spacing[2]
    affine[:3, 3] = -affine[:3, :3] @ (shape - 1) / 2
    affine = rigid(rng.uniform(-20, 20, 3) * rng.integers(2), rng.uniform(-1, 1, 3)) @ affine
    points = nib.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
    marker = np.linalg.norm(points - MARKER_MM, axis=-1) < 9
    image = (np.linalg.norm(points, axis=-1) < 26) * (100 + points[..., 0] + 200 * marker)
    orientation = ORIENTATIONS[rng.integers(48)]
    image, turned_affine = turned(image.astype(np.float32), affine, orientation)
    return image, turned(marker.astype(np.uint8), affine, orientation)[0], turned_affine


def test_all_48_orientations_give_the_same_case_and_come_back(tmp_path):
    scans = miniature()
    for number in range(48):
        for offset, (role, array) in enumerate(scans.arrays.items()):
            orientation = ORIENTATIONS[(number + 11 * offset) % 48]
            save(tmp_path / f"{role}.nii", *turned(array, LPS, orientation))
        case = read_case(tmp_path)
        scans.assert_read_as(case)
        assert not case.geometry.resampled
        stored = nib.load(tmp_path / "flair.nii", mmap=False).get_fdata()
        np.testing.assert_array_equal(case.geometry.to_stored(case.sequences["flair"]), stored)


@pytest.mark.parametrize("seed", range(16))
def test_a_marker_keeps_its_side_place_and_volume(tmp_path, seed):
    rng = np.random.default_rng(seed)
    for role in SEQUENCES:  # a grid each; the last is FLAIR's
        image, marker, affine = random_scan(rng, shear=0.03 * (seed % 2))
        save(tmp_path / f"{role}.nii", image, affine)
    save(tmp_path / "seg.nii", marker, affine)
    case = read_case(tmp_path)

    for image in case.sequences.values():
        voxel = np.argwhere(image > 190).mean(axis=0)
        assert np.linalg.norm(case.geometry.to_patient(voxel) - MARKER_MM) < 1
        assert voxel[2] > case.geometry.shape[2] / 2 + 5  # the right of the screen
        assert case.side(voxel) == "left"
    marker_ml = marker.sum() * abs(np.linalg.det(affine)) / 1000
    assert case.truth.sum() * case.geometry.voxel_ml == pytest.approx(marker_ml, rel=0.03)
    assert case.brain.sum() == pytest.approx(4 / 3 * np.pi * 26**3, rel=0.03)

    write_nifti(tmp_path / "out" / "mask.nii.gz", case.truth, case.geometry)
    written = nib.load(tmp_path / "out" / "mask.nii.gz")
    mask = np.asarray(written.dataobj)
    assert mask.dtype == np.uint8
    np.testing.assert_array_equal(written.affine, nib.load(tmp_path / "flair.nii").affine)
    assert dice(mask > 0, marker > 0) > 0.95
    assert np.linalg.norm(centre_of(mask, written.affine) - centre_of(marker, affine)) < 0.5
    assert mask.sum() * case.geometry.stored_voxel_ml == pytest.approx(marker_ml, rel=0.03)


def test_resampling_agrees_with_simpleitk(tmp_path):
    scans = miniature()
    scans.write(tmp_path, "{}.nii")
    affine = rigid((5, -8, 12), (1, 2, -1)) @ LPS @ np.diag([1.1, 0.9, 1.2, 1])
    save(tmp_path / "t2.nii", scans.arrays["t2"], affine)
    moving, fixed = (
        sitk.ReadImage(tmp_path / f"{r}.nii", sitk.sitkFloat32) for r in ("t2", "flair")
    )
    expected = sitk.GetArrayFromImage(sitk.Resample(moving, fixed))
    inside = sitk.GetArrayFromImage(sitk.Resample(sitk.Cast(moving != 0, 8), fixed)) > 0.99999
    assert inside.sum() > 5000
    ours = read_case(tmp_path).sequences["t2"]
    np.testing.assert_allclose(ours[inside], expected[inside], rtol=1e-3)


def test_resampled_cases_do_not_depend_on_storage_order(tmp_path):
    cases = []
    for number in (0, 7, 29):
        for role, array in miniature().arrays.items():
            affine = LPS @ np.diag([0.5, 1, 2.5, 1])  # halfway points on two axes
            save(tmp_path / f"{role}.nii", *turned(array, affine, ORIENTATIONS[number]))
        cases.append(read_case(tmp_path))
    assert len({case.fingerprint for case in cases}) == 1
    assert len({case.truth.tobytes() for case in cases}) == 1


def test_tumour_at_the_edge_of_a_short_sequence_is_warned_of(tmp_path):
    scans = miniature()
    whole = read_case(scans.write(tmp_path, "{}.nii"))
    assert whole.covered.all()
    assert edge_warnings(whole, whole.truth) == ()
    cut = int(np.argwhere(whole.truth)[:, 0].mean())
    zeroed = scans.arrays["t2"].copy()
    zeroed[:, :, cut:] = 0
    for short in (scans.arrays["t2"][:, :, :cut], zeroed):
        save(tmp_path / "t2.nii", short)
        case = read_case(tmp_path)
        assert case.covered[: cut - 1].all()
        assert case.covered[cut:][case.brain[cut:]].mean() < 0.1
        assert [w.code for w in case.warnings] == ["partial-coverage"]
        assert [w.code for w in edge_warnings(case, case.truth)] == ["tumour-at-edge"]
        assert edge_warnings(case, np.zeros_like(case.truth)) == ()
