"""The queue, and the cache that it fills."""

import itertools
import os
import shutil
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import psutil
import pytest
from dicom_files import write_study
from review_files import (
    RUN,
    Sampler,
    ball,
    finish,
    key_of,
    names,
    opened_review,
    write_balls,
    write_regions_result,
)
from scan_files import Scans

from napari_pbnn.data.case import CaseWarning
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.reader import read_case
from napari_pbnn.measures.diameters import Diameters
from napari_pbnn.models.model_file import find_model
from napari_pbnn.review.child_process import ChildProcess
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.queue import Queue
from napari_pbnn.review.report.contents import case_text
from napari_pbnn.review.session import Review
from napari_pbnn.review.wording import caution_lines
from napari_pbnn.runs.folder import open_result
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.settings import Settings
from napari_pbnn.sampling.starting import sampler_for

QUICK, FULL = RUN.quick.samples, RUN.full.samples


def test_all_are_ranked_before_any_is_finished_and_rows_keep_their_places(fresh):
    review, sampler, seen = Review.open(fresh, run=RUN), Sampler(), []
    queue = Queue(review, sampler)
    queue.focus(key_of(review, "b"), key_of(review, "c"))
    for update in queue.run():
        if update and update.changed:
            opened = review.load(update.key)
            text = case_text(review, review.record(update.key), opened)
            seen.append(
                (
                    review.record(update.key).status,
                    opened.figures.provisional,
                    "Provisional" in text,
                )
            )
            assert names(review) == "abc"
    assert sampler.started == [(n, 0, QUICK) for n in "bca"] + [(n, QUICK, FULL) for n in "bca"]
    assert seen == [("provisional", True, True)] * 3 + [("final", False, False)] * 3
    assert len(list(review.cache.folder.glob("*/readouts-*"))) == 3

    review.sort("trust")
    assert names(review) == "cba"
    assert names(Review.open(fresh)) == "cba"


def test_work_gives_way_to_a_hurried_case_and_then_goes_on(fresh):
    review, sampler = Review.open(fresh, run=RUN), Sampler()
    queue, ended = Queue(review, sampler), []
    for update in queue.run():
        if len(sampler.started) == 1:
            queue.hurry(key_of(review, "c"))
        if update and update.changed:
            ended.append(review.record(update.key).name)
    assert "".join(ended) == "ccabab"
    assert sampler.started.count(("a", 0, QUICK)) == 1


def test_the_finish_time_comes_true(fresh):
    ticks, review, sampler = itertools.count(), Review.open(fresh, run=RUN), Sampler()
    now = SimpleNamespace(s=0)

    def start(*asked):  # Each slice takes a second.
        sampling = sampler(*asked)
        steps = sampling.run()
        sampling.run = lambda: (setattr(now, "s", next(ticks) + 1) or step for step in steps)
        return sampling

    said = [(now.s, u) for u in Queue(review, start, lambda: now.s).run() if u and u.changed]
    assert [at + update.ranked_in for at, update in said[:3]] == [said[2][0]] * 3
    assert [at + update.seconds_left for at, update in said[3:]] == [now.s] * 3


def test_a_failed_case_keeps_its_cause_and_stops_no_other(scans):
    file = scans / "b" / "b_t2.nii.gz"
    whole = file.read_bytes()
    file.write_bytes(whole[:2000])
    opened_review(scans)
    review = Review.open(scans)
    assert [row.status for row in review.rows()] == ["final", "final", "failed"]
    assert "b_t2.nii.gz" in review.rows()[-1].cause
    with pytest.raises(PbnnError, match="no result"):
        review.give_verdict(key_of(review, "b"), "accept", None)
    review.give_verdict(key_of(review, "b"), "unreadable", None)

    file.write_bytes(whole)
    review.rescan()
    assert finish(review) == []
    assert (review.rows()[-1].status, review.rows()[-1].choice) == ("final", None)


def test_a_fault_of_the_device_is_no_cases_own(fresh):
    review = Review.open(fresh, run=RUN)
    with pytest.raises(PbnnError, match="abacus"):
        list(Queue(review, sampler_for(RUN, "abacus")).run())
    assert {row.status for row in review.rows()} == {"waiting"}


