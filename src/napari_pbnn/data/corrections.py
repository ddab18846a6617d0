"""A reader's corrections. They are kept apart from the prediction, and outlive it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_pbnn.data.grid import Grid
from napari_pbnn.data.regions import REGIONS, WHOLE
from napari_pbnn.data.resampling import resample

Voxels = NDArray[np.intp]
"""A mask, as sorted flat indices of the working grid."""

UNTOUCHED, INCLUDED, EXCLUDED, KEPT, ADDED, REMOVED, CLICKED_IN, CLICKED_OUT = range(8)
"""A voxel is included or excluded by hand, and added or removed by an outline that was redrawn."""
IN, OUT = (ADDED, INCLUDED, CLICKED_IN), (REMOVED, EXCLUDED, CLICKED_OUT)
"""Each from the weakest to the firmest."""
CLICKED = (CLICKED_IN, CLICKED_OUT)
DECISIONS = ("", "included", "excluded", "kept", *("included", "excluded") * 2)
_FEW_VOXELS = 10_000  # For more than this, a table is quicker than a search for each.


@dataclass(frozen=True, eq=False)
class Marks:
    """The voxels of one region that a reader has decided on, and the decision for each."""

    voxels: Voxels = field(default_factory=lambda: np.zeros(0, np.intp))
    states: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(0, np.uint8))

    @classmethod
    def of(cls, voxels: ArrayLike, state: int = INCLUDED) -> "Marks":
        at = _union(np.asarray(voxels, np.intp).ravel())
        return cls(at, np.full(len(at), state, np.uint8))

    def having(self, *states: int) -> Voxels:
        return self.voxels[np.isin(self.states, states)]

    def states_at(self, voxels: Voxels) -> NDArray[np.uint8]:
        states, marked = np.zeros(len(voxels), np.uint8), among(voxels, self.voxels)
        states[marked] = self.states[np.searchsorted(self.voxels, voxels[marked])]
        return states

    def difference(self, earlier: "Marks") -> "Marks":
        """What `earlier.updated` needs in order to give these marks."""
        voxels = _union(self.voxels, earlier.voxels)
        states = self.states_at(voxels)
        changed = states != earlier.states_at(voxels)
        return Marks(voxels[changed], states[changed])

    def updated(self, difference: "Marks") -> "Marks":
        voxels = _union(self.voxels, difference.voxels)
        states = self.states_at(voxels)
        states[np.searchsorted(voxels, difference.voxels)] = difference.states
        return Marks(voxels[states != UNTOUCHED], states[states != UNTOUCHED])

    def moved(self, source: Grid, target: Grid) -> "Marks":
        """The same places on another grid, as when a raw case has been prepared anew."""
        if source.matches(target):
            return self
        marks = np.zeros(source.shape, np.uint8)
        marks.flat[self.voxels] = self.states + 1
        marks = resample(marks, source, target)
        voxels = np.flatnonzero(marks)
        return Marks(voxels, marks.flat[voxels] - 1)


@dataclass(frozen=True, eq=False)
class Corrections:
    """A reader's marks on one case, by region. An edit gives new corrections, which suits undo.

    A voxel that is marked `IN` belongs to the region and one marked `OUT` does not, whatever is
    predicted there. A kept one has been looked at, and follows the prediction.
    """

    regions: Mapping[str, Marks] = field(default_factory=dict)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray]) -> "Corrections":
        """The inverse of `to_arrays`. Arrays of other names are passed over."""
        found = filter(
            None, (re.fullmatch(r"(corrections\.(.+)\.)voxels", name) for name in arrays)
        )
        return cls({at[2]: Marks(arrays[at[0]], arrays[f"{at[1]}states"]) for at in found})

    def to_arrays(self) -> dict[str, NDArray]:
        parts = ((region, vars(marks).items()) for region, marks in self.regions.items())
        return {f"corrections.{region}.{name}": a for region, own in parts for name, a in own}

    def __getitem__(self, region: str) -> Marks:
        return self.regions.get(region, Marks())

    def __bool__(self) -> bool:
        """Whether any voxel has been included or excluded."""
        return any((marks.states != KEPT).any() for marks in self.regions.values())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Corrections) and not self.difference(other).regions

    def marked(self, voxels: ArrayLike, state: int, region: str = WHOLE) -> "Corrections":
        """Decide on some voxels. Including them includes them in the enclosing regions too.

        A firmer mark on the same side stays, and only the hand overturns a click.
        """
        at, step = Marks.of(voxels).voxels, {}
        staying = [s for side in (IN, OUT) if state in side for s in side[side.index(state) :]]
        if state in (KEPT, ADDED, REMOVED):
            at = at[~np.isin(self[region].states_at(at), CLICKED)]
            for name in enclosing(region):
                at = at[self[name].states_at(at) != CLICKED_OUT]
        for name in (region, *(enclosing(region) if state in IN else ())):
            step[name] = Marks.of(at[~np.isin(self[name].states_at(at), staying)], state)
        return self.updated(Corrections(step))

    def decision(self, voxels: Voxels, region: str = WHOLE) -> str:
        """What was decided for most of these voxels, so that a finding may shift a little."""
        counts = np.bincount(self[region].states_at(voxels), minlength=len(DECISIONS))
        return max(DECISIONS, key=lambda name: counts[np.equal(DECISIONS, name)].sum())

    def apply(self, predicted: Mapping[str, Voxels]) -> dict[str, Voxels]:
        """Correct each region's mask, and cut it down to the regions that enclose it."""
        if not self.regions:
            return dict(predicted)
        masks = {}
        for name, voxels in predicted.items():
            left = voxels[~among(voxels, self[name].having(*OUT))]
            masks[name] = _union(left, self[name].having(*IN))
        for name in masks:
            for outer in filter(masks.__contains__, enclosing(name)):
                masks[name] = masks[name][among(masks[name], masks[outer])]
        return masks

    def difference(self, earlier: "Corrections") -> "Corrections":
        """What `earlier.updated` needs in order to give these corrections."""
        names = {**earlier.regions, **self.regions}
        return _corrections({name: self[name].difference(earlier[name]) for name in names})

    def updated(self, difference: "Corrections") -> "Corrections":
        changed = {name: self[name].updated(marks) for name, marks in difference.regions.items()}
        return _corrections({**self.regions, **changed})


def among(voxels: Voxels, others: Voxels) -> NDArray[np.bool_]:
    """Like `np.isin`, but several times as quick because `others` is sorted."""
    if not others.size:
        return np.zeros(len(voxels), bool)
    if len(voxels) > _FEW_VOXELS:
        before, table = others[0] - 1, np.zeros(others[-1] - others[0] + 3, bool)
        table[others - before] = True
        return table.take(voxels - before, mode="clip")
    return np.asarray(others[np.searchsorted(others, voxels).clip(max=len(others) - 1)] == voxels)


def to_mask(voxels: Voxels, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    mask = np.zeros(shape, bool)
    mask.ravel()[voxels] = True
    return mask


def enclosing(region: str) -> tuple[str, ...]:
    """The regions that hold this one, from the outside in."""
    return REGIONS[: REGIONS.index(region)] if region in REGIONS else ()


def _corrections(regions: Mapping[str, Marks]) -> Corrections:
    return Corrections({name: marks for name, marks in regions.items() if marks.voxels.size})


def _union(*parts: Voxels) -> Voxels:
    """Like `np.union1d`, but several times as quick where the parts are sorted already."""
    merged = np.sort(np.concatenate(parts), kind="stable")
    return merged[np.diff(merged, prepend=-1) != 0]
