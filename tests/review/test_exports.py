"""What leaves a review, by the `report` command."""

import json
import shutil

import nibabel as nib
import numpy as np
import pytest
from review_files import (
    Page,
    ball,
    judge,
    key_of,
    load,
    opened_review,
    paint,
    read_csv,
    write_regions_result,
)

from napari_pbnn.data.corrections import EXCLUDED
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.reader import find_cases
from napari_pbnn.models.card import read_card
from napari_pbnn.models.case_names import hashed
from napari_pbnn.review.masks import write_masks
from napari_pbnn.review.tags import TRUTH_IS_WRONG, TagBook
from napari_pbnn.runs.inputs import find_members
from napari_pbnn.training.data import read_labelled

TRAIN = ("--width", 2, "--steps", 1, "--batch", 2, "--crop", 32, "--device", "cpu")
COMMENT = '=1+1 <script>alert("x")</script> {{ 7 * 7 }},\nZoë'


def test_the_page_and_the_table_of_a_review(command, scans, tmp_path):
    (scans / "c").rename(scans / "@c&amp;")
    review = opened_review(scans, "<i>Ann")
    paint(review, "a", range(500))
    judge(review, "a", "minor-edits", COMMENT)
    paint(review, "a", range(500, 700))
    for name in ("r.html", "r.csv", "r.txt"):
        assert command("report", scans, "--out", tmp_path / name).status == 0
    a, b, c = (
        row for name in "ab'" for row in read_csv(tmp_path / "r.csv") if row["case"][0] == name
    )
    assert (a["verdict"], a["comment"], c["case"]) == ("minor-edits", f"'{COMMENT}", "'@c&amp;")
    assert float(a["corrected_ml"]) - float(a["volume_ml"]) == pytest.approx(0.7)
    assert a["corrected_after_verdict"] == "True"
    assert float(b["interval_low_ml"]) < float(b["volume_ml"]) < float(b["interval_high_ml"])

    page = Page(tmp_path / "r.html")
    for part in (COMMENT, "@c&amp;", "By <i>Ann"):
        assert part in page.text
    assert not page.tags & {"script", "i", "link"}
    assert {source[:16] for source in page.sources} == {"data:image/jpeg;"}
    assert COMMENT in (tmp_path / "r.txt").read_text(encoding="utf-8")
    assert "--overwrite" in command("report", scans, "--out", tmp_path / "r.csv").err

    shutil.rmtree(tmp_path / "cache")
    assert command("report", review.store.file, "--out", tmp_path / "bare.html").status == 0
    assert COMMENT in Page(tmp_path / "bare.html").text


def test_a_report_shows_the_threshold_that_was_judged(command, scans, tmp_path):
    review = opened_review(scans)
    opened = load(review, "c")
    result = opened.result.at(0.9)
    review.give_verdict(opened.key, "accept", opened.at({"whole": 0.9}))
    command("report", scans, "--out", tmp_path / "r.html")
    for text in (Page(tmp_path / "r.html").text, command("report", scans).out):
        assert f"Volume: {result.volume_ml:.1f} mL" in text
        assert "another result" not in text and "90% volume interval" not in text


def test_only_chooses_among_saved_results(scans, tmp_path):
    review = opened_review(scans)
    for name in "ab":
        review.load(key_of(review, name)).result.save(tmp_path / "results" / name)
    for paths in ([tmp_path / "results"], sorted((tmp_path / "results").iterdir())):
        members, skipped = find_members(paths, ReadOptions(only="B*"))
        assert ([member.name for member in members], skipped) == (["b"], [])
        with pytest.raises(PbnnError, match="matches no result"):
            find_members(paths, ReadOptions(only="z"))


def test_a_saved_result_is_written_up(command, scans, tmp_path):
    review = opened_review(scans)
    result = review.load(key_of(review, "a")).result
    folder = result.save(tmp_path / "result")
    TagBook.at(folder).add(result.case, "vessel", voxel=(1, 2, 3))
    assert command("report", folder / "summary.json", "--out", tmp_path / "r.html").status == 0
    low, high = json.loads((folder / "summary.json").read_text())["volume_interval_ml"]
    for text in (Page(tmp_path / "r.html").text, command("report", folder).out):
        assert f"90% volume interval: {low:.1f} to {high:.1f} mL" in text
    for arguments, message in (
        ((folder, "--out", tmp_path / "r.csv"), "has no review"),
        ((folder, "--out", tmp_path / "r.doc"), "ends in .html"),
        ((scans / "a",), "neither a saved result nor a review"),
        ((scans, "--reader", "Anne"), "never opened"),
        ((scans, "--only", "z*"), "matches no case"),
    ):
        ran = command("report", *arguments)
        assert (ran.status, message in ran.err) == (2, True)


def test_train_reads_the_corrected_masks(command, scans, tmp_path):
    review, wanted = opened_review(scans), {}
    for name, choice in (("a", "minor-edits"), ("b", "accept"), ("c", "major-edits")):
        key = key_of(review, name)
        wanted[name] = review.load(key).result.probability > 0.6
        review.give_verdict(key, choice, review.load(key).at({"whole": 0.6}))
    paint(review, "a", range(14 * 32 * 36), EXCLUDED)
    paint(review, "a", [28 * 32 * 36 - 1])
    wanted["a"][:14], wanted["a"][-1, -1, -1] = False, True
    judge(opened_review(scans, "Bo"), "a", "reject")
    shutil.rmtree(tmp_path / "cache")

    out = tmp_path / "masks"
    assert "Ann, Bo" in command("report", scans, "--masks", out).err
    assert "more cases" in command("report", scans, "--masks", scans / "m", "--reader", "Ann").err
    ran = command("report", scans, "--masks", out, "--reader", "Ann")
    assert (ran.status, "c is left out: it needs edits" in ran.err) == (2, True)
    assert "a is written with corrections made since" in ran.out
    written = json.loads((out / "masks.json").read_text())["cases"]
    assert [case["corrected_after_verdict"] for case in written] == [True, False]
    for seed, source in enumerate(find_cases(out)):
        case = read_labelled(source)
        assert np.array_equal(case.truth, wanted[case.name])
        assert case.fingerprint == ball(seed).fingerprint
    model = tmp_path / "m.safetensors"
    assert command("train", out, "--out", model, *TRAIN).status == 0
    assert read_card(model).training.cases == (hashed("a"), hashed("b"))

    review.give_verdict(key_of(review, "b"), "unreadable", None)
    write_masks(review, out)
    assert [source.name for source in find_cases(out)] == ["a"]
    with pytest.raises(PbnnError, match="something else"):
        write_masks(review, scans.parent)


