from itertools import combinations, pairwise

import numpy as np
import pytest
import torch
from scipy import special, stats
from scipy.spatial import distance

from napari_pbnn.sampling.sampler import RunningMoments
from napari_pbnn.uncertainty.push_forward import PushForward


def add(running, index, logits, start, stop):
    """Give a slice these draws of (draw, slice, row, column), in batches as the sampler does."""
    moments = RunningMoments(keep=min(stop, 8) - start)
    for batch in torch.from_numpy(logits[start:stop, index][:, running.open[index]]).split(3):
        moments.add(batch)
    running.add_moments(index, range(start, stop), *np.split(moments.table(), [3]))


@pytest.fixture
def stack():
    """Logits (draw, slice, row, column), from sure to wildly unsure, and a brain."""
    rng = np.random.default_rng(0)
    shape = (2, 9, 7)
    logits = rng.normal(0, 6, shape) + rng.uniform(0, 3, shape) ** 3 * rng.normal(size=(50, *shape))
    return logits.astype(np.float32), rng.random(shape) < 0.8


@pytest.mark.parametrize("cuts", [(0, 50), (0, 1, 2, 50), (0, 8, 9, 31, 50)])
def test_running_statistics_match_the_stored_stack(stack, cuts):
    logits, brain = stack
    running = PushForward(brain)
    for index in range(2):
        for start, stop in pairwise(cuts):
            add(running, index, logits, start, stop)
    samples = special.expit(logits.astype(float))

    def bits(p):
        return stats.entropy([p, 1 - p], base=2)

    mean = samples.mean(0)
    for found, expected in (
        (running.mean, mean),
        (running.deviation, samples.std(0, ddof=1)),
        (running.entropy(), bits(mean)),
        (running.mutual_information(), bits(mean) - bits(samples).mean(0)),
        (running.count, 50),
    ):
        np.testing.assert_allclose(found, expected * brain, atol=1e-5)


def test_what_has_settled_stays_so_and_a_record_goes_on_alike(stack):
    logits, brain = stack
    running, first, second = PushForward(np.ones_like(brain)), *np.zeros((2, 9, 7), bool)
    first[:6, :6] = second[3:, 3:] = True
    add(running, 0, logits, 0, 8)
    running.settle(0, first)
    add(running, 0, logits, 8, 20)
    running.settle(0, second)
    running = PushForward.from_record(running.brain, *running.to_record())
    add(running, 0, logits, 20, 50)
    assert running.settles
    assert [running.count[0, i, i] for i in (0, 2, 3, 6)] == [20, 20, 50, 8]
    for (row, column), count in np.ndenumerate(running.count[0]):
        samples = special.expit(logits[:count, 0, row, column].astype(float))
        assert running.deviation[0, row, column] == pytest.approx(samples.std(ddof=1), abs=1e-5)


def test_draws_cannot_be_skipped_or_repeated(stack):
    logits, brain = stack
    with pytest.raises(ValueError, match="has had 0 draws"):
        add(PushForward(brain), 0, logits, 3, 5)


def test_whole_brain_draws_give_volumes_and_agreement(stack):
    logits, brain = stack
    running = PushForward(brain)
    samples = special.expit(logits[:8])
    assert running.agreement() is None
    for index in range(2):
        add(running, index, logits, 0, 5)
        running.add_samples(index, special.expit(logits[5:11, index][:, brain[index]]))
    for threshold in (0.2, 0.5):
        expected = (samples[:, brain] > threshold).sum(axis=1)
        np.testing.assert_array_equal(running.draw_voxels(threshold), expected)
    pairs = combinations(samples[:, brain] > 0.5, 2)
    assert running.agreement() == pytest.approx(np.mean([1 - distance.dice(*p) for p in pairs]))
