"""The map between a file's stored voxels and the working grid."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Geometry:
    """The working grid: axes run superior, posterior and left."""

    shape: tuple[int, int, int]
    spacing_mm: tuple[float, float, float] = (1.0, 1.0, 1.0)
