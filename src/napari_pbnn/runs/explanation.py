"""How much each sequence contributes to a region's uncertainty and prediction, and its folder.

A sequence's share of the uncertainty is the variance of the probability when only the first layer's
weights on that sequence are drawn, over the sum for all four. It grows with the size of the
sequence's z-scores. Its share of the prediction is the effect of replacing it by zeros.

The maps lie on the FLAIR file's grid: `uncertainty_<sequence>.nii.gz`, `uncertainty.nii.gz` with
all weights drawn, `effect_<sequence>.nii.gz`, `probability.nii.gz` and `region.nii.gz`.
`explanation.json` describes the run, and has these keys:

`region`, `region_ml`, `predicted_ml`
    What was explained, its volume, and the volume predicted within it.
`uncertainty_share`, `prediction_share`
    By sequence. The first is null where `withheld` gives a reason.
`uncertainty_share_error`
    The jackknife's standard error over draws.
`variance_explained`
    The four variances over that with all weights drawn.
`without`
    By sequence: `lost_ml`, `gained_ml`, and the mean `probability_change`.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.atomic import atomic_folder, check_writable, is_vacant
from napari_pbnn.data.case import Case
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.writer import write_nifti
from napari_pbnn.runs.notices import INTENDED_USE
from napari_pbnn.runs.settings import ModelRecord, Settings

FORMAT_VERSION = 1
EXPLANATION_FILE = "explanation.json"
MARGIN_MM = 5

_POSSIBLE = 0.1

Values = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Explanation:
    """Arrays hold one value for each voxel of `region`, in its order; dictionaries go by sequence.

    Attributes
    ----------
    probability, without
        Under the mean weights: with every sequence, and with one taken away.
    variance
        Of the probability, when only the first layer's weights on one sequence are drawn. Empty
        where that layer is not Bayesian.
    total_variance
        When every Bayesian weight is drawn.
    share_error
        The jackknife's standard error, over draws, of each `uncertainty_share`.
    tumour_region
        The name of the model's output that is explained.
    """

    case: Case
    model: ModelRecord
    samples: int
    seed: int
    threshold: float
    region: NDArray[np.bool_] = field(repr=False)
    probability: Values = field(repr=False)
    without: dict[str, Values] = field(repr=False)
    variance: dict[str, Values] = field(default_factory=dict, repr=False)
    total_variance: Values | None = field(default=None, repr=False)
    share_error: dict[str, float] | None = None
    tumour_region: str = WHOLE

    @property
    def uncertainty_share(self) -> dict[str, float] | None:
        """Each sequence's variance summed over the region, over that of all four."""
        return _shares(self.variance)

    @property
    def withheld(self) -> str:
        """Why there is no `uncertainty_share`, if there is none."""
        if not self.variance:
            return (
                f"The first layer of {self.model.name} is not Bayesian, so no weights that vary "
                "belong to one sequence."
            )
        return "" if self.uncertainty_share else "Nothing varies in this region."

    @property
    def variance_explained(self) -> float | None:
        """The four variances over the total. Biases, other layers and interplay are the rest."""
        total = 0 if self.total_variance is None else _sum(self.total_variance)
        return sum(map(_sum, self.variance.values())) / total if total else None

    @property
    def prediction_share(self) -> dict[str, float] | None:
        """How far the probability moves without each sequence, over that for all four."""
        return _shares({name: np.abs(self.effect(name)) for name in self.without})

    def effect(self, sequence: str) -> Values:
        """What a sequence adds to the probability: with it, minus without it."""
        return self.probability - self.without[sequence]

    def changes(self, sequence: str) -> NDArray[np.int8]:
        """+1 where tumour is called only with the sequence, -1 where only without it."""
        called, bereft = self.probability > self.threshold, self.without[sequence] > self.threshold
        return called.view(np.int8) - bereft.view(np.int8)

    def placed(self, values: NDArray) -> NDArray:
        """Values on the working grid, with zeros outside the region."""
        whole = np.zeros(self.region.shape, values.dtype)
        whole[self.region] = values
        return whole

    def summary(self) -> dict[str, Any]:
        """The content of `explanation.json`."""

        def ml(mask: NDArray) -> float:
            return round(int(np.count_nonzero(mask)) * self.case.geometry.voxel_ml, 3)

        return {
            "format_version": FORMAT_VERSION,
            "case": self.case.name,
            "case_fingerprint": self.case.fingerprint,
            "notice": INTENDED_USE,
            "model": self.model.name,
            "model_fingerprint": self.model.fingerprint,
            "samples": self.samples,
            "seed": self.seed,
            "threshold": self.threshold,
            "tumour_region": self.tumour_region,
            "region_ml": ml(self.region),
            "predicted_ml": ml(self.probability > self.threshold),
            "uncertainty_share": self.uncertainty_share,
            "uncertainty_share_error": self.share_error,
            "variance_explained": self.variance_explained,
            "withheld": self.withheld or None,
            "prediction_share": self.prediction_share,
            "without": {
                name: {
                    "lost_ml": ml(self.changes(name) > 0),
                    "gained_ml": ml(self.changes(name) < 0),
                    "probability_change": -float(self.effect(name).mean(dtype=np.float64)),
                }
                for name in self.without
            },
            "missing": list(self.case.missing),
            "warnings": [
                *(each.message for each in self.case.warnings),
                *self.model.notes.values(),
            ],
        }

    def save(self, folder: Path, *, overwrite: bool = False, region: str = "") -> Path:
        """Write the maps and `explanation.json`, whole or not at all; `region` says what it is."""
        earlier = check_destination(folder, overwrite=overwrite)
        maps = {f"uncertainty_{name}": np.sqrt(each) for name, each in self.variance.items()}
        maps |= {f"effect_{name}": self.effect(name) for name in self.without}
        maps |= {"probability": self.probability, "region": np.ones(self.probability.size, bool)}
        if self.total_variance is not None:
            maps["uncertainty"] = np.sqrt(self.total_variance)
        files = sorted([EXPLANATION_FILE, *(f"{name}.nii.gz" for name in maps)])
        summary = {**self.summary(), "region": region, "files": files}
        with atomic_folder(folder, replaces=earlier) as partial:
            for name, values in maps.items():
                write_nifti(partial / f"{name}.nii.gz", self.placed(values), self.case.geometry)
            text = json.dumps(summary, indent=2, allow_nan=False)
            (partial / EXPLANATION_FILE).write_text(text + "\n", encoding="ascii")
        return folder


