"""From raw scans to a case: co-register, strip, and resample once."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.checks import input_warnings
from napari_pbnn.data.case import Case, CaseWarning
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.grid import Grid, nonzero_box
from napari_pbnn.data.origin import Origin
from napari_pbnn.data.resampling import resample, resample_image, same_voxels
from napari_pbnn.data.sequences import SEQUENCE_LABELS, SEQUENCES
from napari_pbnn.data.volume import Volume
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.background import zero_background
from napari_pbnn.io.case_assembly import brain_mask_on, settle_headers
from napari_pbnn.io.formats import read_scans
from napari_pbnn.io.roles import assign
from napari_pbnn.io.source import CaseSource
from napari_pbnn.io.truth import with_truth
from napari_pbnn.preprocess.registration import Head, Matrix, refine, register_roughly
from napari_pbnn.preprocess.skull_stripping import find_brain

_MARGIN_MM = 16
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
    doubts
        Those of the case's warnings that the prepared files alone would not raise again.
    """

    case: Case
    heads: Mapping[str, NDArray[np.float32]]
    moved_mm: Mapping[str, float]
    doubts: tuple[CaseWarning, ...]

    def describe(self) -> str:
        """The outcome in one line."""
        moves = ", ".join(f"{SEQUENCE_LABELS[r]} {mm:.1f} mm" for r, mm in self.moved_mm.items())
        brain_ml = self.case.brain.sum() * self.case.geometry.voxel_ml
        return f"Brain: {brain_ml:,.0f} mL. Moved: {moves}."


def prepare_steps(source: CaseSource) -> Generator[tuple[str, float], None, Preparation]:
    """Prepare a case, yielding what is about to be done and the share done so far.

    FLAIR stays where it is, and the other sequences are brought to it.
    """
    yield "Reading the scans", 0.0
    assignment = assign(source)
    volumes, doubts = settle_headers(read_scans(assignment.roles), source.description)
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
        owner = _owner(mask, scans, fixed)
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
    geometry = _round_the_brain(brain, brain_grid, scans[anchor].geometry.working)
    brain = resample(brain.astype(np.float32), brain_grid, geometry.working) > 0.5
    origins = {
        role: Origin(scan.label, scan.geometry, scan.grid.moved(moves[role]), scan.series)
        for role, scan in scans.items()
    }
    aligned = {r: resample_image(images[r], origins[r].placed, geometry.working) for r in scans}
    stripped = {role: np.where(brain, image, 0) for role, image in aligned.items()}
    case = Case(
        source.name,
        stripped,
        geometry,
        display_id=assignment.display_id,
        origins=origins,
        prepared=True,
    )
    if truth := volumes.get("truth"):
        truth = _moved(truth, moves[_owner(truth, scans, anchor)])
        case = with_truth(case, truth, source.options, source.description)
    doubts += assignment.warnings
    if case.truth is None:
        doubts += case.warnings
    warnings = tuple(dict.fromkeys([*input_warnings.input_warnings(case), *doubts, *case.warnings]))
    return Preparation(replace(case, warnings=warnings), aligned, moved_mm, tuple(doubts))


def _owner(drawn: Volume, scans: Mapping[str, Volume], likeliest: str) -> str:
    """The sequence on which a mask was drawn, and with which it therefore moves."""
    order = [likeliest, *scans]
    exact = [role for role in order if same_voxels(drawn.grid, scans[role].grid)]
    alike = [role for role in order if drawn.grid.shape == scans[role].grid.shape]
    return [*exact, *alike, likeliest][0]


def _moved(volume: Volume, move: Matrix) -> Volume:
    return replace(volume, geometry=Geometry(volume.grid.moved(move)))


def _mean_distance(move: Matrix, points: NDArray[np.float64]) -> float:
    return float(np.linalg.norm(points @ move[:3, :3].T + move[:3, 3] - points, axis=1).mean())


def _round_the_brain(brain: NDArray[np.bool_], grid: Grid, lattice: Grid) -> Geometry:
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
