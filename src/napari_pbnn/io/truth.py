"""Where on the working grid the true tumour lies."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_pbnn.data.case import Case, CaseWarning
from napari_pbnn.data.grid import Grid
from napari_pbnn.data.resampling import resample, same_voxels
from napari_pbnn.data.volume import Volume
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.labels import Labels, as_integers, scheme_of, tumour_labels
from napari_pbnn.io.options import ReadOptions

_SETTLED = "settled"
_MAX_OUTSIDE = 0.25
_CLEARLY_BRIGHTER = 0.25  # standard deviations of the brain's signal


def with_truth(
    case: Case, truth: Volume, options: ReadOptions, described: Path | None = None
) -> Case:
    """Add the truth to a case; or only a warning, if it is not clear where the truth lies."""
    labels, warnings = as_integers(truth)
    tumour, doubts = tumour_labels(labels, truth.label, options.labels, described)
    warnings += doubts
    placings = _placings(case, truth, labels, options.trust_header)
    if (placed := placings.get(_SETTLED)) is None:
        message = (
            "The truth's header puts it elsewhere than the images' header does, so no metrics are "
            "given. Choose with --trust-header: 'images' if the arrays line up as stored, 'truth' "
            "if its own header is right."
        )
        conflict = CaseWarning("truth-conflict", message)
        masks = {header: np.isin(each, tumour) for header, each in placings.items()}
        return replace(case, truth_placings=masks, warnings=(*case.warnings, *warnings, conflict))
    mask = np.isin(placed, tumour)
    expected_ml = np.isin(labels, tumour).sum() * truth.grid.voxel_ml
    inside_ml = case.brain[mask].sum() * case.geometry.voxel_ml
    if inside_ml < (1 - _MAX_OUTSIDE) * expected_ml - truth.grid.voxel_ml:
        message = (
            f"{1 - inside_ml / expected_ml:.0%} of the truth lies outside the brain in these "
            "images. Check that it belongs to them before believing any metric."
        )
        warnings.append(CaseWarning("truth-outside-brain", message))
    scheme = scheme_of(tumour, truth.label, options.labels)
    return replace(
        case,
        truth=mask,
        truth_labels=placed,
        truth_scheme=scheme,
        warnings=(*case.warnings, *warnings),
    )


def _placings(case: Case, truth: Volume, labels: Labels, trust: str | None) -> dict[str, Labels]:
    """The labels on the working grid: under `_SETTLED`, or else by whose header is trusted."""
    working = case.geometry.working
    grids = [case.geometry.stored, *(origin.placed for origin in case.origins.values())]
    alike = [grid for grid in grids if grid.shape == labels.shape]
    by_header = resample(labels, truth.grid, working)
    if trust == "truth" or any(grid.matches(truth.grid) for grid in alike) or not labels.any():
        return {_SETTLED: by_header}
    if not alike:
        lost = not truth.oriented or not case.brain[by_header > 0].any()
        if lost and trust == "images":
            raise PbnnError(
                f"The truth has {labels.shape} voxels and the images {grids[0].shape}, so it "
                "cannot take their header. Correct its own, or give --truth none."
            )
        return {"truth" if lost else _SETTLED: by_header}
    as_stored = resample(labels, alike[0], working)
    if trust == "images" or np.array_equal(by_header, as_stored):
        return {_SETTLED: as_stored}
    gain = _brightness(case, by_header, truth.grid, labels) - _brightness(
        case, as_stored, alike[0], labels
    )
    # A truth without a position, or in another storage order, is ordinary, and is believed
    # unless the images speak against it. Any other is believed only if they speak for it.
    if not truth.oriented:
        if gain <= 0:
            return {_SETTLED: as_stored}
    elif gain >= (0 if same_voxels(truth.grid, alike[0]) else _CLEARLY_BRIGHTER):
        return {_SETTLED: by_header}
    return {"images": as_stored, "truth": by_header}


def _brightness(case: Case, placed: Labels, grid: Grid, labels: Labels) -> float:
    """How bright a placing is on FLAIR or T2, as a z-score; what is off the grid counts as dark."""
    image = case.sequences.get("flair", case.sequences.get("t2"))
    assert image is not None
    brain = image[case.brain]
    inside = image[(placed > 0) & case.brain]
    scores = (inside - brain.mean()) / (brain.std() or 1)
    count = max(np.count_nonzero(labels) * grid.voxel_ml / case.geometry.voxel_ml, inside.size)
    return float((scores.sum() - 2 * (count - inside.size)) / count)