def around_tumour(probability: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Whatever may be tumour, and `MARGIN_MM` round it: where nearly all of the variance lies."""
    region = probability > _POSSIBLE
    if region.any():
        box = nonzero_box(region, margin=MARGIN_MM)
        region[box] = ndimage.distance_transform_edt(~region[box]) <= MARGIN_MM
    return region


def other_method(settings: Settings, explanation: Explanation) -> str:
    """A warning, if the shares are not those of the uncertainty that a result of `settings` has."""
    if settings.method == "posterior" or not explanation.variance:
        return ""
    return (
        f"The shares are of the posterior's uncertainty, and not that of this result, whose method "
        f"is {settings.method}."
    )


def check_destination(folder: Path, *, overwrite: bool) -> list[str]:
    """Refuse a folder that may not be written to; give the files of an explanation in it."""
    try:
        earlier = [
            str(name) for name in json.loads((folder / EXPLANATION_FILE).read_bytes())["files"]
        ]
    except (OSError, KeyError, TypeError, ValueError):
        earlier = []
    if earlier and not overwrite:
        raise PbnnError(
            f"{folder} holds an earlier explanation. Pass --overwrite to replace it, or choose "
            "another folder."
        )
    if not earlier and not is_vacant(folder):
        raise PbnnError(f"{folder} exists and is not an explanation. Choose a new or empty folder.")
    check_writable(folder)
    return earlier


def _sum(values: Values) -> float:
    return float(values.sum(dtype=np.float64))


def _shares(parts: dict[str, Values]) -> dict[str, float] | None:
    sums = {name: _sum(values) for name, values in parts.items()}
    total = sum(sums.values())
    return {name: part / total for name, part in sums.items()} if total else None
