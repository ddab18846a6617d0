"""The first page of a report, as HTML, PDF and text."""

import re
import shutil
import subprocess

import pytest
from review_files import Page, judge, key_of, load, opened_review, paint, write_regions_result
from study_fixtures import HERE, THERE, TREATED, study

from napari_pbnn.data.corrections import EXCLUDED
from napari_pbnn.follow_up.change import checked
from napari_pbnn.review.annotations import KeyImage
from napari_pbnn.review.report.blocks import Block
from napari_pbnn.review.report.contents import case_text, results_blocks
from napari_pbnn.review.report.page import write_blocks

READER = "Ζωή #panic() *Иванова*"
IMPRESSION = '<b>Stable</b> & $x_1$ // "a" \\ ] {{ 7 * 7 }} #image("report.json") @ref'

needs_poppler = pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")


def pdf_pages(file):
    text = subprocess.run(["pdftotext", "-layout", file, "-"], capture_output=True).stdout.decode()
    return [" ".join(page.split()) for page in text.split("\f")]


@pytest.fixture
def review(tmp_path):
    write_regions_result(tmp_path / "results" / "a")
    return opened_review(tmp_path / "results", READER)


@needs_poppler
def test_the_first_page_describes_the_approved_mask(command, review, tmp_path):
    key, opened = key_of(review, "a"), load(review, "a")
    paint(review, "a", range(14 * 32 * 36), EXCLUDED, "enhancing")
    enhancing = opened.result.for_region("enhancing").prediction[14:].sum() / 1000
    point = opened.result.case.geometry.to_patient((14, 16, 18)).tolist()
    chosen = (KeyImage("coronal", "subtraction", point),)
    review.annotate(key, impression=IMPRESSION, key_images=chosen)
    judge(review, "a", "minor-edits")
    for name in ("r.pdf", "r.html"):
        assert command("report", review.folder, "--only", "a", "--out", tmp_path / name).status == 0
    first, second, *_ = pdf_pages(tmp_path / "r.pdf")
    page, text = Page(tmp_path / "r.html"), case_text(review, review.record(key))
    for said in (first, page.text.partition("Details of")[0], text.partition("Details of")[0]):
        assert f"Corrected and approved by {READER}," in said and IMPRESSION in said
        assert f"Enhancing tumour is {enhancing:.2f} mL" in said
        assert re.search(rf"Enhancing tumour:? {enhancing:.2f} mL", said)
    for said in ("T1ce, axial", "coronal", "sagittal", "Key image: T1ce minus T1", "For research"):
        assert said in first and said in page.text
    assert ("is uncertain" in first, "is uncertain" in second, "b" in page.tags) == (
        False,
        True,
        False,
    )


def test_it_says_what_was_not_approved(review):
    def first_page():
        return case_text(review, review.record(key_of(review, "a"))).partition("Details of")[0]

    judge(review, "a", "major-edits")
    assert "Not approved: it needs edits, and has none" in first_page()
    judge(review, "a", "reject")
    assert "rejected" in (said := first_page()) and " mL" not in said and " mm" not in said
    paint(review, "a", range(28 * 32 * 36), EXCLUDED)
    review.annotate(key_of(review, "a"), no_tumour=True, treated=True)
    judge(review, "a", "major-edits")
    for part in ("The reader sees no tumour.", "Lesions: 0", "as treated", "no intervals"):
        assert part in first_page()


@needs_poppler
def test_any_letter_is_kept_in_a_pdf(tmp_path):
    """Whether or not this computer has a font for it."""
    write_blocks([Block("text", ["山田 太郎", "a\x01\udcff"])], tmp_path / "r.pdf", "\udcff")
    assert "山田 太郎" in pdf_pages(tmp_path / "r.pdf")[0]
    (warning,) = write_blocks([Block("text", ["\U0010fffd"])], tmp_path / "r.pdf", "")
    assert "Install a font" in warning


def test_the_prior_stands_beside_the_study():
    before, after = study("before", {HERE: 7}), study("after", {HERE: 6, THERE: 8})
    _, _, lead, *rest = results_blocks([after], before, pictured=False)
    assert lead.lines[0].startswith("New enhancing lesion")
    table = next(block for block in rest if block.kind == "table")
    rows = {row[0]: dict(zip(table.lines, row, strict=True)) for row in table.rows}
    assert rows["Whole tumour"]["Prior"] == f"{before.volume_ml:.1f} mL"
    assert f"+{after.volume_ml - before.volume_ml:.1f} mL" in rows["Whole tumour"]["Change"]
    assert " x " not in rows["RANO, focus 1"]["Prior"], "the largest focus is the new one"
    assert rows["RANO diameters (prior)"]["Prior"] == "14 x 14 mm"


def test_an_approved_study_after_surgery_is_judged_against_its_prior(command, tmp_path):
    prior = checked(study("before", {HERE: 7})).save(tmp_path / "before")
    study("after", {HERE: 10}, warnings=(TREATED,)).save(tmp_path / "results" / "after")
    review = opened_review(tmp_path / "results", READER)
    assert "is a draft" in command("report", review.folder, "--prior-study", prior).out
    judge(review, "after", "accept")
    said = command("report", review.folder, "--prior-study", prior).out
    assert "larger than the uncertainty" in said and "is a draft" not in said
