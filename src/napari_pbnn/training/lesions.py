"""Random changes to the lesions in a 3-D crop, whose voxels are 2 mm wide.

A few dozen cases hold hardly any small, faint, cystic or non-enhancing tumour, and a network that
has seen none leaves such tumours out with confidence. A function that takes a `Crop` changes it in
place. The others serve the slices of `augmentation.py` too.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from napari_pbnn.data.regions import CORE, ENHANCING, REGIONS, WHOLE
from napari_pbnn.data.sequences import SEQUENCES

_T1, _T1CE = SEQUENCES.index("t1"), SEQUENCES.index("t1ce")
_LEAST_VOXELS = 100
_BRAIN_VOXELS = 180_000

# Ranges of z-scores for T1, T1ce, T2 and FLAIR. Those of a plaque are added to the tissue's.
CYST = np.array([(-2.2, -0.8), (-2.0, -0.7), (1.6, 3.2), (-2.2, 0.8)])
SOLID = np.array([(-0.8, 0.1), (-0.6, 1.8), (-0.6, 1.0), (0.4, 1.5)])
_PLAQUE = np.array([(-1.2, -0.1), (-0.8, 0.0), (0.6, 1.8), (1.0, 2.8)])


@dataclass(frozen=True)
class Crop:
    """A cube of a case.

    Attributes
    ----------
    images
        Z-scores (sequence, D, H, W), in the order of `SEQUENCES`.
    truth
        Masks of 0 and 1 (region, D, H, W), in the order of `REGIONS`.
    brain
        A mask of 0 and 1 (D, H, W).
    """

    images: Tensor
    truth: Tensor
    brain: Tensor

    def clear(self, name: str, where: Tensor) -> None:
        """Take voxels out of a region, and out of those inside it."""
        self.truth[REGIONS.index(name) :, where] = 0

    def region(self, name: str) -> Tensor:
        return self.truth[REGIONS.index(name)]

    @property
    def has_tumour(self) -> bool:
        return bool(self.region(WHOLE).sum() >= _LEAST_VOXELS)

    def level(self, mask: Tensor) -> Tensor:
        """Each sequence's mean within a mask, as (sequence, 1, 1, 1)."""
        total = self.images.flatten(1) @ mask.flatten()
        return (total / mask.sum().clamp(min=1)).view(-1, 1, 1, 1)


def transplant(crop: Crop, donor: Crop) -> None:
    """Blend the donor's tumour into the crop, wherever the crop has brain and no tumour."""
    free = crop.brain * (1 - crop.region(WHOLE))
    # The blend reaches a little beyond the label, so that its seam does not mark the outline.
    weight = (blurred(donor.region(WHOLE), 3) * 4).clamp(max=1) * donor.brain * free
    crop.images.lerp_(donor.images, weight)
    crop.truth.add_(donor.truth * free)


def fade(crop: Crop, rng: Generator) -> None:
    """Move the tumour's brightness on each sequence part of the way to normal tissue's."""
    whole = crop.region(WHOLE)
    share = per_sequence(rng.uniform(0, 0.4) + rng.uniform(-0.15, 0.15, len(SEQUENCES)))
    crop.images.sub_(share * crop.level(whole) * blurred(whole, 3))


def fade_margin(crop: Crop, rng: Generator) -> None:
    """Fade parts of the oedema and keep their label, since raters include faint oedema."""
    whole = crop.region(WHOLE)
    oedema, depth = whole - crop.region(CORE), blurred(whole, int(rng.integers(7, 15)))
    part = outer_part(depth, rng.uniform(0.6, 0.9), smooth_noise(whole, 5, rng))
    crop.images.sub_(rng.uniform(0.3, 0.6) * crop.level(oedema) * (blurred(oedema, 3) * part))


def add_cyst_or_solid_part(crop: Crop, rng: Generator) -> None:
    """Give the tumour a fluid-filled cyst, or a solid part that is dark on T2. Both are core."""
    whole, cyst = crop.region(WHOLE), rng.random() < 0.6
    depth = blurred(whole, int(rng.integers(5, 9)))
    part = inner_part(depth, 0.75, smooth_noise(whole, 5, rng) + rng.uniform(-0.5, 1.5)) * whole
    values = rng.uniform(*(CYST if cyst else SOLID).T)
    if not cyst:  # How much it enhances must agree with its label.
        values[_T1CE] = values[_T1] + rng.uniform(-0.2, 0.2)
    crop.images.lerp_(tissue(crop.images, crop.level(whole), values, rng.uniform(0.1, 0.3)), part)
    crop.region(CORE)[part > 0.5] = 1
    crop.clear(ENHANCING, part > 0.5)


