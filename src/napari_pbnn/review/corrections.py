"""A reader's edits, kept apart from the prediction so that they outlive it."""

import zlib
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_pbnn.data.grid import Grid
from napari_pbnn.data.resampling import resample

UNTOUCHED, ADDED, REMOVED, ACCEPTED = range(4)
_DECISIONS = {ADDED: "added", REMOVED: "removed", ACCEPTED: "accepted"}


@dataclass(frozen=True, eq=False)
class Corrections:
    """The voxels that a reader has ruled on. It is small and never changes, so undo is a stack.

    An added voxel is tumour and a removed one is not, whatever is predicted there. An accepted one
    has been looked at, and follows the prediction.

    Attributes
    ----------
    voxels
        Sorted flat indices of the working grid.
    states
        For each, `ADDED`, `REMOVED` or `ACCEPTED`; in a `difference` also `UNTOUCHED`.
    """

    voxels: NDArray[np.intp] = field(default_factory=lambda: np.zeros(0, np.intp))
    states: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(0, np.uint8))

    def __bool__(self) -> bool:
        """Whether any voxel has been added or removed."""
        return bool((self.states != ACCEPTED).any())

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Corrections)
            and np.array_equal(self.voxels, other.voxels)
            and np.array_equal(self.states, other.states)
        )

    @property
    def added(self) -> NDArray[np.intp]:
        return self.voxels[self.states == ADDED]

    @property
    def removed(self) -> NDArray[np.intp]:
        return self.voxels[self.states == REMOVED]

    @property
    def accepted(self) -> NDArray[np.intp]:
        return self.voxels[self.states == ACCEPTED]

    def add(self, voxels: ArrayLike) -> "Corrections":
        return self._set(voxels, ADDED)

    def remove(self, voxels: ArrayLike) -> "Corrections":
        return self._set(voxels, REMOVED)

    def accept(self, voxels: ArrayLike) -> "Corrections":
        return self._set(voxels, ACCEPTED)

    def clear(self, voxels: ArrayLike) -> "Corrections":
        return self._set(voxels, UNTOUCHED)

    def decision(self, voxels: ArrayLike) -> str | None:
        """What most of a region was ruled to be. So a finding keeps its ruling if it shifts."""
        counts = np.bincount(self._states_at(np.asarray(voxels, np.intp)), minlength=4)
        return _DECISIONS.get(int(counts.argmax()))

    def apply(self, prediction: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The corrected mask, as a new array."""
        mask = prediction.copy()
        mask.flat[self.added] = True
        mask.flat[self.removed] = False
        return mask

    def difference(self, earlier: "Corrections") -> "Corrections":
        """What `earlier.updated` needs in order to give these."""
        voxels = _union(self.voxels, earlier.voxels)
        states = self._states_at(voxels)
        changed = states != earlier._states_at(voxels)
        return Corrections(voxels[changed], states[changed])

    def updated(self, difference: "Corrections") -> "Corrections":
        voxels = _union(self.voxels, difference.voxels)
        states = self._states_at(voxels)
        states[np.searchsorted(voxels, difference.voxels)] = difference.states
        return Corrections(voxels[states != UNTOUCHED], states[states != UNTOUCHED])

    def moved(self, source: Grid, target: Grid) -> "Corrections":
        """The same places on another grid, as when a raw case has been prepared anew."""
        if source.matches(target):
            return self
        marks = np.zeros(source.shape, np.uint8)
        marks.flat[self.voxels] = self.states + 1
        marks = resample(marks, source, target)
        voxels = np.flatnonzero(marks)
        return Corrections(voxels, marks.flat[voxels] - 1)

    def to_bytes(self) -> bytes:
        steps = np.diff(self.voxels, prepend=0).astype("<u4")
        return zlib.compress(steps.tobytes() + self.states.tobytes(), 3)

    @classmethod
    def from_bytes(cls, content: bytes) -> "Corrections":
        plain = zlib.decompress(content)
        count = len(plain) // 5
        steps = np.frombuffer(plain, "<u4", count)
        return cls(
            np.cumsum(steps, dtype=np.intp), np.frombuffer(plain, np.uint8, count, 4 * count)
        )

    def _set(self, voxels: ArrayLike, state: int) -> "Corrections":
        at = _union(np.asarray(voxels, np.intp).ravel())
        return self.updated(Corrections(at, np.full(len(at), state, np.uint8)))

    def _states_at(self, voxels: NDArray[np.intp]) -> NDArray[np.uint8]:
        if not self.voxels.size:
            return np.zeros(len(voxels), np.uint8)
        at = np.searchsorted(self.voxels, voxels).clip(max=len(self.voxels) - 1)
        return self.states[at] * (self.voxels[at] == voxels)


def _union(*parts: NDArray[np.intp]) -> NDArray[np.intp]:
    """As `np.union1d`, but several times as quick where the parts are sorted already."""
    merged = np.sort(np.concatenate(parts), kind="stable")
    return merged[np.diff(merged, prepend=-1) != 0]
