"""Tiny cases, and a sampler for them that needs no network, for tests of reviews."""

import csv
import hashlib
from dataclasses import replace
from functools import cache
from html.parser import HTMLParser
from types import SimpleNamespace

import nibabel as nib
import numpy as np
from model_fixtures import three_region_result, write_case
from scipy import special

from napari_pbnn.data.case import SEQUENCES, Case
from napari_pbnn.data.corrections import INCLUDED
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.regions import to_labels
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.reader import read_case
from napari_pbnn.models.card import read_card
from napari_pbnn.models.model_file import find_model
from napari_pbnn.review.queue import Queue
from napari_pbnn.review.session import Review
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.settings import SAMPLER_VERSION, ModelRecord, Settings
from napari_pbnn.uncertainty.findings import find
from napari_pbnn.uncertainty.novelty import describe
from napari_pbnn.uncertainty.push_forward import PushForward

SHAPE = (28, 32, 36)
RUN = Run(settings=Settings(samples=24))


@cache
def depth(radius=11.0, shape=SHAPE):
    """Millimetres inside a ball."""
    return radius - np.linalg.norm(np.indices(shape).T - (14, 16, 17), axis=-1).T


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
    """Predicts a ball a little too large, the less surely the later a case's name sorts."""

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
            result=Result(case, {"whole": stats}, model, settings, "cpu"),
            run=lambda: self._fill(case, stats, settings),
        )

    def _fill(self, case, stats, settings):
        blur = 0.3 + 0.4 * (ord(case.name[0]) % 8)
        shifts = np.random.default_rng(settings.seed).normal(0, 0.2 * blur, settings.samples)
        for index in stats.slices:
            draws, inside = (
                range(stats.drawn[index], settings.samples),
                depth(11.4, case.brain.shape)[index],
            )
            stack = special.expit((inside + shifts[draws, None, None]) / blur).astype("f4")
            stats.add_samples(index, stack[:, stats.open[index]])
            yield SimpleNamespace(done=(index + 1) / len(stats.slices))


_KNOWN = {}


def remember_read_outs(patch):
    """Work out each scan's descriptors, and each result's findings, once for all the tests.

    Both follow from their arguments alone, and the same few balls come up hundreds of times.
    """

    def describe_once(case):
        if case.fingerprint not in _KNOWN:
            _KNOWN[case.fingerprint] = describe(case)
        return _KNOWN[case.fingerprint]

    def find_once(scene, risk, left_out, place):
        arrays = (*scene.masks.values(), scene.probability, risk, left_out)
        digests = (hashlib.sha1(np.ascontiguousarray(a)).digest() for a in arrays if a is not None)
        key = (scene.case.fingerprint, scene.region, place((0, 0, 0)), *digests)
        if key not in _KNOWN:
            _KNOWN[key] = find(scene, risk, left_out, place)
        return [replace(finding) for finding in _KNOWN[key]]

    patch.setattr("napari_pbnn.uncertainty.novelty.describe", describe_once)
    patch.setattr("napari_pbnn.runs.refining.find", find_once)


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


def load(review, name):
    return review.load(key_of(review, name))


def judge(review, name, choice, comment=""):
    review.visit(opened := load(review, name))
    return review.give_verdict(opened.key, choice, opened, comment)


def paint(review, name, voxels, state=INCLUDED, region="whole"):
    before = review.corrections_on(opened := load(review, name))
    return review.correct(opened, before, before.marked(voxels, state, region))


def write_regions_result(folder, seed=0):
    """A saved result of three regions, which are balls within one another."""
    radii = {"whole": 11, "core": 7, "enhancing": 4}
    truth = to_labels({name: depth(radius) > 0 for name, radius in radii.items()})
    scans = write_case(ball(seed), folder.parent.with_name("its scans") / folder.name)
    nib.save(nib.Nifti1Image(truth.T, np.diag([-1.0, -1.0, 1.0, 1.0])), next(scans.glob("*seg*")))
    return three_region_result(read_case(scans, ReadOptions(labels="brats2023"))).save(folder)


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.text, self.tags, self.sources = "", set(), []
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def read_csv(file):
    with file.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))
