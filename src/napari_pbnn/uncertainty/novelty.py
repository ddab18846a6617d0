"""How unlike the training scans a case is, by descriptors that a reader can be told of."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from weakref import WeakKeyDictionary

import numpy as np

from napari_pbnn.data.case import SEQUENCE_LABELS, Case
from napari_pbnn.uncertainty.calibration import Familiarity

_DIRECTIONS = ("across slices", "front to back", "side to side")
_VOXELS = 100_000
_STRANGEST = 3

# Every region of a result asks for the same descriptors.
_described: WeakKeyDictionary[Case, dict[str, float]] = WeakKeyDictionary()


def describe(case: Case) -> dict[str, float]:
    """Descriptors by name, none of which depends on a sequence's scale or offset."""
    if case not in _described:
        _described[case] = _descriptors(case)
    return dict(_described[case])


def _descriptors(case: Case) -> dict[str, float]:
    brain = case.brain
    steps = (brain.shape[1] * brain.shape[2], brain.shape[2], 1)
    inside = np.flatnonzero(brain)
    found = {"the brain's size": float(np.log(len(inside)))}
    chosen = np.sort(np.random.default_rng(0).choice(inside, _VOXELS))
    position = np.column_stack([*np.unravel_index(chosen, brain.shape), np.ones(_VOXELS)])
    position[:, :3] -= position[:, :3].mean(axis=0)
    scores, fit = {}, np.linalg.pinv(position.T @ position)
    for name, image in case.sequences.items():
        label, flat = SEQUENCE_LABELS[name], image.ravel()
        values = flat[chosen].astype(np.float64)
        spread = values.std() or 1.0
        z = scores[label] = (values - values.mean()) / spread
        found[f"{label}'s contrast"] = float(np.mean(np.abs(z)))
        found[f"{label}'s share of bright tissue"] = float(np.mean(np.tanh(2 * z)))
        trend = position @ (fit @ (z @ position))
        found[f"{label}'s shading"] = float(trend.std())
        for direction, step in zip(_DIRECTIONS, steps, strict=True):
            beside = np.minimum(chosen + step, brain.size - 1)
            change = ((flat[beside] - values) / spread)[brain.ravel()[beside]]
            roughness = np.sqrt(np.sum(change**2) / max(change.size, 1))
            found[f"{label}'s noise or sharpness {direction}"] = float(np.log(roughness + 0.01))
    for (a, first), (b, second) in combinations(scores.items(), 2):
        found[f"how {a} matches {b}"] = float(np.mean(first * second))
    return found


def novelty(descriptors: Mapping[str, float], familiar: Familiarity) -> tuple[float, str]:
    """The mean distance of the three strangest descriptors, in spreads, and the strangest."""
    distances = sorted(
        (abs(descriptors[name] - centre) / familiar.spread[name], name)
        for name, centre in familiar.centre.items()
        if name in descriptors
    )
    return float(np.mean([distance for distance, _ in distances[-_STRANGEST:]])), distances[-1][1]


def fit_familiarity(scans: Sequence[Mapping[str, float]]) -> Familiarity:
    """The limit is the novelty that 95% of the scans stay under, each judged by the others."""

    def spread_of(rows: Sequence[Mapping[str, float]], limit: float) -> Familiarity:
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        return Familiarity(
            centre={name: float(np.mean(values)) for name, values in columns.items()},
            spread={name: float(np.std(values)) + 1e-3 for name, values in columns.items()},
            limit=limit,
        )

    left_out = [
        novelty(scan, spread_of([*scans[:index], *scans[index + 1 :]], 0))[0]
        for index, scan in enumerate(scans)
    ]
    return spread_of(scans, float(np.quantile(left_out, 0.95)))
