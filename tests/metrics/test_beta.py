import numpy as np
import pytest
from scipy import integrate, special, stats

from napari_pbnn.metrics.beta import LEAST_FLOOR, Betas, Moments


def moments_of(logits):
    moments = Moments.empty(logits.shape[1])
    for part in np.array_split(logits, 3):
        moments.add(part)
    return moments


def betas(alpha, beta):
    return Betas(np.array([alpha], float), np.array([beta], float))


def test_moments_gathered_in_parts_are_those_of_all_draws():
    logits = np.random.default_rng(0).normal([-9, 0, 4], [0.01, 3, 1], (50, 3))
    moments = moments_of(logits)
    assert moments.count == 50
    np.testing.assert_allclose(moments.mean, special.expit(logits).mean(axis=0), rtol=1e-12)
    np.testing.assert_allclose(moments.variance, special.expit(logits).var(axis=0), rtol=1e-9)


@pytest.mark.parametrize(("alpha", "beta"), [(2, 5), (0.6, 0.8), (40, 3)])
def test_the_fit_has_the_draws_moments_and_is_near_the_likeliest(alpha, beta):
    draws = np.random.default_rng(1).beta(alpha, beta, 3000)
    fitted = Betas.fit(moments_of(special.logit(draws)[:, None]), LEAST_FLOOR)
    got = stats.beta.stats(fitted.alpha[0], fitted.beta[0], moments="mv")
    np.testing.assert_allclose(got, [draws.mean(), draws.var()], rtol=1e-9)
    likeliest = stats.beta.fit(draws, floc=0, fscale=1)[:2]
    np.testing.assert_allclose([fitted.alpha[0], fitted.beta[0]], likeliest, rtol=0.05)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((2, 5), (5, 2)),
        ((0.3, 0.7), (3, 9)),
        ((40, 3), (0.5, 0.2)),
        ((1, 1e6), (0.05, 30)),
        ((2e5, 3e5), (2.1e4, 3e4)),
    ],
)
def test_the_divergence_is_the_integral(first, second):
    p, q = stats.beta(*first), stats.beta(*second)
    # Over p's quantiles, so that the quadrature cannot miss a narrow peak.
    levels = (np.arange(400) + 0.5) / 400
    levels = special.expit(36 * (levels - 0.5))
    x = p.ppf(levels)
    weights = levels * (1 - levels)
    expected = integrate.trapezoid((p.logpdf(x) - q.logpdf(x)) * weights, special.logit(levels))
    assert betas(*first).kl(betas(*second))[0] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("floor", [LEAST_FLOOR, 1e-6, 1e-3])
def test_the_floor_raises_only_smaller_variances(floor):
    mean, variance = np.array([0.3, 0.3, 0, 1]), np.array([0.01, 0, 0, 0])
    fitted = Betas.fit(Moments(100, mean, variance), floor)
    got = stats.beta(fitted.alpha, fitted.beta)
    np.testing.assert_allclose(got.var(), [0.01, floor, floor, floor], rtol=1e-6)
    np.testing.assert_allclose(got.mean(), [0.3, 0.3, floor**0.5, 1 - floor**0.5])


def test_at_the_least_floor_narrow_peaks_are_still_normal_distributions():
    # Two deviations apart, which is 2 nats.
    first, second = (
        Betas.fit(Moments(100, np.array([mean]), np.zeros(1)), LEAST_FLOOR)
        for mean in (0.4, 0.4 + 2 * LEAST_FLOOR**0.5)
    )
    assert first.kl(second)[0] == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize("floor", [LEAST_FLOOR, 1e-6])
def test_saturated_pixels_count_alike_at_both_ends(floor):
    rng = np.random.default_rng(2)
    centres, spreads = [4, 13, 18, 40, 900, 0, 0], [1, 1, 3, 1, 1, 1e5, 0]
    first, second = (rng.normal(centres, spreads, (100, 7)).astype(np.float32) for _ in range(2))
    upper, lower = (
        Betas.fit(moments_of(sign * first), floor).kl(Betas.fit(moments_of(sign * second), floor))
        for sign in (1, -1)
    )
    assert np.isfinite(upper).all() and upper[0] > 0 and upper[4] == 0
    np.testing.assert_allclose(upper, lower, rtol=1e-4, atol=1e-8)
