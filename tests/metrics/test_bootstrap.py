import numpy as np
import pytest
from scipy import stats

from napari_pbnn.metrics import bootstrap

VALUES = np.random.default_rng(1).normal(size=60)


def test_the_interval_of_a_mean_is_scipys():
    found = bootstrap.mean([*VALUES, None])
    expected = stats.bootstrap([VALUES], np.mean, method="percentile", random_state=2)
    assert (found["value"], found["n"]) == (pytest.approx(VALUES.mean()), 60)
    assert (found["low"], found["high"]) == pytest.approx(expected.confidence_interval, abs=0.02)


@pytest.mark.parametrize("size", [1, 2, 3, 7, 60])
def test_quantiles_are_numpys_to_the_last_bit(size):
    shares = (0, 0.025, 0.3, 0.5, 0.975, 1)
    assert bootstrap.quantiles(VALUES[:size], *shares) == list(np.quantile(VALUES[:size], shares))


def test_too_few_cases_give_no_interval():
    assert bootstrap.mean([3.0]) == {"value": 3, "low": None, "high": None, "n": 1}
    for found in (
        bootstrap.mean([None]),
        bootstrap.share([]),
        bootstrap.ratio_of_means([1.0], [None]),
        bootstrap.ratio_of_means([1.0], [0.0]),
        bootstrap.rank_correlation([1, 2], [1, 2]),
        bootstrap.rank_correlation([1, 2, 3], [1, 1, 1]),
    ):
        assert found["value"] is found["low"] is None


def test_eight_of_eight_is_no_certainty():
    found = bootstrap.share([1] * 8)
    assert (found["low"], found["high"]) == (pytest.approx(0.025 ** (1 / 8)), 1)


def test_pairing_removes_what_cases_share():
    found = bootstrap.paired_difference([*(VALUES + 0.01), 5], [*VALUES, None])
    assert (found["low"], found["high"], found["n"]) == pytest.approx((0.01, 0.01, 60))
    found = bootstrap.ratio_of_means(3 * (VALUES + 9), VALUES + 9)
    assert (found["low"], found["high"]) == pytest.approx((3, 3))


def test_rank_correlation_is_spearmans_on_every_resample(monkeypatch):
    first, second = VALUES[:20].round(1), (VALUES[:20] + VALUES[20:40]).round()
    copies = bootstrap.resamples(20)[:101]
    monkeypatch.setattr(bootstrap, "resamples", lambda _: copies)
    each = [stats.spearmanr(first.repeat(n), second.repeat(n))[0] for n in copies.astype(int)]
    found = bootstrap.rank_correlation(first, second)
    assert found["value"] == pytest.approx(stats.spearmanr(first, second)[0])
    assert [found["low"], found["high"]] == pytest.approx(np.percentile(each[1:], [2.5, 97.5]))
