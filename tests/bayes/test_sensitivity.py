import numpy as np
import pytest
import torch
from torch import nn

from napari_pbnn.bayes.priors import make_bayesian
from napari_pbnn.bayes.sensitivity import rank_layers


def summed_probability(logits):
    return logits.sigmoid().sum()


@pytest.fixture
def problem():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(2, 3, 3), nn.Tanh(), nn.Dropout2d(0.5), nn.Conv2d(3, 1, 1))
    return network.double(), [torch.randn(1, 2, 6, 6).double() for _ in range(3)]


def test_equation_6_matches_finite_differences(problem):
    network, examples = problem
    ranking = rank_layers(network, examples, summed_probability)
    assert network.training
    network.eval()

    @torch.no_grad()
    def slope(weights, index, x):
        values = []
        for step in (1e-6, -2e-6, 1e-6):
            weights.view(-1)[index] += step
            values.append(float(summed_probability(network(x))))
        return (values[0] - values[1]) / 2e-6

    for row in ranking:
        layer = network.get_submodule(row.layer)
        slopes = [
            [slope(w, i, x) for w in layer.parameters() for i in range(w.numel())] for x in examples
        ]
        assert row.parameters == len(slopes[0])
        expected = np.linalg.norm(slopes, axis=1).mean() / row.parameters
        assert row.sensitivity == pytest.approx(expected, rel=1e-6)
    assert len(ranking) == 2
    assert ranking[0].sensitivity > ranking[1].sensitivity


def test_a_bayesian_layer_is_measured_at_its_mean_weights(problem):
    network, examples = problem
    before = rank_layers(network, examples, summed_probability)
    make_bayesian(network, ["0"], delta=1.0)
    assert rank_layers(network, examples, summed_probability) == before
