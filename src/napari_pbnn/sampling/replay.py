"""A result's own samples again. It keeps none, but draw k depends only on the seed and k."""

from collections.abc import Generator, Iterable

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.errors import PbnnError
from napari_pbnn.models.model import Model, load_model
from napari_pbnn.models.preprocessing import standardise
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import SAMPLER_VERSION
from napari_pbnn.sampling.devices import choose_device
from napari_pbnn.sampling.probes import probe

# A 3-D network's pass serves every slice, so its draws are kept: 6 MB each for a brain.
MOST_KEPT = 16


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
        self.preprocessing = inputs = model.card.preprocessing
        volume = standardise(result.case, inputs.sequences, inputs.normalisation)
        self._probe = probe(result.case, volume, model, result.settings, choose_device(device))
        self._brain, self._flat = result.case.brain, model.card.architecture.spatial_dims == 2
        self._kept = np.empty((0, 0), np.float32)

    def samples(self, index: int, count: int) -> Generator[float, None, NDArray[np.float32]]:
        """The first `count` samples of a slice that holds brain, as (sample, row, column).

        Of a 3-D network, at most `MOST_KEPT`.
        """
        brain = self._brain
        if self._flat:
            values = yield from self._probe.values([index], count)
        else:
            if len(self._kept) < (count := min(count, MOST_KEPT)):
                (everything,) = self._probe.groups(brain)
                self._kept = yield from self._probe.values(everything, count)
            first = np.count_nonzero(brain[:index])
            values = self._kept[:count, first : first + np.count_nonzero(brain[index])]
        samples = np.zeros((count, *brain.shape[1:]), np.float32)
        samples[:, brain[index]] = values
        return samples

    def inputs(self, index: int) -> NDArray[np.float32]:
        """What the network gets of a slice, as (sequence, slice offset, row, column)."""
        inputs = self._probe.inputs(index)
        return inputs.reshape(len(self.preprocessing.sequences), -1, *inputs.shape[1:])
