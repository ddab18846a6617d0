"""Random changes to the slices of a 2-D network that imitate other scanners and heads.

They act on the few planes that one crop needs, never on a whole volume, which keeps them to a
small part of a training step. Planes are (sequence + truth + brain, slice, row, column).
"""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from napari_pbnn.models.preprocessing import slices_around
from napari_pbnn.training import lesions

_LEAST_LESION_PIXELS = 30  # a slice


def acquire(
    volume: NDArray, index: int, offsets: NDArray[np.integer], rng: np.random.Generator
) -> Tensor:
    """Take the planes at `index + offsets`, some sequences as if acquired in thick slices."""
    planes = slices_around(volume, index + offsets)
    if rng.random() < 0.25:
        for sequence in np.flatnonzero(rng.random(len(volume) - 2) < 0.6):
            thickness, axis = int(rng.integers(3, 7)), rng.choice(3, p=[0.7, 0.15, 0.15])
            if axis:
                planes[sequence] = ndimage.uniform_filter1d(planes[sequence], thickness, axis)
            else:
                slab = np.arange(thickness) - thickness // 2 + rng.integers(0, 2)
                around = slices_around(
                    volume[sequence, None], (index + offsets + slab[:, None]).ravel()
                )
                planes[sequence] = around.reshape(thickness, *planes.shape[1:]).mean(axis=0)
    return torch.from_numpy(planes)


def warp(planes: Tensor, centre: NDArray, size: int, rng: np.random.Generator) -> Tensor:
    """Cut a square about `centre` (row, column): mirrored, turned, scaled and stretched."""
    angle = rng.normal(0, np.radians(15))
    scale = np.exp(rng.uniform(-0.2, 0.3) + rng.uniform(-0.1, 0.1, 2))
    flip = [rng.choice([-1, 1]), rng.choice([-1, 1], p=[0.25, 0.75])]
    matrix = rotation(angle) * scale * flip
    if rng.random() < 0.25:  # Interpolation blurs, and the scans that are sampled are sharp.
        matrix, centre = np.diag(flip), np.round(centre) + 0.5
    return resample(planes, matrix, centre, size)


def as_in_paper(planes: Tensor, size: int, rng: np.random.Generator) -> Tensor:
    """Cut the middle square: mirrored either way, turned up to 45 degrees, sheared up to 2.5."""
    angle, shear = np.radians(rng.uniform(-1, 1, 2) * (45, 2.5))
    matrix = rotation(angle) @ [[1, np.tan(shear)], [0, 1]] * rng.choice([-1, 1], 2)
    return resample(planes, matrix, (np.array(planes.shape[2:]) - 1) / 2, size)


def rotation(angle: float) -> NDArray:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def resample(
    planes: Tensor, matrix: NDArray, centre: NDArray, size: int, mode: str = "bilinear"
) -> Tensor:
    """Cut a square about `centre` (row, column), through a `matrix` that acts on (column, row)."""
    extent = np.array(planes.shape[:-3:-1])
    theta = np.c_[matrix * size / extent[:, None], (2 * centre[::-1] + 1) / extent - 1]
    grid = functional.affine_grid(
        torch.tensor(theta[None], dtype=torch.float32), [1, 1, size, size], align_corners=False
    )
    cut = functional.grid_sample(planes.flatten(0, 1)[None], grid, mode, align_corners=False)
    return cut.reshape(*planes.shape[:2], size, size)


def vary_contrast(images: Tensor, truth: Tensor, brain: Tensor, rng: np.random.Generator) -> Tensor:
    """Vary each z-scored sequence's lesion contrast, response curve, bias field and noise."""

    def normal(spread: float, *shape: int) -> Tensor:
        shape = (len(images), *(shape or (1, 1, 1)))
        return torch.from_numpy(spread * rng.standard_normal(shape, np.float32))

    if rng.random() < 0.3 and truth.sum() > 0:
        # Faint tumours are the ones that get missed, and few training cases have one.
        images = images - rng.uniform(0, 0.4) * _level(images, truth) * _blurred(truth, 1.5)
    if rng.random() < 0.4:
        images = images + normal(0.15) * (images.abs() - 0.8)
    images = images * normal(0.15).exp() + normal(0.15)
    if rng.random() < 0.4:
        field = functional.interpolate(
            normal(0.05, 1, 3, 3), images.shape[2:], mode="bicubic", align_corners=True
        )
        images = images + field * (images + 4)  # Zero signal lies some four deviations down.
    if rng.random() < 0.3:
        images = images + normal(0.15).abs() * normal(1, *images.shape[1:])
    return images * (brain > 0.5)


def vary_lesion(images: Tensor, truth: Tensor, rng: np.random.Generator) -> Tensor:
    """Give the tumour a fluid-filled cyst, a solid part that is dark on T2, or other contrasts.

    The planes hold the sequences in the order of `SEQUENCES`.
    """
    if truth.sum() < _LEAST_LESION_PIXELS * len(truth):
        return images
    level, kind = _level(images, truth), rng.choice(["cyst", "solid", "contrast"])
    depth = _blurred(truth, rng.uniform(2, 5) if kind == "cyst" else rng.uniform(1.5, 3))
    if kind == "contrast":
        fading = lesions.per_sequence(rng.uniform(-0.2, (1.2, 1.2, 1.2, 0.6)))
        return images - fading * level * depth
    lumps, least = _lumps(truth, rng), 0.75 if kind == "cyst" else rng.uniform(0.35, 0.7)
    part = lesions.inner_part(depth, least, lumps + rng.uniform(0, 2))
    values = rng.uniform(*(lesions.CYST if kind == "cyst" else lesions.SOLID).T)
    return images.lerp(lesions.tissue(images, level, values, rng.uniform(0.1, 0.5)), part)


def fade_margin(images: Tensor, truth: Tensor, rng: np.random.Generator) -> Tensor:
    """Fade parts of the tumour's margin toward normal tissue, and keep their label.

    Otherwise the network draws its line at the brightest edge, and leaves out faint oedema.
    """
    if truth.sum() < _LEAST_LESION_PIXELS * len(truth):
        return images
    depth = _blurred(truth, rng.uniform(4, 9))
    part = lesions.outer_part(depth, rng.uniform(0.6, 0.9), _lumps(truth, rng))
    return images - rng.uniform(0.3, 0.7) * _level(images, truth) * _blurred(truth, 1.0) * part


def _level(images: Tensor, truth: Tensor) -> Tensor:
    """Each sequence's mean within the tumour, as (sequence, 1, 1, 1)."""
    return (images * truth).sum((1, 2, 3), keepdim=True) / truth.sum()


def _blurred(truth: Tensor, sigma: float) -> Tensor:
    """Blur each slice by itself."""
    return torch.from_numpy(ndimage.gaussian_filter(truth.numpy(), (0, sigma, sigma)))


def _lumps(like: Tensor, rng: np.random.Generator) -> Tensor:
    """Smooth noise of about unit spread, the same in every slice."""
    coarse = torch.from_numpy(rng.standard_normal((1, 1, 5, 5), np.float32))
    return functional.interpolate(coarse, like.shape[1:], mode="bicubic")[0]
