import nibabel as nib
import numpy as np
import pytest
from raw_head import SETUP, error_mm, prepared
from scan_files import (
    LPS,
    acquire,
    centre_of,
    dice,
    full_size,
    half_size,
    miniature,
    rigid,
    save,
)
from scipy import ndimage

from napari_pbnn.data.resampling import resample
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.reader import read_case
from napari_pbnn.io.writer import export_regions
from napari_pbnn.preprocess import preparation, skull_stripping


def test_real_contrasts_are_registered_and_results_go_back(tmp_path):
    scans = full_size("real contrasts are co-registered, and results go back onto the raw scans")
    moves = {role: move for role, (_, _, move) in SETUP.items()}
    moves["t2"] = rigid(shift=(70, -50, 40)) @ moves["t2"]  # from another session
    tumours = {}
    for role, (axis, tilt, _) in SETUP.items():
        array, affine = acquire(scans.arrays[role], LPS, axis, tilt)
        save(tmp_path / "raw" / f"{role}.nii", array, moves[role] @ affine)
        tumours[role] = acquire(scans.arrays["seg"] > 0, LPS, axis, tilt)[0] > 0
    save(
        tmp_path / "raw" / "seg.nii",
        tumours["t1"].astype(np.uint8),
        nib.load(tmp_path / "raw" / "t1.nii").affine,
    )

    done = prepared(tmp_path / "raw")
    points = nib.affines.apply_affine(LPS, np.argwhere(scans.arrays["t1"])[::500])
    errors = {role: error_mm(done.case.origins[role], moves[role], points) for role in SETUP}
    assert max(errors.values()) < 1.5  # BraTS's own registration is within about 1 mm
    done.save(tmp_path / "prepared", b"")
    case = read_case(tmp_path / "prepared")
    assert (case.prepared, case.warnings) == (True, ())
    assert case.fingerprint == done.case.fingerprint
    assert case.truth.sum() == pytest.approx((scans.arrays["seg"] > 0).sum(), rel=0.05)

    names = export_regions(tmp_path / "out", case, {"whole": (case.truth, 0.5)})
    assert names == [f"prediction_on_{role}.nii.gz" for role in SETUP]
    for role, name in zip(SETUP, names, strict=True):
        written, raw = nib.load(tmp_path / "out" / name), nib.load(tmp_path / "raw" / f"{role}.nii")
        np.testing.assert_array_equal(written.affine, raw.affine)
        mask = np.asarray(written.dataobj) > 0
        assert dice(mask, tumours[role]) > 0.85
        assert (
            np.linalg.norm(centre_of(mask, raw.affine) - centre_of(tumours[role], raw.affine)) < 2
        )


@pytest.mark.parametrize(
    ("move", "grid"),
    [
        (rigid((0, 0, 8), (3.3, -4.4, 2.2)), "cropped"),
        (rigid(shift=(5, -4, 3)), "cropped"),  # Every scan is on the truth's lattice.
        (rigid((0, 0, 8), (3.3, -4.4, 2.2)), "finer"),
    ],
)
@pytest.mark.parametrize("drawn_on", ["t1ce", "flair"])
def test_a_truth_on_another_grid_moves_with_its_scan(tmp_path, monkeypatch, move, grid, drawn_on):
    scans = half_size()
    affines = dict.fromkeys(SETUP, LPS) | {"flair": move @ LPS}
    for role, affine in affines.items():
        save(tmp_path / f"{role}.nii", scans.arrays[role], affine)
    truth = nib.Nifti1Image(scans.arrays["seg"].astype(np.uint8), affines[drawn_on])
    truth = truth.slicer[ndimage.find_objects(np.uint8(scans.arrays["seg"] > 0))[0]]
    labels, affine = np.asarray(truth.dataobj), truth.affine
    if grid == "finer":
        labels, affine = labels.repeat(2, 0), affine @ rigid(shift=(-0.25, 0, 0))
        affine[:, 0] /= 2
    save(tmp_path / "seg.nii", labels, affine)
    # Registration has its own tests, so here it is given the answer.
    answers = iter([np.eye(4), np.eye(4), np.linalg.inv(move)])
    monkeypatch.setattr(preparation, "register_roughly", lambda *_: next(answers))
    monkeypatch.setattr(preparation, "refine", lambda _, __, start, ___: start)
    case = prepared(tmp_path).case
    found = resample(case.truth, case.geometry.working, case.origins["t1"].placed)
    assert dice(found, scans.arrays["seg"] > 0) > 0.99


def test_regions_survive_preparation_and_go_back_onto_the_raw_scans(tmp_path, monkeypatch):
    monkeypatch.setattr(preparation, "register_roughly", lambda *_: np.eye(4))
    monkeypatch.setattr(preparation, "refine", lambda *_: np.eye(4))
    prepared(miniature().write(tmp_path / "raw")).save(tmp_path / "prepared", b"")
    case = read_case(tmp_path / "prepared")
    regions = {region: (case.truth_of(region), 0.5) for region in case.truth_regions}
    assert "labels_on_t2.nii.gz" in export_regions(tmp_path / "out", case, regions)
    labels, given = nib.load(tmp_path / "out" / "labels_on_t2.nii.gz"), miniature().arrays["seg"]
    np.testing.assert_array_equal(labels.dataobj, np.where(given == 4, 3, given))


def test_ripple_round_a_stripped_brain_is_neither_skull_nor_brain(tmp_path, monkeypatch):
    monkeypatch.setattr(preparation, "register_roughly", lambda *_: np.eye(4))
    monkeypatch.setattr(preparation, "refine", lambda *_: np.eye(4))
    monkeypatch.setattr(skull_stripping, "find_spec", lambda _: None)
    arrays = half_size().arrays
    for role in SETUP:
        save(tmp_path / f"{role}.nii", ndimage.shift(arrays[role].astype(np.float32), 1 / 3))
    brain = prepared(tmp_path).case.brain
    assert brain.sum() == pytest.approx(np.count_nonzero(arrays["t1"]), rel=0.025)


def test_preparing_keeps_the_warnings_that_only_the_raw_files_raise(tmp_path, monkeypatch):
    monkeypatch.setattr(preparation, "register_roughly", lambda *_: np.eye(4))
    monkeypatch.setattr(preparation, "refine", lambda *_: np.eye(4))
    raw = miniature().write(tmp_path / "raw", "BraTS-GLI-00001-101-{}.nii", np.eye(4))
    done = prepared(raw)
    done.save(tmp_path / "prepared", b"")
    for case in (done.case, read_case(tmp_path / "prepared")):
        codes = sorted(each.code for each in case.warnings)
        assert codes == ["no-orientation", "post-treatment", "truth-labels"]

    record = tmp_path / "prepared" / "prepared.json"
    record.write_text('{"format_version": 2}')
    with pytest.raises(PbnnError, match="Update napari-pbnn"):
        read_case(record.parent)
