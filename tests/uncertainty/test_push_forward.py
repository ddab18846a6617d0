from itertools import combinations, pairwise

import numpy as np
import pytest
import torch
from scipy import special, stats
from scipy.spatial import distance

from napari_pbnn.sampling.statistics import RunningMoments
from napari_pbnn.uncertainty.boxes import Box
from napari_pbnn.uncertainty.push_forward import PushForward

WHOLE = Box(0, 0, 9, 7)


def moments(logits, box=WHOLE):
    running = RunningMoments()
    for batch in torch.from_numpy(logits[:, *box.slices]).split(3):
        running.add(batch)
    return running.of(box)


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
            running.add(index, range(start, stop), [moments(logits[start:stop, index])])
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


def test_overlapping_boxes_count_once_and_what_settled_stays_so(stack):
    logits, brain = stack
    running = PushForward(np.ones_like(brain))
    running.add(0, range(8), [moments(logits[:8, 0])])
    running.add(
        0, range(8, 20), [moments(logits[8:20, 0], b) for b in (Box(0, 0, 4, 4), Box(2, 2, 6, 6))]
    )
    running.add(0, range(20, 50), [moments(logits[20:, 0], Box(3, 3, 9, 7))])
    assert [running.count[0, i, i] for i in (0, 2, 3, 6)] == [20, 20, 50, 8]
    for (row, column), count in np.ndenumerate(running.count[0]):
        samples = special.expit(logits[:count, 0, row, column].astype(float))
        assert running.deviation[0, row, column] == pytest.approx(samples.std(ddof=1), abs=1e-5)


def test_draws_cannot_be_skipped_or_repeated(stack):
    logits, brain = stack
    with pytest.raises(ValueError, match="has had 0 draws"):
        PushForward(brain).add(0, range(3, 5), [moments(logits[3:5, 0])])


def test_whole_brain_draws_give_volumes_and_agreement(stack):
    logits, brain = stack
    running = PushForward(brain)
    samples = special.expit(logits[:8])
    assert running.agreement() is None
    for index in range(2):
        running.add(index, range(8), [moments(logits[:8, index])])
        running.keep_draws(index, 0, WHOLE, samples[:, index])
    for threshold in (0.2, 0.5):
        expected = (samples[:, brain] > threshold).sum(axis=1)
        np.testing.assert_array_equal(running.draw_voxels(threshold), expected)
    pairs = combinations(samples[:, brain] > 0.5, 2)
    assert running.agreement() == pytest.approx(np.mean([1 - distance.dice(*p) for p in pairs]))
