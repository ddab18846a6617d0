"""Verdicts, corrections and blinding, and that none of them is ever lost."""

import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
from review_files import RUN, Sampler, finish, judge, key_of, names, opened_review, write_balls
from sklearn.metrics import cohen_kappa_score

from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.review import location
from napari_pbnn.review.agreement import kappa
from napari_pbnn.review.blinding import Blinding
from napari_pbnn.review.corrections import Corrections
from napari_pbnn.review.event_log import EventLog
from napari_pbnn.review.exporting import table
from napari_pbnn.review.queue import Queue
from napari_pbnn.review.session import Review
from napari_pbnn.review.sources import likeness
from napari_pbnn.review.tags import TRUTH_IS_WRONG, TagBook
from napari_pbnn.review.wording import volume_lines
from napari_pbnn.review.worklist import Row, filtered, neighbour, ordered

NONE, BOTH = Corrections(), Blinding(truth=True, uncertainty=True)
STORED = Path(__file__).parent / "stored" / "review-1.sqlite"


def verdicts(review):
    return {row.name: row.verdict for row in review.rows()}


def test_a_verdict_records_what_was_on_screen(scans):
    review = opened_review(scans)
    key = key_of(review, "b")
    result = review.load(key).result.at(0.7, 0.2)
    review.visit(key)
    review.spend(key, 12.5)
    review.spend(key, 20)
    review.save_draft(key, "half a th")
    assert Review.open(scans, reader="Ann").draft(key) == "half a th"
    review.give_verdict(key, "defer", result)
    review.give_verdict(key, "major-edits", result, "'); DROP TABLE events; -- é")

    again = Review.open(scans, reader=" Ann ")
    first, last = again.verdicts(key)
    assert (first.choice, last.choice, again.last_key) == ("defer", "major-edits", key)
    assert (last.reader, last.seconds, last.comment) == ("Ann", 32.5, "'); DROP TABLE events; -- é")
    shown = [
        last.shown[n] for n in ("model", "seed", "samples", "threshold", "uncertainty_threshold")
    ]
    assert shown == ["made", 0, 24, 0.7, 0.2]
    assert np.array_equal(again.mask(key, last)[0].voxels, np.flatnonzero(result.prediction))
    assert "given on another result" in again.summary_text(key)
    assert Review.open(scans, reader="Bo").row(key).verdict is None


def test_a_verdict_on_a_provisional_result_says_so(fresh):
    review = Review.open(fresh, run=RUN)
    next(update for update in Queue(review, Sampler()).run() if update and update.changed)
    assert judge(review, "a", "accept").shown["provisional"]


def test_corrections_outlive_thresholds_and_runs_and_have_no_interval(scans):
    review = opened_review(scans, options=ReadOptions(only="b"))
    key = key_of(review, "b")
    opened = review.load(key)
    assert "90% volume interval" in volume_lines(opened, NONE.accept([5]))[1]
    cut = NONE.remove(opened.findings[0].voxels)
    both = review.correct(key, NONE, cut.add(range(1000)))
    assert review.correct(key, both, cut) == cut  # undo

    other = replace(RUN, threshold=0.4, settings=replace(RUN.settings, seed=3, samples=4))
    again = opened_review(scans, run=other, options=ReadOptions(only="b"))
    assert (again.corrections(key), again.row(key).corrected) == (cut, True)
    for shown in (opened, opened.at(0.3), again.load(key)):
        left = shown.result.prediction & ~opened.findings[0].mask(shown.doubt.shape)
        text = "\n".join(volume_lines(shown, cut))
        assert f"Corrected volume: {left.sum() / 1000:.1f} mL" in text
        assert "90%" not in text
        assert "Expected Dice:" not in text


def test_two_windows_lose_none_of_each_others_strokes(scans):
    with ThreadPoolExecutor(2) as pool:
        windows = list(pool.map(lambda _: Review.open(scans, reader="Ann", run=RUN), range(2)))
        finish(windows[0])
        windows[1].refresh()
        key = key_of(windows[1], "a")

        def paint(number):
            for voxel in range(number, 20, 2):
                windows[number].correct(key, NONE, NONE.add([voxel]))

        list(pool.map(paint, range(2)))
    assert [window.corrections(key).added.tolist() for window in windows] == [list(range(20))] * 2
    judge(windows[0], "a", "accept")
    windows[1].refresh()
    assert verdicts(windows[1]) == {"a": "accept", "b": None, "c": None}