def test_another_process_does_the_work_and_its_death_fails_one_case(fresh):
    review, said = Review.open(fresh, run=replace(RUN, settings=RUN.quick)), []
    (fresh / "c" / "c_t2.nii.gz").write_bytes(b"rubbish")
    review.rescan()
    before = set(psutil.Process().children())
    with ChildProcess() as child:
        for update in Queue(review, sampler := Sampler()).run(child):
            if update and update.doing == "Reading" and not said:
                (process,) = set(psutil.Process().children()) - before
                said.append(process.kill())
    assert [row.status for row in review.rows()] == ["failed", "final", "failed"]
    assert "ended with status" in review.rows()[0].cause and "c_t2" in review.rows()[2].cause
    assert (sampler.started, set(psutil.Process().children())) == ([], before)
    assert review.load(key_of(review, "b")).prediction[14, 16, 17]


def test_work_that_was_paused_in_a_process_that_dies_begins_again():
    before = set(psutil.Process().children())
    with ChildProcess() as child:
        paused, running = child(iter, "ab"), child(iter, "xy")
        assert (next(paused), next(running)) == ("a", "x")
        (process,) = set(psutil.Process().children()) - before
        process.kill()
        with pytest.raises(PbnnError, match="ended with status"):
            next(running)
        assert list(paused) == ["a", "b"]


@pytest.mark.parametrize("fault", ["gone", "broken"])
def test_a_process_that_cannot_start_fails_no_case(fresh, tmp_path, monkeypatch, fault):
    review = Review.open(fresh, run=RUN)
    if fault == "gone":
        monkeypatch.setattr("sys.executable", str(tmp_path / "python"))
    else:
        monkeypatch.setenv("PYTHONHOME", str(tmp_path))
        monkeypatch.setattr("sys.path", [])
    with ChildProcess() as child, pytest.raises(PbnnError, match="could not be started"):
        list(Queue(review, Sampler()).run(child))
    assert {row.status for row in review.rows()} == {"waiting"}


