"""A user's `DataLoader` as the fitting loop's source of examples."""

from collections.abc import Iterator, Mapping, Sized
from itertools import chain, islice
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset

from napari_pbnn.bayes.ranks import Ranks
from napari_pbnn.errors import PbnnError


def input_and_target(batch: Any) -> tuple[Tensor, Tensor]:
    """The two parts of a batch: a pair, or a dictionary with MONAI's "image" and "label"."""
    if isinstance(batch, Mapping) and {"image", "label"} <= batch.keys():
        return batch["image"], batch["label"]
    if isinstance(batch, tuple | list) and len(batch) == 2:
        return batch[0], batch[1]
    raise PbnnError(
        "Each example must be a pair of input and target, or a dictionary with the keys 'image' "
        "and 'label'."
    )


class LoaderBatches:
    """Gives each step its batch, by the loader's own sampler, workers and collation.

    An epoch's order depends only on the seed and its number, unless the loader has a generator of
    its own. So every process reads the same batches, and a resumed fit goes on where it stopped.

    Attributes
    ----------
    examples
        How many different examples the loader can give. The KL term is weighed against these.
        It is 0 if the data set is one of ready batches, whose examples cannot be counted.
    """

    def __init__(self, loader: DataLoader, seed: int) -> None:
        data, sampler = loader.dataset, getattr(loader.batch_sampler, "sampler", loader.sampler)
        if isinstance(sampler, DistributedSampler):
            raise PbnnError("fit shares each batch among the processes: use no DistributedSampler.")
        if not isinstance(data, Sized):
            raise PbnnError("The loader's data set has no length, so the KL cannot be weighed.")
        if loader.batch_sampler is None:
            self.examples = 0
        elif loader.batch_size is None:
            indices = {int(index) for batch in loader.batch_sampler for index in batch}
            self.examples = len(indices)
        elif isinstance(data, IterableDataset) or hasattr(sampler, "num_samples"):
            self.examples = len(data)  # A sampler that draws an example twice adds no evidence.
        else:
            self.examples = min(len(sampler), len(data))  # type: ignore[arg-type]
        self.size, self.per_epoch = loader.batch_size or 1, len(loader)
        self._loader, self._seed, self._shared = loader, seed, Ranks.join().count > 1
        self._left: Iterator[Any] = iter(())

    def __call__(self, step: int, share: range) -> tuple[Tensor, ...]:
        if (batch := next(self._left, None)) is None:
            epoch, done = divmod(step, self.per_epoch)
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(hash((self._seed, epoch, 0, 0)) % 2**63)
                batches = iter(self._loader)
                # A sampler draws its order when it is first asked for a batch.
                self._left = islice(chain([next(batches)], batches), done, None)
            batch = next(self._left)
        parts = input_and_target(batch)
        if not self._shared:
            return parts
        if len(parts[0]) != self.size:
            raise PbnnError("Under torchrun all batches must be of one size: set drop_last=True.")
        return tuple(part[share.start : share.stop] for part in parts)
