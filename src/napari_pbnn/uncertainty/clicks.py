"""Redrawing an outline from a click or a scribble.

A small perceptron gives each voxel near the click the chance that it belongs on the click's side.
`benchmarks/clicks.py` fits it, and compares it with conditioning the posterior and with a
geodesic brush.

The perceptron has 5,000 weights. It sees the four images, the model's probability, and geodesic
distances from the click. It was fitted on simulated clicks in 32 out-of-fold cases and on made-up
lesions. It is apart from the segmentation network so that it also works on an imported mask.
Without the scans, it can go only by shape and probability.
"""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from scipy import ndimage

from napari_pbnn.data.corrections import IN, OUT, Corrections, Voxels, among, enclosing
from napari_pbnn.data.grid import TOUCHING, nonzero_box
from napari_pbnn.uncertainty.click_features import Map, Points, Scene, Surroundings

NETWORK_FILE = Path(__file__).with_name("click_network.safetensors")

Method = Callable[[Surroundings, NDArray[np.intp]], Map]
"""Gives the log odds that each of some voxels of `Surroundings.box` is on the click's side."""

_CAUTION = 0.5  # In log odds. A second click adds more, but what one has spoilt must be found.
_SURE = 3.0  # Log odds are cut to this before they are smoothed.


@cache
def load_network(file: Path = NETWORK_FILE) -> tuple[list[str], Mapping[str, Map]]:
    """The names of a perceptron's inputs, and its weights."""
    with safe_open(file, "numpy") as stored:
        names = stored.keys()
        return stored.metadata()["features"].split(), {n: stored.get_tensor(n) for n in names}


def learnt(near: Surroundings, at: NDArray[np.intp], file: Path = NETWORK_FILE) -> Map:
    """The `Method` that is shipped."""
    (names, weights), table = load_network(file), near.features(at)
    values = np.array([table[name] for name in names], np.float32)
    for layer in range(len(weights) // 2):
        values = weights[f"{layer}.weight"] @ (np.maximum(values, 0) if layer else values)
        values += weights[f"{layer}.bias"][:, None]
    return values[0] - _CAUTION


def clicked(scene: Scene, corrections: Corrections, points: Points, *, inside: bool) -> Corrections:
    """The corrections after one more click or scribble. `scene` has the masks before it.

    It leaves earlier clicks alone, and what was painted unless it lies on the paint.
    """
    (redrawn, _, firm), (_, painted, against) = (IN, OUT) if inside else (OUT, IN)
    region, at = scene.region, np.ravel_multi_index(tuple(points.T), scene.case.geometry.shape)
    held = []
    for name in (region, *(enclosing(region) if inside else ())):
        paint = corrections[name].having(painted)
        held += [corrections[name].having(against), paint[:0] if among(at, paint).any() else paint]
    moved = redraw(scene, points, inside=inside, held=np.concatenate(held))
    return corrections.marked(moved, redrawn, region).marked(at, firm, region)


def redraw(
    scene: Scene,
    points: Points,
    *,
    inside: bool,
    held: Voxels | None = None,
    method: Method = learnt,
) -> Voxels:
    """The voxels that a click moves into the region, or out of it. They are joined to the click.

    Parameters
    ----------
    points
        The click or the scribble. Those on the wrong side are always moved.
    held
        Voxels that must stay as they are.
    """
    mask = scene.masks[scene.region]
    if not len(seeds := points[mask[*points.T] != inside]):
        return np.zeros(0, np.intp)
    near = Surroundings(scene, seeds, inside=inside)
    at, free = np.flatnonzero(near.movable), near.movable.copy()
    # Voxels that are on the click's side already pull a little, so that no slit is left there.
    odds = np.where(mask[near.box] == inside, np.float32(0.5), np.float32(-_SURE))
    odds.flat[at] = method(near, at).clip(-_SURE, _SURE)
    if held is not None:
        places = np.column_stack(np.unravel_index(held, mask.shape)) - near.corner
        places = places[((places >= 0) & (places < free.shape)).all(axis=1)]
        free[*places.T], odds[*places.T] = False, -_SURE
    moved = free & (ndimage.gaussian_filter(odds, 0.6, radius=1) > 0)
    moved[*near.seeds.T] = True
    box = nonzero_box(moved)
    pieces = np.zeros(moved.shape, np.int32)
    pieces[box] = ndimage.label(moved[box], TOUCHING)[0]
    places = np.argwhere(np.isin(pieces, pieces[*near.seeds.T])) + near.corner
    return np.asarray(np.ravel_multi_index(tuple(places.T), mask.shape))
