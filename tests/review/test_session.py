"""Verdicts, corrections and blinding, and that none of them is ever lost."""

import os
import shutil
import sqlite3
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
from review_files import (
    RUN,
    Sampler,
    finish,
    judge,
    key_of,
    load,
    names,
    opened_review,
    paint,
    write_balls,
)
from sklearn.metrics import cohen_kappa_score

from napari_pbnn.data.corrections import EXCLUDED, INCLUDED, KEPT, Corrections
from napari_pbnn.data.grid import Grid
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.review import location
from napari_pbnn.review.agreement import agreements, kappa
from napari_pbnn.review.blinding import Blinding
from napari_pbnn.review.corrections import Ruler
from napari_pbnn.review.event_log import EventLog
from napari_pbnn.review.masks import write_masks
from napari_pbnn.review.queue import Queue
from napari_pbnn.review.record import CaseRecord
from napari_pbnn.review.report.contents import case_text
from napari_pbnn.review.session import Review
from napari_pbnn.review.sources import likeness
from napari_pbnn.review.table import row_of
from napari_pbnn.review.tags import TRUTH_IS_WRONG, TagBook
from napari_pbnn.review.worklist import filtered, neighbour, ordered

NONE = Corrections()
STORED = Path(__file__).parent / "stored" / "review-1.sqlite"


def verdicts(review):
    return {row.name: row.choice for row in review.rows()}


def test_a_verdict_records_what_was_on_screen(scans):
    review = opened_review(scans)
    key = key_of(review, "b")
    result = review.load(key).at({"whole": 0.7})
    review.visit(result)
    review.spend(key, 12.5)
    review.spend(key, 20)
    review.save_draft(key, "half a th")
    assert Review.open(scans, reader="Ann").draft(key) == "half a th"
    review.give_verdict(key, "defer", result)
    review.give_verdict(key, "major-edits", result, "'); DROP TABLE events; -- é")

    again = Review.open(scans, reader=" Ann ")
    first, last = again.verdicts(key)
    assert (first.choice, last.choice, again.last_key) == ("defer", "major-edits", key)
    assert (last.event.reader, last.seconds, last.comment) == (
        "Ann",
        32.5,
        "'); DROP TABLE events; -- é",
    )
    shown = [
        last.shown[n] for n in ("model", "seed", "samples", "threshold", "uncertainty_threshold")
    ]
    assert shown == ["made", 0, 24, 0.7, RUN.uncertainty_threshold]
    masks = again.masks(again.record(key), result.snapshot.grid)
    assert np.array_equal(masks["whole"], np.flatnonzero(result.result.probability > 0.7))
    latest = again.load(key, latest=True)
    assert "given on another result" in case_text(again, again.record(key, "", latest), latest)
    assert Review.open(scans, reader="Bo").record(key).verdict is None


def test_a_verdict_on_a_provisional_result_says_so(fresh):
    review = Review.open(fresh, run=RUN)
    next(update for update in Queue(review, Sampler()).run() if update and update.changed)
    assert judge(review, "a", "accept").shown["provisional"]


def test_corrections_outlive_thresholds_and_runs(scans):
    review = opened_review(scans, options=ReadOptions(only="b"))
    opened = load(review, "b")
    cut = paint(review, "b", opened.findings[0].voxels, EXCLUDED)
    other = replace(RUN, threshold=0.4, settings=replace(RUN.settings, seed=3, samples=4))
    again = opened_review(scans, run=other, options=ReadOptions(only="b"))
    for shown in (opened, opened.at({"whole": 0.3}), again.load(opened.key, latest=True)):
        left = shown.result.prediction & ~opened.findings[0].mask(shown.risk.shape)
        assert again.corrections_on(shown) == cut
        assert again.record(opened.key, on_screen=shown).volume_ml() == left.sum() / 1000


def test_two_windows_lose_none_of_each_others_strokes(scans):
    with ThreadPoolExecutor(2) as pool:
        windows = list(pool.map(lambda _: Review.open(scans, reader="Ann", run=RUN), range(2)))
        finish(windows[0])
        windows[1].refresh()
        opened = load(windows[1], "a")

        def paint_half(number):
            for voxel in range(number, 20, 2):
                windows[number].correct(opened, NONE, NONE.marked([voxel], INCLUDED))

        list(pool.map(paint_half, range(2)))
    for window in windows:
        window.refresh()
        assert window.corrections_on(opened)["whole"].having(INCLUDED).tolist() == list(range(20))
    judge(windows[0], "a", "accept")
    windows[1].refresh()
    assert verdicts(windows[1]) == {"a": "accept", "b": None, "c": None}


