"""Comparing studies whose lesions have known sizes and places."""

import json
from dataclasses import replace
from datetime import date
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
from dicom_files import write_study
from scipy import ndimage
from scipy.spatial.transform import Rotation
from study_fixtures import HERE, SHAPE, THERE, TREATED, ball_ml, distance, study

from napari_pbnn.data.case import Case, CaseWarning
from napari_pbnn.data.corrections import INCLUDED, Corrections
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.grid import Grid
from napari_pbnn.data.resampling import resample_image
from napari_pbnn.errors import PbnnError
from napari_pbnn.follow_up import pictures
from napari_pbnn.follow_up.alignment import align
from napari_pbnn.follow_up.change import checked
from napari_pbnn.follow_up.comparison import compare
from napari_pbnn.follow_up.wording import lines
from napari_pbnn.measures.diameters import Diameters
from napari_pbnn.review.report.contents import results_blocks
from napari_pbnn.review.report.page import report_text
from napari_pbnn.uncertainty.mask_rule import MaskRule


@pytest.fixture(scope="module")
def first():
    return study("first", {HERE: 8})


@pytest.fixture(scope="module")
def again():
    return study("again", {HERE: 8.1}, shift=2)


@pytest.fixture(scope="module")
def recurred():
    """The old lesion has shrunk, and a new one has come."""
    return study("recurred", {HERE: 3.5, THERE: 5.6}, shift=2, margin=2)


def changed(result, **case):
    return replace(result, case=replace(result.case, **case))


def statuses(comparison, region="enhancing"):
    return [match.status for match in comparison.lesions if match.region == region]


@pytest.mark.parametrize("degrees", [8, 35])
def test_a_tilted_scan_in_thick_slices_is_laid_back_on_the_first(first, degrees):
    turn, middle = Rotation.from_euler("z", degrees, degrees=True), np.subtract(SHAPE, 1) / 2
    shape = (75, 80, 68)
    offset = middle - turn.apply(np.subtract(shape, 1) / 2)
    image = ndimage.affine_transform(
        first.case.sequences["t1"], turn.as_matrix(), offset, shape, order=0
    )
    thick = Geometry(
        Grid((25, 80, 68), Geometry.plain(shape).working.affine @ np.diag([3, 1, 1, 1]))
    )
    image = resample_image(image.reshape(25, 3, 80, 68).mean(axis=1), thick.stored, thick.working)
    tilted = Case("tilted", dict.fromkeys(first.case.sequences, image), thick)
    found = align(first.case, tilted).carry_point([HERE, THERE])
    assert np.abs(turn.apply(found) + offset - [HERE, THERE]).max() < 1


def test_two_patients_are_refused_by_their_anatomy_even_if_said_to_be_one(first):
    with pytest.raises(PbnnError, match=r"two different patients.*anatomy"):
        compare(first, study("other", {HERE: 8}, patient=1), same_patient=True)


def test_a_trifle_is_no_change_and_growth_is(first, again):
    same = compare(first, again)
    assert [each.exceeds_uncertainty for each in same.regions.values()] == [False] * 3
    assert same.headline.count("cannot be told from no change") == 2
    assert (statuses(same), same.rano.crossed) == (["matched"], {})
    assert np.mean(same.change_map()[again.prediction] == 2) > 0.93

    grown = compare(first, study("grown", {HERE: 11}, shift=2))
    change = grown.regions["enhancing"]
    assert change.interval_ml[0] < ball_ml(11) - ball_ml(8) < change.interval_ml[1]
    assert change.change_percent == pytest.approx(100 * ((11 / 8) ** 3 - 1), abs=6)
    assert change.verdict == grown.lesions[0].change.verdict == "larger than the uncertainty"
    assert list(grown.rano.crossed) == ["products_up_25", "volume_up_40"]


