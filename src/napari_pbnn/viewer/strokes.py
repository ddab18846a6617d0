"""What the mouse drew in one slice, and what it changed."""

from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from napari_pbnn.data.corrections import EXCLUDED, INCLUDED, Corrections, Voxels
from napari_pbnn.data.regions import WHOLE, Mask
from napari_pbnn.measures.wording import millilitres
from napari_pbnn.uncertainty.click_features import REACH_MM, Points, Scene
from napari_pbnn.uncertainty.clicks import clicked

LOOK, ADD, REMOVE, RULER = "look", "add", "remove", "ruler"
TUMOUR, NOT_TUMOUR = "tumour", "not tumour"
_REDRAWS = f"The outline is redrawn in 3-D, up to {REACH_MM} mm away."
TOOLS = {
    TUMOUR: ("Tumour", f"Click or scribble on what the chosen region has missed. {_REDRAWS}"),
    NOT_TUMOUR: ("Not tumour", f"Click or scribble on what is wrongly in the region. {_REDRAWS}"),
    ADD: ("Brush", "Add to the chosen region, in this slice. A closed loop is filled."),
    REMOVE: ("Erase", "Remove from the chosen region, in this slice. A closed loop is filled."),
}
"""The tools that correct, each with its label and its tooltip."""
BRUSHES_MM = (1, 2, 3, 4, 6, 8, 11, 15, 20, 30)


@dataclass(frozen=True, eq=False)
class Stroke:
    """`places` is (place, 3) on the 1 mm working grid, and constant along the axis `through`."""

    tool: str
    through: int
    places: NDArray[np.float64]
    width_mm: float = 0

    @property
    def index(self) -> int:
        return round(self.places[0, self.through])

    @property
    def length_mm(self) -> float:
        """The distance from its first place straight to its last."""
        return float(np.linalg.norm(self.places[-1] - self.places[0]))

    def to(self, place: ArrayLike) -> "Stroke":
        return replace(self, places=np.vstack([self.places, place]))

    def lies_in(self, through: int, point: tuple[int, ...]) -> bool:
        return (self.through, self.index) == (through, point[through])

    def applied(self, scene: Scene, corrections: Corrections, points: Points) -> Corrections:
        """The corrections once this stroke's tool has acted on `points` of the scene's region."""
        if self.tool in (TUMOUR, NOT_TUMOUR):
            return clicked(scene, corrections, points, inside=self.tool == TUMOUR)
        voxels = np.ravel_multi_index(tuple(points.T), scene.case.geometry.shape)
        return corrections.marked(voxels, INCLUDED if self.tool == ADD else EXCLUDED, scene.region)

    def points(self, shape: tuple[int, ...]) -> Points:
        """The voxels whose centres the tool covered, or went right round. A click has one."""
        if not 0 <= self.index < shape[self.through]:
            return np.zeros((0, 3), np.intp)
        line = np.delete(self.places, self.through, axis=1)
        size, radius = np.delete(shape, self.through), max(self.width_mm / 2, 0.71)
        if self.tool in (TUMOUR, NOT_TUMOUR):
            line, radius = (line, 0.71) if np.ptp(line, axis=0).max() > 1 else (line[:1].round(), 0)
        covered = np.zeros(size, bool)
        for start, end in pairwise([line[0], *line]):
            low = np.clip(np.floor(np.minimum(start, end) - radius), 0, size).astype(int)
            high = np.clip(np.ceil(np.maximum(start, end) + radius) + 1, 0, size).astype(int)
            offsets, along = np.moveaxis(np.indices(high - low), 0, -1) + low - start, end - start
            share = np.clip(offsets @ along / max(along @ along, 1e-9), 0, 1)
            near = np.linalg.norm(offsets - share[..., None] * along, axis=-1) <= radius
            covered[low[0] : high[0], low[1] : high[1]] |= near
        inside = np.argwhere(ndimage.binary_fill_holes(covered))
        return np.insert(inside, self.through, self.index, axis=1)


@dataclass(frozen=True, eq=False)
class Change:
    """What one correction did to a region's mask, in words and in voxels."""

    text: str
    region: str = WHOLE
    added: Voxels = field(default_factory=lambda: np.zeros(0, np.intp))
    removed: Voxels = field(default_factory=lambda: np.zeros(0, np.intp))

    @classmethod
    def between(cls, before: Mask, after: Mask, region: str, prefix: str = "") -> "Change":
        voxels = np.flatnonzero(before != after)
        added, removed = voxels[after.flat[voxels]], voxels[before.flat[voxels]]
        if not voxels.size:
            return cls(f"{prefix}This outline has not changed.", region)
        sizes = {"added": added.size, "removed": removed.size}
        amounts = " and ".join(f"{millilitres(n / 1000)} {how}" for how, n in sizes.items() if n)
        slices = len(np.unique(voxels // before[0].size))
        text = f"{amounts[0].upper()}{amounts[1:]}, in {slices} axial slice{'s' * (slices > 1)}."
        return cls(prefix + text, region, added, removed)
