"""From a real Orthanc and back, checked with dicom3tools and dcmqi."""

import json
from dataclasses import replace

import highdicom as hd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from archives import PASSWORD, USER, passed_on, reply, serving
from dicom_files import dciodvfy, dcmqi, enhanced, write_study
from model_fixtures import three_region_result
from pydicom.sr.codedict import codes
from scan_files import LPS, Scans, rigid

import napari_pbnn
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.regions import REGIONS
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.reader import ReadOptions, read_case
from napari_pbnn.pacs import sending, server
from napari_pbnn.pacs.archive import Archive
from napari_pbnn.pacs.fetching import fetch
from napari_pbnn.pacs.matching import destination_of
from napari_pbnn.pacs.reader_notes import ReaderNotes
from napari_pbnn.pacs.server import Server
from napari_pbnn.pacs.studies import Query
from napari_pbnn.progress import to_the_end
from napari_pbnn.review.corrections import Ruler
from napari_pbnn.review.queue import Queue
from napari_pbnn.review.session import Review
from napari_pbnn.runs.assessment import Assessment
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.settings import Settings
from napari_pbnn.sampling.starting import sampler_for


@pytest.fixture
def pacs(command, orthanc, monkeypatch):
    """Run `napari-pbnn pacs` with the archive in the environment, and give what it prints."""
    for name, value in ((server.URL, orthanc), (server.USER, USER), (server.PASSWORD, PASSWORD)):
        monkeypatch.setenv(name, value)

    def run(*words, status=0):
        ran = command("pacs", *words)
        assert ran.status == status, ran.err
        return ran.out + ran.err

    return run


@pytest.fixture(scope="module")
def prior(orthanc, tmp_path_factory, small_case):
    """A result of three regions on the earlier study, which only the tests that take this use."""
    with Archive(Server(orthanc, USER, PASSWORD)) as archive:
        (study,) = archive.find(Query(accession="TRIAL0115"))
        case = read_case(to_the_end(fetch(archive, study, tmp_path_factory.mktemp("prior"))))
    return three_region_result(case.with_truth({r: small_case.truth_of(r) for r in REGIONS}))


def derived(archive, case):
    """The study's objects that are no scans, by modality."""
    uid, found = case.origins["flair"].series.study_uid, {}
    for series in archive.series(uid):
        if series.modality != "MR":
            found.setdefault(series.modality, []).extend(archive.retrieve(uid, series.uid))
    return found


def texts(report):
    found = hd.sr.utils.find_content_items(report, value_type="TEXT", recursive=True)
    return " ".join(item.TextValue for item in found)


def test_find_fetch_predict_correct_send_and_fetch_again(pacs, archive, default_model, tmp_path):
    studies = json.loads(pacs("find", "--patient", "phantom synth", "--json"))
    assert [study["accession"] for study in studies] == ["TRIAL0415", "TRIAL0115"]
    logged = pacs("get", "--date", "2024-04-15", "--out", tmp_path / "scans")
    assert (studies[0]["folder"] in logged, "phantom" in logged.lower()) == (True, False)
    predicted = napari_pbnn.predict(read_case(tmp_path / "scans"), default_model, samples=2)
    mask = predicted.prediction
    mask[10:14, 30:36, 22:30] = True
    corrected = predicted.corrected(mask)
    assert corrected.volume_ml > predicted.volume_ml > 0
    saved = corrected.save(tmp_path / "result")
    assert "edited draft" in pydicom.dcmread(saved / "prediction.seg.dcm").SeriesDescription

    assert pacs("send", saved, "--approved-by", "Zoë").count(": stored.") == 2
    assert pacs("send", saved, "--approved-by", "Zoë").count("already in the archive") == 2
    objects = derived(archive, corrected.case)
    (seg,), (report,) = objects["SEG"], objects["SR"]
    assert (seg.PatientID, seg.AccessionNumber) == (report.PatientID, "TRIAL0415")
    assert (seg.PatientID, seg.ContentCreatorName) == ("PHANTOM", "Zoë^")
    assert "edited and approved" in seg.SeriesDescription
    assert report.VerificationFlag == "VERIFIED"
    assert "A reader edited the mask. Approved by Zoë." in texts(report)

    pacs("get", "--accession", "TRIAL0415", "--segmentations", "--out", tmp_path / "again")
    (file,) = (f for f in (tmp_path / "again").rglob("*.dcm") if b"napari-pbnn" in f.read_bytes())
    again = read_case(tmp_path / "again", ReadOptions(truth=file))
    np.testing.assert_array_equal(again.truth, mask)

    # Another mask is another object, and an empty one is a result too.
    empty = predicted.corrected(np.zeros_like(mask)).save(tmp_path / "empty")
    assert pacs("send", empty).count(": stored.") == 2
    objects = derived(archive, corrected.case)
    (draft,) = (each for each in objects["SEG"] if each.SOPInstanceUID != seg.SOPInstanceUID)
    (draft_report,) = (each for each in objects["SR"] if each.VerificationFlag == "UNVERIFIED")
    assert not draft.pixel_array.any()
    assert "approved" not in f"{draft}{texts(draft_report)}".lower()
    assert "No tumour is outlined" in texts(draft_report)

    # Whoever goes back to the first mask makes it the latest again, once.
    assert pacs("send", saved, "--approved-by", "Zoë").count(": stored.") == 2
    told = pacs("send", saved, "--approved-by", "Zoë")
    assert (told.count("already in the archive"), "phantom" in told.lower()) == (2, False)
    objects = derived(archive, corrected.case)
    numbers = [[each.SeriesNumber for each in objects[kind]] for kind in ("SEG", "SR")]
    assert numbers == [[9901, 9911, 9921], [9902, 9912, 9922]]
    latest = objects["SEG"][-1]
    assert latest.PixelData == seg.PixelData
    assert latest.ContentDate + str(latest.ContentTime) > draft.ContentDate + str(draft.ContentTime)
    assert latest.SOPInstanceUID in str(objects["SR"][-1])


