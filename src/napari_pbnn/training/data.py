"""Cases on disk, ready for fitting, so that the training data need not fit in memory."""

import os
import tempfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch.nn import functional

from napari_pbnn.bayes.ranks import Ranks
from napari_pbnn.data.case import SEQUENCES, Case
from napari_pbnn.data.regions import REGIONS, WHOLE
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.reader import CaseSource, read_case
from napari_pbnn.models.card import Preprocessing
from napari_pbnn.models.preprocessing import standardise
from napari_pbnn.progress import Progress, Report

_CENTRES = 4096


@dataclass(frozen=True)
class StoredCase:
    """A case's brain box on disk.

    Attributes
    ----------
    file
        (sequence + truth + brain, slice, row, column), with the sequences of `SEQUENCES`. The
        truth is 0 outside the tumour, 1 in the first of `REGIONS`, 2 in the second and so on.
    tumour, brain
        Voxel positions (n, 3) on which crops are centred.
    background
        Each sequence's value outside the box.
    regions
        The regions that the truth tells.
    """

    name: str
    file: Path
    tumour: NDArray[np.intp]
    brain: NDArray[np.intp]
    brain_voxels: int
    background: tuple[float, ...] = (0.0,) * len(SEQUENCES)
    regions: tuple[str, ...] = (WHOLE,)

    @classmethod
    def store(cls, case: Case, file: Path, inputs: Preprocessing | None = None) -> "StoredCase":
        box = ndimage.find_objects(case.brain.astype(np.uint8))[0]
        brain = case.brain[box]
        truth = np.zeros(brain.shape, np.uint8)
        for number, name in enumerate(REGIONS, 1):
            if (mask := case.truth_of(name)) is not None:
                truth[mask[box] & brain] = number
        inputs = inputs or Preprocessing()
        images = np.zeros((len(SEQUENCES), *case.brain.shape), np.float32)
        images[inputs.order] = standardise(case, inputs.sequences, inputs.normalisation)
        background = tuple(images[:, 0, 0, 0].tolist()) if not case.brain[0, 0, 0] else None
        planes = np.concatenate([images[:, *box], truth[None], brain[None]])
        # Half precision suits z-scores, but not a scanner's own intensities.
        np.save(file, planes.astype(np.float16 if np.abs(planes).max() < 100 else np.float32))
        rng = np.random.default_rng(0)
        tumour, anywhere = (
            rng.choice(np.argwhere(mask), _CENTRES)
            for mask in (truth if truth.any() else brain, brain)
        )
        outside = background or cls.background
        return cls(case.name, file, tumour, anywhere, int(brain.sum()), outside, case.truth_regions)

    def halved(self) -> "StoredCase":
        """The case at 2 mm, in a file beside this one's. A voxel has the label of its majority."""
        planes = self.cut((0, 0, 0), [side + side % 2 for side in self.volume().shape[1:]])

        def means(values: NDArray) -> NDArray[np.float32]:
            return functional.avg_pool3d(torch.from_numpy(values).float(), 2).numpy()

        brain = means(planes[-1:]) >= 0.5
        regions = means(planes[-2] > np.arange(len(REGIONS)).reshape(-1, 1, 1, 1)) >= 0.5
        halved = np.concatenate([means(planes[:-2]), regions.sum(axis=0) * brain, brain])
        # Under torchrun, each process writes a copy of its own.
        file = self.file.with_suffix(f".halved-{os.getpid()}.npy")
        np.save(file, halved.astype(np.float16))
        return replace(
            self,
            file=file,
            tumour=self.tumour // 2,
            brain=self.brain // 2,
            brain_voxels=int(brain.sum()),
        )

    def volume(self) -> NDArray[np.floating]:
        return np.load(self.file, mmap_mode="r")

    def cut(self, corner: Sequence[int], shape: Sequence[int]) -> NDArray[np.float32]:
        """The part of `volume` from `corner` on, with the background where it reaches beyond."""
        volume = self.volume()
        out = np.zeros((len(volume), *shape), np.float32)
        out[: len(SEQUENCES)] = np.reshape(self.background, (-1, 1, 1, 1))
        first = np.clip(corner, 0, volume.shape[1:])
        last = np.clip(np.add(corner, shape), 0, volume.shape[1:])
        if (last > first).all():
            inside = map(slice, first - corner, last - corner)
            out[:, *inside] = volume[:, *map(slice, first, last)]
        return out


def without_test_split(sources: Sequence[CaseSource]) -> list[CaseSource]:
    """Leave out a Decathlon or nnU-Net folder's `imagesTs`, unless it is all that was given."""
    return [s for s in sources if s.folder.name.lower() != "imagests"] or list(sources)


def choose_held_out(names: Collection[str], count: int) -> tuple[str, ...]:
    """Pick cases by a hash of their names, so that every model of one data set shares them."""
    if not 0 <= count < len(names):
        raise PbnnError(f"{count} of {len(names)} cases cannot be held out: none would be left.")
    return tuple(sorted(sorted(names, key=lambda name: zlib.crc32(name.encode()))[:count]))


def read_labelled(source: CaseSource) -> Case:
    case = read_case(source)
    if case.truth is None:
        why = "".join(f" {w.message}" for w in case.warnings if w.code.startswith("truth-"))
        raise PbnnError(f"{case.name} has no usable truth, which fitting needs.{why}")
    return case


def read_tumour_free(source: CaseSource) -> Case:
    case = read_case(source)
    if case.truth is not None and case.truth.any():
        raise PbnnError(f"{case.name} was given as free of tumour, but its truth marks one.")
    return case.with_truth({WHOLE: np.zeros_like(case.brain)})


@contextmanager
def stored_cases(
    sources: Sequence[CaseSource],
    report: Report,
    *,
    labelled: bool = True,
    tumour_free: Sequence[CaseSource] = (),
    inputs: Preprocessing | None = None,
) -> Iterator[list[StoredCase]]:
    """Read each case once into a temporary folder, about 40 MB a case, normalised for `inputs`.

    The cases `tumour_free` come last, and need no truth. Under torchrun, the processes of a machine
    share the reading and the files.
    """
    ranks, readers = Ranks.join(), [read_labelled if labelled else read_case] * len(sources)
    readers += [read_tumour_free] * len(tumour_free)
    sources = [*sources, *tumour_free]
    machine = ranks.rank - ranks.local
    fellows = [rank for rank, theirs in enumerate(ranks.gather(machine)) if theirs == machine]
    with tempfile.TemporaryDirectory(prefix="napari-pbnn-", ignore_cleanup_errors=True) as folder:
        mine = {}
        for number in range(ranks.local, len(sources), len(fellows)):
            report(Progress("Reading cases", number / len(sources)))
            case = readers[number](sources[number])
            try:
                mine[number] = StoredCase.store(case, Path(folder, f"{number}.npy"), inputs)
            except OSError as error:
                raise PbnnError(
                    f"The training data does not fit in {folder}: {error.strerror or error}. "
                    "Point the TMPDIR variable at a disk with 40 MB free for each case."
                ) from error
        everyone = ranks.gather(mine)
        stored = {number: case for rank in fellows for number, case in everyone[rank].items()}
        yield [stored[number] for number in range(len(sources))]
        ranks.gather(None)  # Nobody's files go while another still reads them.
