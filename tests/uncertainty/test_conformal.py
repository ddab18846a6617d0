import numpy as np
import pytest
from scipy import special

from napari_pbnn import PbnnError
from napari_pbnn.uncertainty import conformal


def simulated(rng):
    """A case whose chances are overconfident and off by an amount of its own."""
    score = rng.normal(-1, 3, 1500)
    truth = score + rng.normal(0, 1.0) + rng.logistic(size=score.shape) > 0
    return score > 0, special.expit(2 * score).astype(np.float32), truth


def score(case):
    return conformal.Nonconformity.of("case", *case, int(case[2].sum()))


def test_the_guarantees_hold_on_new_cases_although_the_chances_are_wrong():
    rng = np.random.default_rng(0)
    cases = [simulated(rng) for _ in range(300)]
    scores = [score(case) for case in cases]
    held, precision, recall, plain_recall = [], [], [], []
    for _ in range(1500):
        new, *others = rng.choice(300, 20, replace=False)
        margins = conformal.fit_margins([scores[i] for i in others])
        prediction, chance, truth = cases[new]
        low, high = conformal.volume_interval(prediction, chance, margins)
        inner, outer = conformal.contours(prediction, chance, margins)
        assert not (inner & ~prediction).any()
        assert not (prediction & ~outer).any()
        held.append(low <= truth.sum() <= high)
        precision.append(truth[inner].mean() if inner.any() else 1)
        recall.append(outer[truth].mean())
        plain_recall.append(prediction[truth].mean())
    assert np.mean(held) == pytest.approx(0.9, abs=0.025)
    assert 0.9 <= np.mean(precision) < 0.97
    assert np.mean(plain_recall) < 0.9 <= np.mean(recall) < 0.97


def test_ten_cases_take_the_worst_and_nine_are_refused():
    rng = np.random.default_rng(1)
    scores = [score(simulated(rng)) for _ in range(10)]
    assert conformal.fit_margins(scores).volume == max(each.volume for each in scores)
    with pytest.raises(PbnnError, match="at least 10"):
        conformal.fit_margins(scores[:9])


def test_the_interval_reaches_toward_the_doubt_and_holds_the_prediction():
    margins = conformal.fit_margins([score(simulated(np.random.default_rng(i))) for i in range(10)])
    prediction = np.arange(2000) < 1000
    for margin in (0.0, 2.0):
        margins = margins.model_copy(update={"volume": margin})
        may_miss = conformal.volume_interval(prediction, np.where(prediction, 1, 0.1), margins)
        may_overcall = conformal.volume_interval(prediction, np.where(prediction, 0.9, 0), margins)
        assert may_miss == pytest.approx((1000, 1100 + margin * 101))
        assert may_overcall == pytest.approx((900 - margin * 101, 1000))
