"""Step 2 of the paper, on scans."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_pbnn.bayes.sensitivity import LayerSensitivity, rank_layers
from napari_pbnn.cases.case import SEQUENCES
from napari_pbnn.models.model import Model
from napari_pbnn.models.preprocessing import slices_around
from napari_pbnn.models.unet import STRIDE
from napari_pbnn.training.crops import StoredCase
from napari_pbnn.training.loop import Progress, Report, silent


def measure_sensitivity(
    model: Model,
    cases: Sequence[StoredCase],
    *,
    slices: int = 64,
    seed: int = 0,
    report: Report = silent,
) -> list[LayerSensitivity]:
    """Rank the layers by the gradient of a slice's summed probability.

    The slices are taken at random from the brain's box, of each case in turn.
    """
    inputs = model.card.preprocessing
    order = [SEQUENCES.index(name) for name in inputs.sequences]
    rng = np.random.default_rng(seed)
    device = next(model.network.parameters()).device

    def examples() -> Iterator[Tensor]:
        for number in range(slices):
            report(Progress("Measuring sensitivity", number / slices))
            volume = cases[number % len(cases)].volume()
            around = rng.integers(volume.shape[1]) + np.array(inputs.slice_offsets)
            x = torch.from_numpy(slices_around(volume, around)[order]).flatten(0, 1)[None]
            x = functional.pad(x, (0, -x.shape[3] % STRIDE, 0, -x.shape[2] % STRIDE))
            yield x.to(device, memory_format=torch.channels_last)

    return rank_layers(model.network, examples(), lambda logits: logits.sigmoid().sum())
