"""From raw scans to a case: co-register, strip, and resample once."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.atomic import atomic_folder, check_writable, is_vacant
from napari_pbnn.checks.input_warnings import input_warnings
from napari_pbnn.data.case import Case, CaseWarning
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.grid import TOLERANCE_MM, Grid, nonzero_box
from napari_pbnn.data.resampling import resample, resample_image, same_voxels, turn_like
from napari_pbnn.data.sequences import ROLES, SEQUENCE_LABELS, SEQUENCES
from napari_pbnn.data.volume import Volume
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.background import clear_halo, zero_background
from napari_pbnn.io.case_assembly import brain_mask_on, mend_scans
from napari_pbnn.io.dataset_json import write_label_names
from napari_pbnn.io.formats import read_scans
from napari_pbnn.io.prepared_record import FILE_NAME, write_record
from napari_pbnn.io.roles import assign
from napari_pbnn.io.scan import Scan
from napari_pbnn.io.source import CaseSource
from napari_pbnn.io.truth import with_truth
from napari_pbnn.io.writer import write_nifti
from napari_pbnn.preprocess.registration import Head, Matrix, refine, register_roughly
from napari_pbnn.preprocess.skull_stripping import find_brain
from napari_pbnn.user_folders import make_private

PREVIEW_FILE = "preview.png"

_MARGIN_MM = 16
_CLEARLY_MORE = 1.1
_NEGLIGIBLE_MM = 0.5  # below the registration's own error: not worth a blurring interpolation


@dataclass(frozen=True, eq=False)
class Preparation:
    """A prepared case, with what is needed to judge it.

    Attributes
    ----------
    heads
        The co-registered sequences before stripping, on the case's working grid.
    moved_mm
        By sequence, how far registration moved the brain, as a mean over its voxels.
    raw_warnings
        Those of the case's warnings that the prepared files alone would not raise again.
    """

    case: Case
    heads: Mapping[str, NDArray[np.float32]]
    moved_mm: Mapping[str, float]
    raw_warnings: tuple[CaseWarning, ...]

    def describe(self) -> str:
        """The outcome in one line."""
        moves = ", ".join(f"{SEQUENCE_LABELS[r]} {mm:.1f} mm" for r, mm in self.moved_mm.items())
        brain_ml = self.case.brain.sum() * self.case.geometry.voxel_ml
        return f"Brain: {brain_ml:,.0f} mL. Moved: {moves}."

    def save(self, folder: Path, preview: bytes) -> None:
        """Write the whole folder or nothing. `check_destination` says whether that is allowed."""
        case = self.case
        arrays: dict[str, np.ndarray] = {**case.sequences, "brain_mask": case.brain}
        if case.truth is not None and case.truth_labels is not None:
            arrays["truth"] = case.truth_labels * case.truth
        replaced = ["truth.json", *(f"{role}.nii.gz" for role in ROLES)]
        with atomic_folder(folder, replaces=replaced) as partial:
            make_private(partial)  # It holds the scans.
            for role, array in arrays.items():
                write_nifti(partial / f"{role}.nii.gz", array, case.geometry)
            if "truth" in arrays and case.truth_scheme:
                write_label_names(partial / "truth.json", case.truth_scheme)
            write_record(partial, case.geometry.stored, case.origins, self.raw_warnings)
            (partial / PREVIEW_FILE).write_bytes(preview)


def check_destination(folder: Path, source: CaseSource, *, overwrite: bool) -> None:
    """Refuse a folder that holds input, or anything but an earlier preparation that may go."""
    chosen = [
        c.files[0] if isinstance(c, Scan) else Path(c) for c in source.options.chosen.values()
    ]
    held = {source.folder, *(file.parent for file in (*source.files, *chosen) if file.exists())}
    if any(each.resolve().is_relative_to(folder.resolve()) for each in held):
        raise PbnnError(f"{folder} holds the raw scans, which are never replaced. Choose another.")
    check_writable(folder)
    if not is_vacant(folder):
        if not (folder / FILE_NAME).is_file():
            raise PbnnError(f"{folder} holds something other than a prepared case. Choose another.")
        if not overwrite:
            raise PbnnError(
                f"{folder} holds an earlier preparation. Choose another folder, or replace it with "
                "--overwrite."
            )


def prepare_steps(source: CaseSource) -> Generator[tuple[str, float], None, Preparation]:
    """Prepare a case, yielding what is about to be done and the share done so far.

    FLAIR stays where it is, and the other sequences are brought to it.
    """
    yield "Reading the scans", 0.0
    assignment = assign(source)
    volumes, raw_warnings = mend_scans(read_scans(assignment.roles), source.description)
    scans = {role: volumes[role] for role in SEQUENCES if role in volumes}
    images = {role: zero_background(scan.array) for role, scan in scans.items()}
    for role, image in images.items():
        if not image.any():
            raise PbnnError(f"{SEQUENCE_LABELS[role]} of {source.name} is blank: check that file.")
    heads = {role: Head.of(images[role], scan.grid) for role, scan in scans.items()}
    # The T1-weighted scan with the thinnest slices shows the most anatomy to match and to strip.
    fixed = min(
        (role for role in ("t1", "t1ce") if role in scans),
        key=lambda role: max(round(scans[role].grid.spacing_mm.max() * 2), 3),
    )
    moving = [role for role in scans if role != fixed]
    to_fixed: dict[str, Matrix] = {fixed: np.eye(4)}
    for number, role in enumerate(moving):
        yield f"Co-registering {SEQUENCE_LABELS[role]}", 0.1 + 0.08 * number
        to_fixed[role] = register_roughly(heads[role], heads[fixed])

    yield "Finding the brain", 0.35
    fixed_grid = scans[fixed].geometry.working
    if mask := volumes.get("brain_mask"):
        owner = _drawn_on(mask, scans, heads, to_fixed, fixed)
        brain = brain_mask_on(_moved(mask, to_fixed[owner]), fixed_grid)
    else:
        brain = find_brain(resample_image(images[fixed], scans[fixed].grid, fixed_grid), fixed_grid)
    region = resample(brain, fixed_grid, heads[fixed].grid)
    for number, role in enumerate(moving):
        yield f"Refining {SEQUENCE_LABELS[role]}", 0.65 + 0.08 * number
        to_fixed[role] = refine(heads[role], heads[fixed], to_fixed[role], region)

    yield "Resampling and checking", 0.9
    anchor = "flair" if "flair" in scans else fixed
    points = fixed_grid.to_patient(np.argwhere(brain[::4, ::4, ::4]) * 4)
    moves = {role: np.linalg.inv(to_fixed[anchor]) @ to_fixed[role] for role in scans}
    moved_mm = {role: _mean_distance(move, points) for role, move in moves.items()}
    for role in scans:
        if moved_mm[role] < _NEGLIGIBLE_MM:
            moves[role], moved_mm[role] = np.eye(4), 0.0
    brain_grid = fixed_grid.moved(moves[fixed])
    geometry = _brain_box(brain, brain_grid, scans[anchor].geometry.working)
    brain = resample(brain.astype(np.float32), brain_grid, geometry.working) > 0.5
    origins = {role: scan.origin(scan.grid.moved(moves[role])) for role, scan in scans.items()}
    aligned = {r: resample_image(images[r], origins[r].placed, geometry.working) for r in scans}
    stripped = clear_halo({role: np.where(brain, image, 0) for role, image in aligned.items()})
    case = Case(
        source.name,
        stripped,
        geometry,
        display_id=assignment.display_id,
        origins=origins,
        prepared=True,
    )
    if truth := volumes.get("truth"):
        truth = _moved(truth, moves[_drawn_on(truth, scans, heads, to_fixed, anchor)])
        case = with_truth(case, truth, source.options, source.description)
    raw_warnings += assignment.warnings
    # What was said of the label file would be lost with it. The rest is found again on reading.
    found_again = ("truth-empty", "truth-outside-brain") if case.truth is not None else ()
    raw_warnings += [warning for warning in case.warnings if warning.code not in found_again]
    warnings = tuple(dict.fromkeys([*input_warnings(case), *raw_warnings, *case.warnings]))
    return Preparation(case.changed(warnings=warnings), aligned, moved_mm, tuple(raw_warnings))


def _drawn_on(
    mask: Volume,
    scans: Mapping[str, Volume],
    heads: Mapping[str, Head],
    to_fixed: Mapping[str, Matrix],
    likeliest: str,
) -> str:
    """The sequence on which a mask was drawn, and with which it therefore moves.

    It is the one whose grid is most like the mask's. Where several are equally so, and have moved
    apart, the images decide: a tumour or a brain is brighter than its rim on FLAIR and T2.
    """
    likeness = {role: _grid_likeness(mask.grid, scans[role].grid) for role in (likeliest, *scans)}
    first, *rivals = (role for role in likeness if likeness[role] == max(likeness.values()))
    corners = mask.grid.corners_mm()
    rivals = [
        role
        for role in rivals
        if _mean_distance(np.linalg.inv(to_fixed[first]) @ to_fixed[role], corners) > 2
    ]
    if not rivals:
        return first
    grid = heads[first].grid.moved(to_fixed[first])
    brightness = sum(
        resample(head.image, head.grid.moved(to_fixed[role]), grid) / head.image.std()
        for role, head in heads.items()
        if role in ("flair", "t2")
    )

    def contrast(role: str) -> float:
        inside = resample(mask.array > 0.5, mask.grid.moved(to_fixed[role]), grid)
        inner = inside & ~ndimage.binary_erosion(inside, iterations=2)
        outer = ndimage.binary_dilation(inside, iterations=2) & ~inside
        if not (inner.any() and outer.any()):
            return 0.0
        return float(np.mean(brightness, where=inner) - np.mean(brightness, where=outer))

    contrasts = {role: contrast(role) for role in rivals}
    best = max(rivals, key=contrasts.__getitem__)
    return best if contrasts[best] > _CLEARLY_MORE * abs(contrast(first)) else first


def _grid_likeness(mask: Grid, scan: Grid) -> int:
    """Rank how much a mask's grid looks derived from a scan's, from 0 to 4."""
    index = np.linalg.solve(scan.affine, turn_like(mask, scan.affine[:3, :3])[2].affine)[:3]
    steps, corner = index[:, :3], index[:, 3]
    on_lattice = np.abs(corner - np.rint(corner)) * scan.spacing_mm <= TOLERANCE_MM
    if same_voxels(mask, scan):
        return 4
    if np.allclose(steps, np.eye(3), atol=1e-3) and on_lattice.all():  # It was cropped or padded.
        return 3
    if mask.shape == scan.shape:  # It has lost its header.
        return 2
    return int(np.allclose(steps, np.diag(np.diag(steps)), atol=1e-3))  # It was resampled.


def _moved(volume: Volume, move: Matrix) -> Volume:
    return replace(volume, geometry=Geometry(volume.grid.moved(move)))


def _mean_distance(move: Matrix, points: NDArray[np.float64]) -> float:
    return float(np.linalg.norm(points @ move[:3, :3].T + move[:3, 3] - points, axis=1).mean())


def _brain_box(brain: NDArray[np.bool_], grid: Grid, lattice: Grid) -> Geometry:
    """A box on `lattice`, which it may outgrow, that holds the brain and a margin."""
    box = nonzero_box(brain)
    corner = np.eye(4)
    corner[:3, 3] = [axis.start for axis in box]
    surface = np.argwhere(brain[box][::2, ::2, ::2]) * 2
    index = np.linalg.solve(lattice.affine, grid.affine @ corner)
    at = surface @ index[:3, :3].T + index[:3, 3]
    corner[:3, 3] = start = np.floor(at.min(axis=0) + 1e-3) - _MARGIN_MM
    slices, rows, columns = (np.ceil(at.max(axis=0)) + _MARGIN_MM - start).astype(int)
    return Geometry(Grid((columns, rows, slices), (lattice.affine @ corner)[:, [2, 1, 0, 3]]))
