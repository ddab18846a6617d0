"""From a label file to a case's truth: what in it is tumour, and where that lies.

A truth is named `seg`, `gt`, `truth`, `label` or `tumor_mask`, or has the case's name in a nearby
folder such as `labelsTr` or `masks`. Masks of named parts, such as `tumor_mask` and `edema_mask`,
are joined. A file that may be a program's output is used only if `--truth` names it. A mask is
refused if it is transposed, flipped or cropped against the scan, or if over half of it lies outside
the brain. The warnings have these codes:

`truth-ambiguous`, `truth-not-tumour`, `truth-conflict`
    No truth is used, because the file is in doubt, it shows no tumour, or the headers disagree.
`truth-segments`
    No truth is used until the user says which segments are tumour, in the dock or with `--labels`.
`truth-misplaced`, `truth-outside-brain`
    It is flipped or shifted, or over a quarter of it lies outside the brain.
`truth-empty`, `truth-joined`
    It holds no tumour, or it is the union of several masks.
`truth-labels`, `truth-fractional`
    Some labels are left out or unknown, or its values were rounded.
"""

from pathlib import Path

import numpy as np

from napari_pbnn.data.case import Case, CaseWarning
from napari_pbnn.data.grid import Grid
from napari_pbnn.data.limits import MAX_LABELS
from napari_pbnn.data.regions import WHOLE, Labels, Mask
from napari_pbnn.data.resampling import resample, same_voxels
from napari_pbnn.data.volume import Volume
from napari_pbnn.errors import PbnnError
from napari_pbnn.io import dataset_json, mask_checks
from napari_pbnn.io.label_names import LabelNames
from napari_pbnn.io.labels import (
    LabelMap,
    UnsettledSegments,
    assumed,
    labels_in,
    left_out,
    scheme_of,
)
from napari_pbnn.io.options import AUTO, ReadOptions

SEGMENTS_IN_DOUBT = "truth-segments"
_SETTLED = "settled"
_NOTABLY_OUTSIDE = 0.25
_CLEARLY_BRIGHTER = 0.25  # standard deviations of the brain's signal


