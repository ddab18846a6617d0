"""What each voxel near a click is like, and how it is joined to the click."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.data.case import SEQUENCES, Case
from napari_pbnn.data.regions import CORE, ENHANCING, REGIONS, Mask

Map = NDArray[np.float32]
Points = NDArray[np.intp]
"""Voxels of the working grid, as (point, 3)."""

REACH_MM = 30
"""A click changes nothing that is farther from it than this."""

_DEEPEST_MM = 11
_MOST_SEEDS = 48  # So many of a scribble's voxels stand for it in distances.


@dataclass(frozen=True, eq=False)
class Scene:
    """What a click on one region can draw on. Arrays are on the working grid.

    Attributes
    ----------
    masks
        The present mask of each region, with any corrections so far.
    probability
        The model's own, of `region`. It is None for a plain mask.
    """

    case: Case
    masks: Mapping[str, Mask]
    region: str
    probability: Map | None = None

    @cached_property
    def _scales(self) -> dict[str, tuple[float, float]]:
        """Each sequence's median in the brain, and the half-width of its middle 80%."""
        thin, scales = (slice(None, None, 1 + min(self.case.brain.shape) // 40),) * 3, {}
        for name, image in self.case.sequences.items():
            if (values := image[thin][self.case.brain[thin]]).size:
                low, middle, high = np.percentile(values, (10, 50, 90))
                scales[name] = float(middle), float((high - low) / 2 or values.std() or 1)
        return scales

    def looks(self, box: tuple[slice, ...]) -> Map:
        """(sequence, slice, row, column): standard scores, denoised. A missing sequence is 0."""
        looks = np.zeros((len(SEQUENCES), *self.case.brain[box].shape), np.float32)
        for name, (middle, width) in self._scales.items():
            scores = ((self.case.sequences[name][box] - middle) / width).clip(-4, 8)
            for axis in range(3):  # A binomial filter, five times as quick as ndimage's.
                lines = np.moveaxis(scores, axis, 0)
                pairs = lines[1:] + lines[:-1]
                lines[1:-1] = (pairs[1:] + pairs[:-1]) / 4
            looks[SEQUENCES.index(name)] = scores
        return looks


class Surroundings:
    """The voxels that a click may move to its own side of the outline.

    Parameters
    ----------
    seeds
        The clicked voxels that lie on the wrong side.
    inside
        Whether the click says "tumour".

    Attributes
    ----------
    box, seeds, movable
        An index of the working grid, and in it those voxels and the ones that may be moved.
    """

    def __init__(self, scene: Scene, seeds: Points, *, inside: bool) -> None:
        self.scene, self.inside = scene, inside
        self.corner = np.maximum(seeds.min(axis=0) - REACH_MM, 0)
        self.box = tuple(map(slice, self.corner, seeds.max(axis=0) + REACH_MM + 1))
        self.seeds = seeds - self.corner
        self._own = scene.masks[scene.region][self.box] == inside
        axes = np.ogrid[tuple(map(slice, self._own.shape))]
        self._squares = np.full(self._own.shape, np.inf, np.float32)
        for seed in self.seeds[:: 1 + len(seeds) // _MOST_SEEDS]:
            down, along, across = (
                np.float32(a - at) ** 2 for a, at in zip(axes, seed, strict=True)
            )
            np.minimum(self._squares, down + along + across, out=self._squares)
        self.movable = ~self._own & (self._squares <= REACH_MM**2)
        if inside:
            self.movable &= scene.case.brain[self.box]
        self.movable[*self.seeds.T] = True

    def features(self, at: NDArray[np.intp]) -> dict[str, Map]:
        """By name, values of order one for these flat indices of `box`."""
        scene, sign = self.scene, np.float32(1 if self.inside else -1)
        seeds = np.ravel_multi_index(tuple(self.seeds.T), self._own.shape)
        distance = np.sqrt(self._squares.ravel()[at])
        table = {"distance": distance / 15, "log_distance": np.log1p(distance) - 2}
        constants = {
            "sign": sign,
            "core": scene.region == CORE,
            "enhancing": scene.region == ENHANCING,
            "has_probability": scene.probability is not None,
            "own_share": np.sqrt(self._own.mean()),
        }

        def relate(name: str, volume: NDArray, change: np.ufunc = np.positive) -> None:
            """Add a map's values, its value at the click, and how far those are apart."""
            flat = volume.ravel()
            table[name], constants[f"{name}_at_click"] = (
                change(flat[at]),
                change(flat[seeds]).mean(),
            )
            table[f"{name}_apart"] = np.abs(table[name] - constants[f"{name}_at_click"])

        looks = scene.looks(self.box)
        for name, image in zip(SEQUENCES, looks, strict=True):
            relate(name, image / 2)
        relate("depth", squared_depth(~self._own, _DEEPEST_MM) / np.float32(16), np.sqrt)
        relate("nearby", ndimage.uniform_filter(self._own.astype(np.float32), 7) * 3)
        logit = np.zeros(self._own.shape, np.float32)
        if scene.probability is not None:
            mean = scene.probability[self.box].clip(1e-4, 1 - 1e-4)
            logit = sign * np.log(mean / (1 - mean)) / 4
        relate("logit", logit)
        place = REGIONS.index(scene.region) if scene.region in REGIONS else 0
        for name, others in (("in_outer", REGIONS[:place]), ("in_inner", REGIONS[place + 1 :])):
            known = [scene.masks[each][self.box] for each in others if each in scene.masks]
            relate(name, sum(known, np.zeros_like(logit)) / max(len(known), 1))
        table |= self._likeness(looks, at, seeds)
        return table | {name: np.full(len(at), v, np.float32) for name, v in constants.items()}

    def _likeness(
        self, looks: Map, at: NDArray[np.intp], seeds: NDArray[np.intp]
    ) -> dict[str, Map]:
        """How voxels compare with the click and with either side, and the paths between them."""
        flat, brain = looks.reshape(len(looks), -1), self.scene.case.brain[self.box]
        click, theirs = flat[:, seeds].mean(axis=1, keepdims=True), flat[:, at]
        half = (slice(None, None, 2),) * 3
        coarse = np.ascontiguousarray(looks[:, *half])

        def whitened(side: Mask) -> tuple[Map, Map]:
            """The mean of one side, and the matrix that makes its spread a unit ball."""
            values = coarse[:, (side & brain)[half]]
            values = np.hstack([values, click, click])
            spread = np.cov(values) + 0.02 * np.eye(len(values))
            whiten = np.linalg.inv(np.linalg.cholesky(spread)).astype(np.float32)
            return values.mean(axis=1, keepdims=True), whiten

        (rest, by_rest), (own, by_own) = whitened(self.movable), whitened(self._own)
        towards = by_rest @ (click - rest)
        contrast = float(np.linalg.norm(towards))
        # Along this direction the rest of the voxel's side lies at 0, and the click near 1.
        direction = (by_rest.T @ towards)[:, 0] / np.float32(contrast**2 + 0.1)
        share = np.tensordot(direction, coarse, 1) - direction @ rest
        unlike = np.linalg.norm(coarse - click[..., None, None], axis=0)
        walls = self._own[half] * np.float32(0.3)
        costs = {
            "edges": [np.linalg.norm(_steps(coarse, axis), axis=0) for axis in (1, 2, 3)],
            "unlike": [np.maximum(unlike - 0.4, 0) + walls] * 3,
            "gaps": [(0.7 - share).clip(0, 1) + walls] * 3,
        }
        cells = tuple(np.array(np.unravel_index(at, brain.shape)) // 2)
        return {
            "contrast": np.full(len(at), np.log1p(contrast), np.float32),
            "share": (direction @ (theirs - rest)).clip(-1, 2),
            "unlike_click": np.log1p(np.linalg.norm(theirs - click, axis=0)),
            "unlike_rest": np.log1p(np.linalg.norm(by_rest @ (theirs - rest), axis=0)),
            "unlike_own": np.log1p(np.linalg.norm(by_own @ (theirs - own), axis=0)),
        } | {
            f"path_{name}": np.log1p(geodesic(steps, self.seeds // 2)[cells])
            for name, steps in costs.items()
        }


def _steps(values: Map, axis: int) -> Map:
    return np.diff(values, axis=axis, prepend=values.take([0], axis))


def geodesic(steps: list[Map], seeds: Points, rounds: int = 2) -> Map:
    """The cost of the cheapest path to each voxel, by raster scans (Toivanen 1996).

    `steps[axis]` is the cost between each voxel and the one before it along that axis. Each round
    finds the paths with up to three more straight legs.
    """
    cost = np.full(steps[0].shape, 1e4, np.float32)
    cost[*seeds.T] = 0
    totals = [np.cumsum(each, axis) for axis, each in enumerate(steps)]
    for axis, total in list(enumerate(totals)) * rounds:
        cost = total + np.minimum.accumulate(cost - total, axis)
        cost = np.flip(np.minimum.accumulate(np.flip(cost + total, axis), axis), axis) - total
    return np.maximum(cost, 0)


def squared_depth(mask: Mask, most: int) -> NDArray[np.uint8]:
    """Each voxel's squared distance to the outside of a mask, up to `most` (11 or less) squared.

    With that limit it is several times as quick as `ndimage.distance_transform_edt`.
    """
    depth = mask * np.uint8(most**2)
    for axis in range(mask.ndim):
        depth = np.ascontiguousarray(np.moveaxis(depth, 0, -1)) if axis else depth
        before = depth.copy()
        for step in range(1, most):
            np.minimum(depth[step:], before[:-step] + step**2, out=depth[step:])
            np.minimum(depth[:-step], before[step:] + step**2, out=depth[:-step])
    return np.moveaxis(depth, 0, -1)
