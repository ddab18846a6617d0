"""Masks as shaded, translucent surfaces. It is numpy alone, so it is as quick without a GPU."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.measure import marching_cubes

from napari_pbnn.data.grid import nonzero_box

PIXELS_A_MM = 2
_NOTHING = np.iinfo(np.int32).max


class Surface(NamedTuple):
    """Points on the edge of a mask, `step` voxels apart at most, and their unit normals: (n, 3)."""

    points: NDArray[np.float32]
    normals: NDArray[np.float32]
    step: int


def surface_of(mask: NDArray, step: int = 1) -> Surface:
    """The surface of every `step`-th voxel. It is smoothed, but even a lone voxel keeps one."""
    box = nonzero_box(mask)
    part = np.pad(mask[box][::step, ::step, ::step] != 0, 3).astype(np.float32)
    if not part.any():
        return Surface(np.zeros((0, 3), np.float32), np.zeros((0, 3), np.float32), step)
    smooth = ndimage.gaussian_filter(part, 1.2)
    points = marching_cubes(np.where(part, smooth.clip(0.55), smooth.clip(max=0.45)), 0.5)[0]
    slopes = [ndimage.map_coordinates(each, points.T, order=1) for each in np.gradient(smooth)]
    normals = -np.stack(slopes, axis=1)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    corner = np.array([axis.start for axis in box], np.float32)
    return Surface((points - 3) * step + corner, normals, step)


def eye_axes(azimuth: float, elevation: float) -> NDArray[np.float32]:
    """Rows that point down the screen, across it and away from the eye, in working axes.

    At no angle the eye is before the face. `azimuth` takes it to the patient's left, in degrees.
    """
    turn, tilt = np.radians((azimuth, elevation))
    superior, level = np.array([1, 0, 0]), np.array([0, -np.cos(turn), np.sin(turn)])
    up = np.cos(tilt) * superior - np.sin(tilt) * level
    eye = np.cos(tilt) * level + np.sin(tilt) * superior
    return np.array([-up, [0, np.sin(turn), np.cos(turn)], -eye], np.float32)


def shades_of(colour: Sequence[float], opacity: float) -> NDArray[np.float32]:
    """(256, RGBA) for a surface from edge-on to face-on. As glass does, it thickens at its edge."""
    facing = np.linspace(0, 1, 256)[:, None]
    lit = np.asarray(colour) * (0.35 + 0.65 * facing) + 0.2 * facing**12
    alpha = opacity + (1 - opacity) * 0.55 * (1 - facing) ** 1.5
    return np.hstack([lit.clip(0, 1), alpha]).astype(np.float32)


def render(
    surfaces: Sequence[tuple[Surface, NDArray]], axes: NDArray, centre: NDArray, reach_mm: float
) -> NDArray[np.float32]:
    """Draw the near side of each surface in its `shades_of`, on black: (row, column, RGB) to 255.

    The picture reaches `reach_mm` to each side of `centre`. Where surfaces coincide, the first is
    in front.
    """
    size = round(2 * reach_mm * PIXELS_A_MM)
    # A pixel holds depth, surface and shade in one number, so that the least is the nearest.
    keys = np.full((len(surfaces), size, size), _NOTHING, np.int32)
    for number, (surface, _) in enumerate(surfaces):
        facing = -surface.normals @ axes[2]
        near = facing > -0.2
        seen = (surface.points[near] - centre) @ axes.T + reach_mm
        rows, columns = (seen[:, :2].T * PIXELS_A_MM).astype(np.intp).clip(0, size - 1)
        depth = (16 * (seen[:, 2] + 0.7 * number + reach_mm)).astype(np.int32)
        shade = (255 * facing[near].clip(0, 1)).astype(np.int32)
        np.minimum.at(
            keys[number].ravel(), rows * size + columns, depth << 12 | number << 8 | shade
        )
        if rows.size:  # Each point grows until it meets its neighbours.
            box = np.s_[number, max(rows.min() - 3, 0) : rows.max() + 4]
            keys[box] = ndimage.minimum_filter(keys[box], PIXELS_A_MM * surface.step + 1)
    shades, picture = np.concatenate([each for _, each in surfaces]), np.zeros((size**2, 3), "f4")
    for layer in np.sort(keys.reshape(len(surfaces), -1), axis=0)[::-1]:
        at = np.flatnonzero(layer != _NOTHING)
        colour = shades[layer[at] & 0xFFF]
        picture[at] += (colour[:, :3] - picture[at]) * colour[:, 3:]
    return np.asarray(255 * ndimage.uniform_filter(picture.reshape(size, size, 3), (3, 3, 1)))