def remove_enhancement(crop: Crop) -> None:
    """Make the tumour look on T1ce as it does on T1, as one does that takes up no contrast."""
    weight = (blurred(crop.region(CORE), 3) * 4).clamp(max=1)
    crop.images[_T1CE].lerp_(crop.images[_T1], weight)
    crop.clear(ENHANCING, weight > 0)


def weaken_enhancement(crop: Crop, rng: Generator) -> None:
    """Move T1ce part of the way to T1 and keep the labels, as with little or late contrast."""
    crop.images[_T1CE].lerp_(crop.images[_T1], float(rng.uniform(0.3, 0.7)))


def add_plaques(crop: Crop, rng: Generator) -> None:
    """Scatter small bright spots through white matter, as ageing and multiple sclerosis do."""
    brain = crop.brain
    field = smooth_noise(brain, max(len(brain) // int(rng.integers(3, 6)), 2), rng)
    spots = ((field - rng.uniform(1.1, 1.6)) * 4).clamp(0, 1)
    white_matter = (crop.images[_T1] * 2 + 0.3).clamp(0, 1) * (blurred(brain, 9) > 0.98)
    apart = blurred(crop.region(WHOLE), 7) < 0.001
    crop.images.add_(per_sequence(rng.uniform(*_PLAQUE.T)) * (spots * white_matter * apart))


def enlarge_ventricles(crop: Crop, rng: Generator) -> None:
    """Imitate hydrocephalus, whose ventricles would otherwise be taken for a tumour's cysts."""
    t1, t2, flair = (crop.images[SEQUENCES.index(name)] for name in ("t1", "t2", "flair"))
    free = (blurred(crop.region(WHOLE), 3) < 0.01) * blurred(crop.brain, 7).sub(0.9).mul(10).relu()
    fluid = ((t2 > 1) & (t1 < -0.8) & (flair < 0)) * (blurred(crop.brain, 19) > 0.93) * free
    fluid = fluid * (blurred(fluid, 3) > 0.7)
    if fluid.sum() < _LEAST_VOXELS:
        return
    side = int(rng.integers(3, 10))
    near = blurred(blurred(fluid, side), side).clamp(min=1e-6).log() - np.log(
        rng.uniform(0.01, 0.06)
    )
    grown, level = (near * 3).clamp(0, 1) * free, crop.level(fluid)
    if rng.random() < 0.4:  # Fluid seeps into the white matter round them, which is no tumour.
        rim = (near + rng.uniform(0.5, 2) + smooth_noise(near, 4, rng)).clamp(0, 1) * free
        crop.images.add_(per_sequence(0.7 * rng.uniform(*_PLAQUE.T)) * rim)
    crop.images.lerp_(level + 0.1 * crop.images, grown)
    # So much fluid moves the mean and the deviation by which the scan is standardised.
    share = min(1.5 * float(grown.sum()) / _BRAIN_VOXELS, 0.4)
    crop.images.sub_(share * level).div_(((1 - share) * (1 + share * level**2)).sqrt())


def inner_part(depth: Tensor, least: float, noise: Tensor) -> Tensor:
    """A soft mask of where `depth`, a blurred lesion, is over `least` and `noise` is positive."""
    return torch.minimum((depth - least) * 5, noise * 6).clamp(0, 1)


def outer_part(depth: Tensor, most: float, noise: Tensor) -> Tensor:
    """A soft mask of where `depth`, a blurred lesion, is under `most`. `noise` makes it ragged."""
    return ((most - depth) * 4 + noise * 0.7).clamp(0, 1)


def tissue(images: Tensor, level: Tensor, values: np.ndarray, texture: float) -> Tensor:
    """Images of one z-score a sequence, with the share `texture` of their detail about `level`."""
    return per_sequence(values) + (images - level) * texture


def blurred(mask: Tensor, side: int) -> Tensor:
    """The mean over a cube of `side` voxels round each voxel."""
    return torch.from_numpy(ndimage.uniform_filter(mask.numpy(), side | 1))


def smooth_noise(like: Tensor, knots: int, rng: Generator) -> Tensor:
    """Noise (D, H, W) that is interpolated between `knots` standard normal values a side."""
    coarse = torch.from_numpy(rng.standard_normal((1, 1, knots, knots, knots), np.float32))
    return functional.interpolate(coarse, like.shape, mode="trilinear", align_corners=True)[0, 0]


def per_sequence(values: np.ndarray) -> Tensor:
    """One value for each sequence, as (sequence, 1, 1, 1)."""
    return torch.tensor(values, dtype=torch.float32).view(-1, 1, 1, 1)
