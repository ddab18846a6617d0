"""Whether a result's scan looks as if it were taken after surgery."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from napari_pbnn.checks.surgery import surgery_signs, surgery_warnings
from napari_pbnn.data.case import CaseWarning
from napari_pbnn.data.regions import CORE, WHOLE
from napari_pbnn.runs.memo import of_samples
from napari_pbnn.uncertainty.mask_rule import JUDGED_AT

if TYPE_CHECKING:
    from napari_pbnn.runs.result import Result


def signs_of_surgery(result: "Result") -> Mapping[str, float]:
    """The signs round the model's own outline, which no threshold or correction changes.

    A result that is opened without its images has them among its stored descriptors.
    """
    if not result.case.has_images:
        return result.stored_descriptors or {}
    if result.imported or result.case.synthetic or not result.finished:
        return {}
    whole, core = result.statistics[WHOLE], result.statistics.get(CORE)

    def measure() -> dict[str, float]:
        lesion = whole.mean > JUDGED_AT
        solid = None if core is None else lesion & (core.mean > JUDGED_AT)
        return surgery_signs(result.case, lesion, solid)

    return of_samples(whole, "signs of surgery", measure)


def treatment_warnings(result: "Result") -> tuple[CaseWarning, ...]:
    """Warn of surgery that shows in the images. The warning withholds the read-outs."""
    return surgery_warnings(signs_of_surgery(result))
