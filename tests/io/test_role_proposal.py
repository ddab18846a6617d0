"""Nameless scans of a real case. benchmarks/role_proposals.py counts over all the cases."""

import shlex

import numpy as np
import pytest
from dicom_files import export, slices
from scan_files import LPS, SEQUENCES, Scans, full_size, save

from napari_pbnn.io.discovery import find_one
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.roles import assign
from napari_pbnn.io.source import UnsettledRoles

THICK = LPS @ np.diag([2, 2, 4, 1])


@pytest.fixture(scope="module")
def scans():
    whole = full_size("the images' contrast proposes their roles")
    return Scans({role: whole.arrays[role][::2, ::2, ::4] for role in SEQUENCES})


def roles(folder, **options):
    return {r: s.label for r, s in assign(find_one(folder, ReadOptions(**options))).roles.items()}


@pytest.mark.parametrize(
    "names",
    ["d|it's b|a|c", "t1_mprage_3|t1_mprage_11|T2|FLAIR", "T1|T1c|T2|series 7", "s3|s1|s4|s2"],
)
def test_the_proposed_line_gives_the_right_roles(tmp_path, scans, names):
    files = [f"{name}.nii" for name in names.split("|")]
    scans.write(tmp_path, files, THICK)
    noise = np.random.default_rng(0).uniform(1, 99, scans.arrays["t1"].shape)
    save(tmp_path / "other.nii", (noise * (scans.arrays["t1"] > 0)).astype(np.int16), THICK)
    with pytest.raises(UnsettledRoles, match="contrast suggests") as asked:
        roles(tmp_path)
    expected = dict(zip(SEQUENCES, files, strict=True))
    assert {role: scan.label for role, scan in asked.value.proposed.items()} == expected
    words = shlex.split(str(asked.value).splitlines()[-1])
    flags = {flag[2:]: value for flag, value in zip(words[::2], words[1::2], strict=True)}
    assert roles(tmp_path, **flags) == expected


def test_an_order_is_proposed_for_a_4d_file(tmp_path, scans):
    stack = np.stack([scans.arrays[role] for role in ("flair", "t1", "t1ce", "t2")], -1)
    with pytest.raises(UnsettledRoles, match=r"--order flair,t1,t1ce,t2$"):
        roles(save(tmp_path / "image.nii", stack, THICK))


def test_series_without_descriptions_or_timing(tmp_path, scans):
    for number, role in zip((4, 1, 3, 2), SEQUENCES, strict=True):
        export(tmp_path, slices(scans.arrays[role], THICK, number))
    with pytest.raises(UnsettledRoles, match="headers and contrast suggest") as asked:
        roles(tmp_path)
    assert [asked.value.proposed[role].label[7] for role in SEQUENCES] == list("4132")
    confirmed = roles(tmp_path, confirm_roles=True)
    assert [confirmed[role][7] for role in SEQUENCES] == list("4132")