@pytest.fixture
def with_risk(monkeypatch):
    """Give every result an interval, and its samples' deviation as an error risk."""

    def assessment(result):
        interval = (result.volume_ml - 0.05, result.volume_ml + 0.1)
        return Assessment((), error_risk=result.uncertainty, volume_interval_ml=interval)

    monkeypatch.setattr(Result, "assessment", assessment)


@pytest.mark.parametrize("change", [None, enhanced], ids=["as read", "enhanced and prepared"])
def test_other_programs_accept_the_objects_and_read_them_back(
    small_case, with_risk, tmp_path, change
):
    affine = rigid((10, 0, 5)) @ LPS
    scans = Scans({name: image.T for name, image in small_case.sequences.items()})
    write_study(tmp_path / "dicom", scans, affine, change=change)
    case = read_case(tmp_path / "dicom").with_truth({r: small_case.truth_of(r) for r in REGIONS})
    if change:  # As `prepare` leaves a series that co-registration has moved.
        moved = case.geometry.stored.moved(rigid((0, 7, 20), (5, -3, 9)))
        origins = {name: replace(origin, placed=moved) for name, origin in case.origins.items()}
        case = replace(case, geometry=Geometry(moved), origins=origins, prepared=True)
    result, grid = three_region_result(case), case.geometry.working
    ruler = Ruler.between([[5, 10, 10], [5, 13, 14]], 0, grid)
    notes = ReaderNotes("Ada\\Byron", "<b>Größer</b> als zuvor", [ruler])
    to_the_end(sending.save(result, notes, tmp_path / "out"))
    risk, seg, report = sorted((tmp_path / "out").iterdir())
    for file in (risk, seg, report):
        assert dciodvfy(file) == []
        assert pydicom.dcmread(file).PatientName == "Müller^Zoë"

    def on_the_scans(file):
        like = sitk.Image(case.geometry.stored.shape, sitk.sitkFloat32)
        lps = np.diag([-1, -1, 1, 1]) @ affine
        like.SetOrigin(lps[:3, 3])
        like.SetDirection(lps[:3, :3].ravel())
        placed = sitk.Resample(sitk.ReadImage(file), like, interpolator=sitk.sitkNearestNeighbor)
        return sitk.GetArrayFromImage(placed)

    dcmqi("segimage2itkimage", inputDICOM=seg, outputDirectory=tmp_path)
    for number, region in enumerate(REGIONS, 1):
        found = on_the_scans(tmp_path / f"{number}.nrrd") > 0
        np.testing.assert_array_equal(found, result.for_region(region).prediction)
    dcmqi("paramap2itkimage", inputDICOM=risk, outputDirectory=tmp_path)
    assert result.uncertainty.max() > 0.1
    np.testing.assert_allclose(on_the_scans(tmp_path / "pmap.nrrd"), result.uncertainty, atol=6e-4)
    dcmqi("tid1500reader", inputDICOM=report, outputMetadata=tmp_path / "report.json")
    groups = json.loads((tmp_path / "report.json").read_text(errors="replace"))["Measurements"]
    for number, (region, group) in enumerate(zip(REGIONS, groups, strict=False), 1):
        assert int(group["ReferencedSegment"]) == number
        volume = float(group["measurementItems"][0]["value"])
        assert volume == pytest.approx(result.for_region(region).prediction.sum() / 1000)
    assert len({group["Finding"]["CodeValue"] for group in groups[:3]}) == 3

    document = pydicom.dcmread(report)

    def first(name):
        return hd.sr.utils.find_content_items(document, name=name, recursive=True)[0]

    upper = first(codes.SCT.RangeOfUpperMeasurementUncertainty).MeasuredValueSequence[0]
    assert (upper.NumericValue, upper.MeasurementUnitsCodeSequence[0].CodeValue) == (0.1, "ml")
    long_mm = first(codes.SCT.LongAxis).MeasuredValueSequence[0].NumericValue
    assert long_mm == pytest.approx(result.measures.foci[0].rano.long_mm, abs=0.051)
    drawn = first(codes.SCT.Length)
    assert drawn.MeasuredValueSequence[0].NumericValue == 5
    expected = (affine @ [10, 10, 5, 1])[:3] * [-1, -1, 1]
    np.testing.assert_allclose(drawn.ContentSequence[0].GraphicData[:3], expected, atol=0.01)
    assert notes.impression in texts(document)


