"""What leaves a review, by the `report` command."""

import base64
import csv
import io
import json
import re
import shutil
from html.parser import HTMLParser

import nibabel as nib
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from review_files import ball, judge, key_of, opened_review

from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.reader import find_cases
from napari_pbnn.models.card import read_card
from napari_pbnn.review.blinding import Blinding
from napari_pbnn.review.corrections import Corrections
from napari_pbnn.review.masks import write_masks
from napari_pbnn.review.report import pictures
from napari_pbnn.review.tags import TRUTH_IS_WRONG, TagBook
from napari_pbnn.runs.inputs import find_members
from napari_pbnn.training.data import read_labelled

NONE = Corrections()
TRAIN = ("--width", 2, "--steps", 1, "--batch", 2, "--crop", 32, "--device", "cpu")
COMMENT = '=1+1 <script>alert("x")</script> {{ 7 * 7 }},\nZoë'


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.text, self.tags, self.sources = "", set(), []
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def read_csv(file):
    with file.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def test_the_page_and_the_table_of_a_review(command, scans, tmp_path):
    (scans / "c").rename(scans / "@c&amp;")
    review = opened_review(scans, "<i>Ann")
    review.correct(key_of(review, "a"), NONE, NONE.add(range(500)))
    judge(review, "a", "minor-edits", COMMENT)
    review.correct(key_of(review, "a"), NONE, NONE.add(range(500, 700)))
    for name in ("r.html", "r.csv", "r.txt"):
        assert command("report", scans, "--out", tmp_path / name).status == 0
    a, b, c = (
        row for name in "ab'" for row in read_csv(tmp_path / "r.csv") if row["case"][0] == name
    )
    assert (a["verdict"], a["comment"], c["case"]) == ("minor-edits", f"'{COMMENT}", "'@c&amp;")
    assert float(a["corrected_ml"]) - float(a["volume_ml"]) == pytest.approx(0.7)
    assert (a["corrected_after_verdict"], a["interval_low_ml"], a["expected_dice"]) == (
        "True",
        "",
        "",
    )
    assert float(b["interval_low_ml"]) < float(b["volume_ml"]) < float(b["interval_high_ml"])

    page = Page(tmp_path / "r.html")
    for part in (COMMENT, "@c&amp;", "As corrected by <i>Ann", "Doubtful margin", "seed 0"):
        assert part in page.text
    assert page.text.index("The prediction, uncorrected") < page.text.index("90% volume interval")
    assert not page.tags & {"script", "i", "link"}
    assert {source[:16] for source in page.sources} == {"data:image/jpeg;"}
    assert COMMENT in (tmp_path / "r.txt").read_text(encoding="utf-8")
    assert "--overwrite" in command("report", scans, "--out", tmp_path / "r.csv").err

    shutil.rmtree(tmp_path / "cache")
    assert command("report", review.store.file, "--out", tmp_path / "bare.html").status == 0
    assert COMMENT in Page(tmp_path / "bare.html").text


def test_a_report_shows_the_threshold_that_was_judged(command, scans, tmp_path):
    review = opened_review(scans)
    result = review.load(key := key_of(review, "c")).result.at(0.9)
    review.give_verdict(key, "accept", result)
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
        ((folder, "--out", tmp_path / "r.pdf"), "ends in .html"),
        ((scans / "a",), "neither a saved result nor a review"),
        ((scans, "--reader", "Anne"), "never opened"),
        ((scans, "--only", "z*"), "matches no case"),
    ):
        ran = command("report", *arguments)
        assert (ran.status, message in ran.err) == (2, True)


