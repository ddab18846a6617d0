"""The case's invariants, and its way into a saved result and into files."""

import errno
import json
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from scan_files import LPS, miniature, rigid, save
from scipy import ndimage

from napari_pbnn.data.case import Case
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.case_record import case_from_record, case_to_record
from napari_pbnn.io.reader import read_case
from napari_pbnn.io.writer import export_regions, pseudonym, pseudonymised, write_nifti


@pytest.fixture
def case(tmp_path):
    affine = rigid((4, 9, -3)) @ LPS @ np.diag([0.9, 0.9, 2, 1])
    return read_case(miniature().write(tmp_path / "Zoe Smith", "Smith_{}.nii", affine))


def test_the_brain_is_what_two_sequences_cover_with_holes_filled():
    rng = np.random.default_rng(0)
    images = {name: rng.random((6, 20, 22)) < 0.6 for name in ("t1", "t2", "flair")}
    expected = [ndimage.binary_fill_holes(plane) for plane in sum(images.values()) >= 2]
    np.testing.assert_array_equal(Case("x", images, Geometry.plain((6, 20, 22))).brain, expected)


def test_a_changed_case_keeps_its_brain_and_is_still_checked(case):
    away = replace(origin := case.origins["t2"], placed=origin.placed.moved(rigid(shift=(9, 0, 0))))
    covered = case.covered.sum()
    other = case.changed(truth=case.truth & False, origins={"t2": away})
    assert other.brain is case.brain
    assert other.covered.sum() < 0.9 * covered
    assert "truth-empty" in [each.code for each in other.warnings]
    with pytest.raises(PbnnError, match="The truth has the shape"):
        case.changed(truth=case.truth[1:])
    with pytest.raises(TypeError, match="sequences"):
        case.changed(sequences={})


def test_a_case_cannot_be_invalid(case):
    images = case.sequences
    for change, message in [
        ({"name": " "}, "needs a name"),
        ({"sequences": {**images, "pd": images["t1"]}}, "'pd' is no sequence"),
        ({"sequences": {"t1": images["t1"], "t2": images["t2"]}}, "T1ce and FLAIR are missing"),
        ({"sequences": {**images, "t2": images["t2"][1:]}}, "T2 has the shape"),
        ({"sequences": {**images, "t2": images["t2"] * np.nan}}, "T2 holds NaN"),
        ({"sequences": {name: 0 * image for name, image in images.items()}}, "no brain"),
        ({"truth": case.truth_labels}, "boolean"),
    ]:
        with pytest.raises(PbnnError, match=message):
            replace(case, **change)


def test_the_fingerprint_follows_the_voxels_alone(case):
    assert replace(case, name="other", truth=None).fingerprint == case.fingerprint
    moved = {name: np.roll(image, 1, 2) for name, image in case.sequences.items()}
    swapped = {**case.sequences, "t1": case.sequences["t2"], "t2": case.sequences["t1"]}
    others = [replace(case, sequences=images).fingerprint for images in (moved, swapped)]
    assert len({case.fingerprint, *others}) == 3


@pytest.mark.parametrize("truth", ["fits", "empty", "conflicts"])
def test_a_record_is_lossless(tmp_path, case, truth):
    if truth != "fits":
        labels = miniature().arrays["seg"] * (truth != "empty")
        save(tmp_path / "Zoe Smith" / "Smith_seg.nii", labels)
        case = read_case(tmp_path / "Zoe Smith")
    record, arrays = case_to_record(replace(case, display_id="ID 4711"))
    assert "ID 4711" not in json.dumps(record)
    assert arrays["t1"].size < case.sequences["t1"].size
    back = case_from_record(json.loads(json.dumps(record)), arrays)
    for name in ("name", "geometry", "origins", "warnings", "fingerprint", "truth_scheme"):
        assert getattr(back, name) == getattr(case, name)
    for name in ("truth", "truth_labels", "truth_by_header", "sequences"):
        np.testing.assert_equal(getattr(back, name), getattr(case, name))
    with pytest.raises(PbnnError, match="newer"):
        case_from_record(record | {"version": 99}, arrays)
    with pytest.raises(PbnnError, match="damaged"):
        case_from_record(record, {})


def test_a_pseudonym_leaves_no_name(case):
    hidden = pseudonymised(case)
    assert hidden.name == pseudonym(case) == pseudonym(hidden)
    assert "Smith" in json.dumps(case_to_record(case)[0])
    assert "Smith" not in json.dumps(case_to_record(hidden)[0])


def test_types_are_kept_exactly(tmp_path, case):
    signed = case.truth.astype(np.int8) - np.roll(case.truth, 3, 2)
    for array, dtype in ((case.truth, "uint8"), (signed, "int8"), (signed / 3, "float32")):
        write_nifti(tmp_path / "out.nii.gz", array, case.geometry)
        stored = np.asarray(nib.load(tmp_path / "out.nii.gz").dataobj)
        assert stored.dtype == dtype
        assert dtype == "float32" or set(np.unique(stored)) == set(np.unique(array))
    assert export_regions(tmp_path, case, {"whole": (case.truth, 0.5)}) == []


def test_a_full_disk_leaves_the_earlier_file(tmp_path, case, monkeypatch):
    def fill_up(path, content):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    (file := tmp_path / "out" / "mask.nii.gz").parent.mkdir()
    file.write_text("earlier")
    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(PbnnError, match="No space left"):
        write_nifti(file, case.truth, case.geometry)
    assert [each.read_text() for each in file.parent.iterdir()] == ["earlier"]


def test_a_case_is_stored_without_its_images_and_gets_them_back(case):
    record, arrays = case_to_record(case.without_images())
    assert {array.dtype.kind for array in arrays.values()} == {"b", "u"}
    bare = replace(case_from_record(json.loads(json.dumps(record)), arrays), name="other")
    assert (bare.has_images, bare.sequences, bare.missing) == (False, {}, ())
    for name in ("fingerprint", "brain", "covered", "truth"):
        np.testing.assert_array_equal(getattr(bare, name), getattr(case, name))
    np.testing.assert_equal(bare.with_images_of(case).sequences, case.sequences)
    brighter = replace(case, sequences={name: 2 * image for name, image in case.sequences.items()})
    with pytest.raises(PbnnError, match="are not those of other"):
        bare.with_images_of(brighter)
