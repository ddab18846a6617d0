"""What cannot be read stays in the cohort with its cause, and costs no other case."""

import os
import sys

import numpy as np
import pytest
from dicom_files import write_study
from scan_files import Scans, miniature, save

from napari_pbnn.errors import PbnnError
from napari_pbnn.io.reader import find_cases, read_case

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")


def dead_link(path):
    path.symlink_to(path.with_name("gone"))


def loop(path):
    path.symlink_to(path)


def very_deep(path):
    path.mkdir()
    handle = os.open(path, os.O_RDONLY)
    for _ in range(30):
        os.mkdir("d" * 200, dir_fd=handle)
        parent, handle = handle, os.open("d" * 200, os.O_RDONLY, dir_fd=handle)
        os.close(parent)
    os.close(handle)


def damaged_4d(path):
    path.mkdir()
    (path / "image.nii.gz").write_bytes(b"\x1f\x8b not the rest")


def dead_dicom(path):
    path.mkdir()
    for number in range(8):
        dead_link(path / f"{number}.dcm")


def damaged_dicom(path):
    scans = Scans({role: array[:, :, :6] for role, array in miniature().arrays.items()})
    for files in write_study(path, scans).values():
        for file in files:
            file.write_bytes(file.read_bytes()[:400])


def empty(path):
    path.mkdir()


def truth_alone(path):
    miniature().write(path, roles=["seg"])


@pytest.mark.parametrize("spoil", [empty, truth_alone])
def test_a_folder_that_is_numbered_as_the_cases_is_listed(tmp_path, spoil):
    for name in ("p1", "p3"):
        miniature().write(tmp_path / name / "mri")
    for name in ("p20", "figures", "run1"):
        spoil(tmp_path / name)
    problems = {source.name: source.problem for source in find_cases(tmp_path) if source.problem}
    assert list(problems) == ["p20"] and "holds no scans" in problems["p20"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (dead_link, "link to something that is not there"),
        (loop, "loop of links"),
        (very_deep, "nested too deeply"),
        (damaged_4d, "image.nii.gz is truncated or damaged"),
        (dead_dicom, "DICOM files are damaged, or are dead links"),
        (damaged_dicom, "DICOM files are damaged"),
    ],
)
def test_an_unreadable_case_is_listed_with_its_cause(tmp_path, spoil, cause):
    for name in ("p1", "p3"):
        miniature().write(tmp_path / name)
    spoil(tmp_path / "p2")
    spoil(tmp_path / "p3" / "old")
    for paths in (tmp_path, sorted(tmp_path.iterdir())):
        sources = find_cases(paths)
        assert [source.name for source in sources] == ["p1", "p2", "p3"]
        with pytest.raises(PbnnError, match=f"^p2 cannot be read.*{cause}") as refusal:
            read_case(sources[1])
        assert tmp_path.name not in str(refusal.value)
    miniature().assert_read_as(read_case(sources[2]))


def test_a_folder_without_permission_is_listed(tmp_path, monkeypatch):
    for name in ("p1", "p2"):
        miniature().write(tmp_path / name)
    scandir = os.scandir

    def refusing(folder):  # chmod would not stop a test that runs as root.
        if folder.name == "p2":
            raise PermissionError(13, "Permission denied")
        return scandir(folder)

    monkeypatch.setattr("napari_pbnn.io.folders.os.scandir", refusing)
    problems = [source.problem for source in find_cases(tmp_path)]
    assert problems == ["", "p2 cannot be read. Permission denied."]


def test_links_add_no_case_twice_and_none_from_above(tmp_path):
    for name in ("p1", "p2"):
        miniature().write(tmp_path / name)
    (tmp_path / "latest").symlink_to(tmp_path / "p2")
    (tmp_path / "p1" / "up").symlink_to(tmp_path)
    dead_link(tmp_path / "notes.txt")
    save(tmp_path / "template.nii", np.ones((4, 4, 4), np.uint8))
    assert [source.name for source in find_cases(tmp_path)] == ["p1", "p2"]
    assert [source.name for source in find_cases(tmp_path / "p1")] == ["p1"]
