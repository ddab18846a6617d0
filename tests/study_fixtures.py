"""Studies of made-up patients, whose lesions are balls of known size. No network runs."""

from functools import cache

import numpy as np
from scipy import ndimage, special

from napari_pbnn.data.case import Case, CaseWarning
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.grid import Grid
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import ModelRecord, Settings
from napari_pbnn.uncertainty.push_forward import PushForward

SHAPE = (56, 76, 68)
HERE, THERE = (28, 26, 24), (28, 56, 46)
TREATED = CaseWarning("post-treatment", "The scan seems to be after surgery.")


@cache
def distance(centre):
    return np.linalg.norm(np.moveaxis(np.indices(SHAPE), 0, -1) - centre, axis=-1)


@cache
def anatomy(patient):
    """Every patient has the same outline, and folds of their own."""
    folds = ndimage.gaussian_filter(np.random.default_rng(patient).normal(size=SHAPE), 1.8)
    inside = sum(((at + 0.5) * 2 / n - 1) ** 2 for at, n in zip(np.indices(SHAPE), SHAPE)) < 0.85  # noqa: B905
    return ((500 + 60 * folds / folds.std()) * inside).astype(np.float32)


def study(name, balls, *, patient=0, shift=0, margin=4, model="a", **case):
    """`balls` gives the radius of enhancing tumour by centre. Oedema lies `margin` mm round it.

    With `shift`, the head lies that many rows further back in the array, and elsewhere in space.
    """
    depth = np.max([np.full(SHAPE, -99.0), *(r - distance(at) for at, r in balls.items())], axis=0)
    depth, head = (np.roll(each, shift, 1) for each in (depth, anatomy(patient)))
    affine = Geometry.plain(SHAPE).stored.affine.copy()
    affine[:3, 3] += 9 * shift
    contrasts = {"t1": -0.1, "t1ce": 0.6, "t2": 0.5, "flair": 0.4}
    images = {each: head * (1 + np.float32(by) * (depth > 0)) for each, by in contrasts.items()}
    made = Case(name, images, Geometry(Grid(SHAPE[::-1], affine)), **case)
    statistics = {
        region: PushForward.of_samples(
            made.brain, special.expit(3 * (depth + mm), dtype="f4")[None]
        )
        for region, mm in (("whole", margin), ("core", 0), ("enhancing", 0))
    }
    settings = Settings(samples=1, exact=True, method="deterministic")
    return Result(made, statistics, ModelRecord(model, model * 64), settings, "cpu")


def ball_ml(radius):
    return 4 / 3 * np.pi * radius**3 / 1000