PAINTER = """
import itertools, sys
from napari_pbnn.review.corrections import Corrections
from napari_pbnn.review.session import Review
review = Review.open(sys.argv[1], reader="Ann")
print(review.load(sys.argv[2]).calibrated, "torch" in sys.modules, flush=True)
for voxel in itertools.count():
    review.correct(sys.argv[2], Corrections(), Corrections().add([voxel]))
    print(voxel, flush=True)
"""


def test_a_case_opens_without_torch_and_a_kill_loses_nothing(scans):
    key = key_of(opened_review(scans), "a")
    arguments = [sys.executable, "-c", PAINTER, scans, key]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as child:
        lines = [child.stdout.readline() for _ in range(12)]
        child.kill()
        lines += child.stdout.readlines()
    assert lines[0].split() == ["True", "False"]
    added = Review.open(scans, reader="Ann").corrections(key).added.tolist()
    assert added in [list(range(len(lines) - unsaid)) for unsaid in (0, 1)]


def test_a_write_cut_off_halfway_is_rolled_back(scans, tmp_path):
    review = opened_review(scans)
    judge(review, "a", "accept")
    with review.store.writing() as db:
        db.execute("PRAGMA cache_size = 1")
        db.execute("UPDATE events SET reader = 'lost', data = zeroblob(1000000)")
        as_left = shutil.copytree(scans, tmp_path / "as left")
    assert list(as_left.glob("*-journal"))
    assert verdicts(Review.open(as_left, reader="Ann"))["a"] == "accept"


def test_cases_come_go_and_are_renamed_and_the_folder_moves(scans, tmp_path):
    review = opened_review(scans)
    for name, choice in zip("abc", ("accept", "reject", "defer"), strict=True):
        judge(review, name, choice)
    write_balls(scans, A0=7)
    review.rescan()
    assert names(review) == "abcA0"

    moved = shutil.copytree(scans, tmp_path / "elsewhere", copy_function=shutil.copy)
    shutil.rmtree(scans)
    with pytest.raises(PbnnError, match="was not saved"):
        review.spend(key_of(review, "a"), 1)
    (moved / "a").rename(moved / "x")
    (moved / "b").rename(moved / "a")
    shutil.rmtree(moved / "c")
    again = Review.open(moved, reader="Ann")
    assert verdicts(again) == {"x": "accept", "a": "reject", "c": "defer", "A0": None}
    assert again.row(key_of(again, "c")).status == "missing"
    assert {name for name, *_ in finish(again)} == {"A0"}


def test_a_verdict_follows_the_voxels_and_not_the_name(scans):
    review = opened_review(scans)
    for name in "ab":
        review.correct(key_of(review, name), NONE, NONE.add([1]))
        judge(review, name, "accept")
    for file in list((scans / "a").iterdir()):
        nib.save(nib.load(file), file.with_suffix(""))
        file.unlink()
    shutil.rmtree(scans / "b")
    again = opened_review(write_balls(scans, b=9))
    assert verdicts(again) == {"a": "accept", "b": None, "c": None}
    assert [bool(again.corrections(key_of(again, name))) for name in "ab"] == [True, False]
    assert "scans have changed" in again.row(key_of(again, "b")).warnings[-1]


def test_a_window_cannot_judge_scans_that_another_has_found_in_their_place(scans):
    review = opened_review(scans)
    result = review.load(key := key_of(review, "b")).result
    shutil.rmtree(scans / "b")
    Review.open(write_balls(scans, b=9), reader="Bo")
    review.refresh()
    with pytest.raises(PbnnError, match="other files"):
        review.give_verdict(key, "accept", result)
    with pytest.raises(PbnnError, match="other files"):
        review.correct(key, NONE, NONE.add([1]))


