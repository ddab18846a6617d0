"""Stored cases as a stream of batches: our own crops, the paper's slices, or plain patches."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_pbnn.bayes.fitting import shuffled
from napari_pbnn.data.regions import REGIONS, WHOLE
from napari_pbnn.models.card import Preprocessing
from napari_pbnn.training import augmentation
from napari_pbnn.training.data import StoredCase


@dataclass(frozen=True, kw_only=True)
class Batches(ABC):
    """An example depends only on the seed and its number, so neither resuming nor the number of
    processes changes it.

    Attributes
    ----------
    size
        An example's side in pixels.
    regions
        The network's outputs. One counts for nothing in a case whose truth does not tell it.
    """

    cases: Sequence[StoredCase]
    inputs: Preprocessing
    size: int
    batch: int
    seed: int
    regions: tuple[str, ...] = (WHOLE,)

    def at(self, step: int, share: range | None = None) -> tuple[Tensor, ...]:
        """Inputs (example, channel, ...), then truth and the voxels that count, by region."""
        numbers = [step * self.batch + place for place in share or range(self.batch)]
        examples = [self._example(n, np.random.default_rng([self.seed, n])) for n in numbers]
        inputs, truth, counted = map(torch.stack, zip(*examples, strict=True))
        if inputs.ndim == 4:
            inputs = inputs.contiguous(memory_format=torch.channels_last)
        return inputs, truth, counted

    @cached_property
    def depths(self) -> NDArray[np.integer]:
        """Each case's number of slices."""
        return np.array([case.volume().shape[1] for case in self.cases])

    @property
    def epoch(self) -> int:
        """Examples that stand for one pass over the data."""
        return int(self.depths.sum())

    @property
    def observations(self) -> int:
        """The voxels that count, in all the data: the ELBO's data count."""
        return sum(case.brain_voxels for case in self.cases)

    @abstractmethod
    def _example(self, number: int, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]: ...

    def _somewhere(
        self, rng: np.random.Generator, on_tumour: bool = False
    ) -> tuple[StoredCase, NDArray[np.intp]]:
        case = self.cases[int(rng.integers(len(self.cases)))]
        return case, rng.choice(case.tumour if on_tumour else case.brain)

    def _labels(self, planes: Tensor) -> Tensor:
        """Truth and brain, of the middle one of the planes' slices."""
        return (planes[-2:, self.inputs.slice_offsets.index(0), None] > 0.5).float()


@dataclass(frozen=True, kw_only=True)
class Crops(Batches):
    """Random crops, changed to imitate other scanners and tumours.

    Attributes
    ----------
    on_tumour
        Share of the crops that are centred near tumour; the rest lie anywhere in the brain.
    drop_sequence, vary_lesion, fade_margin
        Chances that a crop lacks one sequence, that its tumour gets another appearance, and that
        the tumour's margin is made faint.
    """

    on_tumour: float = 0.5
    drop_sequence: float = 0.0
    vary_lesion: float = 0.0
    fade_margin: float = 0.0

    def _example(self, number: int, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        on_tumour = rng.random() < self.on_tumour
        case, centre = self._somewhere(rng, on_tumour)
        index = int(centre[0] + (rng.normal(0, 5) if on_tumour else 0))
        volume = case.volume()
        index = min(max(index, 0), volume.shape[1] - 1)
        offsets = np.array(self.inputs.slice_offsets) * rng.choice([-1, 1])
        planes = augmentation.acquire(volume, index, offsets, rng)
        planes[-2].clamp_(max=1)
        shift = rng.uniform(-self.size / 4, self.size / 4, 2)
        planes = augmentation.warp(planes, centre[1:] + shift, self.size, rng)
        truth, brain = self._labels(planes)
        images = planes[:-2]
        if self.vary_lesion and rng.random() < self.vary_lesion:
            images = augmentation.vary_lesion(images, planes[-2], rng)
        if self.fade_margin and rng.random() < self.fade_margin:
            images = augmentation.fade_margin(images, planes[-2], rng)
        images = augmentation.vary_contrast(images, planes[-2], planes[-1], rng)
        if rng.random() < self.drop_sequence:
            images[rng.integers(len(images))] = 0
        return images[self.inputs.order].flatten(0, 1), truth, brain


class PaperSlices(Batches):
    """The middle of every slice once an epoch, with the paper's augmentation. Every pixel counts,
    as in equation 12."""

    @property
    def observations(self) -> int:
        return self.epoch * self.size**2

    def _example(self, number: int, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        (chosen,) = shuffled(self.epoch, self.seed, np.array([number]))
        ends = self.depths.cumsum()
        which = int(np.searchsorted(ends, chosen, side="right"))
        case, index = self.cases[which], chosen - ends[which] + self.depths[which]
        plane = case.volume().shape[2:]
        around = [case.cut((index + o, 0, 0), (1, *plane)) for o in self.inputs.slice_offsets]
        planes = torch.from_numpy(np.concatenate(around, axis=1))
        planes[-2].clamp_(max=1)
        # Resampling pads with zero, which must stand for the background.
        background = torch.tensor([*case.background, 0, 0]).view(-1, 1, 1, 1)
        planes = augmentation.as_in_paper(planes - background, self.size, rng) + background
        truth, _ = self._labels(planes)
        return planes[self.inputs.order].flatten(0, 1), truth, torch.ones_like(truth)


@dataclass(frozen=True, kw_only=True)
class Patches(Batches):
    """Unchanged patches about brain voxels, for a network whose augmentation is not known.

    Attributes
    ----------
    window
        A 3-D network's window, which no patch exceeds; None in 2-D.
    """

    window: tuple[int, ...] | None = None

    @property
    def epoch(self) -> int:
        return max(super().epoch // self._shape[0], 1)

    @property
    def _shape(self) -> list[int]:
        return [min(n, self.size) for n in self.window] if self.window else [1, *[self.size] * 2]

    def _example(self, number: int, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        case, centre = self._somewhere(rng)
        planes = torch.from_numpy(case.cut(centre - np.array(self._shape) // 2, self._shape))
        planes = planes if self.window else planes[:, 0]
        # A region that is not ours is never counted, so any truth will do for it.
        depths = [REGIONS.index(name) if name in REGIONS else 0 for name in self.regions]
        truth = torch.stack([planes[-2] > depth for depth in depths]).float()
        counted = torch.stack([planes[-1] * (name in case.regions) for name in self.regions])
        return planes[self.inputs.order], truth, counted
