from dataclasses import replace

import numpy as np
import pytest

from napari_pbnn import predict
from napari_pbnn.data.case import CaseWarning
from napari_pbnn.runs import assessment
from napari_pbnn.training.spoiling import SPOILERS, spoil
from napari_pbnn.uncertainty import novelty
from napari_pbnn.uncertainty.calibration import Calibration


@pytest.fixture(scope="module")
def sampled(small_case, default_model):
    samples = default_model.card.calibration["scope"]["least_samples"]
    return predict(
        replace(small_case, synthetic=False), default_model, samples=samples, device="cpu"
    )


@pytest.fixture
def in_scope(sampled, monkeypatch):
    monkeypatch.setattr(assessment, "TINY_ML", 0.1)  # The small phantom's tumour is tiny.
    return sampled.copy()


def test_read_outs_enclose_the_prediction_and_each_has_its_promise(in_scope, tmp_path):
    found = in_scope.assessment()
    assert not found.withheld
    assert not (found.inner & ~in_scope.prediction).any()
    assert not (in_scope.prediction & ~found.outer).any()
    low, high = found.volume_interval_ml
    assert low <= in_scope.volume_ml <= high
    assert low < high
    assert 0 < found.error_risk.max() <= 1
    assert not found.error_risk[~in_scope.case.brain].any()
    assert set(found.promises) == {
        "error_risk",
        "volume_interval_ml",
        "inner",
        "outer",
        "expected_dice",
    }
    assert any("unlike the training scans" in reason for reason in found.review_reasons)
    written = {file.name for file in in_scope.save(tmp_path / "case").iterdir()}
    assert {"error_risk.nii.gz", "inner.nii.gz", "outer.nii.gz"} <= written


def with_case(result, **changes):
    return replace(result, case=replace(result.case, **changes))


def with_settings(result, **changes):
    return replace(result, settings=replace(result.settings, **changes))


def emptied(result):
    empty = result.copy()
    empty.probability[...] = 0
    return empty


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda r: r.at(0.4), "threshold of 0.5"),
        (lambda r: with_settings(r, samples=5), "samples or more"),
        (lambda r: with_settings(r, samples=500), "unfinished"),
        (lambda r: with_settings(r, method="dropout"), "posterior method"),
        (lambda r: replace(r, sampler_version=0), "version of the sampler"),
        (lambda r: replace(r, model=replace(r.model, fingerprint="x")), "other weights"),
        (lambda r: replace(r, model=replace(r.model, calibration=None)), "not calibrated"),
        (lambda r: replace(r, model=replace(r.model, calibration={"format_version": 2})), "newer"),
        (lambda r: with_case(r, warnings=(CaseWarning("skull", "A skull."),)), "A skull."),
        (
            lambda r: with_case(r, sequences=dict(list(r.case.sequences.items())[1:])),
            "T1 is missing",
        ),
        (lambda r: with_case(r, synthetic=True), "synthetic"),
        (emptied, "does not exclude tumour"),
    ],
)
def test_outside_the_calibration_read_outs_are_withheld_with_the_reason(in_scope, change, reason):
    assert not in_scope.assessment().withheld  # And what that has cached must not be served.
    found = change(in_scope).assessment()
    assert reason in found.withheld
    assert found.needs_review
    assert found.error_risk is found.inner is found.outer is None
    assert found.volume_interval_ml is found.expected_dice is None


def test_a_tiny_prediction_needs_review(sampled):
    assert 0 < sampled.volume_ml < assessment.TINY_ML
    assert sampled.summary()["needs_review"]
    assert sampled.summary()["expected_dice"] is None


def test_a_warning_about_the_truth_withholds_nothing(in_scope):
    conflict = CaseWarning("truth-conflict", "The truth's header differs.")
    assert not with_case(in_scope, warnings=(conflict,)).assessment().withheld


def test_spoiling_a_real_scan_makes_it_stranger_and_rescaling_does_not(real_case, default_model):
    familiar = Calibration.model_validate(default_model.card.calibration).familiarity

    def strangeness(case):
        return novelty.novelty(novelty.describe(case), familiar)

    clean, _ = strangeness(real_case)
    scaled = {name: 7 * image for name, image in real_case.sequences.items()}
    assert strangeness(replace(real_case, sequences=scaled))[0] == pytest.approx(clean, rel=1e-3)
    noisy, cause = strangeness(spoil(real_case, "noise", 0))
    assert noisy > familiar.limit > clean
    assert "noise" in cause


@pytest.mark.parametrize("kind", SPOILERS)
def test_spoiling_changes_the_images_and_keeps_the_anatomy(small_case, kind):
    spoiled = spoil(small_case, kind, 0)
    np.testing.assert_array_equal(spoiled.brain, small_case.brain)
    before, after = (case.sequences["flair"][case.brain] for case in (small_case, spoiled))
    assert 0.5 < np.corrcoef(before, after)[0, 1] < 0.999


@pytest.fixture
def with_regions(in_scope):
    """The whole tumour's statistics and calibration serve as the core's. Nothing enhances."""
    calibration, stats = in_scope.model.calibration, in_scope.push_forward
    own = {part: calibration[part] for part in ("error_risk", "margins", "expected_dice")}
    model = replace(
        in_scope.model, calibration=calibration | {"regions": {"core": own, "enhancing": own}}
    )
    nothing = emptied(in_scope).push_forward
    statistics = {"whole": stats, "core": stats, "enhancing": nothing, "cavity": stats}
    return replace(in_scope, model=model, statistics=statistics)


def test_an_empty_part_of_a_tumour_keeps_its_read_outs(with_regions, monkeypatch):
    monkeypatch.setattr(assessment, "LEAST_DICE_ML", 0.1)
    regions = with_regions.summary()["regions"]
    assert regions["core"]["expected_dice"] == regions["whole"]["expected_dice"] is not None
    empty = regions["enhancing"]
    assert (empty["volume_ml"], empty["withheld"], empty["expected_dice"]) == (0, None, None)
    assert 0 == empty["volume_interval_ml"][0] < empty["volume_interval_ml"][1]
    assert "other regions" in regions["cavity"]["withheld"]


def test_a_threshold_withholds_its_own_region_and_those_within_it(with_regions):
    moved = with_regions.for_region("core").at(0.6)
    withheld = [moved.for_region(name).assessment().withheld for name in moved.regions[:3]]
    assert ["threshold of 0.5" in each for each in withheld] == [False, True, True]


def test_read_outs_need_no_images_once_the_descriptors_are_kept(in_scope):
    bare = replace(in_scope, case=in_scope.case.without_images())
    assert "not at hand" in bare.assessment().withheld
    kept = replace(bare, stored_descriptors=in_scope.descriptors)
    assert kept.assessment().summary() == in_scope.assessment().summary()
