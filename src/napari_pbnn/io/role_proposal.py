"""Proposing, from the images' own contrast, which scan is which. A person confirms it."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.checks import contrast
from napari_pbnn.checks.coarse_case import STEP_MM, CoarseCase
from napari_pbnn.checks.input_warnings import LEAST_CORE_ML, shows_skull
from napari_pbnn.data.case import fill_slices
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.grid import Grid, nonzero_box
from napari_pbnn.data.resampling import field_of_view, resample
from napari_pbnn.data.volume import Volume
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.background import zero_background
from napari_pbnn.io.formats import read_scans
from napari_pbnn.io.scan import Scan

Placed = tuple[NDArray[np.float32], Grid]

_MOST_SCANS = 10
_LEAST_COVERED = 0.6  # of the head
_SCALP_MM = 14
_CRANIUM_MM, _HEAD_MM = 110, 160  # down from the top
_WORST_MISFIT = 2.5  # No sound image of 68 cases, stripped or raw, has over 2.2.
_CLOSE_CALL = 6  # nats


class Proposal(NamedTuple):
    """Scans by sequence, and whether another choice is nearly as likely."""

    roles: dict[str, Scan]
    close: bool = False


def propose_by_contrast(allowed: Mapping[Scan, Collection[str]]) -> Proposal:
    """Give scans the likeliest of the sequences that each is `allowed` to be.

    A scan that looks like none of them gets none. Nothing is proposed from fewer than three
    scans, or from too little brain.
    """
    if not 3 <= len(allowed) <= _MOST_SCANS:
        return Proposal({})
    scans = {str(number): scan for number, scan in enumerate(allowed)}
    shrunk: dict[str, Placed] = {}
    for _, together in groupby(scans, lambda key: scans[key].files):  # A 4-D file is read once.
        with suppress(PbnnError):  # Choosing that scan will name its fault.
            volumes = read_scans({key: scans[key] for key in together})
            shrunk |= {key: _shrink(volume) for key, volume in volumes.items()}
    coarse = brain_of(shrunk) if len(shrunk) >= 3 else None
    if coarse is None:
        return Proposal({})
    possible = {key: allowed[scans[key]] for key in coarse.images}
    naming, close = likeliest(contrast.measure(coarse), possible)
    return Proposal({role: scans[key] for key, role in naming.items()}, close)


def likeliest(
    traits: contrast.Traits, allowed: Mapping[str, Collection[str]]
) -> tuple[dict[str, str], bool]:
    """The likeliest naming of images, less those that fit badly, and whether it was close."""
    (least, naming), *others = contrast.namings(traits, allowed)
    close = bool(others) and others[0][0] - least < _CLOSE_CALL
    while len(naming) >= 3:
        misfits = {name: contrast.misfit(traits, naming, name) for name in naming}
        if misfits[worst := max(misfits, key=misfits.__getitem__)] <= _WORST_MISFIT:
            return naming, close
        del naming[worst]
    return {}, False


def brain_of(images: Mapping[str, Placed]) -> CoarseCase | None:
    """Lay images together by their headers, and cut a whole head down to about its brain."""
    widest = max((grid for _, grid in images.values()), key=lambda g: np.prod(g.shape) * g.voxel_ml)
    working = Geometry(widest).working
    grid = _coarser(working, np.full(3, STEP_MM))
    laid = {name: resample(image, own, grid) for name, (image, own) in images.items()}
    head = fill_slices(np.count_nonzero(list(laid.values()), axis=0) >= 2)
    if not head.any():
        return None
    head[: max(nonzero_box(head)[0].stop - _HEAD_MM // STEP_MM, 0)] = (
        False  # Sagittal scans have a neck.
    )
    views = {name: field_of_view(own, grid) for name, (_, own) in images.items()}
    used = [name for name in laid if views[name][head].mean() > _LEAST_COVERED]
    if len(used) < 3:
        return None
    box = nonzero_box(head, margin=1)
    covered = np.logical_and.reduce([views[name][box] for name in used])
    coarse = CoarseCase({name: laid[name][box] for name in used}, head[box], covered)
    if shows_skull(coarse):
        brain = ndimage.distance_transform_edt(np.pad(head[box], 1))[1:-1, 1:-1, 1:-1]
        brain = brain > _SCALP_MM / STEP_MM
        brain[: max(len(brain) - _CRANIUM_MM // STEP_MM, 0)] = False
        coarse = CoarseCase(
            {n: image * brain for n, image in coarse.images.items()}, brain, covered
        )
    return coarse if coarse.core.sum() * STEP_MM**3 / 1000 >= LEAST_CORE_ML else None


def _shrink(volume: Volume) -> Placed:
    """Average a scan over blocks of about `STEP_MM`, and clear its background."""
    factors = np.clip(np.floor(STEP_MM / volume.grid.spacing_mm + 0.2), 1, volume.grid.shape)
    array = volume.array
    for axis, factor in enumerate(map(int, factors)):
        lines = np.moveaxis(array, axis, 0)
        whole = len(lines) // factor * factor
        total = sum((lines[at:whole:factor] for at in range(1, factor)), lines[:whole:factor])
        array = np.moveaxis(total / np.float32(factor), 0, axis)
    return zero_background(array), _coarser(volume.grid, factors)


def _coarser(grid: Grid, factors: NDArray[np.number]) -> Grid:
    """The grid whose voxels are blocks of another's."""
    blocks = np.diag([*factors, 1.0])
    blocks[:3, 3] = (factors - 1) / 2
    first, second, third = np.maximum(np.array(grid.shape) // factors, 1)
    return Grid((first, second, third), grid.affine @ blocks)
