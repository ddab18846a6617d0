"""The command line in this process, tiny cases, and a Dask cluster on the loopback interface."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from model_fixtures import write_case


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys):
    """Run `napari-pbnn` with these arguments."""
    from napari_pbnn.cli.main import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Ran(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def new_user(monkeypatch, tmp_path_factory):
    """Give the test an empty cache and settings folder. Calling this gives it new ones again."""

    def change():
        home = tmp_path_factory.mktemp("home")
        monkeypatch.setenv("NAPARI_PBNN_CACHE", str(home / "cache"))
        monkeypatch.setenv("NAPARI_PBNN_CONFIG", str(home / "config"))
        return home

    change()
    return change


@pytest.fixture
def samplers(monkeypatch, new_user):
    """For each sampler that starts, from an empty store: the case's name and its draws so far."""
    from napari_pbnn.sampling.sampler import Sampler

    started = []

    def run(self, *focus, run=Sampler.run):
        started.append((self.result.case.name, int(self.result.push_forward.drawn.max())))
        return run(self, *focus)

    monkeypatch.setattr(Sampler, "run", run)
    return started


@cache
def slab(seed):
    """The four slices of a small phantom that hold most tumour; the others are blank.

    Tests must not change its arrays.
    """
    from napari_pbnn.data.phantom import phantom

    case = phantom(seed, small=True)
    first = int(np.convolve(case.truth.sum(axis=(1, 2)), np.ones(4), "valid").argmax())
    kept = np.zeros((len(case.truth), 1, 1), bool)
    kept[first : first + 4] = True
    sequences = {name: image * kept for name, image in case.sequences.items()}
    return replace(case, sequences=sequences, truth=case.truth & kept)


@pytest.fixture(scope="session")
def slabs(tmp_path_factory):
    """A folder of three such cases, case_0 to case_2."""
    folder = tmp_path_factory.mktemp("slabs")
    for seed in range(3):
        write_case(slab(seed), folder / f"case_{seed}")
    return folder


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The address of a scheduler with a spawned worker, which takes two cases at once."""
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        memory_limit=0,
        local_directory=tmp_path_factory.mktemp("dask"),
    ) as local:
        # The workers are other processes, which must let miniature heads pass too.
        with distributed.Client(local) as client:
            client.run(
                exec, "from napari_pbnn.checks import input_warnings as w; w.LEAST_BRAIN_ML = 0", {}
            )
        yield local.scheduler_address


def made_result(seed, samples=4):
    """A result made without a network, its stack of draws, and an assessment made by hand."""
    from scipy import special

    from napari_pbnn.data.case import SEQUENCES, Case
    from napari_pbnn.data.geometry import Geometry
    from napari_pbnn.runs.assessment import Assessment
    from napari_pbnn.runs.result import Result
    from napari_pbnn.runs.settings import ModelRecord, Settings
    from napari_pbnn.uncertainty.push_forward import PushForward

    random, shape = np.random.default_rng(seed), (8, 24, 44)
    image = np.pad(random.uniform(1, 2, np.subtract(shape, 2)), 1)
    depth = 5 + seed % 5 - np.linalg.norm(np.indices(shape).T - (4, 12, 12), axis=-1).T
    case = Case(f"made_{seed}", dict.fromkeys(SEQUENCES, image), Geometry.plain(shape), depth > 0)
    case = replace(case, truth=case.truth & case.brain)
    logits = depth.clip(-6) + random.normal(size=shape) + random.normal(size=(samples, *shape))
    draws = special.expit(logits).astype(np.float32) * case.brain
    stats = {"whole": PushForward.of_samples(case.brain, draws)}
    settings = Settings(samples=samples, method="posterior")
    result = Result(case, stats, ModelRecord("made", "0" * 64), settings, "cpu")
    trust = Assessment(
        (),
        error_risk=special.expit(-abs(depth) * 2).astype(np.float32) * case.brain,
        inner=result.probability > 0.7,
        outer=result.probability > 0.3,
        volume_interval_ml=(0.98 * result.volume_ml, 1.02 * result.volume_ml),
        expected_dice=0.8 + 0.02 * (seed % 5),
    )
    return result, draws, trust
