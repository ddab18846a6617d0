"""The command line in this process, tiny cases, and a Dask cluster on the loopback interface."""

from dataclasses import replace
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
def samplers(monkeypatch):
    """For each sampler that batch runs start: the case's name, and the draws it had by then."""
    from napari_pbnn.cohort import pinning

    started = []

    class Watched(pinning.Sampler):
        def run(self):
            started.append((self.result.case.name, int(self.result.push_forward.drawn.max())))
            return super().run()

    monkeypatch.setattr(pinning, "Sampler", Watched)
    return started


def slab(seed):
    """The four slices of a small phantom that hold most tumour; the others are blank."""
    from napari_pbnn.cases.phantom import phantom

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


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """The address of a scheduler with two worker processes."""
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        memory_limit=0,
        local_directory=tmp_path_factory.mktemp("dask"),
    ) as local:
        yield local.scheduler_address
