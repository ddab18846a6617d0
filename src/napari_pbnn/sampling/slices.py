"""Single slices through the network, for looking at samples and for explaining them."""

from collections.abc import Generator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.analysis.boxes import Box
from napari_pbnn.cases.case import Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.models.model import Model
from napari_pbnn.models.preprocessing import standardise
from napari_pbnn.sampling import devices, regions
from napari_pbnn.sampling.predictor import Block, Predictor


class Slices:
    """A case as one model receives it. Every slice is seen whole, as in exact sampling."""

    def __init__(self, case: Case, model: Model) -> None:
        self._case = case
        self._volume = standardise(case, model.card.preprocessing.sequences)

    def block(self, predictor: Predictor, index: int, window: Box | None = None) -> Block:
        """The input for an axial slice that holds brain, to predict `window` or all of it."""
        context = regions.brain_box(self._case.brain[index], predictor.stride)
        block = predictor.block(self._volume, index, context)
        return block if window is None else replace(block, box=window)


def probabilities(
    predictor: Predictor, block: Block, count: int, done: float = 0.0, share: float = 1.0
) -> Generator[float, None, NDArray[np.float32]]:
    """Draws 0 to `count` - 1 as (draw, row, column).

    After each batch it yields its progress, which runs from `done` to `done` + `share`.
    """
    room = devices.batch_bytes(predictor.device) // (block.context.area * predictor.bytes_per_pixel)
    batch, parts = max(room, 1), []
    for first in range(0, count, batch):
        draws = range(first, min(first + batch, count))
        parts.append(predictor.logits(block, draws, [block.box]).sigmoid().cpu().numpy())
        yield done + share * draws.stop / count
    samples = np.concatenate(parts)
    if not np.isfinite(samples).all():
        raise PbnnError("The network gave values that are not finite: the model is damaged.")
    return samples