def test_a_refused_part_and_a_cut_are_named_and_sending_again_completes_it(
    prior, with_risk, orthanc, archive
):
    def refusal(status, code):
        failed = {"00081198": {"vr": "SQ", "Value": [{"00081197": {"vr": "US", "Value": [code]}}]}}
        return reply(status, json.dumps(failed).encode(), **{"Content-Type": "application/json"})

    def send(*answers):
        """Each store gets the next of `answers`, which are given the request."""
        stores = iter(answers)
        with (
            serving(lambda r: (next(stores) if r.command == "POST" else true)(r)) as relay,
            Archive(Server(relay.url, USER, PASSWORD)) as through,
        ):
            try:
                return to_the_end(sending.send(through, filed, prior, ReaderNotes()))[:3]
            except PbnnError as error:
                return ["failed", *str(error).splitlines()[1:]]

    def true(request):
        return passed_on(request, orthanc)

    def outcomes(lines):
        return [line.rpartition(": ")[2].rstrip(".") for line in lines]

    filed = destination_of(archive, prior.case)
    full = "refused (it is out of room, DICOM status A700)"
    assert outcomes(send(lambda _: refusal(409, 0xA700))) == [
        "failed",
        full,
        "not sent",
        "not sent",
    ]
    _, mask, measures, risk = outcomes(send(true, lambda _: refusal(202, 0x122), lambda _: reply()))
    assert (mask, "kind of object" in measures, "does not confirm" in risk) == (
        "stored",
        True,
        True,
    )
    held = "already in the archive"
    assert outcomes(send(lambda r: true(r) and None)) == [
        "failed",
        held,
        "not confirmed",
        "not sent",
    ]
    assert outcomes(send(true)) == [held, held, "stored"]
    assert {k: len(v) for k, v in derived(archive, prior.case).items()} == dict(SEG=1, SR=1, OT=1)


def test_nothing_goes_under_another_patient_or_study(prior, archive, small_case, tmp_path):
    origin = prior.case.origins["flair"]

    def changed(**fields):
        flair = replace(origin, series=replace(origin.series, **fields))
        return replace(prior.case, origins={"flair": flair})

    other = pydicom.dcmread(origin.series.file)
    other.PatientID = "SOMEONE ELSE"
    other.save_as(tmp_path / "other.dcm")
    for case, said in (
        (changed(file=str(tmp_path / "other.dcm")), "under another patient ID"),
        (changed(study_uid="1.2.3"), "does not hold the study"),
        (changed(instances=(("1.2.3", 0),)), "lacks images"),
        (small_case, "was not read from DICOM"),
    ):
        with pytest.raises(PbnnError, match=said):
            destination_of(archive, case)
    orphan = replace(prior, case=changed(file=str(tmp_path / "gone.dcm")))
    assert destination_of(archive, orphan.case).header.PatientID == "PHANTOM"
    with pytest.raises(PbnnError, match="not at hand"):
        to_the_end(sending.save(orphan, ReaderNotes(), tmp_path))


def test_a_query_is_a_worklist_of_which_only_the_approved_cases_leave(pacs, tmp_path):
    pacs("get", "--accession", "TRIAL0415", "--priors", "--out", tmp_path / "list")
    run = Run(settings=Settings(samples=2))
    review = Review.open(tmp_path / "list", reader="Ada", run=run)
    list(Queue(review, sampler_for(run, "cpu")).run())
    assert "No case has a verdict" in pacs("send", tmp_path / "list", status=2)
    first, second = review.present()
    review.annotate(first, impression="Unchanged.")
    review.give_verdict(first, "accept", review.load(first))
    review.give_verdict(second, "reject", review.load(second))
    assert "its verdict is reject" in pacs("send", tmp_path / "list", "--out", tmp_path / "out")
    (report,) = map(pydicom.dcmread, (tmp_path / "out").glob("measures-*"))
    assert report.PatientID == "PHANTOM"
    assert "Unchanged. No reader edited the mask. Approved by Ada." in texts(report)