def test_a_new_lesion_is_said_first_though_the_total_falls(first, recurred):
    found = compare(first, recurred)
    assert found.regions["whole"].interval_ml[1] < 0
    assert found.headline.startswith("New enhancing lesion: left, 0.7")
    assert (statuses(found), found.new_enhancing[0].voxel) == (["new", "matched"], (28, 58, 46))
    # The target is followed though it is no longer measurable, so the sum does not fall to zero.
    assert found.rano.products_mm2 == pytest.approx((16**2, 7**2), rel=0.2)
    assert list(found.rano.crossed) == ["new_measurable_lesion", "products_down_50"]
    changes = found.change_map("enhancing")
    assert [changes[28, 58, 46], changes[28, 28, 24], changes[28, 28, 30]] == [1, 2, 3]
    text = " ".join(lines(found)).lower()
    assert not any(word in text for word in ("progress", "partial response", "stable disease"))
    assert statuses(compare(recurred, first)) == ["matched", "resolved"]


def test_a_lesion_that_grows_from_a_speck_or_merges_is_not_new():
    speck = study("speck", {HERE: 2.5})
    found = compare(speck, study("large", {HERE: 8}, shift=2))
    assert (statuses(found), list(found.rano.crossed)) == (["matched"], ["became_measurable"])
    two = study("two", {(28, 26, 24): 4, (28, 38, 24): 4})
    (merged,) = (
        m for m in compare(two, study("one", {(28, 32, 24): 10})).lesions if m.region == "enhancing"
    )
    assert (len(merged.earlier), len(merged.later)) == (2, 1)


def test_a_correction_elsewhere_does_not_make_a_speck_new():
    before, after = study("one", {HERE: 7}), study("two", {HERE: 7, THERE: 2.5})
    labels = after.labels
    labels[HERE] = 0
    assert statuses(compare(before, after.corrected(labels))) == ["possibly new", "matched"]


def test_a_speck_of_oedema_that_outgrows_its_limit_is_not_new():
    plain, results = study("one", {HERE: 7}), []
    for radius in (6, 6.5):
        labels = plain.labels
        labels[distance((28, 49, 24)) <= radius] = 2
        results.append(plain.corrected(labels))
    assert [len(each.measures.lesions) for each in results] == [1, 2]
    assert {match.status for match in compare(*results).lesions} == {"matched"}


def test_enhancement_that_the_mask_leaves_out_is_still_pointed_to():
    rule = MaskRule(
        piece_ml=0, piece_probability=0, main_ml=0, tumour_ml=0, enhancing_ml=0.25
    ).model_dump()
    before, after = (
        replace(each, model=replace(each.model, mask_rule=rule))
        for each in (study("none", {HERE: -1}, margin=11), study("nodule", {HERE: 3.5}, margin=7))
    )
    found = compare(before, after)
    assert found.regions["enhancing"].after_ml == 0
    assert found.headline.startswith("Possibly new enhancing lesion")


def test_a_place_that_the_prior_did_not_cover_is_not_called_new(first, recurred):
    rows = np.arange(SHAPE[1])[:, None] < 46
    cut = changed(first, sequences={n: image * rows for n, image in first.case.sequences.items()})
    vars(cut.case)["covered"] = np.broadcast_to(rows, SHAPE)
    found = compare(cut, recurred)
    assert statuses(found) == ["matched", "in one scan only"]
    assert found.change_map("enhancing")[28, 58, 46] == 0


def test_a_draft_gives_no_verdict_until_a_reader_has_been_over_it(first, recurred):
    draft = changed(recurred, warnings=(TREATED,))
    found = compare(first, draft)
    assert {(c.interval_ml, c.exceeds_uncertainty) for c in found.regions.values()} == {
        (None, None)
    }
    assert "draft" in found.headline
    corrected = draft.corrected(np.where(distance(THERE) < 14, 0, draft.labels))
    assert "is not known" in compare(first, corrected).regions["whole"].withheld
    found = compare(checked(first), corrected)
    assert (statuses(found), found.regions["whole"].exceeds_uncertainty) == (["matched"], True)
    cut = changed(corrected, warnings=(CaseWarning("tumour-at-edge", "It is cut."),))
    assert "It is cut." in compare(checked(first), cut).regions["whole"].withheld


