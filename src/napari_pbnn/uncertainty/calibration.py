"""What `napari-pbnn calibrate` stores in a model's card."""

import hashlib
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from napari_pbnn.data.regions import WHOLE


def case_key(name: str) -> str:
    """Stands for a case in a calibration, which every result carries, even under a pseudonym."""
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:12]


def calibrated_on(calibration: Mapping[str, Any] | None, name: str) -> bool:
    """Whether a card's calibration was fitted on a case of this name."""
    fields = calibration or {}
    return case_key(name) in (
        *fields.get("held_out", ()),
        *fields.get("margins", {}).get("cases", ()),
    )


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Scope(_Record):
    """What a calibration holds for. The model's fingerprint covers weights and preprocessing.

    Attributes
    ----------
    least_ml
        The smallest whole tumour that gets read-outs, if that is not the usual limit.
    cross_validated
        Whether it was fitted on single members of an ensemble, and not on the model itself.
    """

    model_fingerprint: str
    threshold: float
    least_samples: int
    method: str
    sampler_version: int
    least_ml: float | None = None
    cross_validated: bool = False


class Perceptron(_Record):
    """One hidden layer of ReLUs beside a linear path, from named features to a logit.

    With `near_only`, it is applied only near possible tumour, and the chance elsewhere is 0.
    It then reads the images too.
    """

    features: tuple[str, ...]
    hidden_weights: tuple[tuple[float, ...], ...]
    hidden_biases: tuple[float, ...]
    output_weights: tuple[float, ...]
    linear_weights: tuple[float, ...]
    bias: float
    near_only: bool = False


class Margins(_Record):
    """The conformal quantiles.

    Attributes
    ----------
    volume
        Half the interval's width, in units of the expected wrong volume.
    inner, outer
        Chances of tumour above which a voxel is inside each contour.
    floor
        If it is not None, the interval is a factor either side of the prediction's volume, and
        `volume` is that factor's logarithm in units of the expected wrong share to the power 1.5.
        So many voxels are added to each volume, and a contour or a truth counts as at least this
        large, which keeps tiny regions from setting the margins.
    """

    coverage: float
    volume: float
    inner: float
    outer: float
    cases: tuple[str, ...]
    floor: int | None = None


class Familiarity(_Record):
    """Centre and spread of each descriptor over the training scans, and the novelty to flag."""

    centre: dict[str, float]
    spread: dict[str, float]
    limit: float


class DiceRegression(_Record):
    """The logit of Dice as a linear function of `expected_dice.dice_features`."""

    weights: dict[str, float]
    bias: float


class RegionCalibration(_Record):
    """What is fitted for one region. A region that was nearly always small has no expected Dice.

    Attributes
    ----------
    review_below
        The expected Dice under which the region needs review.
    figures
        How the read-outs did in cross-validation, if that is how they were fitted.
    """

    error_risk: Perceptron
    margins: Margins
    expected_dice: DiceRegression | None
    review_below: float = 0.85
    figures: dict[str, float | None] = {}


class Calibration(RegionCalibration):
    """The whole tumour's calibration, with what all regions share.

    Attributes
    ----------
    regions
        The calibrations of the other regions, by name.
    held_out
        The `case_key` of each case that the error risk and the expected Dice were fitted on.
    """

    format_version: Literal[1] = 1
    scope: Scope
    familiarity: Familiarity
    regions: dict[str, RegionCalibration] = {}
    held_out: tuple[str, ...]
    spoiled_by: tuple[str, ...]

    def of_region(self, region: str) -> RegionCalibration:
        return self if region == WHOLE else self.regions[region]
