"""Figures over cases, each with a 95% interval. Cases are resampled, never voxels."""

from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 2000
CONFIDENCE = 0.95
LEAST_TO_TELL = 6
"""With fewer cases, one model can win them all by chance more than one time in twenty."""

Values = Iterable[float | None]
"""One value a case; None where it is undefined for that case, which is then left out."""


class Estimate(TypedDict):
    """A figure from `n` cases. Fewer than two give no interval, and none gives no figure."""

    value: float | None
    low: float | None
    high: float | None
    n: int


@lru_cache(maxsize=4)
def resamples(cases: int) -> NDArray[np.float64]:
    """How often each case is drawn, as (resample, case), the same on every call.

    Row 0 is the cohort itself, so one expression gives a figure and its replicates.
    """
    drawn = np.random.default_rng(0).multinomial(cases, np.full(cases, 1 / cases), RESAMPLES)
    copies = np.vstack([np.ones(cases), drawn])
    copies.flags.writeable = False
    return copies


def estimate(figures: NDArray[np.float64], cases: int) -> Estimate:
    """The percentile interval, from a figure for each row of `resamples`; NaN where undefined."""
    if not figures.size or np.isnan(figures[0]):
        return Estimate(value=None, low=None, high=None, n=cases)
    if cases < 2:
        return Estimate(value=float(figures[0]), low=None, high=None, n=cases)
    replicates = figures[1:][~np.isnan(figures[1:])]
    low, high = quantiles(replicates, (1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2)
    return Estimate(value=float(figures[0]), low=low, high=high, n=cases)


def quantiles(values: NDArray[np.float64], *shares: float) -> list[float]:
    """As `np.quantile`, whose overhead would be most of the time for a report's many figures."""
    ranked, found = np.sort(values), []
    for share in shares:
        place, part = divmod((ranked.size - 1) * share, 1)
        low, high = (ranked.item(min(int(place) + n, ranked.size - 1)) for n in (0, 1))
        found.append(low + (high - low) * part if part < 0.5 else high - (high - low) * (1 - part))
    return found


def clear_sign(difference: Mapping[str, Any]) -> int:
    """1 or -1 if an `Estimate` of a difference is clearly above or below zero, and otherwise 0."""
    if difference["n"] < LEAST_TO_TELL:
        return 0
    return (difference["low"] > 0) - (difference["high"] < 0)


def defined(*columns: Values) -> NDArray[np.float64]:
    """The cases that have a value in every column, as (column, case)."""
    table = np.array([list(column) for column in columns], np.float64)
    return table[:, ~np.isnan(table).any(axis=0)]


def mean(values: Values) -> Estimate:
    (known,) = defined(values)
    return estimate(resamples(known.size) @ known / known.size if known.size else known, known.size)


def share(flags: Values) -> Estimate:
    """The exact binomial interval, since the bootstrap would call 8 cases of 8 a certainty."""
    (known,) = defined(flags)
    if not known.size:
        return estimate(known, 0)
    low, high = _binomial_interval(int(known.sum()), known.size)
    return Estimate(value=float(known.mean()), low=low, high=high, n=known.size)


@cache
def _binomial_interval(hits: int, cases: int) -> tuple[float, float]:
    from scipy.stats import binomtest  # It is slow to import, and few commands need it.

    low, high = binomtest(hits, cases).proportion_ci(CONFIDENCE)
    return float(low), float(high)


def paired_difference(first: Values, second: Values) -> Estimate:
    """Mean of first minus second, over the cases that have both."""
    a, b = defined(first, second)
    return mean(a - b)


def ratio_of_means(first: Values, second: Values) -> Estimate:
    """Mean of first over mean of second, over the cases that have both."""
    a, b = defined(first, second)
    if not a.size:
        return estimate(a, 0)
    copies = resamples(a.size)
    return estimate(_ratio(copies @ a, copies @ b), a.size)


def rank_correlation(first: Values, second: Values) -> Estimate:
    """Spearman's. Undefined for fewer than three cases, or where either column is constant."""
    columns = defined(first, second)
    cases = columns.shape[1]
    if cases < 3:
        return estimate(np.empty(0), cases)
    copies = resamples(cases)

    def centred_ranks(values: NDArray[np.float64]) -> NDArray[np.float64]:
        return copies @ np.sign(values - values[:, None])

    a, b = map(centred_ranks, columns)
    ab, aa, bb = ((copies * x * y).sum(axis=1) for x, y in ((a, b), (a, a), (b, b)))
    return estimate(_ratio(ab, np.sqrt(aa * bb)), cases)


def _ratio(part: NDArray[np.float64], whole: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.divide(part, whole, out=np.full(part.shape, np.nan), where=whole != 0)
