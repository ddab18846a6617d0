"""Simulated clicks to fit on: on the model's own masks, and on masks that are spoilt on purpose."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from clicking.reader import next_click, scenes
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.runs.result import Result
from napari_pbnn.uncertainty.click_features import Scene, Surroundings

VOXELS_A_CLICK = 700
Table = dict[str, np.ndarray]


def spread_ratio(near: Surroundings, at: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """The standard deviation of the samples' logits at these voxels, over that at the click."""
    mean = near.scene.probability[near.box]
    spread = 0.5 + deviation[near.box] / (mean * (1 - mean) + 1e-3)
    return spread.ravel()[at] / spread[*near.seeds.T].mean()


def examples(result: Result, random: np.random.Generator) -> Iterator[Table]:
    """For each click, the features of some voxels near it, with these columns besides.

    "wrong" is what is to be learnt. "gain" is what the error in Dice falls by, roughly, if the
    voxels that this one stands for are moved; it is 0 for a spoilt mask.
    """
    for scene, truth in scenes(result):
        deviation = result.statistics[scene.region].deviation
        whole = scene.region == WHOLE
        yield from clicks_on(scene, truth, 7 if whole else 4, random, deviation)
        for _ in range(5 if whole else 2):
            yield from clicks_on(
                spoilt(scene, truth, random), truth, 1 + random.integers(2), random
            )


def clicks_on(
    scene: Scene,
    truth: np.ndarray,
    count: int,
    random: np.random.Generator,
    deviation: np.ndarray | None = None,
    box: tuple | None = None,
) -> Iterator[Table]:
    """Some clicks in a row, within `box`. Between them, the error near the last is mended."""
    mask = scene.masks[scene.region].copy()
    scene = replace(scene, masks={**scene.masks, scene.region: mask})
    box = box or nonzero_box(mask | truth)
    size = np.count_nonzero(mask[box]) + np.count_nonzero(truth[box])
    for _ in range(count):
        point = next_click(mask, truth, box, random if random.random() < 0.35 else None)
        if point is None:
            return
        near = Surroundings(scene, point[None], inside=bool(truth[*point]))
        at = np.flatnonzero(near.movable)
        places = np.unravel_index(at, near.movable.shape)
        distance = np.sqrt(sum((a - b) ** 2 for a, b in zip(places, near.seeds[0], strict=True)))
        # Most of what is learnt lies near the click, or near the outline.
        rim = ndimage.maximum_filter(mask[near.box] == near.inside, 5).ravel()[at]
        chance = (1 + 4 * rim) / (distance + 6) ** 2
        chance *= VOXELS_A_CLICK / chance.sum()
        chosen = random.random(len(at)) < chance
        wrong = truth[near.box].ravel()[at] == near.inside
        table = near.features(at[chosen]) | {"wrong": wrong[chosen]}
        table["gain"] = (2 * wrong - 1)[chosen] / np.minimum(chance[chosen], 1) / size
        if deviation is None:
            table["gain"] = table["spread"] = np.zeros(chosen.sum())
        else:
            table["spread"] = spread_ratio(near, at[chosen], deviation)
        yield {name: values.astype(np.float32) for name, values in table.items()}
        mended = wrong & (distance < random.uniform(8, 20))
        mask[near.box][tuple(axis[mended] for axis in places)] = near.inside


def spoilt(scene: Scene, truth: np.ndarray, random: np.random.Generator) -> Scene:
    """The scene as other programs and other scans would give it."""
    case, name, masks = scene.case, scene.region, dict(scene.masks)
    probability, fault = scene.probability.copy(), random.random()
    box = nonzero_box(truth)
    if fault < 0.25:  # The lesion is missed altogether.
        masks = {each: np.zeros_like(truth) for each in masks} if name == WHOLE else masks
        masks[name] = np.zeros_like(truth)
        probability *= 10 ** random.uniform(-4, -0.5)
    elif fault < 0.7:  # A lump is missed, or is called where there is none.
        called = fault > 0.5
        centre = random.choice(np.argwhere(truth[box])) + [axis.start for axis in box]
        centre = np.clip(
            centre + called * random.integers(-35, 35, 3), 0, np.subtract(truth.shape, 1)
        )
        radii, lump = random.uniform(5, 18) * random.uniform(0.7, 1.3, 3), np.zeros_like(truth)
        near = tuple(
            slice(max(at - 24, 0), min(at + 25, n))
            for at, n in zip(centre, truth.shape, strict=True)
        )
        squares = (
            ((a - c) / r) ** 2 for a, c, r in zip(np.ogrid[near], centre, radii, strict=True)
        )
        lump[near] = (sum(squares) < 1) & case.brain[near]
        if called:
            masks[name] = masks[name] | lump
        else:
            within = list(masks)[list(masks).index(name) :]
            masks |= {each: masks[each] & ~lump for each in within}
        against = 10 ** random.uniform(-3, -0.5)
        probability[lump] = 1 - against if called else probability[lump] * against
    if name == WHOLE and random.random() < 0.5:
        masks = {WHOLE: masks[WHOLE]}
    if (lack := random.random()) < 0.08:
        case = case.without_images()
    elif lack < 0.2:
        gone = random.choice(list(case.sequences))
        case = replace(case, sequences={n: a for n, a in case.sequences.items() if n != gone})
    return Scene(case, masks, name, probability if random.random() < 0.5 else None)
