"""The calibrated read-outs of a result, and its verdict."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from napari_pbnn.results.result import Result


@dataclass(frozen=True, eq=False)
class Assessment:
    """How far a result can be trusted, without its truth. A read-out that is withheld is None.

    Attributes
    ----------
    needs_review, review_reasons
        The verdict. A case whose read-outs are withheld always needs review.
    withheld
        Why read-outs are None; empty where all are given.
    error_risk
        Per voxel, the chance that the prediction there is wrong.
    inner, outer
        Masks inside and around the prediction.
    promises
        One plain sentence for each read-out that is given, by its attribute's name.
    """

    review_reasons: tuple[str, ...]
    withheld: str = ""
    error_risk: NDArray[np.float32] | None = field(default=None, repr=False)
    inner: NDArray[np.bool_] | None = field(default=None, repr=False)
    outer: NDArray[np.bool_] | None = field(default=None, repr=False)
    volume_interval_ml: tuple[float, float] | None = None
    expected_dice: float | None = None
    promises: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def needs_review(self) -> bool:
        return bool(self.review_reasons)

    def summary(self) -> dict[str, Any]:
        return {
            "volume_interval_ml": self.volume_interval_ml and list(self.volume_interval_ml),
            "expected_dice": self.expected_dice,
            "needs_review": self.needs_review,
            "review_reasons": list(self.review_reasons),
            "withheld": self.withheld or None,
            "promises": self.promises,
        }


def assess(result: "Result") -> Assessment:
    reason = "The model is not calibrated."
    return Assessment((reason,), reason)
