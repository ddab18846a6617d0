from dataclasses import replace

import numpy as np
import pytest
from cohort_fixtures import made_result

from napari_pbnn.data.regions import REGIONS
from napari_pbnn.errors import PbnnError
from napari_pbnn.runs import curves
from napari_pbnn.runs.comparison import compare
from napari_pbnn.runs.diagnosis import Outcome, errors_of, outcomes_of
from napari_pbnn.uncertainty.push_forward import PushForward

RESULT, DRAWS, _ = made_result(0)
CASE, TRUTH = RESULT.case, RESULT.case.truth


def result_of(case, probability, spread=0):
    """Two samples, which lie `spread` either side of the probability."""
    samples = np.array([probability - spread, probability + spread], np.float32)
    statistics = {"whole": PushForward.of_samples(case.brain, samples)}
    settings = replace(RESULT.settings, samples=2)
    return replace(RESULT, case=case, statistics=statistics, settings=settings)


@pytest.mark.parametrize("thresholds", [(0.5, 0.15), (0.3, 0.05)])
def test_the_brain_is_split_by_both_thresholds(thresholds):
    truth, mean = np.roll(TRUTH, 5, axis=2), DRAWS.mean(axis=0)
    wrong = (mean > thresholds[0]) != truth
    hesitant = (DRAWS.std(axis=0, ddof=1) > thresholds[1]) | (abs(mean - 0.5) < 0.4)
    found = outcomes_of(replace(RESULT, case=replace(CASE, truth=truth)).at(*thresholds))
    for outcome, mask in {
        Outcome.RIGHT_AND_CONFIDENT: ~wrong & ~hesitant & CASE.brain,
        Outcome.RIGHT_BUT_HESITANT: ~wrong & hesitant,
        Outcome.WRONG_AND_HESITANT: wrong & hesitant,
        Outcome.CONFIDENTLY_WRONG: wrong & ~hesitant,
    }.items():
        assert mask.any()
        assert np.array_equal(found.codes == outcome, mask)
        assert found.volumes_ml[outcome] == pytest.approx(mask.sum() / 1000)


@pytest.mark.parametrize(
    ("probability", "threshold", "is_confident"),
    [
        *((0.55, threshold, False) for threshold in (0.01, 0.5, 0.99)),
        (0.85, 0.5, False),
        (0.2, 0.9, False),
        (0.93, 0.95, False),  # It is left out, although the model takes it for tumour.
        (0.07, 0.05, False),
        (0.95, 0.5, True),
        (0.95, 0.1, True),
        (0.05, 0.5, True),
    ],
)
def test_samples_that_agree_are_confident_only_near_0_or_1(probability, threshold, is_confident):
    """The whole brain has this probability, and is wrong."""
    case = replace(CASE, truth=CASE.brain & (probability <= threshold))
    result = result_of(case, probability * CASE.brain).at(threshold)
    expected = pytest.approx(is_confident * CASE.brain.sum() / 1000)
    assert outcomes_of(result).volumes_ml[Outcome.CONFIDENTLY_WRONG] == expected
    assert sum(error.confident_ml for error in errors_of(result)) == expected


