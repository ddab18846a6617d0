"""From stored volumes to a checked `Case` on one grid.

The working grid has 1 mm voxels along the FLAIR's own axes. A NIfTI's sform wins over its qform. A
scan without a position takes that of the others, or else draws a warning. The background is made
zero, and the brain is then every voxel at which two sequences are not zero.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.checks import wrapping
from napari_pbnn.checks.input_warnings import input_warnings
from napari_pbnn.data.case import Case, CaseWarning
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.grid import Grid
from napari_pbnn.data.origin import Origin
from napari_pbnn.data.resampling import resample, resample_image
from napari_pbnn.data.sequences import ROLE_LABELS, SEQUENCES, spell
from napari_pbnn.data.volume import Volume
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.background import clear_halo, zero_background
from napari_pbnn.io.labels import AFTER_TREATMENT
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.truth import with_truth


def assemble(
    name: str,
    volumes: Mapping[str, Volume],
    options: ReadOptions,
    *,
    warnings: Iterable[CaseWarning] = (),
    described: Path | None = None,
    raw_origins: Mapping[str, Origin] | None = None,
) -> Case:
    """Clean, resample and check volumes, given by role.

    `raw_origins` are those of a prepared case, and `described` is its ``dataset.json``.
    """
    volumes, header_warnings = mend_scans(volumes, described)
    scans = {role: volumes[role] for role in SEQUENCES if role in volumes}
    geometry = (scans.get("flair") or next(iter(scans.values()))).geometry
    sequences = {
        role: resample_image(zero_background(scan.array), scan.grid, geometry.working)
        for role, scan in scans.items()
    }
    if "brain_mask" in volumes:
        inside = brain_mask_on(volumes["brain_mask"], geometry.working)
        sequences = {role: np.where(inside, image, 0) for role, image in sequences.items()}
    sequences = clear_halo(sequences)
    for role, image in sequences.items():
        if not image.any() and np.ptp(np.nan_to_num(scans[role].array)) > 0:
            raise PbnnError(
                f"In {name}, the headers put {ROLE_LABELS[role]} wholly outside the other scans or "
                "the brain mask. Check that they are of one examination, or co-register them with "
                "`napari-pbnn prepare`."
            )
    origins = {role: scan.origin(scan.grid) for role, scan in scans.items()}
    case = Case(name, sequences, geometry, origins=origins)
    if "truth" in volumes:
        case = with_truth(case, volumes["truth"], options, described)
    if raw_origins:
        case = case.changed(origins=raw_origins, prepared=True)
    found = (*header_warnings, *input_warnings(case), *warnings, *case.warnings)
    return case.changed(warnings=tuple(dict.fromkeys(found)))


def _warnings_of_origin(scans: Mapping[str, Volume], described: Path | None) -> list[CaseWarning]:
    warnings = []
    if any(AFTER_TREATMENT.search(scan.label) for scan in scans.values()):
        message = (
            "By its name this scan is after treatment, and the models know only untreated glioma. "
            "Take the outline as a draft, and check the cavity and its margin on every slice."
        )
        warnings.append(CaseWarning("post-treatment", message))
    # Described data sets, the Decathlon's among them, are published with this header.
    if not described and all(np.array_equal(s.grid.affine, np.eye(4)) for s in scans.values()):
        message = (
            "The headers hold only a placeholder for the orientation, so left and right may be "
            "exchanged. Check that the forehead points up, and the side against the original "
            "images."
        )
        warnings.append(CaseWarning("no-orientation", message))
    elif any(scan.channels_first for scan in scans.values()):
        message = (
            "The file has its channels first, so its header may not describe the other axes. Check "
            "that the slices are axial, and the side against the original images."
        )
        warnings.append(CaseWarning("no-orientation", message))
    return warnings


def brain_mask_on(mask: Volume, grid: Grid) -> NDArray[np.bool_]:
    """A user's brain mask on another grid."""
    inside = resample(mask.array > 0.5 * min(np.nan_to_num(mask.array).max(), 1), mask.grid, grid)
    if not inside.any():
        raise PbnnError(
            f"The brain mask {mask.label} is empty, or its header puts it outside the scans. "
            "Give one that lies on them with --brain-mask."
        )
    return inside


def mend_scans(
    volumes: Mapping[str, Volume], described: Path | None
) -> tuple[dict[str, Volume], list[CaseWarning]]:
    """Mend what can be mended of the scans' headers and values, and warn of the rest."""
    mended, warnings = _settle_headers(volumes, described)
    for role in filter(mended.__contains__, SEQUENCES):
        cause = f"The intensities of {spell([role])} wrapped round in a 16-bit integer (int16)"
        if (array := wrapping.unwrapped(mended[role].array)) is not None:
            mended[role] = replace(mended[role], array=array)
            message = f"{cause}, and were put right. Check that no bright tissue has black holes."
            warnings.append(CaseWarning("unwrapped", message))
        elif wrapping.is_wrapped(mended[role].array):
            message = (
                f"{cause}, so its brightest tissue is black. Convert it again from DICOM, "
                "saving floating-point values."
            )
            warnings.append(CaseWarning("wrapped", message))
    return mended, warnings


def _settle_headers(
    volumes: Mapping[str, Volume], described: Path | None
) -> tuple[dict[str, Volume], list[CaseWarning]]:
    """Lend a position to scans whose headers have none, and warn of what stays unknown."""
    settled = dict(volumes)
    scans = {role: volumes[role] for role in SEQUENCES if role in volumes}
    lost = []
    for role, volume in volumes.items():
        if volume.oriented or role == "truth":
            continue
        lenders = [
            s.grid for s in scans.values() if s.oriented and s.grid.shape == volume.grid.shape
        ]
        if lenders and all(grid.matches(lenders[0]) for grid in lenders):
            settled[role] = replace(
                volume, geometry=Geometry(lenders[0], volume.geometry.nifti_fields)
            )
        elif role in scans:
            lost.append(role)
    warnings = []
    if lost:
        message = (
            f"The header of {spell(lost)} gives no orientation, so the usual one is assumed. Left "
            "and right may be exchanged: check the side against the original images."
        )
        warnings.append(CaseWarning("no-orientation", message))
    if torn := [role for role, scan in scans.items() if scan.forms_disagree]:
        message = (
            f"The header of {spell(torn)} gives two different positions (qform and sform), "
            "so other programs may show it mirrored. Check the side against the original images."
        )
        warnings.append(CaseWarning("header-conflict", message))
    return settled, warnings + _warnings_of_origin(
        {role: settled[role] for role in scans}, described
    )