@pytest.mark.parametrize(("axis", "towards"), [(0, (-1, 1)), (1, (-1, 1)), (2, (-1, -1))])
def test_pictures_are_turned_as_their_letters_say(axis, towards):
    """A mask that is superior, anterior and left lies at the top; right, or left if sagittal."""
    case = ball(0)
    mask = np.zeros(case.truth.shape, bool)
    mask[18:24, 4:10, 24:30] = True
    url = pictures.Slices(case).draw("flair", axis, (20, 6, 26)[axis], {pictures.PREDICTED: mask})
    image = imread(io.BytesIO(base64.b64decode(url.partition(",")[2])), "jpeg") / 255
    drawn = np.argwhere(np.abs(image - to_rgb(pictures.PREDICTED)).max(axis=-1) < 0.3)
    assert tuple(np.sign(drawn.mean(axis=0) - len(image) / 2)) == towards


def test_exports_keep_to_the_blinding(command, scans, tmp_path):
    ann = opened_review(scans, blinding=Blinding(truth=True, uncertainty=True))
    bo = opened_review(scans, "Bo")
    judge(ann, "a", "accept"), judge(ann, "a", "reject"), judge(bo, "b", "accept")

    def given(*flags):
        command("report", scans, "--out", tmp_path / "r.csv", "--overwrite", *flags)
        secret = ("dice", "expected_dice", "interval_low_ml", "needs_review")
        return [(r["case"], {bool(r[n]) for n in secret}) for r in read_csv(tmp_path / "r.csv")]

    assert given("--reader", "Bo") == [(name, {True}) for name in "abc"]
    for flags in (("--reader", "Ann"), ()):
        assert given(*flags) == [("a", {True}), ("b", {False}), ("c", {False})]
        first, second, _ = read_csv(tmp_path / "r.csv")
        assert (second["reader"], second["verdict"]) == ("", "")
    said = command("report", scans).out + command("report", scans, "--only", "b").out
    assert ("verdicts on 1 of the cases are left out" in said, "Bo" in said) == (True, False)
    assert (first["blind_verdict"], first["verdict"], first["blind_to"]) == ("accept", "reject", "")
    command("report", scans, "--out", tmp_path / "r.html", "--only", "b")
    page = Page(tmp_path / "r.html")
    assert not re.search("Dice|[Ii]nterval|Doubtful|score|Verdict", page.text)
    assert len(page.sources) == 4
    assert "hidden" in command("report", scans, "--tags", tmp_path / "t.csv").err


def test_train_reads_the_corrected_masks(command, scans, tmp_path):
    review, wanted = opened_review(scans), {}
    for name, choice in (("a", "minor-edits"), ("b", "accept"), ("c", "major-edits")):
        key = key_of(review, name)
        result = review.load(key).result.at(0.6)
        wanted[name] = result.prediction
        review.give_verdict(key, choice, result)
    review.correct(
        key_of(review, "a"), NONE, NONE.remove(range(14 * 32 * 36)).add([28 * 32 * 36 - 1])
    )
    wanted["a"][:14], wanted["a"][-1, -1, -1] = False, True
    judge(opened_review(scans, "Bo"), "a", "reject")
    shutil.rmtree(review.cache.folder / review.figures(key_of(review, "b")).entry.split("/")[0])

    out = tmp_path / "masks"
    assert "Ann, Bo" in command("report", scans, "--masks", out).err
    assert "more cases" in command("report", scans, "--masks", scans / "m", "--reader", "Ann").err
    said = command("report", scans, "--masks", out, "--reader", "Ann").out
    assert "c is left out" in said and "a is written with corrections made since" in said
    for seed, source in enumerate(find_cases(out)):
        case = read_labelled(source)
        assert np.array_equal(case.truth, wanted[case.name])
        assert case.fingerprint == ball(seed).fingerprint
    model = tmp_path / "m.safetensors"
    assert command("train", out, "--out", model, *TRAIN).status == 0
    assert read_card(model).training.cases == ("a", "b")

    review.give_verdict(key_of(review, "b"), "unreadable", None)
    write_masks(review, out)
    assert [source.name for source in find_cases(out)] == ["a"]
    with pytest.raises(PbnnError, match="something else"):
        write_masks(review, tmp_path / "cache")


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
