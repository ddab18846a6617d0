"""Whether a result's scan looks as if it were taken after surgery."""

from collections.abc import Mapping
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from napari_pbnn.checks.surgery import surgery_signs, surgery_warnings
from napari_pbnn.data.case import CaseWarning
from napari_pbnn.data.regions import CORE, WHOLE
from napari_pbnn.uncertainty.mask_rule import JUDGED_AT
from napari_pbnn.uncertainty.push_forward import PushForward

if TYPE_CHECKING:
    from napari_pbnn.runs.result import Result

# By the whole tumour's statistics: how many draws they had had, and the signs.
_measured: WeakKeyDictionary[PushForward, tuple[int, dict[str, float]]] = WeakKeyDictionary()


def signs_of_surgery(result: "Result") -> Mapping[str, float]:
    """The signs round the model's own outline, which no threshold or correction changes.

    A result that is opened without its images has them among its stored descriptors.
    """
    if not result.case.has_images:
        return result.stored_descriptors or {}
    if result.imported or result.case.synthetic or not result.finished:
        return {}
    whole, core = result.statistics[WHOLE], result.statistics.get(CORE)
    drawn = int(whole.drawn.sum())
    if _measured.get(whole, (None,))[0] != drawn:
        lesion = whole.mean > JUDGED_AT
        solid = None if core is None else lesion & (core.mean > JUDGED_AT)
        _measured[whole] = drawn, surgery_signs(result.case, lesion, solid)
    return _measured[whole][1]


def treatment_warnings(result: "Result") -> tuple[CaseWarning, ...]:
    """Warn of surgery that shows in the images. The warning withholds the read-outs."""
    return surgery_warnings(signs_of_surgery(result))
