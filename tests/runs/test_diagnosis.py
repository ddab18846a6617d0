from dataclasses import replace

import numpy as np
import pytest
from cohort_fixtures import made_result

from napari_pbnn.errors import PbnnError
from napari_pbnn.metrics.error_regions import error_regions
from napari_pbnn.metrics.outcomes import Outcome
from napari_pbnn.runs import curves
from napari_pbnn.runs.comparison import compare
from napari_pbnn.runs.diagnosis import split_of

RESULT, DRAWS, _ = made_result(0)
CASE, TRUTH = RESULT.case, RESULT.case.truth


@pytest.mark.parametrize("thresholds", [(0.5, 0.15), (0.3, 0.05)])
def test_the_brain_is_split_by_both_thresholds(thresholds):
    wrong = (DRAWS.mean(axis=0) > thresholds[0]) != TRUTH
    unsure = DRAWS.std(axis=0, ddof=1) > thresholds[1]
    split = split_of(RESULT.at(*thresholds))
    for outcome, mask in {
        Outcome.RIGHT_AND_SURE: ~wrong & ~unsure & CASE.brain,
        Outcome.RIGHT_BUT_UNSURE: ~wrong & unsure,
        Outcome.WRONG_AND_FLAGGED: wrong & unsure,
        Outcome.CONFIDENTLY_WRONG: wrong & ~unsure,
    }.items():
        assert mask.any()
        assert np.array_equal(split.codes == outcome, mask)
        assert split.volumes_ml[outcome] == pytest.approx(mask.sum() / 1000)


def test_errors_are_separate_places_with_the_confident_first():
    truth, probability = np.zeros(TRUTH.shape, bool), np.zeros(TRUTH.shape, np.float32)
    labels, doubt = np.zeros(TRUTH.shape, np.uint8), np.zeros_like(probability)
    truth[2:6, 4:20, 4:14] = True
    probability[2:6, 3:21, 3:15] = 0.9  # A rim all round,
    probability[2:6, 8:16, 15:23] = 0.9  # a large over-call that is flagged,
    doubt[:, :, 14:24] = 0.3
    truth[3:5, 5:10, 36:39] = True  # and a thin lesion missed without a doubt.
    labels[truth], labels[3:5, 5:6, 36:39] = 2, 4
    case = replace(CASE, truth=truth, truth_labels=labels)
    first, second = error_regions(case, probability, 0.5, doubt, 0.15)
    assert (first.kind, first.side, first.volume_ml) == ("missed", "left", 0.03)
    assert (first.confident_ml, first.parts) == (0.03, {"oedema": 0.8, "enhancing": 0.2})
    assert truth[first.voxel] and not probability[first.voxel]
    assert (second.kind, second.confident_ml, second.parts) == ("over-called", 0, {})
    assert 0.256 <= second.volume_ml < 0.32
    assert second.doubt == pytest.approx(0.3)

    by_size = error_regions(case, probability, 0.5, None, 0.15)
    assert [(each.kind, each.confident_ml) for each in by_size] == [
        ("over-called", None),
        ("missed", None),
    ]
    renumbered = replace(case, truth_labels=np.minimum(labels, 3))
    parts = error_regions(renumbered, probability, 0.5, doubt, 0.15)[0].parts
    assert list(parts) == ["label 2", "label 3"]
    assert error_regions(case, truth.astype(np.float32), 0.5, doubt, 0.15) == []


def test_curves_agree_with_the_result_read_directly():
    sweep = curves.sweep(RESULT)
    for at in (0, 29, 49, 98):
        there = RESULT.at(curves.THRESHOLDS[at])
        assert (sweep.volume_ml[at], sweep.dice[at]) == (there.volume_ml, there.metrics.dice)
    missed = curves.doubts(RESULT)["missed"]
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
