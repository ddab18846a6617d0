"""Copies of a labelled case as another visit might show it, with or without growth."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from torch.nn import functional

from napari_pbnn import Case
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.grid import Grid, nonzero_box
from napari_pbnn.data.resampling import resample_image

SLICE_MM = 5


def rescan(
    case: Case, seed: int, *, growth: float = 1.0, degrees: float = 10
) -> tuple[Case, NDArray[np.float64]]:
    """The case moved, tilted and cut into 5 mm slices, with new shading and noise.

    Parameters
    ----------
    growth
        The factor by which a smooth warp multiplies the volume of all of the true tumour. The
        brain round it gives way.
    degrees
        The most that the head turns about each axis.

    Returns
    -------
    The copy, and the 4 x 4 transform from the case's working voxels to the copy's.
    """
    random, box = np.random.default_rng(seed), nonzero_box(case.brain)
    middle = np.array([(each.start + each.stop - 1) / 2 for each in box])
    turn = Rotation.from_euler("xyz", random.uniform(-degrees, degrees, 3), degrees=True)
    reach = np.abs(turn.apply(np.argwhere(case.brain[::3, ::3, ::3]) * 3 - middle)).max(axis=0)
    shape = (np.ceil((2 * reach + 14) / SLICE_MM) * SLICE_MM).astype(int)
    forward = np.eye(4)
    forward[:3, :3] = turn.as_matrix()
    forward[:3, 3] = (shape - 1) / 2 + random.uniform(-2.5, 2.5, 3) - turn.apply(middle)

    back = torch.tensor(np.linalg.inv(forward), dtype=torch.float32)
    voxels = torch.stack(torch.meshgrid(*map(torch.arange, shape), indexing="ij"), -1).float()
    points = voxels @ back[:3, :3].T + back[:3, 3]
    if growth != 1:
        points = _before_growth(points, np.asarray(case.truth), growth)
    size = torch.tensor(case.geometry.shape)
    where = (2 * points / (size - 1) - 1).flip(-1)[None]
    stack = torch.from_numpy(np.stack([*case.sequences.values(), case.brain], dtype=np.float32))
    moved = functional.grid_sample(stack[None], where, align_corners=True)[0]
    *images, brain = moved.reshape(len(moved), -1, SLICE_MM, *shape[1:]).mean(2).numpy()

    # The header keeps no trace of the turn, and puts the head some centimetres elsewhere.
    affine = Geometry.plain(tuple(shape)).working.affine @ np.diag([SLICE_MM, 1, 1, 1])
    affine[:3, 3] += random.uniform(-30, 30, 3)
    geometry, inside = Geometry(Grid(brain.shape, affine)), brain > 0.5
    ramps = np.ogrid[tuple(slice(-1, 1, 1j * each) for each in brain.shape)]
    sequences = {}
    for name, image in zip(case.sequences, images, strict=True):
        # In units of the brain's own contrast, since some scans have a large offset.
        image = image / np.maximum(brain, 0.5)
        shading = sum(random.uniform(-0.1, 0.1) * ramp for ramp in ramps)
        change = image[inside].std() * (shading + random.normal(0, 0.05, image.shape))
        stored = np.where(inside & (image != 0), image + change, 0).astype(np.float32)
        sequences[name] = resample_image(stored, geometry.stored, geometry.working)
    return Case(f"{case.name}-again", sequences, geometry), forward


def _before_growth(points: torch.Tensor, tumour: NDArray[np.bool_], growth: float) -> torch.Tensor:
    """Where points lay before a ball round the tumour was scaled evenly by `growth` in volume."""
    inside = np.argwhere(tumour)
    centre, scale = inside.mean(axis=0), growth ** (1 / 3)
    radius = float(np.linalg.norm(inside - centre, axis=1).max()) * scale
    offsets = points - torch.tensor(centre, dtype=torch.float32)
    # Beyond the ball, the shift dies away over 40 mm.
    share = (1 - (offsets.norm(dim=-1, keepdim=True) - radius) / 40).clamp(0, 1)
    return points - offsets * (1 - 1 / scale) * share
