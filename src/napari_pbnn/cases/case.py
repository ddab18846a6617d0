"""One patient's scans on the working grid."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.cases.geometry import Geometry

SEQUENCES = ("t1", "t1ce", "t2", "flair")


@dataclass(frozen=True, eq=False)
class Case:
    """Named MRI sequences, and optionally the true tumour, on one working grid."""

    name: str
    sequences: Mapping[str, NDArray[np.float32]]
    geometry: Geometry
    truth: NDArray[np.bool_] | None = None

    @cached_property
    def brain(self) -> NDArray[np.bool_]:
        """Voxels that at least two sequences cover, with holes filled in each axial slice."""
        votes = np.zeros(self.geometry.shape, np.uint8)
        for image in self.sequences.values():
            votes += image != 0
        brain = votes >= 2
        for index in np.flatnonzero(brain.any(axis=(1, 2))):
            brain[index] = ndimage.binary_fill_holes(brain[index])
        return brain
