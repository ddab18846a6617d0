"""A simulated reader, who clicks where the outline is most wrong."""

from collections.abc import Iterator

import numpy as np

from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.runs.result import Result
from napari_pbnn.uncertainty.click_features import Scene, squared_depth
from napari_pbnn.uncertainty.clicks import Method, redraw


def scenes(result: Result) -> Iterator[tuple[Scene, np.ndarray]]:
    """The scene and the true mask of each region that the truth does not leave empty."""
    masks = {name: result.for_region(name).prediction for name in result.regions}
    for name in result.regions:
        truth = result.case.truth_of(name)
        if truth is not None and truth.any():
            yield Scene(result.case, masks, name, result.statistics[name].mean), truth


def next_click(
    mask: np.ndarray, truth: np.ndarray, box: tuple, random: np.random.Generator | None = None
) -> np.ndarray | None:
    """The deepest voxel of the missed or the over-called volume; with `random`, any deep one."""
    called, true = np.pad(mask[box], 1), np.pad(truth[box], 1)
    depth = squared_depth(true & ~called, 11) + squared_depth(called & ~true, 11)
    if not (deepest := depth.max()):
        return None
    places = np.argwhere(depth >= (deepest if random is None else deepest / 4))
    place = places[len(places) // 2] if random is None else random.choice(places)
    return place - 1 + [axis.start for axis in box]


def dice_curve(scene: Scene, truth: np.ndarray, method: Method, clicks: int) -> list[float]:
    """Dice before any click, and after each."""
    mask = scene.masks[scene.region].copy()
    scene = Scene(scene.case, {**scene.masks, scene.region: mask}, scene.region, scene.probability)
    curve, clicked = [], np.zeros(0, np.intp)
    while True:
        box = nonzero_box(mask | truth)
        both, sizes = mask[box] & truth[box], (mask[box], truth[box])
        curve.append(2 * np.count_nonzero(both) / sum(map(np.count_nonzero, sizes)))
        if len(curve) > clicks:
            return curve
        if (point := next_click(mask, truth, box)) is not None:
            inside = bool(truth[*point])
            mask.flat[redraw(scene, point[None], inside=inside, held=clicked, method=method)] = (
                inside
            )
            clicked = np.append(clicked, np.ravel_multi_index(point, mask.shape))
