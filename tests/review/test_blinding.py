"""Blinding belongs to the review: no name, flag or export gives away what is hidden."""

import getpass
import re

import pytest
from review_files import Page, judge, key_of, load, names, opened_review, paint, read_csv

from napari_pbnn.errors import PbnnError
from napari_pbnn.review.agreement import agreements
from napari_pbnn.review.blinding import Blinding
from napari_pbnn.review.report.contents import case_text
from napari_pbnn.review.session import Review
from napari_pbnn.review.table import row_of

BOTH, TRUTH, NOTHING = Blinding(True, True), Blinding(truth=True), Blinding()
SECRET = ("dice", "missed_ml", "expected_dice", "interval_low_ml", "needs_review")


@pytest.fixture(autouse=True)
def login(monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "room 3")


def shown(review, name):
    """Whether each of the things that blinding hides is there."""
    opened = load(review, name)
    record = review.record(opened.key)
    parts = [*map(row_of(record).get, SECRET), record.figures.trust, opened.risk, opened.truth]
    parts += [opened.at({"whole": 0.3}).risk, opened.result.case.truth]
    text = case_text(review, record)
    words = ("interval", "Expected", "score", "Against the truth")
    return {*(p is not None for p in parts), bool(opened.findings), *(w in text for w in words)}


def test_blinding_holds_until_the_verdict(scans):
    opened_review(scans, blinding=BOTH)
    review = Review.open(scans, reader="Ann")
    for order in ("trust", "expected_dice", "dice"):
        with pytest.raises(PbnnError, match="only by"):
            review.sort(order)
    review.withdraw(judge(review, "b", "defer"))
    judge(review, "b", "defer")
    assert shown(review, "b") == {False}
    verdict = judge(review, "b", "accept")
    assert (verdict.hidden, shown(review, "b"), names(review)) == (BOTH, {True}, "abc")
    assert verdict.figures["dice"] == review.record(key_of(review, "b")).dice
    with pytest.raises(PbnnError, match="cannot be undone"):
        review.withdraw(verdict)
    assert not judge(review, "b", "reject").hidden


def test_it_holds_under_any_name_or_none(scans):
    opened_review(scans, None, blinding=NOTHING)
    judge(opened_review(scans, "B. Müller", blinding=BOTH), "a", "accept")
    for typed in ("b müller", " B.  MÜLLER", "B.Mu\u0308ller", "\uff22. Müller"):
        review = Review.open(scans, reader=typed)
        assert (review.reader, review.blinding) == ("B. Müller", BOTH)
    for typed in (None, "", "Müller"):
        review = Review.open(scans, reader=typed)
        assert (shown(review, "a"), names(review)) == ({False}, "abc")
        assert [record.verdict for record in review.records()] == [None] * 3

    Review.open(scans, reader="Bo", blinding=NOTHING)
    assert shown(Review.open(scans, reader="bo"), "b") == {True}
    assert Review.open(scans).blinding == Review.open(scans, reader="b müller").blinding == BOTH


def test_what_has_been_seen_cannot_count_as_hidden(scans):
    opened_review(scans)
    review = Review.open(scans, reader="Ann", blinding=TRUTH)
    assert names(review) == "cba"
    review.visit(load(review, "a"))
    review.set_blinding(BOTH)
    assert names(review) == "abc"
    assert judge(review, "a", "accept").hidden == TRUTH
    judge(Review.open(scans), "b", "accept")  # She forgets her name, and the verdict reveals it.
    (unnamed := Review.open(scans)).visit(load(unnamed, "b"))
    assert [judge(review, name, "accept").hidden for name in "bc"] == [NOTHING, BOTH]

    bo = Review.open(scans, reader="Bo", blinding=TRUTH)
    bo.note_listed(bo.rows())  # The worklist shows the expected Dice.
    bo.set_blinding(BOTH)
    assert judge(bo, "c", "accept").hidden == TRUTH


@pytest.mark.parametrize("seen_in", ["visit", "worklist"])
def test_what_was_seen_while_the_disk_was_full_cannot_either(scans, monkeypatch, seen_in):
    def full_disk(*_):
        raise PbnnError("The disk is full.")

    review = opened_review(scans, "Ann", blinding=TRUTH)
    opened = load(review, "a")
    with monkeypatch.context() as patch, pytest.raises(PbnnError, match="full"):
        patch.setattr(review.store, "append", full_disk)
        review.visit(opened) if seen_in == "visit" else review.note_listed(review.rows())
    review.set_blinding(BOTH)
    assert judge(Review.open(scans, reader="Ann"), "a", "accept").hidden == TRUTH


def test_exports_keep_to_the_blinding(command, scans, tmp_path):
    ann = opened_review(scans, blinding=BOTH)
    paint(ann, "a", range(500)), judge(ann, "a", "minor-edits"), judge(ann, "a", "reject")
    judge(ann, "b", "accept")

    def given(*flags):
        """By row: the case, the reader, and whether the hidden figures are there."""
        command("report", scans, "--out", tmp_path / "r.csv", "--overwrite", *flags)
        rows = read_csv(tmp_path / "r.csv")
        assert all(len({bool(row[name]) for name in SECRET}) == 1 for row in rows)
        assert not any(row["verdict"] or row["corrected_ml"] for row in rows if not row["reader"])
        return " ".join(row["case"] + row["reader"] + "+" * bool(row["dice"]) for row in rows)

    assert given() == "a b c", "a second reader may have yet to begin"
    assert given("--reader", "ann") == "aAnn+ bAnn+ c"
    command("report", scans, "--out", tmp_path / "r.html")
    said = [command("report", scans, *only).out for only in ((), ("--only", "a"))]
    for text in (*said, Page(tmp_path / "r.html").text):
        assert not re.search("Dice:|[Ii]nterval|score|Verdict|Reject|Accept|orrected", text)
    assert "waits for Ann" in said[0]
    for flag, target in (("--masks", tmp_path / "m"), ("--tags", tmp_path / "t.csv")):
        ran = command("report", scans, flag, target)
        assert (ran.status, target.exists(), "reject" in ran.err) == (2, False, False)

    bo = Review.open(scans, reader="Bo")
    judge(bo, "b", "reject"), judge(bo, "c", "accept")
    assert given("--reader", "Ann") == "aAnn bAnn+ bBo+ c"
    assert given("--reader", "Bo") == "a bAnn+ bBo+ cBo"
    assert [each.cases for each in agreements(bo)] == [1]
    judge(ann, "c", "accept")
    assert given() == "a b c"
    judge(bo, "a", "accept")
    assert given() == "aAnn+ aBo+ bAnn+ bBo+ cAnn+ cBo+"
    first = read_csv(tmp_path / "r.csv")[0]
    wanted = {"blind_verdict": "minor-edits", "verdict": "reject", "blind_to": ""}
    assert wanted.items() <= first.items()
