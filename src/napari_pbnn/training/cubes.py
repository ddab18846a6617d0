"""Batches for the 3-D U-Net: cubes of the cases, changed to imitate other scanners and tumours."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from napari_pbnn.data.regions import CORE, ENHANCING, REGIONS
from napari_pbnn.data.sequences import SEQUENCES
from napari_pbnn.training import lesions
from napari_pbnn.training.augmentation import resample, rotation
from napari_pbnn.training.batches import Batches
from napari_pbnn.training.lesions import Crop

_OPEN_FILES = 128
# FLAIR is dropped most often, since the whole tumour depends on it most.
_DROPPED = {"t1": 0.2, "t1ce": 0.15, "t2": 0.2, "flair": 0.45}


@dataclass(frozen=True, kw_only=True)
class Cubes(Batches):
    """Random cubes of cases that are `halved`. The attributes are those of `Crops`, and:

    Attributes
    ----------
    move_lesion
        The chance that a cube is given another case's tumour, shrunk.
    plaques
        The chance that it is given bright spots that are not tumour, and likewise large ventricles.
    """

    on_tumour: float = 0.6
    drop_sequence: float = 0.0
    vary_lesion: float = 0.0
    fade_margin: float = 0.0
    move_lesion: float = 0.0
    plaques: float = 0.0

    @property
    def epoch(self) -> int:
        return max(self.observations // self.size**3, 1)

    @cached_property
    def _volumes(self) -> Callable[[Path], Tensor]:
        """Mapping a file anew costs more than cutting a cube from it, but holds it open."""
        return lru_cache(_OPEN_FILES)(lambda file: torch.from_numpy(np.load(file, mmap_mode="c")))

    def _example(self, number: int, rng: Generator) -> tuple[Tensor, Tensor, Tensor]:
        moved = rng.random() < self.move_lesion
        case, voxel = self._somewhere(rng, not moved and rng.random() < self.on_tumour)
        centre = voxel + rng.uniform(-0.25, 0.25, 3) * self.size
        # A cube that lies mostly outside the brain would cost as much, and teach little.
        volume = self._volumes(case.file)
        margin = np.minimum(0.4 * self.size, np.array(volume.shape[1:]) / 2)
        centre = np.clip(centre, margin, volume.shape[1:] - margin)
        crop, known = cut_cube(volume, centre, self.size, 1.0, rng), set(case.regions)
        if moved:
            donor, voxel = self._somewhere(rng, on_tumour=True)
            tumour = cut_cube(
                self._volumes(donor.file), voxel, self.size, rng.uniform(1.1, 2.2), rng
            )
            lesions.transplant(crop, tumour)
            known &= set(donor.regions)
        if crop.has_tumour:
            self._vary_tumour(crop, known, rng)
        if rng.random() < self.plaques:
            lesions.add_plaques(crop, rng)
        if rng.random() < self.plaques:
            lesions.enlarge_ventricles(crop, rng)
        vary_acquisition(crop, rng)
        if rng.random() < self.drop_sequence:
            drop_a_sequence(crop, rng)
        truth = crop.truth[[REGIONS.index(name) for name in self.regions]]
        counted = torch.stack([crop.brain * (name in known) for name in self.regions])
        return crop.images[self.inputs.order], truth, counted

    def _vary_tumour(self, crop: Crop, known: set[str], rng: Generator) -> None:
        # Two of the changes need to know the tumour's parts.
        parts = known >= {CORE, ENHANCING}
        if rng.random() < self.vary_lesion:
            lesions.fade(crop, rng)
        if rng.random() < self.vary_lesion / 2:
            lesions.add_cyst_or_solid_part(crop, rng)
        if rng.random() < self.vary_lesion / 5 and parts:
            lesions.remove_enhancement(crop)
        elif rng.random() < self.vary_lesion:
            lesions.weaken_enhancement(crop, rng)
        if rng.random() < self.fade_margin and parts:
            lesions.fade_margin(crop, rng)


def cut_cube(volume: Tensor, centre: NDArray, size: int, shrink: float, rng: Generator) -> Crop:
    """Cut a cube about `centre` from a stored volume: mirrored, scaled, and turned about one axis.

    The slices across that axis are picked and not interpolated, so that one 2-D resampling serves
    all of them, which is much faster than resampling in 3-D.
    """
    axis, sides = int(rng.choice(3, p=[0.6, 0.25, 0.15])), volume.shape[1:]
    mirror = np.where(rng.random(3) < (0.2, 0.2, 0.5), -1, 1)
    # Interpolation blurs, and the scans that are sampled are sharp, so some cubes are only cut.
    if shrink == 1 and rng.random() < 0.5:
        corner = np.round(centre).astype(int) - size // 2
        first, last = np.clip([corner, corner + size], 0, sides)
        planes = torch.zeros(len(volume), size, size, size)
        inside = map(slice, first - corner, last - corner)
        planes[:, *inside] = volume[:, *map(slice, first, last)]
        planes = planes.flip([a + 1 for a in range(3) if mirror[a] < 0])
        return as_crop(planes[:-2], planes[-2] + planes[-1])
    step = shrink * np.exp(rng.uniform(-0.15, 0.25) + rng.uniform(-0.08, 0.08, 3)) * mirror
    matrix = rotation(rng.normal(0, np.radians(15))) * np.delete(step, axis)[::-1]
    reach = np.insert(np.abs(matrix).sum(axis=1)[::-1], axis, abs(step[axis])) * size / 2 + 1
    first = np.clip(centre - reach, 0, np.subtract(sides, 2)).astype(int)
    last = np.clip(centre + reach + 1, first + 2, sides).astype(int)
    part = volume[:, *map(slice, first, last)].float().movedim(axis + 1, 1)
    within = matrix, np.delete(centre - first, axis), size
    across = np.round(centre[axis] - first[axis] + (np.arange(size) - size / 2) * step[axis])
    picked = torch.from_numpy(across).long()
    part = part.index_select(1, picked.clamp(0, part.shape[1] - 1))
    images = resample(part[:-2], *within)
    labels = resample((part[-2] + part[-1])[None], *within, mode="nearest")[0]
    labels[(picked < 0) | (picked >= last[axis] - first[axis])] = 0
    return as_crop(images.movedim(1, axis + 1), labels.movedim(0, axis))


def as_crop(images: Tensor, labels: Tensor) -> Crop:
    """`labels` are 0 outside the brain, 1 in it, 2 in the first region and so on."""
    masks = (labels.contiguous() - torch.arange(len(REGIONS) + 1).view(-1, 1, 1, 1)).clamp_(0, 1)
    return Crop(images.contiguous(), masks[1:], masks[0])


def drop_a_sequence(crop: Crop, rng: Generator) -> None:
    crop.images[rng.choice(len(SEQUENCES), p=[_DROPPED[name] for name in SEQUENCES])] = 0


def vary_acquisition(crop: Crop, rng: Generator) -> None:
    """Vary each sequence's slice thickness, response curve, scale, bias field and noise."""
    thick, bent, shaded, noisy = rng.random(4) < (0.2, 0.3, 0.35, 0.15)
    axis = int(rng.choice(3, p=[0.7, 0.15, 0.15]))
    for image in crop.images:
        if thick and rng.random() < 0.6:
            image.copy_(_in_thick_slices(image, axis, int(rng.integers(2, 4))))
        if bent:
            image.add_(image.abs() - 0.8, alpha=rng.normal(0, 0.12))
        image.mul_(np.exp(rng.normal(0, 0.12))).add_(rng.normal(0, 0.15))
        if shaded:  # Zero signal lies some four deviations down.
            field = lesions.smooth_noise(image, int(rng.integers(2, 4)), rng)
            image.addcmul_(field, image + 4, value=rng.uniform(0.02, 0.14))
        if noisy:
            noise = torch.from_numpy(rng.standard_normal(image.shape, np.float32))
            image.add_(noise, alpha=rng.uniform(0, 0.15))
    crop.images.mul_(crop.brain)


def _in_thick_slices(image: Tensor, axis: int, thickness: int) -> Tensor:
    lines = image.movedim(axis, -1)
    slabs = functional.avg_pool1d(lines, thickness, ceil_mode=True)
    spread = functional.interpolate(slabs, scale_factor=thickness, mode="linear")
    return spread[..., : lines.shape[-1]].movedim(-1, axis)
