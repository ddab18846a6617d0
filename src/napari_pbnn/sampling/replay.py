"""A result's own samples again. It keeps none, but draw k depends only on the seed and k."""

from collections.abc import Generator, Iterable

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.errors import PbnnError
from napari_pbnn.models.model import Model, load_model
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import SAMPLER_VERSION
from napari_pbnn.sampling.devices import choose_device
from napari_pbnn.sampling.sampler import predictor_for

# Where each draw needs a pass over the whole brain, so many are kept, at 6 MB each.
MOST_KEPT = 16


def model_of(result: Result, candidates: Iterable[str] = ()) -> Model:
    """The model that made a result: one of `candidates`, or the shipped one of its name."""
    if result.imported:
        raise PbnnError(
            f"These predictions are from {result.model.name}, whose network is not here. Ours "
            "cannot speak for it."
        )
    for candidate in dict.fromkeys((*candidates, result.model.name)):
        try:
            model = load_model(candidate)
        except PbnnError:
            continue
        if model.fingerprint == result.model.fingerprint:
            return model
    raise PbnnError(
        f"The weights that made this result ({result.model.name}, {result.model.fingerprint[:8]}) "
        "are not at hand. Choose that model's file, or sample the case afresh."
    )


class Replay:
    """Draws the samples of a result's region again, on any axial slice."""

    def __init__(self, result: Result, model: Model, device: str = "auto") -> None:
        if result.sampler_version != SAMPLER_VERSION:
            raise PbnnError(
                "This result is from another version of the sampler, whose draws cannot be "
                "replayed. Sample the case afresh."
            )
        self.preprocessing, self.region = model.card.preprocessing, result.region
        self._predictor = predictor_for(result.case, model, result.settings, choose_device(device))
        self._kept = np.empty((0, 0), np.float32)

    def samples(self, index: int, count: int) -> Generator[float, None, NDArray[np.float32]]:
        """The first `count` samples of a slice that holds brain, as (sample, row, column).

        It gives at most `MOST_KEPT` if each needs a pass over the whole brain.
        """
        predictor, brain = self._predictor, self._predictor.brain
        if predictor.flat:
            values = yield from predictor.samples([index], brain, count, self.region)
        else:
            if len(self._kept) < (count := min(count, MOST_KEPT)):
                (everything,) = predictor.groups(brain)
                self._kept = yield from predictor.samples(everything, brain, count, self.region)
            first = np.count_nonzero(brain[:index])
            values = self._kept[:count, first : first + np.count_nonzero(brain[index])]
        samples = np.zeros((count, *brain.shape[1:]), np.float32)
        samples[:, brain[index]] = values
        return samples

    def inputs(self, index: int) -> NDArray[np.float32]:
        """What the network gets of a slice, as (sequence, slice offset, row, column)."""
        inputs = self._predictor.inputs(index)
        return inputs.reshape(len(self.preprocessing.sequences), -1, *inputs.shape[1:])