def test_a_correction_lifts_the_draft_from_its_own_region_alone(first, recurred):
    draft = changed(recurred, warnings=(TREATED,))

    def judged(later):
        found = compare(checked(first), later)
        return [name for name, change in found.regions.items() if change.interval_ml], found

    # The nodule lies outside the whole tumour, and so enlarges every region.
    nodule = np.flatnonzero(distance((28, 44, 30)) < 3)
    painted = draft.with_corrections(Corrections().marked(nodule, INCLUDED, "enhancing"))
    regions, found = judged(painted)
    assert (regions, found.summary()["studies"][1]["draft_regions"]) == (
        ["enhancing"],
        ["whole", "core"],
    )
    assert "outline of the whole tumour and tumour core is a draft" in found.cautions[0]
    assert "draft" not in found.headline + found.rano_lines[0]
    regions, found = judged(draft.corrected(draft.prediction & (distance(HERE) > 14)))
    assert (regions, "draft" in found.headline) == (["whole"], True)
    assert judged(draft.corrected(np.zeros(SHAPE, bool)))[0] == ["whole", "core", "enhancing"]
    missed = study("missed", {}, shift=2)
    assert judged(missed.corrected(recurred.prediction))[0] == ["whole"]


@pytest.mark.parametrize("confirmed", [False, True])
def test_a_report_judges_a_treated_study_once_it_is_confirmed(first, recurred, confirmed):
    later = [changed(recurred, warnings=(TREATED,))]
    blocks = results_blocks(later, checked(first), pictured=False, confirmed=confirmed)
    text = " ".join(report_text(blocks).split())
    assert ("larger than the uncertainty" in text, "is a draft" not in text) == (confirmed,) * 2


def test_a_study_after_a_treated_one_is_a_draft_though_it_looks_untreated(first, again, recurred):
    found = compare(first, checked(changed(again, warnings=(TREATED,))), recurred)
    assert [each["draft"] for each in found.summary()["studies"]] == [False, False, True]
    assert [pair.regions["whole"].exceeds_uncertainty for pair in found.pairs] == [None, None]
    assert "follows a study that is after treatment" in found.cautions[0]


def test_correcting_one_study_alone_makes_no_change_of_the_models_bias(first, again):
    trimmed = again.corrected(again.for_region("core").prediction)
    assert compare(first, trimmed).regions["whole"].exceeds_uncertainty is False
    assert "also allow for the model's error" in compare(first, trimmed).cautions[0]
    assert compare(checked(first), trimmed).regions["whole"].exceeds_uncertainty is True


def test_outlines_of_other_models_or_thresholds_give_no_verdict(first, again):
    for other in (again.at(0.1), replace(again, model=replace(again.model, fingerprint="b" * 64))):
        assert "not made alike" in compare(first, other).regions["whole"].withheld


def test_a_readers_diameters_decide_the_thresholds(first, again):
    drawn = Diameters.drawn([(28, 16, 24), (28, 36, 24)], [(28, 26, 14), (28, 26, 34)])
    assert compare(first.with_diameters([drawn]), again).rano.products_mm2[0] == 400
    assert "products_up_25" in compare(first, again.with_diameters([drawn])).rano.crossed