class _Unusable(PbnnError):
    """The file cannot be this case's truth. `code` is that of the warning that says so."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def with_truth(
    case: Case, truth: Volume, options: ReadOptions, described: Path | None = None
) -> Case:
    """Add the truth to a case, or else a warning that says why the file cannot be its truth.

    `described` is the data set's ``dataset.json``. A file that the user named with ``--truth``
    raises `PbnnError` where another would only be left out.
    """
    try:
        return _with_truth(case, truth, options, described)
    except _Unusable as error:
        if options.truth is not None:
            kind = UnsettledSegments if error.code == SEGMENTS_IN_DOUBT else PbnnError
            raise kind(f"{truth.label} cannot be the truth. {error}") from None
        warning = CaseWarning(error.code, f"The label file is not used as the truth. {error}")
        return case.changed(warnings=(*case.warnings, warning))


def _with_truth(case: Case, truth: Volume, options: ReadOptions, described: Path | None) -> Case:
    array, found = _as_integers(truth)
    title, names = f"{truth.label} {case.name}", _names(truth, described, options.labels)
    labels = LabelMap(array, labels_in(array), title, names, bool(truth.segments))
    try:
        scheme = scheme_of(labels, options.labels)
    except UnsettledSegments as error:
        raise _Unusable(SEGMENTS_IN_DOUBT, str(error)) from None
    remarks = [each(labels, scheme, options.labels, "the truth's") for each in (left_out, assumed)]
    found["truth-labels"] = " ".join(filter(None, remarks))
    if array.any() and (cause := mask_checks.permuted_axes(truth, case)):
        raise _Unusable("truth-misplaced", cause)
    placed = _on_working_grid(case, truth, array, options.trust_header)
    masks = {header: scheme.masks(each)[WHOLE] for header, each in placed.items()}
    if _SETTLED in placed:
        drawn_ml = np.isin(array[array > 0], list(scheme.tumour)).sum() * truth.grid.voxel_ml
        found |= _check(case, masks[_SETTLED], drawn_ml, truth.grid, options)
        case = case.changed(
            truth=masks[_SETTLED], truth_labels=placed[_SETTLED], truth_scheme=scheme
        )
    else:
        case = case.changed(truth_by_header=masks)
        found["truth-conflict"] = (
            "The truth's header puts it elsewhere than the images' header does, so no metrics are "
            "given. Choose with --trust-header: 'images' if the arrays line up as stored, 'truth' "
            "if its own header is right."
        )
    warnings = [CaseWarning(code, message) for code, message in found.items() if message]
    return case.changed(warnings=(*case.warnings, *warnings))


def _names(truth: Volume, described: Path | None, choice: str) -> LabelNames:
    try:
        own = dataset_json.description_beside(truth.file)
        return truth.segments or dataset_json.label_names(own, described)
    except PbnnError:
        if choice == AUTO:
            raise
        return {}  # --labels is the way round a description that cannot be read.


def _as_integers(truth: Volume) -> tuple[Labels, dict[str, str]]:
    """Round labels that scaling has left at values such as 0.9882. Also give any warning."""
    marked = (truth.array > 0) & np.isfinite(truth.array)
    values = truth.array[marked]
    rounded = np.rint(values)
    if len(np.unique(rounded)) > MAX_LABELS or rounded.max(initial=0) >= 2**24:
        raise _Unusable(
            "truth-not-tumour",
            "It holds too many different values to be a tumour's segmentation. Name the right "
            "file with --truth, or give --truth none.",
        )
    labels = np.zeros_like(truth.array, np.min_scalar_type(int(rounded.max(initial=0))))
    labels[marked] = rounded
    if values.size and np.mean(np.abs(values - rounded) > 0.2) > 0.01:
        return labels, {
            "truth-fractional": "The truth holds fractions, as a probability map or an "
            "interpolated mask does. They were rounded: give the original label file if there "
            "is one."
        }
    return labels, {}


def _check(
    case: Case, mask: Mask, drawn_ml: float, grid: Grid, options: ReadOptions
) -> dict[str, str]:
    """Refuse a placed truth that cannot be right, and give the warnings on one that may be."""
    if not drawn_ml:
        return {}
    if cause := mask_checks.unlike_tumour(mask, case, chosen=options.labels != AUTO):
        raise _Unusable(
            "truth-not-tumour",
            f"{cause} Name the right file with --truth, or the tumour's labels with --labels.",
        )
    outside = 1 - (case.brain[mask].sum() * case.geometry.voxel_ml + grid.voxel_ml) / drawn_ml
    if cause := mask_checks.shifted(mask, grid, case) or mask_checks.turned(mask, case):
        code = "truth-misplaced"
    elif outside > _NOTABLY_OUTSIDE:
        code = "truth-outside-brain"
        cause = (
            f"{outside:.0%} of the truth lies outside the brain in these images. Check that it "
            "belongs to them before believing any metric."
        )
    else:
        return {}
    plainly = code == "truth-misplaced" or outside > mask_checks.MOSTLY_OUTSIDE
    if plainly and not options.trust_header:
        raise _Unusable(code, f"{cause} To use it as it is, give --trust-header truth.")
    return {code: cause}


def _on_working_grid(
    case: Case, truth: Volume, labels: Labels, trust: str | None
) -> dict[str, Labels]:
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
    """How bright a mask is on FLAIR or T2, as a z-score. What is off the grid counts as dark."""
    image = case.sequences.get("flair", case.sequences.get("t2"))
    assert image is not None
    brain = image[case.brain]
    inside = image[(placed > 0) & case.brain]
    scores = (inside - brain.mean()) / (brain.std() or 1)
    count = max(np.count_nonzero(labels) * grid.voxel_ml / case.geometry.voxel_ml, inside.size)
    return float((scores.sum() - 2 * (count - inside.size)) / count)
