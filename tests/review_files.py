"""Tiny cases, and a sampler for them that needs no network, for tests of reviews."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
from model_fixtures import write_case
from scipy import special

from napari_pbnn.data.case import SEQUENCES, Case
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.models.card import read_card
from napari_pbnn.models.shipped import find_model
from napari_pbnn.review.queue import Queue
from napari_pbnn.review.run import Run
from napari_pbnn.review.session import Review
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import SAMPLER_VERSION, ModelRecord, Settings
from napari_pbnn.uncertainty.boxes import Box
from napari_pbnn.uncertainty.push_forward import Moments, PushForward, binary_entropy

SHAPE = (28, 32, 36)
RUN = Run(settings=Settings(samples=24))


@cache
def depth(radius=11.0):
    """Millimetres inside a ball."""
    return radius - np.linalg.norm(np.indices(SHAPE).T - (14, 16, 17), axis=-1).T


def ball(seed):
    """A block of noise with a tumour of 5.6 mL, which is enough for calibrated read-outs."""
    random, truth = np.random.default_rng(seed), depth() > 0
    images = {name: random.uniform(1, 2, SHAPE) + 0.5 * truth for name in SEQUENCES}
    return Case(f"ball {seed}", images, Geometry.plain(SHAPE), truth)


def write_balls(folder, **seeds):
    for name, seed in seeds.items():
        write_case(ball(seed), folder / name)
    return folder


class Sampler:
    """Predicts a ball a little too large, the more doubtfully the later a case's name sorts."""

    def __init__(self):
        self.started = []
        self.calibration = read_card(find_model("default")).calibration
        self.calibration["scope"]["sampler_version"] = SAMPLER_VERSION

    def __call__(self, case, settings, earlier):
        self.started.append(
            (case.name, earlier.settings.samples if earlier else 0, settings.samples)
        )
        stats = earlier.push_forward if earlier else PushForward(case.brain)
        model = ModelRecord("made", self.calibration["scope"]["model_fingerprint"])
        model = replace(model, calibration=self.calibration)
        return SimpleNamespace(
            result=Result(case, stats, model, settings, "cpu"),
            run=lambda: self._fill(case, stats, settings),
        )

    def _fill(self, case, stats, settings):
        blur = 0.3 + 0.4 * (ord(case.name[0]) % 8)
        shifts = np.random.default_rng(settings.seed).normal(0, 0.2 * blur, settings.samples)
        box, inside = Box(0, 0, *SHAPE[1:]), depth(11.4)
        for index in stats.slices:
            draws = range(stats.drawn[index], settings.samples)
            stack = special.expit((inside[index] + shifts[draws, None, None]) / blur).astype("f4")
            spread, entropy = stack.var(axis=0) * len(stack), binary_entropy(stack).mean(axis=0)
            stats.add(index, draws, [Moments(box, stack.mean(axis=0), spread, entropy)])
            if not draws.start:
                stats.keep_draws(index, 0, box, stack[:8])
            yield SimpleNamespace(done=(index + 1) / len(stats.slices))


def finish(review):
    """Run the queue to its end, and give what was sampled: name, samples before, samples after."""
    sampler = Sampler()
    for _ in Queue(review, sampler).run():
        pass
    return sampler.started


def opened_review(folder, reader="Ann", **asked):
    review = Review.open(folder, reader=reader, **{"run": RUN} | asked)
    finish(review)
    return review


def key_of(review, name):
    return next(row.key for row in review.rows() if row.name == name)


def names(review):
    return "".join(row.name for row in review.rows())


def judge(review, name, choice, comment=""):
    key = key_of(review, name)
    result = review.load(key).result
    review.visit(key)
    return review.give_verdict(key, choice, result, comment)
