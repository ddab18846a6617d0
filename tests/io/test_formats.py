"""Formats, headers and values: an ordinary file gives the clean case, a bad one a message."""

import gzip
import tracemalloc
from dataclasses import replace
from fnmatch import fnmatch
from importlib.resources import files

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import yaml
from scan_files import LPS, SEQUENCES, dice, miniature, rigid, save

from napari_pbnn.checks.input_warnings import withholds
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.file_names import SUFFIXES
from napari_pbnn.io.reader import ReadOptions, case_from_arrays, read_case
from napari_pbnn.io.writer import write_nifti

MIRRORED = np.diag([-1.0, 1, 1, 1]) @ LPS


@pytest.fixture
def scans():
    return miniature()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_napari_offers_the_plugin_for_every_format(suffix):
    manifest = yaml.safe_load((files("napari_pbnn") / "napari.yaml").read_text(encoding="utf-8"))
    (reader,) = manifest["contributions"]["readers"]
    assert any(fnmatch(f"flair{suffix}", pattern) for pattern in reader["filename_patterns"]), (
        f'Add "*{suffix}" to filename_patterns in napari.yaml, which cannot import the suffixes.'
    )


def with_forms(array, sform=None, qform=None, unit="mm"):
    image = nib.Nifti1Image(array, None)
    image.header.set_sform(sform, 0 if sform is None else 1)
    image.header.set_qform(qform, 0 if qform is None else 1)
    image.header.set_xyzt_units(unit)
    return image


def scaled(array):
    image = nib.Nifti1Image(array.astype(np.int32) * 4 + 40, LPS)
    image.header.set_slope_inter(0.25, -10)
    return image


FORMS = {
    "NIfTI-2": lambda a: nib.Nifti2Image(a, LPS),
    "big-endian": lambda a: nib.Nifti1Image(a, LPS, nib.Nifti1Header(endianness=">")),
    "float64": lambda a: nib.Nifti1Image(a.astype(np.float64), LPS),
    "uint64": lambda a: nib.Nifti1Image(a.astype(np.uint64), LPS, dtype=np.uint64),
    "scl_slope": scaled,
    "trailing axis": lambda a: nib.Nifti1Image(a[..., None], LPS),
    "NaN background": lambda a: nib.Nifti1Image(np.where(a, a, np.nan), LPS),
    "qform only": lambda a: with_forms(a, qform=LPS),
    "sform only": lambda a: with_forms(a, sform=LPS),
    "flat sform": lambda a: with_forms(a, sform=np.zeros((4, 4)), qform=LPS),
    "metres": lambda a: with_forms(a, qform=np.diag([1e-3] * 3 + [1]) @ LPS, unit="meter"),
    "trace of shear": lambda a: with_forms(a, sform=LPS + np.eye(4, k=1) * 1e-3),
}


@pytest.mark.parametrize("form", FORMS)
def test_nifti_forms(tmp_path, scans, form):
    for role, array in scans.arrays.items():
        nib.save(FORMS[form](array), tmp_path / f"{role}.nii.gz")
    case = read_case(tmp_path)
    scans.assert_read_as(case)
    np.testing.assert_allclose(case.geometry.stored.affine, LPS, atol=2e-3)


@pytest.mark.parametrize("suffix", ["mha", "mhd", "nrrd"])
def test_itk_formats_lie_where_nifti_does(tmp_path, scans, suffix):
    affine = rigid((10, -5, 20)) @ LPS
    scans.write(tmp_path, "{}.nii", affine)
    (folder := tmp_path / "itk é").mkdir()
    images = {role: sitk.ReadImage(tmp_path / f"{role}.nii") for role in scans.arrays}
    for role, image in images.items():
        sitk.WriteImage(image, folder / f"{role}.{suffix}", useCompression=role == "t2")
    case = read_case(folder)
    scans.assert_read_as(case)
    write_nifti(tmp_path / "out.nii", case.truth, case.geometry)
    np.testing.assert_allclose(nib.load(tmp_path / "out.nii").affine, affine, atol=1e-4)
    for number, join in enumerate((sitk.Compose, sitk.JoinSeries)):
        (file := tmp_path / str(number) / f"all.{suffix}").parent.mkdir()
        sitk.WriteImage(join([images[role] for role in SEQUENCES]), file)
        scans.assert_read_as(read_case(file, ReadOptions(order=SEQUENCES)), truth=False)


@pytest.mark.parametrize("kind", [nib.Nifti1Pair, nib.Spm2AnalyzeImage, nib.AnalyzeImage])
def test_header_and_image_pairs(tmp_path, scans, kind):
    for role, array in scans.arrays.items():
        # Plain Analyze has no position, and by convention runs towards the front.
        kind(array[:, ::-1], LPS @ np.diag([1, -1, 1, 1])).to_filename(tmp_path / f"{role}.img")
    for case in (read_case(tmp_path), read_case(tmp_path / "t2.img")):
        codes = [warning.code for warning in case.warnings]
        assert codes == ["no-orientation"] * (kind is nib.AnalyzeImage)
        scans.assert_read_as(replace(case, warnings=()))
    (tmp_path / "t2.img").unlink()
    with pytest.raises(PbnnError, match=r"t2\.hdr is only a header"):
        read_case(tmp_path)