def test_series_that_begin_with_air_are_told_apart(tmp_path):
    def series(patient):
        files = [tmp_path / f"{patient}-{number:03}.dcm" for number in range(40)]
        for number, file in enumerate(files):
            file.write_bytes(bytes([patient * (10 < number < 30)]) * 64)
        return SimpleNamespace(files=files)

    assert likeness(series(1)) != likeness(series(2))


def test_a_read_only_folder(scans, tmp_path, monkeypatch):
    judge(opened_review(scans), "a", "accept")
    before = {file: file.read_bytes() for file in scans.rglob("*") if file.is_file()}
    with monkeypatch.context() as patch:  # Permissions do not bind whoever runs tests as root.
        patch.setattr(location, "_writable", lambda _: False)
        review = opened_review(scans)
        assert "read-only" in review.notes[0]
        judge(review, "b", "reject")
        assert before == {file: file.read_bytes() for file in scans.rglob("*") if file.is_file()}
        assert names(opened_review(shutil.copytree(scans / "c", tmp_path / "other" / "c"))) == "c"
        scans = scans.rename(tmp_path / "moved")
        assert [row.get("verdict") for row in table(EventLog.at(scans))] == [
            "accept",
            "reject",
            None,
        ]
        judge(opened_review(scans), "c", "defer")
    review = opened_review(scans)
    assert review.store.file.parent == scans
    assert verdicts(review) == {"a": "accept", "b": "reject", "c": "defer"}
    assert len(review.verdicts(key_of(review, "a"))) == 1


def test_reading_options_are_remembered(scans):
    Review.open(scans, options=ReadOptions(truth="none", order="t1,t2,flair,t1ce", only="a"))
    review = Review.open(scans)
    assert names(review) == "abc"
    assert review.member(key_of(review, "b")).read()[0].truth is None


def test_blinding_holds_until_the_verdict(scans):
    opened_review(scans, blinding=BOTH)
    review = Review.open(scans, reader="Ann")
    key = key_of(review, "b")
    assert (names(review), review.order_is_stale) == ("abc", False)
    for order in ("trust", "expected_dice", "dice"):
        with pytest.raises(PbnnError, match="only by"):
            review.sort(order)

    def shown():
        row, opened = review.row(key), review.load(key).at(0.5)
        profile, text = opened.strip.along(0), review.summary_text(key)
        parts = (row.expected_dice, row.needs_review, row.trust, row.dice, opened.assessment)
        parts += (opened.doubt, profile.doubt, profile.error, opened.result.case.truth_labels)
        words = ("interval", "Expected", "score", "Against the truth")
        return {*(p is not None for p in parts), bool(opened.findings), *(w in text for w in words)}

    judge(review, "b", "defer")
    assert shown() == {False}
    assert review.load(key).at(0.3).doubt is None
    verdict = judge(review, "b", "accept")
    assert (verdict.hidden, shown(), names(review)) == (BOTH, {True}, "abc")
    assert verdict.figures["dice"] == review.row(key).dice
    assert not judge(review, "b", "reject").hidden


def test_what_has_been_seen_cannot_count_as_hidden(scans):
    opened_review(scans)
    review = Review.open(scans, reader="Ann", blinding=Blinding(truth=True))
    assert names(review) == "cba"
    review.visit(key_of(review, "a"))
    review.set_blinding(BOTH)
    assert names(review) == "abc"
    assert judge(review, "a", "accept").hidden == Blinding(truth=True)
    review.visit(key_of(review, "b"))
    review.set_blinding(Blinding())
    review.set_blinding(BOTH)
    assert [judge(review, name, "accept").hidden for name in "bc"] == [Blinding(), BOTH]


