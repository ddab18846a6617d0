"""With no option given, no patient's name or face leaks, and no reader's work is lost."""

import io
import json
import os
import time
from dataclasses import replace

import numpy as np
import pytest
from dicom_files import write_study
from matplotlib.image import imread
from model_fixtures import three_region_result, write_case
from scan_files import SEQUENCES, Scans

import napari_pbnn
from napari_pbnn.data.case import Case, CaseWarning
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.regions import REGIONS
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.dicom.studies import study_of
from napari_pbnn.io.reader import case_from_arrays, read_case
from napari_pbnn.measures.diameters import Diameters
from napari_pbnn.pacs.folders import studies_folder
from napari_pbnn.plotting.preview import draw_preview
from napari_pbnn.preprocess.preparation import Preparation
from napari_pbnn.runs.cache import Cache
from napari_pbnn.runs.folder import read_state

pytestmark = pytest.mark.usefixtures("new_user")


@pytest.fixture(scope="module")
def dicom_case(small_case, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "Müller_Zoë" / "scans"
    write_study(folder, Scans({name: image.T for name, image in small_case.sequences.items()}))
    return read_case(folder).with_truth({each: small_case.truth_of(each) for each in REGIONS})


def is_private(path):
    return not path.stat().st_mode & 0o077


def test_only_its_owner_can_read_the_file_of_a_result_that_names_the_patient(dicom_case, tmp_path):
    folder = three_region_result(dicom_case).save(tmp_path / "result")
    naming = [file for file in folder.iterdir() if b"ID4711" in file.read_bytes()]
    assert [(file.name, is_private(file)) for file in naming] == [("prediction.seg.dcm", True)]


def test_a_group_can_read_the_seg_in_a_folder_that_it_shares(dicom_case, tmp_path):
    tmp_path.chmod(0o770)
    folder = three_region_result(dicom_case).save(tmp_path / "result")
    assert (folder / "prediction.seg.dcm").stat().st_mode & 0o777 == 0o660


def test_a_prepared_case_is_private_and_holds_no_path(dicom_case, tmp_path, new_user):
    Preparation(dicom_case, {}, {}, ()).save(folder := tmp_path / "prepared", b"")
    assert is_private(folder)
    assert "export" not in (folder / "prepared.json").read_text()
    assert study_of(read_case(folder)).display_id == "ID ID4711, 2024-01-31"
    new_user()
    assert "ID4711" not in study_of(read_case(folder)).display_id


def test_the_preview_shows_what_lies_round_the_brain_and_not_the_face():
    slices, rows, columns = np.indices((80, 100, 60))
    brain = (slices - 50) ** 2 + (rows - 60) ** 2 + (columns - 30) ** 2 < 25**2
    image = (brain * (100 + slices % 7)).astype("f4")
    case = Case("head", dict.fromkeys(SEQUENCES, image), Geometry.plain(brain.shape))

    def preview(bright):
        head = np.where(bright & ~brain, 100, image)
        return imread(io.BytesIO(draw_preview(Preparation(case, {"t1": head}, {}, ()))))

    plain = preview(False)
    assert np.array_equal(preview((slices < 25) & (rows < 25)), plain)
    assert not np.array_equal(preview((slices > 25) & (slices < 45) & (rows > 32)), plain)


def test_a_head_with_its_face_is_not_saved_under_a_pseudonym(
    small_result, command, samplers, tmp_path
):
    head = replace(small_result, case=small_result.case.with_warning(CaseWarning("skull", "")))
    with pytest.raises(PbnnError, match="shape of the face"):
        head.save(tmp_path / "result", pseudonym=True)
    assert list(tmp_path.iterdir()) == []
    saved = head.save(tmp_path / "named")
    ran = command("predict", saved, "--out", tmp_path / "out", "--pseudonyms", "--model", "default")
    assert (ran.status, "shape of the face" in ran.err, samplers) == (2, True, [])


def test_fetched_studies_leave_the_cache_after_a_month_and_the_users_files_stay():
    for name, days in (("old", 31), ("used", 29), ("reviewed", 31)):
        folder = studies_folder() / f"study-{name}"
        for series in ("series-1", "series-2"):
            (folder / series).mkdir(parents=True)
        if name == "reviewed":
            (folder / "review.sqlite").touch()
        os.utime(folder, (time.time() - days * 86_400,) * 2)
    Cache().expire()
    left = sorted(f"{each.parent.name}/{each.name}" for each in studies_folder().glob("*/*"))
    assert left == ["study-reviewed/review.sqlite", "study-used/series-1", "study-used/series-2"]
    assert not (studies_folder() / "study-old").exists()


def test_a_header_without_an_orientation_names_no_side(small_case):
    placeholder, proper = (
        case_from_arrays("case", small_case.sequences, np.diag([*steps, 1.0]))
        for steps in ((1, 1, 1), (-1, -1, 1))
    )
    assert (placeholder.side((0, 0, 0)), proper.side((0, 0, 0))) == ("side in doubt", "right")


def test_corrections_outlast_more_samples_and_an_overwrite(
    command, small_case, default_model, tmp_path
):
    scans, out = write_case(small_case, tmp_path / "scans" / "p"), tmp_path / "results"
    result = napari_pbnn.predict(scans, samples=2, method="posterior")
    mask = result.prediction
    assert not mask[1:3, 1:3, 1:3].any()
    mask[1:3, 1:3, 1:3] = True
    drawn = Diameters.drawn([(5, 5, 5), (5, 25, 5)], [(5, 15, 0), (5, 15, 12)])
    corrected = result.corrected(mask).with_diameters([drawn])

    for work in (result.with_diameters([drawn]), result.corrected(mask)):
        work.save(out / "p", overwrite=True)
        ran = command("predict", scans, "--out", out, "--samples", 2, "--overwrite")
        assert (ran.status, "a reader's corrections" in ran.err) == (2, True)
    corrected.save(out / "p", overwrite=True)
    assert command("predict", out, "--out", out, "--samples", 3, "--overwrite").status == 0
    summary = json.loads((out / "p" / "summary.json").read_bytes())
    assert (summary["samples"], summary["edited"]) == (3, True)
    by_object = napari_pbnn.predict(result.case, default_model, samples=3, earlier=corrected)
    for more in (read_state(out / "p"), by_object):
        assert more.prediction[1:3, 1:3, 1:3].all()
        assert [each.long_mm for each in more.diameters] == [20]
