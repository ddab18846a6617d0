"""A saved result holds no images: it finds them again, or opens with its maps alone."""

import json
import shutil

import numpy as np
import pydicom
import pytest
from cohort_fixtures import slab
from dicom_files import write_study
from model_fixtures import write_case
from review_files import Sampler, ball
from scan_files import Scans

from napari_pbnn import PbnnError, ReadOptions, open_result, predict, read_case
from napari_pbnn.progress import to_the_end
from napari_pbnn.runs.settings import Settings

QUICK = ("--samples", 2, "--device", "cpu")


def calibrated(case):
    sampling = Sampler()(case, Settings(samples=24, method="posterior"), None)
    to_the_end(sampling.run())
    return sampling.result


def test_a_result_has_no_images_and_every_figure_without_them(tmp_path, new_user):
    result = calibrated(ball(0))
    folder = result.save(tmp_path / "case")
    with np.load(folder / "state.npz") as state:
        for name in set(state) - {"fields"}:
            for image in result.case.sequences.values():
                assert np.isin(image, state[name]).mean() < 0.01, name
    assert open_result(folder).case.has_images

    new_user()
    alone = open_result(folder)
    assert (alone.case.has_images, alone.case.sequences, alone.case.missing) == (False, {}, ())
    assert alone.summary() == result.summary()
    assert alone.assessment().expected_dice is not None
    again = alone.save(tmp_path / "again")
    for file in folder.glob("*.nii.gz"):
        assert (again / file.name).read_bytes() == file.read_bytes()
    with pytest.raises(PbnnError, match="--scans"):
        predict(alone.case, samples=30, earlier=alone)


@pytest.mark.parametrize("pseudonyms", [(), ("--pseudonyms",)])
def test_the_scans_are_found_where_they_were_or_where_the_user_says(
    command, tmp_path, new_user, pseudonyms
):
    scans, home = write_case(slab(0), tmp_path / "far" / "away" / "Roe"), new_user()
    write_case(slab(1), scans.parent / "Doe")
    command("predict", scans, "--out", tmp_path / "out", *QUICK, *pseudonyms)
    (folder,) = (tmp_path / "out").iterdir()
    assert any(b"Roe" in f.read_bytes() for f in home.rglob("*.json")) != bool(pseudonyms)
    if not pseudonyms:
        shutil.rmtree(home / "cache")
    np.testing.assert_array_equal(open_result(folder).case.sequences["t2"], slab(0).sequences["t2"])

    new_user()
    assert not open_result(folder).case.has_images
    more = ("predict", folder, "--out", tmp_path / "more", "--overwrite")
    assert command(*more, "--samples", 2, "--threshold", 0.3).status == 0
    assert "--scans" in command(*more, "--samples", 3).err
    assert "None of the scans" in command(*more, "--scans", scans.parent / "Doe").err
    assert "Added 1 sample" in command(*more, "--samples", 3, "--scans", scans.parent).out
    assert open_result(folder).case.has_images


@pytest.mark.parametrize("scans", ["study/scans/a", "study/a"])
def test_the_scans_are_found_beside_the_result_but_not_by_name_alone(tmp_path, new_user, scans):
    case = read_case(write_case(ball(0), tmp_path / scans))
    folder = calibrated(case).save(tmp_path / "study" / "results" / "a")
    new_user()
    assert open_result(folder).case.has_images
    shutil.rmtree(tmp_path / scans)
    write_case(ball(1), tmp_path / scans)
    assert not open_result(folder).case.has_images


def test_a_dicom_result_holds_no_path_and_still_exports_for_its_patient(tmp_path, new_user):
    arrays = {
        name: np.pad(1000 * image.T[1:-1], ((1, 1), (0, 0), (0, 0))).astype(np.int16)
        for name, image in ball(0).sequences.items()
    }
    write_study(tmp_path / "Roe", Scans(arrays))
    result = calibrated(read_case(tmp_path / "Roe", ReadOptions(confirm_roles=True)))

    def patient(folder):
        return pydicom.dcmread(folder / "prediction.seg.dcm").PatientID

    first = result.save(tmp_path / "first")
    with np.load(first / "state.npz") as state:
        assert tmp_path.name not in json.dumps(json.loads(state["fields"].tobytes()))
    assert patient(open_result(first).save(tmp_path / "second")) == patient(first)
    hidden = result.save(tmp_path / "hidden", pseudonym=True)
    assert (
        patient(open_result(hidden).save(tmp_path / "again")) == patient(hidden) != patient(first)
    )


@pytest.mark.parametrize("name", ["predict", "evaluate", "explain", "figure", "view", "review"])
@pytest.mark.parametrize("flag", [("--labels", "4"), ("--truth", "none"), ("--allow-missing",)])
def test_reading_flags_are_refused_for_a_saved_result(command, tmp_path, monkeypatch, name, flag):
    monkeypatch.setattr("napari_pbnn.viewer.screen.has_screen", lambda: True)
    (folder := tmp_path / "results" / "a").mkdir(parents=True)
    (folder / "state.npz").touch()
    out = () if name in ("view", "review") else ("--out", tmp_path / "out.png")
    ran = command(name, folder.parent if name == "review" else folder, *out, *flag)
    assert (ran.status, f"{flag[0]} cannot apply" in ran.err) == (2, True)


def test_view_refuses_two_results_rather_than_drop_one(command, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "state.npz").touch()
    ran = command("view", tmp_path / "a", tmp_path / "b")
    assert (ran.status, "shows one case" in ran.err) == (2, True)
