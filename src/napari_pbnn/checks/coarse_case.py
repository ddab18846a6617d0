"""A case at half resolution, which is all that the input checks need."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.data.case import Case
from napari_pbnn.data.grid import nonzero_box

STEP_MM = 2


@dataclass(frozen=True, eq=False)
class CoarseCase:
    """The sequences, the brain and what all sequences cover, in voxels of `STEP_MM`."""

    images: Mapping[str, NDArray[np.float32]]
    brain: NDArray[np.bool_]
    covered: NDArray[np.bool_]

    @classmethod
    def of(cls, case: Case) -> "CoarseCase":
        """Halve the resolution of a case."""
        return cls.of_arrays(case.sequences, case.brain, case.covered)

    @classmethod
    def of_arrays(
        cls,
        images: Mapping[str, NDArray[np.float32]],
        brain: NDArray[np.bool_],
        covered: NDArray[np.bool_],
    ) -> "CoarseCase":
        """Average working arrays over blocks of eight voxels."""
        box = nonzero_box(brain, margin=2)

        def halve(array: NDArray[np.generic]) -> NDArray[np.float32]:
            part = array[box].astype(np.float32)
            for axis in range(3):
                lines = np.moveaxis(part, axis, 0)
                part = np.moveaxis(lines[:-1:2] + lines[1::2], 0, axis)
            return np.ascontiguousarray(part / 8)

        halved = {name: halve(image) for name, image in images.items()}
        return cls(halved, halve(brain) > 0.5, halve(covered) > 0.5)

    @cached_property
    def core(self) -> NDArray[np.bool_]:
        """The brain less its outer 6 mm, where the edge of the mask would outweigh anatomy."""
        return ndimage.binary_erosion(self.brain & self.covered, iterations=3)
