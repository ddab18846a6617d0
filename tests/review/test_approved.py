"""A reviewed case as a result, whatever has become of the model and the cache."""

import shutil
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from review_files import RUN, depth, judge, key_of, load, opened_review, paint

from napari_pbnn.data.corrections import EXCLUDED
from napari_pbnn.errors import PbnnError
from napari_pbnn.review import location
from napari_pbnn.review.annotations import KeyImage
from napari_pbnn.review.approved import approved_result, standing_result
from napari_pbnn.review.blinding import Blinding
from napari_pbnn.review.event_log import EventLog
from napari_pbnn.review.queue import Queue
from napari_pbnn.review.session import Review
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import ModelRecord
from napari_pbnn.uncertainty.push_forward import PushForward


def test_only_an_approved_mask_is_given_and_it_outlives_the_cache(scans, tmp_path):
    review = opened_review(scans)
    key, expected = key_of(review, "a"), load(review, "a").prediction.copy()
    for choice, why in ((None, "no verdict"), ("reject", "reject"), ("minor-edits", "has none")):
        if choice:
            judge(review, "a", choice)
        with pytest.raises(PbnnError, match=why):
            approved_result(review, review.record(key))
    paint(review, "a", np.arange(40))
    expected.flat[:40] = True
    result = approved_result(review, review.record(key))
    assert np.array_equal(result.prediction, expected) and result.edited
    assert result.assessment().volume_interval_ml

    shutil.rmtree(tmp_path / "cache")
    log = EventLog.at(scans, "Ann")
    result = approved_result(log, log.record(key))
    assert np.array_equal(result.prediction, expected) and result.case.has_images
    assert (result.model.name, result.assessment().volume_interval_ml) == ("made", None)


def test_statements_are_each_reader_s_own_and_two_windows_lose_none(scans):
    review, other = opened_review(scans), Review.open(scans, reader="Ann")
    key, image = key_of(review, "a"), KeyImage("coronal", "t1ce", [-3.0, -4.0, 5.0])
    review.annotate(key, impression="=é\n<b>", no_tumour=True)
    other.annotate(key, key_images=(image,), treated=True)
    record = EventLog.at(scans, "Ann").record(key)
    said = record.annotations
    assert (said.impression, said.key_images, said.treated) == ("=é\n<b>", (image,), True)
    assert not said.no_tumour, "the mask is not empty"
    assert record.figures.whole.interval_ml is None and "post-treatment" in record.warnings
    assert not Review.open(scans, reader="Bo").record(key).annotations

    paint(review, "a", np.flatnonzero(load(review, "a").prediction), EXCLUDED)
    judge(review, "a", "reject")
    record = review.record(key)
    assert record.annotations.no_tumour and record.volume_ml() == 0
    assert not approved_result(review, record).prediction.any()


def test_a_blinded_reader_s_result_holds_no_uncertainty(scans):
    review = opened_review(scans, blinding=Blinding(True, True))
    opened = load(review, "a")
    result = standing_result(opened, review.corrections_on(opened), review.annotations(opened.key))
    assert np.array_equal(result.probability, opened.prediction) and result.truth is None
    assert not result.uncertainty.any() and not result.measures.volumes["whole"].interval_ml


def test_the_release_s_verdict_keeps_its_mask_once_default_gives_three_regions(fresh, monkeypatch):
    """The release wrote the store, with this checksum of the mask that Bob approved."""
    stored = Path(__file__).with_name("stored") / "review-1-blinded.sqlite"
    shutil.copy(stored, fresh / location.STORE_FILE)
    monkeypatch.setenv("NAPARI_PBNN_MODELS", str(models := fresh.with_name("models")))
    models.mkdir()
    shutil.copy(
        Path(__file__).parents[1] / "promises/stored/own-2.safetensors",
        models / "default.safetensors",
    )
    review = Review.open(fresh, reader="Bob")
    assert review.run.model == RUN.model == "default"

    def start(case, settings, earlier):
        statistics = {
            name: PushForward.of_samples(
                case.brain, np.stack([depth(r) > 0] * settings.samples).astype("f4")
            )
            for name, r in {"whole": 9, "core": 6, "enhancing": 3}.items()
        }
        model = ModelRecord("default", review.run.fingerprint)
        return SimpleNamespace(
            result=Result(case, statistics, model, settings, "cpu"),
            run=lambda: (each for each in ()),
        )

    list(Queue(review, start).run())
    opened, record = load(review, "a"), review.record(key_of(review, "a"))
    assert (opened.earlier, opened.regions, record.volume_ml()) == (True, ("whole",), 5.287)
    assert review.load(opened.key, latest=True).regions == ("whole", "core", "enhancing")
    result = approved_result(review, record)
    assert (result.regions, result.model.name, result.edited) == (("whole",), "made", True)
    assert zlib.crc32(np.ascontiguousarray(result.prediction.T, np.uint8)) == 796643537
