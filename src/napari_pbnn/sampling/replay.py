"""A result's own samples again. It keeps none, but draw k depends only on the seed and k."""

from collections.abc import Generator, Iterable

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.errors import PbnnError
from napari_pbnn.models.model import Model, load_model
from napari_pbnn.results.result import Result
from napari_pbnn.results.settings import SAMPLER_VERSION
from napari_pbnn.sampling.devices import choose_device
from napari_pbnn.sampling.predictor import Predictor
from napari_pbnn.sampling.slices import Slices, probabilities


def model_of(result: Result, places: Iterable[str] = ()) -> Model:
    """The model that made a result: one of `places`, or the shipped one of its name."""
    if result.imported:
        raise PbnnError(
            f"These predictions are from {result.model.name}, whose network is not here. Ours "
            "cannot speak for it."
        )
    for place in dict.fromkeys((*places, result.model.name)):
        try:
            model = load_model(place)
        except PbnnError:
            continue
        if model.fingerprint == result.model.fingerprint:
            return model
    raise PbnnError(
        f"The weights that made this result ({result.model.name}, {result.model.fingerprint[:8]}) "
        "are not at hand. Choose that model's file, or sample the case afresh."
    )


class Replay:
    """Draws a result's samples on any axial slice."""

    def __init__(self, result: Result, model: Model, device: str = "auto") -> None:
        if result.sampler_version != SAMPLER_VERSION:
            raise PbnnError(
                "This result is from another version of the sampler, whose draws cannot be "
                "replayed. Sample the case afresh."
            )
        self._brain, self._slices = result.case.brain, Slices(result.case, model)
        self._predictor = Predictor(model, result.settings, choose_device(device), half=False)
        self.preprocessing = model.card.preprocessing

    def samples(self, index: int, count: int) -> Generator[float, None, NDArray[np.float32]]:
        """The first `count` samples of a slice that holds brain, as (sample, row, column)."""
        block = self._slices.block(self._predictor, index)
        samples = np.zeros((count, *self._brain.shape[1:]), np.float32)
        samples[:, *block.box.slices] = yield from probabilities(self._predictor, block, count)
        samples *= self._brain[index]
        return samples

    def inputs(self, index: int) -> NDArray[np.float32]:
        """The very tensor that the network gets, as (sequence, slice offset, row, column)."""
        inputs = self._slices.block(self._predictor, index).inputs[0].cpu().numpy()
        return inputs.reshape(len(self.preprocessing.sequences), -1, *inputs.shape[1:])