def test_channels_first_are_read_or_named(tmp_path, scans):
    stack, options = np.stack([scans.arrays[r] for r in SEQUENCES]), ReadOptions(order=SEQUENCES)
    case = read_case(save(tmp_path / "a" / "image.nii", stack), options)
    assert ["channels first" in warning.message for warning in case.warnings] == [True]
    scans.assert_read_as(replace(case, warnings=()), truth=False)
    sitk.WriteImage(sitk.GetImageFromArray(stack.T, isVector=False), tmp_path / "image.mha")
    with pytest.raises(PbnnError, match="its channels come first"):
        read_case(tmp_path / "image.mha", options)


@pytest.mark.parametrize(("top", "kind"), [(40_000, "i2"), (65_000, "i2"), (150_000, "u2")])
def test_wrapped_intensities_are_named_and_if_possible_mended(scans, top, kind):
    images = {role: scans.arrays[role] for role in SEQUENCES}
    bright = np.minimum(images["t2"] / np.percentile(images["t2"], 99.9), 1)
    true = (bright * top).astype(np.int32)
    assert case_from_arrays("sound", images | {"t2": true}, LPS).warnings == ()
    case = case_from_arrays("wrapped", images | {"t2": true.astype(kind)}, LPS)
    (warning,) = case.warnings
    assert warning.message.startswith("The intensities of T2 wrapped round")
    assert withholds(warning) == (top > 2**16) != np.array_equal(case.sequences["t2"], true.T)


def test_negative_values_that_wrapped_in_uint16_are_mended(scans):
    images = {role: scans.arrays[role] for role in SEQUENCES}
    true = np.where(images["t1"], images["t1"] - 400, 0)
    case = case_from_arrays("wrapped", images | {"t1": true.astype("u2")}, LPS)
    assert [warning.code for warning in case.warnings] == ["unwrapped"]
    np.testing.assert_array_equal(case.sequences["t1"], true.T)


@pytest.mark.parametrize(("padding", "noise"), [(-2048, 0), (-2048, 8), (0, 8), (None, 25)])
def test_air_that_is_not_zero_within_padded_corners(scans, padding, noise):
    rng, clean = np.random.default_rng(0), {r: np.pad(scans.arrays[r], 4) for r in SEQUENCES}
    images = {r: a + 1000 + (a == 0) * rng.normal(0, noise, a.shape) for r, a in clean.items()}
    for image in images.values() if padding is not None else ():
        image[:2] = image[-2:] = image[:, :2] = image[:, -2:] = padding
    brain = case_from_arrays("clean", clean, LPS).brain
    assert dice(case_from_arrays("Philips", images, LPS).brain, brain) > 0.97


def test_a_file_unpacked_under_its_packed_name(tmp_path, scans):
    scans.write(tmp_path, "{}.nii")
    (tmp_path / "t1.nii").rename(tmp_path / "t1.nii.gz")
    scans.assert_read_as(read_case(tmp_path))


@pytest.mark.parametrize("offset", [100, -1024])
def test_a_constant_background_is_taken_off(tmp_path, scans, offset):
    scans.write(tmp_path, "{}.nii")
    for role in SEQUENCES:
        save(tmp_path / f"{role}.nii", scans.arrays[role].astype(np.int32) + offset)
    scans.assert_read_as(read_case(tmp_path))


def test_a_noisy_background_is_cut_away_and_negative_values_stay(scans):
    rng = np.random.default_rng(0)
    images = {role: scans.arrays[role].astype(np.float32) for role in SEQUENCES}
    clean = case_from_arrays("clean", images, LPS)
    noisy = {r: np.where(a, a, rng.rayleigh(8, a.shape)) for r, a in images.items()}
    case = case_from_arrays("noisy", noisy, LPS)
    assert (case.brain != clean.brain).sum() < 0.02 * clean.brain.sum()
    both = case.brain & clean.brain & (case.sequences["t2"] != 0) & (clean.sequences["t2"] != 0)
    np.testing.assert_array_equal(case.sequences["t2"][both], clean.sequences["t2"][both])

    centred = {r: np.where(a, a - 700.5, 0) for r, a in images.items()}
    case = case_from_arrays("centred", centred, LPS)
    np.testing.assert_array_equal(case.sequences["t1"], centred["t1"].T)
    np.testing.assert_array_equal(case.brain, clean.brain)


def test_tissue_round_a_bright_tumour_is_not_taken_for_background():
    image = np.random.default_rng(0).normal(100, 5, (20, 20, 20)).astype(np.float32)
    image[5:15, 5:15, 5:15] += 150
    case = case_from_arrays("crop", dict.fromkeys(SEQUENCES, image), LPS)
    np.testing.assert_array_equal(case.sequences["flair"], image.T)


