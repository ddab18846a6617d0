"""Finding and fetching studies in a real Orthanc."""

import json
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil
import pydicom
import pytest
from archives import PASSWORD, USER, passed_on, reply, serving
from dicom_files import DESCRIPTIONS, TIMING, enhanced, slices, uid
from scan_files import LPS

from napari_pbnn.errors import PbnnError
from napari_pbnn.pacs.archive import Archive
from napari_pbnn.pacs.fetching import fetch, fetch_all
from napari_pbnn.pacs.server import Server
from napari_pbnn.pacs.studies import ListedStudy, Query
from napari_pbnn.progress import to_the_end

FOUR = [timing | {"SeriesDescription": DESCRIPTIONS[role]} for role, timing in TIMING.items()]


def store(archive, study, series=FOUR[:1], count=6, change=list, **tags):
    """Store a study of tiny series, and give it as the archive lists it."""
    for number, own in enumerate(series, 1):
        datasets = change(slices(np.ones((4, 4, count)), LPS, number, study, **own | tags))
        for dataset in datasets:
            dataset.preamble, dataset.file_meta.FileMetaInformationGroupLength = bytes(128), 0
        assert archive.store(datasets) == ""
    return archive.find(Query(study_uid=uid(study)))[0]


def numbers_in(folder):
    firsts = (next(series.iterdir()) for series in folder.iterdir())
    return sorted(pydicom.dcmread(file).SeriesNumber for file in firsts)


def test_the_trial_archive_listens_on_loopback_alone(orthanc):
    ours = [each for each in psutil.Process().children() if each.name() == "Orthanc"]
    heard = {c.laddr for each in ours for c in each.net_connections() if c.status == "LISTEN"}
    assert ("127.0.0.1", urlsplit(orthanc).port) in heard
    assert {address.ip for address in heard} == {"127.0.0.1"}


def test_a_search_is_literal_and_priors_are_the_same_patients(archive):
    people = {
        "now": ("R&D+1 *", "19570312", "20230601"),
        "before": ("R&D+1 *", "19570312", "20220601"),
        "longer": ("R&D+1 *2", "19570312", "20200601"),
    }
    listed = {
        name: store(archive, name, count=1, PatientID=own, PatientBirthDate=born, StudyDate=date)
        for name, (own, born, date) in people.items()
    }

    def found(**query):
        studies = archive.find(Query(**query))
        return [name for name in listed if listed[name] in studies]

    assert found(patient="R&D+1 *") == ["now", "before"]
    assert found(patient="müller, z", date="2020-01-01..2022-12-31") == ["before", "longer"]
    for text in ("*", "R&D*", "R&D+1 ?", "x&PatientID=PHANTOM", "PHANTOM\\x", "Müller Anna"):
        assert archive.find(Query(text)) == []
    assert archive.find(Query(accession="TRIAL*")) == []
    assert archive.priors(listed["now"]) == [listed["before"]]
    assert archive.priors(listed["before"]) == []
    other = ListedStudy("1.2", "R&D+1 *", birth_date="19990101", date="20210601")
    assert not other.is_prior_of(listed["now"])


def test_only_the_series_needed_are_fetched_privately_and_once(archive, tmp_path):
    others = [
        {"SeriesDescription": "AX DWI", "RepetitionTime": 5000, "EchoTime": 80},
        {"SeriesDescription": "../../up", "RepetitionTime": 3000, "EchoTime": 20},
        {"SeriesDescription": "AX T1", "Modality": "OT"},
    ]
    study = store(archive, "mixed", [*FOUR, *others], PatientID="../mixed")
    steps = fetch(archive, study, tmp_path / "out")
    while next(steps)[1] < 0.5:
        pass
    steps.close()
    assert list(tmp_path.rglob("*")) == [tmp_path / "out"]
    folder = to_the_end(fetch(archive, study, tmp_path / "out"))
    assert numbers_in(folder) == [1, 2, 3, 4]
    assert not any(path.stat().st_mode & 0o077 for path in tmp_path.rglob("*"))
    assert not any("mixed" in path.name for path in tmp_path.rglob("*"))
    stages = {stage for stage, _ in fetch(archive, study, tmp_path / "out", all_series=True)}
    assert len(stages) == 3  # choosing, and the two that were lacking
    assert numbers_in(folder) == [1, 2, 3, 4, 5, 6]


def test_unnamed_series_are_chosen_by_their_timing_and_a_useless_study_is_skipped(
    archive, tmp_path
):
    series = [*TIMING.values(), {"RepetitionTime": 3000, "EchoTime": 20}]
    studies = [store(archive, "scout", count=3), store(archive, "unnamed", series, change=enhanced)]
    folders, skipped = to_the_end(fetch_all(archive, studies, tmp_path))
    assert numbers_in(folders[studies[1]]) == [1, 2, 3, 4]
    assert "no series that could be" in skipped[studies[0]]


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda body: body[: body.rindex(b"\r\n--") - 8], "cut half way"),
        (lambda body: body[: body.rindex(b"\r\n--", 0, -200)], "only 5 of the 6 images"),
        (lambda body: body.replace(b"ID4711", b"ID4712"), "another patient or study"),
    ],
)
def test_a_spoilt_download_leaves_nothing(archive, orthanc, tmp_path, spoil, said):
    def answer(request):
        answered = passed_on(request, orthanc)
        if request.path.endswith(uid("spoilt", 1)):
            answered.body = spoil(answered.body)
        return answered

    study = store(archive, "spoilt")
    with (
        serving(answer) as relay,
        Archive(Server(relay.url, USER, PASSWORD)) as through,
        pytest.raises(PbnnError, match=said),
    ):
        to_the_end(fetch(through, study, tmp_path))
    assert list(tmp_path.iterdir()) == []


def test_a_malformed_uid_reaches_neither_an_address_nor_a_path(command, tmp_path):
    record = {"0020000D": {"vr": "UI", "Value": ["../../x"]}, "00100020": {"Value": ["A\x1b[2J"]}}
    with serving(lambda _: reply(200, json.dumps([record]).encode())) as odd:
        flags = ("--url", odd.url, "--study", "../../x")
        assert "\x1b" not in command("pacs", "find", *flags).out
        assert "malformed UID" in command("pacs", "get", *flags, "--out", tmp_path / "a").err
    assert {Path(urlsplit(request.path).path).name for request in odd.asked} == {"studies"}
    assert list(tmp_path.iterdir()) == []