PAINTER = """
import itertools, sys
from napari_pbnn.data.corrections import Corrections
from napari_pbnn.review.session import Review
review = Review.open(sys.argv[1], reader="Ann")
opened = review.load(sys.argv[2])
print(opened.calibrated, "torch" in sys.modules, flush=True)
for voxel in itertools.count():
    review.correct(opened, Corrections(), Corrections().marked([voxel], 1))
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
    review = Review.open(scans, reader="Ann")
    added = review.corrections_on(review.load(key))["whole"].voxels.tolist()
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
    assert again.record(key_of(again, "c")).status == "missing"
    assert {name for name, *_ in finish(again)} == {"A0"}


def test_a_verdict_follows_the_voxels_and_not_the_name(scans):
    review = opened_review(scans)
    for name in "ab":
        paint(review, name, [1])
        judge(review, name, "accept")
    for file in list((scans / "a").iterdir()):
        nib.save(nib.load(file), file.with_suffix(""))
        file.unlink()
    shutil.rmtree(scans / "b")
    again = opened_review(write_balls(scans, b=9))
    assert verdicts(again) == {"a": "accept", "b": None, "c": None}
    assert [bool(again.corrections_on(load(again, name))) for name in "ab"] == [True, False]
    assert "scans have changed" in again.record(key_of(again, "b")).warnings["scans-changed"]


def test_a_window_cannot_judge_scans_that_another_has_found_in_their_place(scans):
    review = opened_review(scans)
    result = review.load(key := key_of(review, "b"))
    shutil.rmtree(scans / "b")
    Review.open(write_balls(scans, b=9), reader="Bo")
    review.refresh()
    with pytest.raises(PbnnError, match="other files"):
        review.give_verdict(key, "accept", result)
    with pytest.raises(PbnnError, match="other files"):
        review.correct(result, NONE, NONE.marked([1], INCLUDED))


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
        assert [record.choice for record in EventLog.at(scans).records()] == [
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


def test_agreement(scans):
    ann, bo = opened_review(scans), opened_review(scans, "Bo")
    predicted = np.flatnonzero(load(bo, "a").prediction)
    paint(bo, "a", predicted[1000:], EXCLUDED)
    for name, first, second in (("a", "accept", "major-edits"), ("b", "reject", "reject")):
        judge(ann, name, first), judge(bo, name, second)
    judge(ann, "c", "accept"), judge(bo, "c", "defer")
    (found,) = agreements(EventLog.at(scans))
    assert (found.readers, found.cases, found.same, found.masks) == (("Ann", "Bo"), 2, 1, 1)
    assert found.dice == pytest.approx(2000 / (1000 + len(predicted)))
    choices = np.random.default_rng(0).choice(list("xyz"), (40, 2), p=(0.6, 0.3, 0.1))
    assert kappa(choices.tolist()) == pytest.approx(cohen_kappa_score(*choices.T))
    assert kappa([("x", "x")]) is None


def test_sorting_filtering_and_stepping(scans):
    review = opened_review(scans)
    judge(review, "a", "accept"), judge(review, "b", "defer"), paint(review, "b", range(900))
    rows = [
        replace(review.record(key_of(review, "a")), key="a", name="case 10"),
        replace(review.record(key_of(review, "b")), key="b", name="Case 9"),
        CaseRecord(key="c", name="case 1", status="failed", cause="Cut short."),
        CaseRecord(key="d", name="case 2", status="waiting", display_id="P77"),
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
    for name, change in (("other", "CREATE TABLE t (x)"), ("newer", "PRAGMA user_version = 3")):
        with closing(sqlite3.connect(tmp_path / name)) as db:
            db.execute(change)
    for name, message in (("text", "no review"), ("other", "another program"), ("newer", "Update")):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(PbnnError, match=message):
            Review.open(scans, store=tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_a_review_of_format_1_still_opens_whole(scans, tmp_path):
    """The file was made from the small phantom, and is never made again."""
    log = EventLog.at(shutil.copy(STORED, tmp_path / "old.sqlite"), "Reader 1")
    (record,) = log.records()
    row, key, grid = row_of(record), record.key, Grid.from_json(record.figures.grid)
    wanted = {"case": "phantom", "reader": "Reader 1", "verdict": "minor-edits", "seconds": 42.0}
    wanted |= {"comment": "Trimmed.", "blind_to": "truth", "samples": 8, "status": "final"}
    assert wanted.items() <= row.items()
    mask = log.masks(record, grid)["whole"]
    assert (grid.shape, mask.size) == ((24, 64, 56), round(row["corrected_ml"] * 1000))
    assert row["volume_ml"] - row["corrected_ml"] == pytest.approx(0.1)
    marks = log.corrections(key, grid)["whole"]
    assert [marks.having(state).size for state in (INCLUDED, EXCLUDED, KEPT)] == [20, 120, 30]
    assert [verdict.choice for verdict in record.verdicts] == ["defer", "minor-edits"]
    (tag,) = TagBook(log.store).tags()  # Another was made, and removed.
    assert (tag.category, tag.note, tag.voxel) == (TRUTH_IS_WRONG, "A vessel.", (12, 30, 20))
    assert log.store.file.read_bytes() == STORED.read_bytes(), "reading changes nothing"
    review = Review.open(scans, reader="Reader 1", store=log.store.file)
    assert (review.record(key).choice, review.blinding) == ("minor-edits", Blinding(truth=True))
    assert (review.run.settings.samples, review.options.labels) == (8, "nonzero")
    assert review.rulers(key) == (Ruler("axial", [[-10, -20, 12], [-13, -24, 12]]),)
    assert review.draft(key) == "On second th"
    with closing(sqlite3.connect(log.store.file)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (2,)


def test_verdicts_of_format_1_keep_their_masks_under_another_model(fresh, tmp_path):
    """The release wrote the file on these cases, and gave the figures and the checksum below."""
    shutil.copy(STORED.with_name("review-1-blinded.sqlite"), fresh / location.STORE_FILE)

    class OtherModel(Sampler):
        def __call__(self, case, settings, earlier):
            sampling = super().__call__(case, settings, earlier)
            model = replace(sampling.result.model, name="paper", fingerprint=run.fingerprint)
            sampling.result = replace(sampling.result, model=model)
            return sampling

    run = replace(RUN, model="paper", threshold=0.9)
    review = Review.open(fresh, reader="BOB", run=run)
    list(Queue(review, OtherModel()).run())
    opened, record = load(review, "a"), review.record(key_of(review, "a"))
    wanted = {"reader": "Bob", "model": "made", "blind_to": "truth and uncertainty"}
    wanted |= {"volume_ml": 6.187, "corrected_ml": 5.287, "dice": 0.9409, "corrected_dice": 0.8331}
    assert wanted.items() <= row_of(record).items()
    assert (opened.earlier, opened.prediction.sum()) == (True, round(6.187 * 1000))
    assert review.record(opened.key, on_screen=opened) == record
    assert review.load(opened.key, latest=True).prediction.sum() < opened.prediction.sum()
    write_masks(review, tmp_path / "masks")
    mask = nib.load(tmp_path / "masks" / "a" / "seg.nii.gz").dataobj
    assert zlib.crc32(np.ascontiguousarray(mask, np.uint8)) == 796643537

    unjudged = review.record(key_of(review, "b"))
    assert unjudged.volume_ml() == pytest.approx(unjudged.figures.whole.volume_ml + 0.7)
    # The release took "bob" for a second reader, and showed him everything.
    slip = Review.open(fresh, reader="bob")
    assert (verdicts(slip)["c"], verdicts(review)["c"]) == ("reject", None)
    assert slip.blinding == Review.open(fresh).blinding == Blinding(True, True)
    assert not judge(review, "c", "accept").hidden


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions.")
@pytest.mark.parametrize(("folder_mode", "mode"), [(0o755, 0o600), (0o775, 0o660)])
def test_the_store_is_private_unless_its_folder_is_shared(scans, folder_mode, mode):
    scans.chmod(folder_mode)
    assert Review.open(scans).store.file.stat().st_mode & 0o777 == mode


@pytest.mark.skipif(os.name == "nt", reason="Links need a privilege on Windows.")
def test_unreadable_cases_are_listed_with_causes_that_hold_no_path(scans, tmp_path):
    for name in ("dead", "gone"):
        (scans / name).symlink_to(tmp_path / "nowhere")
    (scans / "b" / "b_t2.nii.gz").write_bytes(b"rubbish")
    review = opened_review(scans)
    review.note_failure(key_of(review, "c"), f"{scans / 'c' / 'c_t1.nii.gz'} is locked.")
    review.give_verdict(key_of(review, "dead"), "unreadable", None)
    for records in (review.rows(), EventLog.at(scans).records()):
        causes = {record.name: record.cause for record in records if record.cause}
        assert causes.keys() == {"b", "c", "dead", "gone"}
        assert "b_t2" in causes["b"] and "link" in causes["dead"]
    assert str(tmp_path).encode() not in review.store.file.read_bytes()
    (scans / "dead").unlink()
    assert verdicts(Review.open(scans, reader="Ann"))["gone"] is None
