import itertools

import pytest
import torch

from napari_pbnn import PbnnError
from napari_pbnn.training import loop as loop_module
from napari_pbnn.training.loop import Loop, silent


def make(checkpoint, steps=30, fail_at=None, **options):
    torch.manual_seed(0)
    network = torch.nn.Linear(3, 1)

    def loss(step):
        x = torch.randn(8, 3)
        return (network(x) - x.sum(1, keepdim=True)).square().mean() / (step != fail_at), {}

    optimiser = torch.optim.AdamW(network.parameters(), 0.1)
    return Loop(network, optimiser, loss, checkpoint, {"seed": 0}, steps, **options)


@pytest.fixture
def ticking(monkeypatch):
    """A clock on which a step takes ten seconds."""
    clock = itertools.count(step=10)
    monkeypatch.setattr(loop_module, "time", type("Time", (), {"monotonic": lambda: next(clock)}))


def test_a_diverged_run_keeps_its_last_good_state_and_resumes_to_the_same_weights(
    tmp_path, ticking
):
    whole = make(tmp_path / "whole")
    whole.run(0, silent)
    assert whole.history[-1]["loss"] < whole.history[0]["loss"] / 10
    with pytest.raises(PbnnError, match=r"diverged at step 17.*last good state"):
        make(tmp_path / "broken", fail_at=17).run(0, silent)
    resumed = make(tmp_path / "broken")
    resumed.resume()
    assert 0 < len(resumed.history) <= 17
    resumed.run(0, silent)
    assert resumed.history == whole.history
    assert torch.equal(resumed.network.weight, whole.network.weight)


def test_a_time_budget_ends_the_run_with_the_rate_decayed(tmp_path, ticking):
    loop = make(tmp_path / "checkpoint", steps=10_000, minutes=5)
    loop.run(0, silent)
    assert len(loop.history) == 30
    assert loop.optimiser.param_groups[0]["lr"] < 0.005
