"""Faults put into a real case. benchmarks/input_checks.py counts them over all the cases."""

from dataclasses import replace

import numpy as np
import pytest
from model_fixtures import write_case
from scan_files import SEQUENCES, full_size, head
from scipy import ndimage

from napari_pbnn.checks.coarse_case import CoarseCase
from napari_pbnn.checks.input_warnings import edge_warnings, input_warnings, shows_skull, withholds
from napari_pbnn.data.case import Case, CaseWarning
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.io.reader import case_from_arrays, read_case

pytestmark = pytest.mark.usefixtures("life_size")


@pytest.fixture(scope="module")
def case():
    scans = full_size("swapped, moved, copied, blank and flattened sequences draw their warnings")
    box = nonzero_box(scans.arrays["t1"].T, margin=12)
    images = {role: np.array(scans.arrays[role].T[box], "f4", order="C") for role in SEQUENCES}
    return Case("real", images, Geometry.plain(images["t1"].shape))


def only_warning(case, **changed):
    (warning,) = input_warnings(replace(case, sequences={**case.sequences, **changed}))
    return warning.code, warning.message


def test_a_clean_case_has_no_warning(real_case):
    assert real_case.warnings == ()


@pytest.mark.parametrize(("one", "other"), [("t1", "t1ce"), ("t2", "flair"), ("t1", "flair")])
def test_swapped(case, one, other):
    code, message = only_warning(case, **{one: case.sequences[other], other: case.sequences[one]})
    assert code == "swapped"
    assert f"{one} looks like {other}," in message.lower()


@pytest.mark.parametrize(
    ("role", "move"),
    [
        ("t2", lambda image: np.roll(image, 10, 1)),
        ("t2", lambda image: np.roll(image, 5, 1)),
        ("t1ce", lambda image: np.roll(image, 3, 1)),
        ("flair", lambda image: np.roll(image, 6, 0)),
        ("flair", lambda image: image[:, :, ::-1]),
        ("t1ce", lambda image: ndimage.rotate(image, 12, (1, 2), reshape=False, order=0)),
    ],
)
def test_misaligned(case, role, move):
    code, message = only_warning(case, **{role: move(case.sequences[role])})
    assert code == "misaligned"
    assert message.lower().startswith(f"{role} does not")


@pytest.mark.parametrize(
    "folder",
    [
        "africa/train/BraTS-SSA-00056-000",  # Two sequences are most of a thick slice higher.
        "train/Brats18_CBICA_AQQ_1",  # The patient moved between the slices of T2.
    ],
)
def test_sound_cases_of_poor_quality_have_no_warning(real_data, folder):
    assert read_case(real_data / folder).warnings == ()


def test_one_image_twice(case):
    code, message = only_warning(case, t1ce=case.sequences["t1"] * 2)
    assert (code, message[:11]) == ("duplicate", "T1 and T1ce")


@pytest.mark.parametrize("level", [0, 7])
def test_constant(case, level):
    code, message = only_warning(case, t2=case.brain * np.float32(level))
    assert (code, message[:2]) == ("constant", "T2")


def test_a_real_skull_whole_and_in_a_narrow_slab():
    image, brain, affine = head()
    whole = case_from_arrays("head", dict.fromkeys(SEQUENCES[:3], image), affine)
    assert "skull" in [warning.code for warning in whole.warnings]
    top = {name: each[135:] for name, each in whole.sequences.items()}
    assert shows_skull(CoarseCase.of(Case("top", top, Geometry.plain(top["t1"].shape))))
    stripped = case_from_arrays("brain", dict.fromkeys(SEQUENCES[:3], image * brain), affine)
    assert "skull" not in [warning.code for warning in stripped.warnings]


def test_thick_slices_that_lost_their_spacing_are_not_taken_for_a_whole_brain(case):
    images = {role: image[::5] for role, image in case.sequences.items()}
    flattened = Case("flat", images, Geometry.plain(images["t1"].shape))
    assert "small-brain" in [warning.code for warning in input_warnings(flattened)]
    assert input_warnings(case) == []


def test_a_placeholder_affine_puts_left_and_right_in_question(small_case):
    for affine, warned in ((np.eye(4), True), (np.diag([-1.0, -1, 1, 1]), False)):
        read = case_from_arrays("case", small_case.sequences, affine)
        assert ("no-orientation" in [warning.code for warning in read.warnings]) == warned


@pytest.mark.parametrize(
    ("name", "treated"), [("BraTS-GLI-00005-100", True), ("BraTS-GLI-00005-000", False)]
)
def test_a_scan_named_as_after_treatment_says_so(small_case, tmp_path, name, treated):
    read = read_case(write_case(small_case, tmp_path / name))
    assert ("post-treatment" in [warning.code for warning in read.warnings]) == treated


@pytest.mark.parametrize(
    ("height", "focus", "code"),
    [
        (30, np.s_[:2, 50:55, 50:52], None),
        (30, np.s_[:10, 48:58, 47:58], "near-edge"),
        (30, np.s_[:15, 25:27, 25:27], "near-edge"),
        (19, np.s_[:0], "near-edge"),
        (12, np.s_[:0], "tumour-at-edge"),
    ],
    ids=["a speck", "a small lesion", "a thin stalk", "grazed", "10% cut off"],
)
def test_only_a_wide_cut_through_the_tumour_withholds(height, focus, code):
    image = np.ones((60, 60, 60), np.float32)
    case = Case("block", dict.fromkeys(SEQUENCES, image), Geometry.plain(image.shape))
    slices, rows, columns = np.indices(image.shape)
    prediction = (slices - height) ** 2 + (rows - 25) ** 2 + (columns - 25) ** 2 < 20**2
    prediction[focus] = True
    found = [(each.code, withholds(each)) for each in edge_warnings(case, prediction)]
    assert found == ([(code, code == "tumour-at-edge")] if code else [])


def test_what_does_not_harm_the_outline_withholds_nothing():
    for code in ("damaged-files", "header-conflict", "truth-empty"):
        assert not withholds(CaseWarning(code, ""))
    assert withholds(CaseWarning("misaligned", ""))
