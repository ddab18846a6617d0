"""Clicks on small and clear-cut lesions, of which real cases have too few to learn from."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from clicking.examples import Table, clicks_on, spoilt
from napari_pbnn.data.case import SEQUENCES, Case
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.data.regions import REGIONS, WHOLE
from napari_pbnn.runs.result import Result
from napari_pbnn.uncertainty.click_features import Scene

_SHAPE = (44, 52, 56)


def shrunk(result: Result, random: np.random.Generator) -> Iterator[Table]:
    """Clicks on copies of the case's tumour, shrunk and moved into its healthy brain."""
    case, source = result.case, nonzero_box(result.case.truth, 3)
    images = {name: image.copy() for name, image in case.sequences.items()}
    truths = {name: case.truth_of(name).copy() for name in REGIONS}
    masks = {name: result.for_region(name).prediction for name in REGIONS}
    changed, healthy = replace(case, sequences=images), np.argwhere(case.brain[::4, ::4, ::4]) * 4
    for region in (WHOLE, WHOLE, WHOLE, WHOLE, random.choice(REGIONS[1:])):
        step = random.integers(2, 7)
        thin = tuple(slice(axis.start, axis.stop, step) for axis in source)
        lesion, copy = case.truth[thin], case.truth_of(region)[thin]
        for corner in random.choice(healthy, 60) if copy.sum() > 20 else ():
            at = tuple(map(slice, corner, corner + lesion.shape))
            room = case.brain[at] & ~truths[WHOLE][at] & ~masks[WHOLE][at]
            if room.shape == lesion.shape and room[lesion].all():
                share = np.minimum(1.3 * ndimage.gaussian_filter(lesion * np.float32(1), 0.6), 1)
                for name, image in images.items():
                    image[at] += share * (case.sequences[name][thin] - image[at]) * room
                truths[WHOLE][at] |= lesion
                truths[region][at] |= copy
                masks[WHOLE][at] |= lesion & (region != WHOLE)
                probability = result.statistics[region].mean if random.random() < 0.6 else None
                scene = Scene(changed, masks, region, probability)
                yield from clicks_on(scene, truths[region], 1, random, box=at)
                break


def made_up(random: np.random.Generator) -> Iterator[Table]:
    """Clicks in a block of noise that holds a few bright lumps, outlined with faults."""

    def smooth(cells: int) -> np.ndarray:
        coarse = random.normal(size=np.floor_divide(_SHAPE, cells) + 2).astype(np.float32)
        fine = np.kron(coarse, np.ones((cells,) * 3, np.float32))
        return 2 * ndimage.uniform_filter(fine, cells)[tuple(map(slice, _SHAPE))]

    waves, axes, lumps = smooth(6), np.ogrid[tuple(map(slice, _SHAPE))], []
    for _ in range(random.integers(1, 4)):
        radii, centre = (
            random.uniform(3, 15) * random.uniform(0.7, 1.3, 3),
            random.uniform(8, 40, 3),
        )
        away = np.sqrt(sum(((a - c) / r) ** 2 for a, c, r in zip(axes, centre, radii, strict=True)))
        lumps.append(away + random.uniform(0, 0.12) * waves)
    depth = np.min(lumps, axis=0)
    truth, core = depth < 1, depth < random.uniform(0, 0.7)
    edge = ndimage.gaussian_filter(truth * np.float32(1), random.uniform(0, 1.3))
    contrasts = random.uniform((-0.4, -0.3, 0.2, 0.3), (0, 0.1, 1.2, 1.2))
    texture, noise = smooth(4) * random.uniform(0, 0.12), random.uniform(0.02, 0.15)
    images = {
        name: 2
        + random.choice((-1, 1)) * texture
        + noise * random.standard_normal(_SHAPE, np.float32)
        + contrast * edge
        + random.uniform(-0.3, 0.8 if name == "t1ce" else 0.3) * core
        for name, contrast in zip(SEQUENCES, contrasts, strict=True)
    }
    found = [each for each in lumps if random.random() < 0.7] or [np.full(_SHAPE, 9.0)]
    mask = np.min(found, axis=0) + random.uniform(0, 0.15) * smooth(8) < random.normal(1, 0.1)
    floor = 10 ** random.uniform(-4, -1)
    probability = ndimage.gaussian_filter(mask * np.float32(1), random.uniform(0, 1.5))
    case = Case("lumps", images, Geometry.plain(_SHAPE))
    scene = Scene(case, {WHOLE: mask}, WHOLE, np.float32(floor + probability * (1 - 2 * floor)))
    yield from clicks_on(spoilt(scene, truth, random), truth, 3, random)