def test_masks_of_several_regions_are_a_label_map_that_train_reads(command, tmp_path):
    write_regions_result(tmp_path / "results" / "a")
    review = opened_review(tmp_path / "results")
    result = load(review, "a").result
    wanted = {name: result.for_region(name).prediction for name in result.regions}
    paint(review, "a", range(14 * 32 * 36), EXCLUDED, "core")
    paint(review, "a", range(50), region="enhancing")
    wanted["core"][:14] = wanted["enhancing"][:14] = False
    for mask in wanted.values():
        mask.flat[:50] = True
    judge(review, "a", "minor-edits")
    files = ("--masks", tmp_path / "masks", "--out", tmp_path / "r.csv")
    assert command("report", tmp_path / "results", *files).status == 0
    case, (row,) = read_labelled(*find_cases(tmp_path / "masks")), read_csv(tmp_path / "r.csv")
    (about,) = json.loads((tmp_path / "masks" / "masks.json").read_text())["cases"]
    text = command("report", tmp_path / "results").out
    for name, mask in wanted.items():
        assert np.array_equal(case.truth_of(name), mask)
        column = "final_ml" + f"_{name}" * (name != "whole")
        assert float(row[column]) == about["regions"][name]["volume_ml"] == mask.sum() / 1000
    assert f"Tumour core: {wanted['core'].sum() / 1000:.2f} mL" in text


def test_a_result_without_its_scans_is_reviewed_by_its_maps(command, tmp_path):
    write_regions_result((results := tmp_path / "deep" / "results") / "a")
    moved = (tmp_path / "deep" / "its scans").rename(tmp_path / "moved")
    shutil.rmtree(tmp_path / "cache", ignore_errors=True)
    (results / "gone").symlink_to(tmp_path / "nowhere")
    command("report", results / "a", "--out", tmp_path / "bare.html")
    page = Page(tmp_path / "bare.html")
    assert (page.sources, "--scans" in page.text, "Volume: " in page.text) == ([], True, True)
    review = opened_review(results)
    assert [row.status for row in review.rows()] == ["final", "failed"]
    judge(review, "a", "accept")
    with pytest.raises(PbnnError, match=r"^No mask can be written.*--scans"):
        write_masks(review, tmp_path / "masks")
    review = opened_review(results, options=ReadOptions(scans=moved))
    assert write_masks(review, tmp_path / "masks")[0].startswith("1 case")
    command("report", results / "a", "--out", tmp_path / "r.html", "--scans", moved)
    assert Page(tmp_path / "r.html").sources


def test_masks_of_thick_slices_lie_on_both_grids(tmp_path):
    affine, case = np.diag([-1.0, -1.0, 2.0, 1.0]), ball(0)
    (tmp_path / "scans" / "a").mkdir(parents=True)
    for name, image in case.sequences.items():
        nib.save(nib.Nifti1Image(image[::2].T, affine), tmp_path / "scans" / "a" / f"{name}.nii")
    review = opened_review(tmp_path / "scans")
    judge(review, "a", "accept")
    write_masks(review, tmp_path / "out")
    shown = review.load(key_of(review, "a")).result
    assert np.array_equal(read_labelled(*find_cases(tmp_path / "out")).truth, shown.prediction)
    own = nib.load(tmp_path / "out" / "a" / "mask_on_input.nii.gz")
    assert np.array_equal(own.affine, affine)
    assert own.get_fdata().sum() / 500 == pytest.approx(shown.volume_ml, rel=0.02)


def test_tags(command, tmp_path):
    one, two, book = ball(0), ball(1), TagBook.at(tmp_path, "Ann")
    assert book.categories() == [TRUTH_IS_WRONG]
    first = book.add(one, "Vessel", voxel=np.array([1, 2, 3]), note="=A1", volume_ml=np.float32(2))
    book.add(one, " vessel ", voxel=(4, 5, 6))
    book.remove(book.add(two, "a slip", voxel=(0, 0, 0)))
    TagBook.at(tmp_path, "Bo").add(two, TRUTH_IS_WRONG, voxel=(7, 8, 9), kind="missed")
    with pytest.raises(PbnnError, match="category"):
        book.add(one, " ", voxel=(0, 0, 0))
    assert book.tags(one.renamed("other"))[0] == first
    assert book.categories() == [TRUTH_IS_WRONG, "Vessel"]
    assert "Vessel: 2" in command("report", tmp_path, "--tags", tmp_path / "t.csv").out
    columns = ("category", "category_tags", "category_cases", "note", "reader", "slice")
    assert [[row[name] for name in columns] for row in read_csv(tmp_path / "t.csv")] == [
        ["Vessel", "2", "1", "'=A1", "Ann", "1"],
        ["Vessel", "2", "1", "", "Ann", "4"],
        [TRUTH_IS_WRONG, "1", "1", "", "Bo", "7"],
    ]
