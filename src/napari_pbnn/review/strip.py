"""Where along the slices tumour, doubt and error lie."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.case import Case
from napari_pbnn.review.blinding import Blinding

Values = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Profile:
    """Millilitres in each slice; None for what is hidden, or what the result lacks."""

    tumour: Values
    doubt: Values | None
    error: Values | None


@dataclass(frozen=True, eq=False)
class Strip:
    profiles: tuple[Profile, ...]

    def along(self, axis: int) -> Profile:
        """For axial (0), coronal (1) or sagittal (2) slices."""
        return self.profiles[axis]

    def hiding(self, hidden: Blinding) -> "Strip":
        return Strip(
            tuple(
                Profile(
                    each.tumour,
                    None if hidden.uncertainty else each.doubt,
                    None if hidden.truth else each.error,
                )
                for each in self.profiles
            )
        )

    @classmethod
    def of(
        cls, case: Case, prediction: NDArray[np.bool_], doubt: NDArray[np.float32] | None
    ) -> "Strip":
        def sums(volume: NDArray | None) -> list[Values | None]:
            if volume is None:
                return [None] * 3
            plane = volume.sum(axis=0, dtype=np.float32)
            lines = volume.sum(axis=(1, 2)), plane.sum(axis=1), plane.sum(axis=0)
            return [line.astype(np.float64) * case.geometry.voxel_ml for line in lines]

        wrong = None if case.truth is None else prediction != case.truth
        return cls(tuple(map(Profile, sums(prediction), sums(doubt), sums(wrong))))  # type: ignore[arg-type]
