"""From sampled moments to the study's figures (equation 11). The package names the fields."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.bayes.sensitivity import LayerSensitivity
from napari_pbnn.metrics.beta import LEAST_FLOOR, Betas, Moments
from napari_pbnn.metrics.bootstrap import Estimate, rank_correlation
from napari_pbnn.metrics.overlap import overlap

FLOORS = (LEAST_FLOOR, 1e-10, 1e-8, 1e-6, 1e-4)
# A few layers in perfect order stay so in every resample, which would look like certainty.
_LEAST_FOR_INTERVAL = 10

Summary = dict[str, Any]


class Reference:
    """The full BNN's Beta distributions under each floor, to hold other networks against.

    Parameters
    ----------
    truth
        For each pixel of the moments.
    slices
        The number of slices that those pixels come from.
    floor
        The floor of the main figures; the others are `FLOORS`.
    """

    def __init__(self, full: Moments, truth: NDArray[np.bool_], slices: int, floor: float) -> None:
        self.floor, self.floors = floor, sorted({*FLOORS, floor})
        self._full = [Betas.fit(full, each) for each in self.floors]
        self._truth, self._slices = truth, slices

    def measure(self, moments: Moments) -> Summary:
        """One network's figures. Its KL is the sum over a slice's pixels, averaged over slices."""
        kl = [
            float(Betas.fit(moments, floor).kl(full).sum()) / self._slices
            for floor, full in zip(self.floors, self._full, strict=True)
        ]
        floored = [float(np.mean(moments.variance < floor)) for floor in self.floors]
        main = self.floors.index(self.floor)
        return {
            "kl": kl[main],
            "floored": floored[main],
            "spread": float(np.sqrt(moments.variance).mean()),
            "dice": overlap(moments.mean > 0.5, self._truth, 1).dice,
            "kl_by_floor": kl,
            "floored_by_floor": floored,
        }


def summarise(
    layers: Sequence[LayerSensitivity],
    figures: Sequence[Summary],
    ranking: Sequence[LayerSensitivity],
    floors: Sequence[float],
    floor: float,
) -> Summary:
    """Set the layers against each other, under the main floor and under each of `floors`.

    Parameters
    ----------
    figures
        `Reference.measure` of each layer's pBNN.
    ranking
        All the network's layers, most sensitive first.
    """
    total = sum(layer.parameters for layer in ranking)
    sizes = np.array([layer.parameters for layer in layers])
    sensitivity = np.array([layer.sensitivity for layer in layers])
    main = np.array([each["kl"] for each in figures])
    by_floor = [
        {
            "floor": each,
            "pareto": [layer.layer for layer in compress(layers, pareto_front(sizes, kl))],
            "spearman": correlations(sensitivity, sizes, kl),
            "spearman_with_main_kl": rank_correlation(kl, main)["value"],
        }
        for each, kl in zip(floors, np.array([f["kl_by_floor"] for f in figures]).T, strict=True)
    ]
    rows = [
        {
            "layer": layer.layer,
            "parameters": layer.parameters,
            "sensitivity": layer.sensitivity,
            "rank": 1 + ranking.index(layer),
            "d_norm": layer.parameters / total * each["kl"],
            "pareto": bool(on_front),
            **each,
        }
        for layer, each, on_front in zip(layers, figures, pareto_front(sizes, main), strict=True)
    ]
    spearman = by_floor[floors.index(floor)]["spearman"]
    return {"floor": floor, "layers": rows, "spearman": spearman, "floors": by_floor}


def correlations(sensitivity: NDArray, sizes: NDArray, kl: NDArray) -> Summary:
    """Spearman's coefficients over the layers, each with its bootstrap interval.

    Sensitivity divides by a layer's size and D_norm multiplies by it, so the paper's coefficient,
    the first, is negative even where the KL is noise. The others show how much of it that explains.
    """
    return {
        "sensitivity_d_norm": rank_correlation(sensitivity, sizes * kl),
        "sensitivity_kl": rank_correlation(sensitivity, kl),
        "sensitivity_size": rank_correlation(sensitivity, sizes),
        "size_d_norm": rank_correlation(sizes, sizes * kl),
        "size_kl": rank_correlation(sizes, kl),
    }


def pareto_front(sizes: NDArray, kl: NDArray) -> NDArray[np.bool_]:
    """The layers that no other beats in size or in KL while doing as well in the other."""
    points = np.c_[sizes, kl]
    as_good = (points <= points[:, None]).all(axis=2)
    better = (points < points[:, None]).any(axis=2)
    return ~(as_good & better).any(axis=1)


def with_interval(estimate: Estimate) -> str:
    if estimate["value"] is None:
        return "undefined"
    if estimate["n"] < _LEAST_FOR_INTERVAL:
        return f"{estimate['value']:+.2f}"
    return "{value:+.2f} ({low:+.2f} to {high:+.2f})".format_map(estimate)
