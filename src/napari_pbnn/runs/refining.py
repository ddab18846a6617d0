"""Correcting a result by clicks, and finding where a click would help most."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from napari_pbnn.data.corrections import CLICKED_OUT, to_mask
from napari_pbnn.data.grid import TOUCHING, nonzero_box
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.errors import PbnnError
from napari_pbnn.runs.edits import risk_after
from napari_pbnn.runs.result import Result
from napari_pbnn.uncertainty.click_features import Map, Points, Scene
from napari_pbnn.uncertainty.clicks import clicked
from napari_pbnn.uncertainty.findings import Finding, find, uncalibrated_risk


def refine(
    result: Result, inside: ArrayLike = (), outside: ArrayLike = (), region: str = WHOLE
) -> Result:
    """Redraw a region's outline in 3-D, from points that are in it and points that are not.

    Each point ends on the side that it was given for, and later calls leave it there unless they
    name it again. Nothing changes more than 30 mm from a point. The network does not run, and
    `result` is left as it is.

    Parameters
    ----------
    inside, outside
        Points as (slice, row, column) on the working grid. Those that touch form one scribble.
    region
        "whole", "core" or "enhancing". The regions round it grow with it, and those within it
        shrink with it.

    Returns
    -------
    Result
        The corrected result, seen for `region`.
    """
    if not result.finished:
        raise PbnnError("The run is unfinished, so its outline may still move. Finish it first.")
    result, shape = result.for_region(region), result.case.geometry.shape
    wanted = {True: _voxels(inside, shape, "inside"), False: _voxels(outside, shape, "outside")}
    if len(both := np.intersect1d(wanted[True], wanted[False])):
        point = tuple(map(int, np.unravel_index(both[0], shape)))
        raise PbnnError(f"The point {point} is given as both inside and outside.")
    for side, voxels in wanted.items():
        for points in _scribbles(voxels, shape):
            # The points still to come hold the redrawing back, as earlier clicks do.
            marks = result.corrections
            coming = marks.marked(wanted[False], CLICKED_OUT, region) if side else marks
            step = clicked(scene_of(result), coming, points, inside=side).difference(coming)
            result = result.with_corrections(marks.updated(step))
    return result


def findings_of(result: Result) -> tuple[Map, list[Finding]]:
    """The region's error risk, or its stand-in where that is withheld, and its findings."""
    if (risk := result.assessment().error_risk) is None:
        model = result.uncorrected
        risk = risk_after(result, uncalibrated_risk(model.probability, model.prediction))
    return risk, find(scene_of(result), risk, result.left_out, result.placement.place)


def scene_of(result: Result) -> Scene:
    """What a click on the result's region can draw on."""
    masks = {name: result.for_region(name).prediction for name in result.regions}
    probability = result.push_forward.mean if result.has_probability else None
    return Scene(result.case, masks, result.region, probability)


def _voxels(points: ArrayLike, shape: tuple[int, ...], name: str) -> Points:
    """Flat indices of the voxels nearest to some points, or to one."""
    try:
        places = np.rint(np.atleast_2d(np.asarray(points, float)))
    except (TypeError, ValueError):
        places = np.zeros((1, 1))
    if not places.size:
        return np.zeros(0, np.intp)
    if places.shape[1:] != (3,):
        raise PbnnError(f"`{name}` must be a list of points, each (slice, row, column).")
    if (off := ~((places >= 0) & (places < shape)).all(axis=1)).any():
        point = ", ".join(f"{value:g}" for value in places[off][0])
        raise PbnnError(f"The point ({point}) of `{name}` is outside the working grid, {shape}.")
    return np.asarray(np.ravel_multi_index(tuple(places.astype(np.intp).T), shape))


def _scribbles(voxels: Points, shape: tuple[int, ...]) -> list[Points]:
    """The voxels in groups that touch, in the order in which they were given."""
    if not voxels.size:
        return []
    points, mask = np.column_stack(np.unravel_index(voxels, shape)), to_mask(voxels, shape)
    pieces = ndimage.label(mask[nonzero_box(mask)], TOUCHING)[0][*(points - points.min(axis=0)).T]
    return [points[pieces == number] for number in dict.fromkeys(pieces.tolist())]