def test_three_studies_are_saved_with_a_plot_and_their_names_stay_text(
    first, again, recurred, tmp_path, monkeypatch
):
    dates = [date(2024, 1, 1), date(2024, 2, 1), date(2024, 4, 1)]
    with pytest.raises(PbnnError, match="order is recurred, again, first"):
        compare(first, again, recurred, dates=dates[::-1])
    found = compare(changed(first, name="<b>Doe"), again, recurred, dates=dates)
    folder = found.save(tmp_path / "out")
    saved, page = json.loads((folder / "comparison.json").read_bytes()), folder / "comparison.html"
    assert [each["day"] for each in saved["studies"]] == [0, 31, 91]
    assert (saved["days_between"], saved["older"][0]["days_between"]) == (60, 91)
    assert (folder / "volumes.png").is_file()
    assert "&lt;b&gt;Doe" in page.read_text("utf-8")
    changes = nib.load(folder / "change_enhancing.nii.gz")
    assert np.allclose(changes.affine, recurred.case.geometry.stored.affine)
    assert changes.dataobj[46, 58, 28] == 1
    with pytest.raises(PbnnError, match="--overwrite"):
        found.save(folder)
    monkeypatch.setattr(pictures, "key_images", lambda _: ())
    found.older[0].save(folder, overwrite=True, pseudonym=True)
    assert not (folder / "volumes.png").exists()
    assert not any(b"Doe" in file.read_bytes() for file in folder.glob("*.json"))
    assert "Doe<" not in page.read_text("utf-8")


@pytest.fixture
def run(command, monkeypatch, tmp_path):
    """Run the command without its pictures, and give what it printed and what it wrote."""
    monkeypatch.setattr(pictures, "key_images", lambda _: ())

    def run(*words):
        ran, file = command("compare", *words, "--out", tmp_path / "out"), tmp_path / "out"
        assert (ran.status == 0) == file.exists(), ran.err
        return ran, file.exists() and json.loads((file / "comparison.json").read_bytes())

    return run


def test_the_command_takes_saved_results_with_their_corrections(first, recurred, tmp_path, run):
    corrected = recurred.corrected(np.where(distance(HERE) < 14, 0, recurred.labels))
    ran, saved = run(checked(first).save(tmp_path / "a"), corrected.save(tmp_path / "b"))
    assert ran.out.startswith("New enhancing lesion")
    change = saved["regions"]["enhancing"]
    assert change["change_ml"] == pytest.approx(ball_ml(5.6) - ball_ml(8), abs=0.06)
    assert change["change_interval_ml"][0] < change["change_ml"] < change["change_interval_ml"][1]
    assert change["exceeds_uncertainty"] is True


def test_the_command_orders_dicom_by_date_and_refuses_other_ids(first, recurred, tmp_path, run):
    def exported(result, **tags):
        name, images = result.case.name, result.case.sequences.items()
        arrays = {role: image[::2].T.astype(np.int16) for role, image in images}
        affine = result.case.geometry.stored.affine @ np.diag([1, 1, 2, 1])
        write_study(tmp_path / name, SimpleNamespace(arrays=arrays), affine, study=name, **tags)
        nib.save(nib.Nifti1Image(result.labels[::2].T, affine), mask := tmp_path / f"{name}.nii")
        return tmp_path / name, "--mask", mask

    later = exported(recurred, StudyDate="20240301", PatientID="ID0815")
    words = (*later, *exported(first, StudyDate="20240131"), "--confirm-roles")
    assert "different patients by their DICOM patient IDs" in run(*words)[0].err
    ran, saved = run(*words, "--same-patient")
    assert "order is first, recurred" in ran.err
    assert [saved[key] for key in ("before", "days_between")] == ["first", 30]
    assert saved["new_enhancing_lesions"] == 1
    assert not any(word in json.dumps(saved) for word in ("ID0815", "ID4711", "2024-0", "20240131"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("a",), "two studies or more"),
        (("nowhere", "b"), "does not exist"),
        (("a", "b", "--mask", "none"), "once for each"),
        (("a", "b", "--dates", "2024-13-01,2024-01-01"), "--dates takes"),
    ],
)
def test_the_command_names_what_is_wrong(run, words, cause):
    assert cause in run(*words)[0].err