def test_agreement(scans):
    ann, bo = opened_review(scans), opened_review(scans, "Bo")
    key = key_of(bo, "a")
    predicted = np.flatnonzero(bo.load(key).result.prediction)
    bo.correct(key, NONE, NONE.remove(predicted[1000:]))
    for name, first, second in (("a", "accept", "major-edits"), ("b", "reject", "reject")):
        judge(ann, name, first), judge(bo, name, second)
    judge(ann, "c", "accept"), judge(bo, "c", "defer")
    (found,) = ann.agreement()
    assert (found.readers, found.cases, found.same, found.masks) == (("Ann", "Bo"), 2, 1, 1)
    assert found.dice == pytest.approx(2000 / (1000 + len(predicted)))
    choices = np.random.default_rng(0).choice(list("xyz"), (40, 2), p=(0.6, 0.3, 0.1))
    assert kappa(choices.tolist()) == pytest.approx(cohen_kappa_score(*choices.T))
    assert kappa([("x", "x")]) is None


def test_sorting_filtering_and_stepping():
    rows = [
        Row(key="a", name="case 10", status="final", volume_ml=1, verdict="accept"),
        Row(key="b", name="Case 9", status="final", volume_ml=2, verdict="defer"),
        Row(key="c", name="case 1", status="failed", cause="Cut short."),
        Row(key="d", name="case 2", status="waiting", display_id="P77"),
    ]

    def keys(rows):
        return "".join(row.key for row in rows)

    assert keys(ordered(rows, "name")) == "cdba"
    assert [keys(ordered(rows, "volume", descending=d)) for d in (False, True)] == ["abdc", "badc"]
    asked = (("CASE 1", "all"), ("p7", "all"), ("", "unread"), ("", "failed"))
    assert [keys(filtered(rows, *each)) for each in asked] == ["ac", "d", "bd", "c"]
    assert [neighbour(rows, "a", step) for step in (1, -1)] == ["b", None]
    assert [neighbour(rows, key, unread=True) for key in ("b", "d", None)] == ["d", "b", "b"]


def test_files_that_are_no_review_are_left_alone(scans, tmp_path):
    (tmp_path / "text").write_text("not a database, but long enough to be taken for one" * 9)
    shutil.copy(STORED, tmp_path / "newer")
    for name, change in (("other", "CREATE TABLE t (x)"), ("newer", "PRAGMA user_version = 2")):
        with closing(sqlite3.connect(tmp_path / name)) as db:
            db.execute(change)
    for name, message in (("text", "no review"), ("other", "another program"), ("newer", "Update")):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(PbnnError, match=message):
            Review.open(scans, store=tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_a_review_of_format_1_still_opens_whole(scans, tmp_path):
    """The file was made from the small phantom, and is never made again."""
    ledger = EventLog.at(shutil.copy(STORED, tmp_path / "old.sqlite"))
    (row,) = table(ledger)
    wanted = {"case": "phantom", "reader": "Reader 1", "verdict": "minor-edits", "seconds": 42.0}
    wanted |= {"comment": "Trimmed.", "blind_to": "truth", "samples": 8, "status": "final"}
    assert wanted.items() <= row.items()
    key = ledger.listed()[0].key
    mask, grid = ledger.mask(key, ledger.verdict(key, "Reader 1"))
    assert (grid.shape, mask.voxels.size) == ((24, 64, 56), round(row["corrected_ml"] * 1000))
    assert row["volume_ml"] - row["corrected_ml"] == pytest.approx(0.1)
    edits = ledger.corrections_on(grid, key, "Reader 1")
    assert [each.size for each in (edits.added, edits.removed, edits.accepted)] == [20, 120, 30]
    assert [verdict.choice for verdict in ledger.verdicts(key, "Reader 1")] == [
        "defer",
        "minor-edits",
    ]
    (tag,) = TagBook(ledger.store).tags()  # Another was made, and removed.
    assert (tag.category, tag.note, tag.voxel) == (TRUTH_IS_WRONG, "A vessel.", (12, 30, 20))
    review = Review.open(scans, reader="Reader 1", store=ledger.store.file)
    assert (review.row(key).verdict, review.blinding) == ("minor-edits", Blinding(truth=True))
    assert (review.run.settings.samples, review.options.labels) == (8, "nonzero")
    assert review.rulers(key) == [{"plane": "axial", "ends_mm": [[-10, -20, 12], [-13, -24, 12]]}]
    assert review.draft(key) == "On second th"
