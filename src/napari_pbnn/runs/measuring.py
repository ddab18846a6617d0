"""A result's masks and intervals, handed to `measures`."""

from typing import TYPE_CHECKING

from napari_pbnn.data.regions import WHOLE, region_title
from napari_pbnn.measures.tumour import Measurements, measure
from napari_pbnn.runs.memo import samples_key

if TYPE_CHECKING:
    from napari_pbnn.runs.result import Result

Known = list[tuple[tuple, Measurements]]
"""The latest measurements, and what each was made of."""

_KEPT = 3


def measures_of(result: "Result", known: Known) -> Measurements:
    """Do the work of `Result.measures`."""
    samples = [samples_key(stats) for stats in result.statistics.values()]
    thresholds = [each.threshold for each in result.thresholds.values()]
    # The corrections are kept in the key so that no others can take their identity.
    marks = (id(result.corrections), result.corrections) if result.corrections.regions else None
    key = (marks, result.case, result.model, result.settings, thresholds, samples)
    found = next((measures for made_of, measures in list(known) if made_of == key), None)
    if found is None:
        found = _measure(result)
        known[:] = [(key, found), *known[: _KEPT - 1]]
    return found.with_diameters(result.diameters) if result.diameters else found


def _measure(result: "Result") -> Measurements:
    views = {name: result.for_region(name) for name in result.regions}
    read_outs = {name: view.assessment() for name, view in views.items()}
    parts = (
        f"{region_title(n)}: {each.withheld}" for n, each in read_outs.items() if each.withheld
    )
    return measure(
        result.case,
        {name: view.prediction for name, view in views.items()},
        result.placement,
        {name: each.volume_interval_ml for name, each in read_outs.items()},
        read_outs[WHOLE].withheld or " ".join(parts),
    )
