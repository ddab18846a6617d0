"""Labelled cases as a stream of random, augmented crops."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from napari_pbnn.cases.case import SEQUENCES, Case
from napari_pbnn.models.card import Preprocessing
from napari_pbnn.models.preprocessing import standardise
from napari_pbnn.training import augmentation

_CENTRES = 4096


@dataclass(frozen=True)
class StoredCase:
    """A case's brain box on disk, so that the training data need not fit in memory.

    Attributes
    ----------
    file
        (sequence + truth + brain, slice, row, column), float16.
    tumour, brain
        Voxel positions (n, 3) on which crops are centred.
    """

    name: str
    file: Path
    tumour: NDArray[np.intp]
    brain: NDArray[np.intp]
    brain_voxels: int

    @classmethod
    def store(cls, case: Case, file: Path) -> "StoredCase":
        box = ndimage.find_objects(case.brain.astype(np.uint8))[0]
        brain = case.brain[box]
        truth = np.zeros_like(brain) if case.truth is None else case.truth[box] & brain
        images = standardise(case, SEQUENCES)[(slice(None), *box)]
        np.save(file, np.concatenate([images, truth[None], brain[None]]).astype(np.float16))
        rng = np.random.default_rng(0)
        tumour, anywhere = (
            rng.choice(np.argwhere(mask), _CENTRES)
            for mask in (truth if truth.any() else brain, brain)
        )
        return cls(case.name, file, tumour, anywhere, int(brain.sum()))

    def volume(self) -> NDArray[np.float16]:
        return np.load(self.file, mmap_mode="r")


@dataclass(frozen=True)
class Crops:
    """Batches of crops. A batch depends only on the seed and the step, so a resumed run repeats.

    Attributes
    ----------
    size
        A crop's side in pixels.
    on_tumour
        Share of the crops that are centred near tumour; the rest lie anywhere in the brain.
    drop_sequence, vary_lesion, fade_margin
        Chances that a crop lacks one sequence, that its tumour gets another appearance, and that
        the tumour's margin is made faint.
    """

    cases: Sequence[StoredCase]
    inputs: Preprocessing
    size: int
    batch: int
    seed: int
    on_tumour: float = 0.5
    drop_sequence: float = 0.0
    vary_lesion: float = 0.0
    fade_margin: float = 0.0

    def at(self, step: int) -> tuple[Tensor, Tensor, Tensor]:
        """Inputs (batch, channel, size, size), then truth and brain (batch, 1, size, size)."""
        rng = np.random.default_rng([self.seed, step])
        crops = [self._crop(rng, rng.random() < self.on_tumour) for _ in range(self.batch)]
        inputs, truth, brain = (torch.stack(part) for part in zip(*crops, strict=True))
        return inputs.contiguous(memory_format=torch.channels_last), truth, brain

    def _crop(self, rng: np.random.Generator, on_tumour: bool) -> tuple[Tensor, Tensor, Tensor]:
        case = self.cases[int(rng.integers(len(self.cases)))]
        centre = (case.tumour if on_tumour else case.brain)[rng.integers(_CENTRES)]
        index = int(centre[0] + (rng.normal(0, 5) if on_tumour else 0))
        volume = case.volume()
        index = min(max(index, 0), volume.shape[1] - 1)
        offsets = np.array(self.inputs.slice_offsets) * rng.choice([-1, 1])
        planes = augmentation.acquire(volume, index, offsets, rng)
        shift = rng.uniform(-self.size / 4, self.size / 4, 2)
        planes = augmentation.warp(planes, centre[1:] + shift, self.size, rng)
        truth, brain = (planes[-2:, self.inputs.slice_offsets.index(0), None] > 0.5).float()
        images = planes[:-2]
        if self.vary_lesion and rng.random() < self.vary_lesion:
            images = augmentation.vary_lesion(images, planes[-2], rng)
        if self.fade_margin and rng.random() < self.fade_margin:
            images = augmentation.fade_margin(images, planes[-2], rng)
        images = augmentation.vary_contrast(images, planes[-2], planes[-1], rng)
        if rng.random() < self.drop_sequence:
            images[rng.integers(len(images))] = 0
        order = [SEQUENCES.index(name) for name in self.inputs.sequences]
        return images[order].flatten(0, 1), truth, brain