def test_errors_are_separate_places_with_the_confident_first():
    truth, enhancing = np.zeros((2, *TRUTH.shape), bool)
    probability, spread = np.zeros((2, *TRUTH.shape))
    truth[2:6, 4:20, 4:14] = True
    probability[2:6, 3:21, 3:15] = 0.8  # There is a rim all round,
    probability[2:6, 8:16, 15:23], spread[2:6, 8:16, 14:23] = 0.8, 0.2  # a large hesitant one,
    truth[3:5, 5:10, 36:39] = enhancing[3:5, 5:6, 36:39] = True  # and a thin, confident miss.
    case = CASE.with_truth({"whole": truth, "core": enhancing, "enhancing": enhancing})
    result = result_of(case, probability, spread)
    first, second = errors_of(result)
    assert (first.kind, first.side, first.volume_ml) == ("missed", "left", 0.03)
    assert (first.confident_ml, first.tissues) == (0.03, {"oedema": 0.8, "enhancing": 0.2})
    assert truth[first.voxel] and not probability[first.voxel]
    assert (second.kind, second.confident_ml, second.tissues) == ("over-called", 0, {})
    assert 0.256 <= second.volume_ml < 0.32
    assert second.uncertainty == pytest.approx(result.uncertainty.flat[second.voxels].mean())

    one = replace(result.settings, samples=1)
    mask = replace(result, settings=one, model=replace(result.model, masks_only=True))
    by_size = [(each.kind, each.confident_ml) for each in errors_of(mask)]
    assert by_size == [("over-called", None), ("missed", None)]
    assert errors_of(result_of(case, truth * 1.0)) == []


@pytest.mark.parametrize("region", REGIONS)
def test_each_region_is_judged_against_its_own_truth(regions_result, region):
    """The high threshold of the whole tumour cuts into the regions within it."""
    result = regions_result.at(0.9999).for_region(region)
    truth = result.case.truth_of(region)
    assert outcomes_of(result).wrong_ml == pytest.approx((result.prediction != truth).sum() / 1000)
    assert curves.histograms(result)["missed"].volume_ml.sum() == pytest.approx(
        (truth & ~result.prediction).sum() / 1000
    )
    sweep, low = curves.sweep(result), result.at(0.02)
    assert (sweep.volume_ml[1], sweep.dice[1]) == (low.volume_ml, low.metrics.dice)
    assert compare(result, regions_result).dice == 1


def test_a_plain_truth_says_nothing_of_the_core(regions_result):
    case = regions_result.case.with_truth({"whole": regions_result.case.truth})
    with pytest.raises(PbnnError, match="which part is the tumour core"):
        outcomes_of(replace(regions_result, case=case).for_region("core"))


def test_curves_agree_with_the_result_read_directly():
    sweep = curves.sweep(RESULT)
    for at in (0, 29, 49, 98):
        there = RESULT.at(curves.THRESHOLDS[at])
        assert (sweep.volume_ml[at], sweep.dice[at]) == (there.volume_ml, there.metrics.dice)
    missed = curves.histograms(RESULT)["missed"]
    assert missed.volume_ml.sum() == pytest.approx(RESULT.metrics.missed_ml)
    assert missed.mean == pytest.approx(RESULT.uncertainty[TRUTH & ~RESULT.prediction].mean())
    assert curves.unsettled_ml(RESULT, np.array([4]))[0] == pytest.approx(
        RESULT.convergence().could_change_ml
    )
    referral = curves.referral(RESULT)
    assert referral.dice["standard deviation"][-1] == pytest.approx(RESULT.metrics.dice)
    assert referral.kept_now == pytest.approx(1 - RESULT.undecided[CASE.brain].mean())

    samples = DRAWS[:, 4]
    course, ever = curves.course(samples, 0.5), (samples > 0.5).any(axis=0)
    assert course.area_mm2[2] == (samples[:3].mean(axis=0) > 0.5).sum()
    assert course.deviation[2] == pytest.approx(samples[:3].std(axis=0, ddof=1)[ever].mean())


def test_two_results_are_compared_at_the_firsts_threshold():
    other = made_result(0, samples=2)[0]
    found = compare(RESULT.at(0.4), other)
    one, two = RESULT.probability > 0.4, other.probability > 0.4
    assert np.array_equal(found.disagreement, one.astype(int) - two)
    assert found.only_ml == pytest.approx(((one & ~two).sum() / 1000, (two & ~one).sum() / 1000))
    assert found.right_ml[1] == pytest.approx(((two == TRUTH) & (one != TRUTH)).sum() / 1000)
    with pytest.raises(PbnnError, match="other scans"):
        compare(RESULT, made_result(1)[0])