def test_a_process_starts_from_a_script_s_paths_and_a_site_that_prints(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('Welcome', end='', flush=True)")
    monkeypatch.setattr("sys.path", [tmp_path, *sys.path])
    monkeypatch.setattr("sys.__stderr__", None)
    with ChildProcess() as child:
        assert list(child(itertools.repeat, "step", 2)) == ["step", "step"]


def test_a_saved_result_keeps_its_corrections_and_diameters_in_a_review(tmp_path):
    result = open_result(write_regions_result(tmp_path / "first" / "a"))
    labels = result.labels
    labels[:12] = 0
    pair = Diameters.drawn([(14, 10, 17), (14, 22, 17)], [(14, 16, 12), (14, 16, 23)])
    result.corrected(labels).with_diameters([pair]).save(tmp_path / "results" / "a")
    review = opened_review(tmp_path / "results")
    opened = review.load(key := key_of(review, "a"))
    np.testing.assert_array_equal(opened.prediction, labels > 0)
    np.testing.assert_array_equal(opened.result.labels, labels)
    assert review.record(key).volume_ml() == np.count_nonzero(labels) / 1000 < result.volume_ml
    assert "12 x 11 mm by RANO" in case_text(review, review.record(key))


def test_two_windows_share_the_work(fresh):
    samplers = Sampler(), Sampler()
    runs = [Queue(Review.open(fresh, run=RUN), sampler).run() for sampler in samplers]
    for run, sampler in zip(runs, samplers, strict=True):
        while not sampler.started:
            next(run)
    assert [sampler.started[0][0] for sampler in samplers] == ["a", "b"]
    list(runs[0])
    assert len({update.key for update in runs[1] if update and update.changed}) == 3
    assert len(samplers[1].started) == 1


def test_the_cache_gives_what_was_computed(scans):
    review = opened_review(scans)
    cached = review.load(key_of(review, "b"))
    anew = Opened.of(cached.result)
    assert cached.calibrated
    assert cached.figures == anew.figures
    for name in ("risk", "outline_risk"):
        np.testing.assert_equal(getattr(cached, name), getattr(anew, name))
    for name in ("predicted", "truth"):
        np.testing.assert_equal(getattr(cached.snapshot, name), getattr(anew.snapshot, name))
    assert cached.result.case.fingerprint == ball(1).fingerprint
    np.testing.assert_equal(*([vars(f) for f in o.findings] for o in (cached, anew)))
    assert cached.findings
    assert cached.prediction.sum() / 1000 == pytest.approx(cached.result.volume_ml)


def test_the_cache_goes_by_content_and_settings(scans):
    shutil.rmtree(scans / "b")
    shutil.rmtree(scans / "c")
    for file in list((scans / "a").iterdir()):
        nib.save(nib.load(file), scans / "a" / file.name[2:-3])
        file.unlink()
    (scans / "a").rename(scans / "z")

    def sampled(**changes):
        return finish(Review.open(scans, run=replace(RUN, **changes)))

    assert sampled() == sampled(threshold=0.3) == []
    review = Review.open(scans)
    result = review.load(review.rows()[0].key).result
    assert (result.case.name, result.threshold) == ("z", 0.3)
    assert [step[1:] for step in sampled(settings=Settings(samples=30))] == [(FULL, 30)]
    assert sampled() == []
    assert sampled(settings=Settings(samples=QUICK, seed=1)) == [("z", 0, QUICK)]
    # The same voxels elsewhere in the patient have the same samples, but another grid.
    for file in (scans / "z").iterdir():
        image = nib.load(file, mmap=False)
        moved = image.affine + np.eye(4, k=3)
        nib.save(nib.Nifti1Image(np.asarray(image.dataobj), moved), file)
    assert sampled() == []
    review = Review.open(scans)
    assert review.load(review.rows()[0].key).result.case.geometry != result.case.geometry


@pytest.mark.parametrize(
    ("pattern", "again"), [("samples-*-24.npz", 1), ("readouts-*", 0), ("case-*", 0)]
)
def test_what_is_damaged_in_the_cache_is_made_again(scans, pattern, again):
    review = opened_review(scans)
    key = key_of(review, "a")
    (file,) = (review.cache.folder / review.record(key).figures.entry).parent.glob(pattern)
    file.write_bytes(file.read_bytes()[:5000])
    assert (review.load(key), review.record(key).status) == (None, "waiting")
    assert len(finish(review)) == again
    assert review.load(key).calibrated


def test_a_raw_case_is_prepared_once(tmp_path, monkeypatch):
    prepared = []

    def prepare_steps(source):
        yield "Finding the brain", 0.5
        prepared.append(source.name)
        return SimpleNamespace(case=replace(ball(5), prepared=True))

    skull = [CaseWarning("skull", "A skull.")]
    monkeypatch.setattr("napari_pbnn.io.case_assembly.input_warnings", lambda _: skull)
    monkeypatch.setattr("napari_pbnn.preprocess.preparation.prepare_steps", prepare_steps)
    review = opened_review(write_balls(tmp_path / "raw", a=0))
    opened = review.load(key_of(review, "a"))
    assert (prepared, opened.result.case.fingerprint) == (["a"], ball(5).fingerprint)
    assert "stripped" in caution_lines(review.record(opened.key))[0]


def test_plain_masks_of_another_program_get_no_uncertainty(scans, tmp_path):
    theirs = tmp_path / "theirs"
    theirs.mkdir()

    def predict(name, start):
        image = nib.load(scans / "a" / "a_seg.nii.gz")
        mask = np.asarray(image.dataobj).copy()
        mask[:start] = 0
        nib.save(nib.Nifti1Image(mask, image.affine), theirs / f"{name}.nii.gz")
        return mask.sum() / 1000

    volume_ml, _ = predict("a", 10), predict("stranger", 10)
    review = Review.open(scans, run=Run(predictions=theirs))
    assert finish(review) == []
    assert [row.status for row in review.rows()] == ["final", "failed", "failed"]
    assert "stranger" in " ".join(review.notes)
    opened = review.load(key_of(review, "a"))
    assert opened.result.volume_ml == pytest.approx(volume_ml)
    assert (opened.risk, opened.findings) == (None, ())
    assert review.rows()[0].figures.whole.expected_dice is None

    volume_ml = predict("a", 15)
    assert opened_review(scans, run=None).rows()[0].volume_ml() == pytest.approx(volume_ml)


def test_predict_fills_the_cache(command, slabs, tmp_path):
    folder, asked = shutil.copytree(slabs, tmp_path / "slabs"), ("--samples", 3, "--device", "cpu")
    assert command("predict", folder).status == 2
    assert command("predict", folder / "case_0", "--cache", *asked).status == 0
    assert command("predict", folder / "case_1", "--out", tmp_path / "out", *asked).status == 0
    shutil.rmtree(folder / "case_2")
    run = Run(settings=Settings(samples=3))
    review = Review.open(folder, run=run)
    assert not review.load(key_of(review, "case_0")).figures.provisional
    assert finish(review) == []
    saved = open_result(tmp_path / "out" / "case_1")
    for each in (review, opened_review(tmp_path / "out")):
        shown = each.load(key_of(each, "case_1"))
        assert np.array_equal(shown.result.uncertainty, saved.uncertainty)
        assert not shown.figures.provisional


def test_a_run_names_its_method_and_counts_its_passes():
    assert Run(settings=Settings(samples=50)).full == Settings(samples=50, method="posterior")
    assert Run(settings=Settings(samples=50, method="deterministic")).full.samples == 1


@pytest.mark.parametrize(("only", "served"), [(None, ["a_b"]), ("a", [])])
def test_a_prediction_serves_only_the_case_with_the_longer_name(fresh, tmp_path, only, served):
    (fresh / "b").rename(fresh / "a_b")
    (theirs := tmp_path / "theirs").mkdir()
    for name in ("a_b", "z_b"):  # A word that every file has counts for nothing by itself.
        shutil.copy(fresh / "a" / "a_seg.nii.gz", theirs / f"{name}.nii.gz")
    rows = Review.open(fresh, run=Run(predictions=theirs), options=ReadOptions(only=only)).rows()
    assert [row.name for row in rows if row.status != "failed"] == served


@pytest.mark.parametrize("name", ["model", "predictions"])
def test_a_review_finds_its_model_or_predictions_after_a_move(fresh, tmp_path, name):
    (theirs := (study := tmp_path / "study") / "theirs").mkdir(parents=True)
    shutil.copy(fresh / "a" / "a_seg.nii.gz", theirs / "a.nii.gz")
    model = shutil.copy(find_model("default"), study / "own.safetensors")
    given = {"model": str(model), "predictions": theirs}[name]
    Review.open(fresh.rename(study / "scans"), run=Run(**{name: given}))

    moved = study.rename(tmp_path / "moved")
    there = moved / Path(given).name
    assert Path(getattr(Review.open(moved / "scans").run, name)) == there
    alone = (moved / "scans").rename(tmp_path / "alone")
    assert Path(getattr(Review.open(alone).run, name)) == there
    shutil.rmtree(moved)
    with pytest.raises(PbnnError, match=f"no longer there.*--{name}"):
        Review.open(alone)


def test_what_no_review_has_listed_for_a_month_leaves_the_cache(scans, tmp_path):
    review = opened_review(scans)
    (mine := tmp_path / "cache" / "results-2024" / "my notes").mkdir(parents=True)
    entries = {name: review.record(key_of(review, name)).figures.entry for name in "abc"}
    families = {name: review.cache.folder / entry.split("/")[0] for name, entry in entries.items()}
    for folder, days in zip((*families.values(), mine), (31, 31, 29, 31), strict=True):
        os.utime(folder, (time.time() - days * 86_400,) * 2)
    Review.open(scans, options=ReadOptions(only="a"))
    assert [name for name, folder in families.items() if folder.exists()] == ["a", "c"]
    assert mine.exists()
    assert {name for name, *_ in finish(Review.open(scans))} == {"b"}


def test_roles_that_are_corrected_reach_a_review(tmp_path, monkeypatch):
    monkeypatch.setenv("NAPARI_PBNN_CONFIG", str(tmp_path / "config"))
    arrays = {
        name: np.pad(1000 * image.T[1:-1], ((1, 1), (0, 0), (0, 0))).astype(np.int16)
        for name, image in ball(0).sequences.items()
    }
    write_study(folder := tmp_path / "studies" / "a", Scans(arrays), described=False)
    review = Review.open(folder.parent, run=RUN)
    for t1, t1ce in ("93", "39"):
        meant = read_case(folder, ReadOptions(t1=t1, t1ce=t1ce, confirm_roles=True))
        review.rescan()
        for each in (review, Review.open(folder.parent)):
            finish(each)
            assert each.load(key_of(each, "a")).result.case.fingerprint == meant.fingerprint