def test_arrays_are_checked_and_left_alone(scans):
    images = {role: scans.arrays[role].astype(np.float32) + 5 for role in SEQUENCES}
    scans.assert_read_as(case_from_arrays("layers", images, LPS, scans.arrays["seg"]))
    assert images["t1"].min() == 5
    with pytest.raises(PbnnError, match=r"T2 has the shape \(5, 49, 37\), but T1 has \(38,"):
        case_from_arrays("layers", images | {"t2": images["t2"][:5]}, LPS)


@pytest.mark.parametrize(
    ("sform", "qform", "code"), [(LPS, MIRRORED, "header-conflict"), (None, None, "no-orientation")]
)
def test_doubtful_headers_warn_and_results_lie_on_the_input(tmp_path, scans, sform, qform, code):
    for role, array in scans.arrays.items():
        nib.save(with_forms(array, sform, qform), tmp_path / f"{role}.nii")
    case = read_case(tmp_path)
    assert [warning.code for warning in case.warnings] == [code]
    np.testing.assert_array_equal(case.truth, scans.arrays["seg"].T > 0)
    write_nifti(tmp_path / "out.nii", case.truth, case.geometry)
    files = tmp_path / "out.nii", tmp_path / "flair.nii"
    np.testing.assert_array_equal(*(nib.load(file).affine for file in files))
    ours, theirs = map(sitk.ReadImage, files)
    assert (ours.GetOrigin(), ours.GetDirection()) == (theirs.GetOrigin(), theirs.GetDirection())


@pytest.mark.parametrize("role", ["t2", "flair", "seg"])
def test_one_file_without_a_position_takes_the_others(tmp_path, scans, role):
    scans.write(tmp_path, "{}.nii")
    nib.save(with_forms(scans.arrays[role]), tmp_path / f"{role}.nii")
    scans.assert_read_as(read_case(tmp_path))


def claiming(content, **fields):
    header = nib.Nifti1Header(content[:348])
    for name, value in fields.items():
        header[name] = value
    return header.binaryblock + content[348:]


def flipped_bit(content):
    packed = bytearray(gzip.compress(content, 0))
    packed[len(packed) // 2] ^= 1
    return packed


DAMAGE = {
    "empty": (lambda _: b"", "is empty"),
    "text": (lambda _: b"version https://git-lfs.github.com/spec/v1\n" * 20, "not a NIfTI file"),
    "cut": (lambda c: c[:5000], "truncated"),
    "cut gzip": (lambda c: gzip.compress(c)[:5000], "truncated"),
    "checksum": (flipped_bit, "damaged"),
    "huge": (lambda c: claiming(c, dim=[3, 30000, 30000, 30000, 1, 1, 1, 1]), "limit of 300,"),
    "large": (lambda c: claiming(c, dim=[3, 399, 399, 399, 1, 1, 1, 1]), "truncated"),
    "wide": (lambda c: claiming(c, srow_x=[900, 0, 0, 0], qform_code=0), "voxel size"),
    "flat": (lambda c: claiming(c, dim=[2, 38, 49, 1, 1, 1, 1, 1]), "no 3-D scan"),
    "complex": (lambda c: claiming(c, datatype=32), "magnitude"),
    "no such type": (lambda c: claiming(c, datatype=77), "damaged"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_file_is_named_before_memory_is_spent(tmp_path, scans, damage):
    spoil, message = DAMAGE[damage]
    file = scans.write(tmp_path, "{}.nii") / "t2.nii"
    file.write_bytes(spoil(file.read_bytes()))
    tracemalloc.start()
    try:
        with pytest.raises(PbnnError, match=rf"t2\.nii.*{message}"):
            read_case(tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("suffix", ["mha", "nrrd"])
@pytest.mark.parametrize("compressed", [False, True])
def test_a_truncated_itk_file_is_refused(tmp_path, scans, suffix, compressed):
    scans.write(tmp_path, "{}.nii", roles=("t1", "t1ce", "flair"))
    file = tmp_path / f"t2.{suffix}"
    sitk.WriteImage(sitk.ReadImage(tmp_path / "t1.nii"), file, useCompression=compressed)
    file.write_bytes(file.read_bytes()[:9000])
    with pytest.raises(PbnnError, match=rf"t2\.{suffix} is truncated"):
        read_case(tmp_path)


def test_a_sequence_elsewhere_in_space_is_refused(tmp_path, scans):
    scans.write(tmp_path, "{}.nii")
    save(tmp_path / "t1.nii", scans.arrays["t1"], rigid(shift=(300, 0, 0)) @ LPS)
    with pytest.raises(PbnnError, match=r"T1 wholly outside.*prepare"):
        read_case(tmp_path)


def test_a_brain_mask_clears_what_is_outside(tmp_path, scans):
    mask = scans.arrays["t1"] > 0
    mask[:12] = False
    save(scans.write(tmp_path, "{}.nii") / "mask.nii", mask.astype(np.uint8) * 255)
    case = read_case(tmp_path, ReadOptions(brain_mask="mask.nii"))
    np.testing.assert_array_equal(case.sequences["t2"], (scans.arrays["t2"] * mask).T)
