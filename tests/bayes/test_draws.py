import pytest
import torch
from torch import nn

from napari_pbnn.bayes.draws import DrawnNetwork
from napari_pbnn.bayes.priors import make_bayesian


def network_with(*bayesian):
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Conv2d(2, 4, 3, padding=1),
        nn.ReLU(),
        nn.Dropout2d(0.25),
        nn.Conv2d(4, 6, 3, padding=1, groups=2, bias=False),
    )
    make_bayesian(network, bayesian, delta=0.4)
    return network


@pytest.mark.parametrize("dropout", [False, True])
@pytest.mark.parametrize("layers", [["0"], ["3"], ["0", "3"]])
def test_draw_k_is_the_same_in_any_batch_and_differs_by_seed(layers, dropout):
    def drawn(seed):
        return DrawnNetwork(network_with(*layers), seed, posterior=True, dropout=dropout)

    x = torch.randn(1, 2, 5, 7)
    together = drawn(3)(x, range(6))
    alone = drawn(3)
    for k in reversed(range(6)):
        torch.testing.assert_close(alone(x, [k])[0], together[k])
    assert len(together.unique(dim=0)) == 6
    assert not torch.allclose(drawn(4)(x, range(6)), together, atol=0.01)


def test_drawn_weights_follow_the_posterior():
    layer = nn.Conv2d(1, 1, 1, bias=False)
    nn.init.constant_(layer.weight, -2)
    network = nn.Sequential(layer)
    make_bayesian(network, ["0"], delta=0.25)
    weights = DrawnNetwork(network, 0, posterior=True, dropout=False)(
        torch.ones(1, 1, 1, 1), range(2000)
    )
    assert float(weights.mean()) == pytest.approx(-2, abs=0.04)
    assert float(weights.std()) == pytest.approx(0.5, abs=0.03)


def test_dropout_takes_whole_channels_and_keeps_the_mean():
    out = DrawnNetwork(nn.Sequential(nn.Dropout2d(0.25)), 0, posterior=False, dropout=True)(
        torch.ones(1, 50, 2, 2), range(100)
    )
    assert (out == out[..., :1, :1]).all()
    assert float((out == 0).float().mean()) == pytest.approx(0.25, abs=0.02)
    assert float(out.mean()) == pytest.approx(1, abs=0.03)


def test_what_lies_upstream_runs_once_and_the_source_is_untouched():
    network = network_with("3")
    drawn = DrawnNetwork(network, 0, posterior=True, dropout=False)
    batches = []
    drawn.network[0].register_forward_hook(lambda _, __, out: batches.append(len(out)))
    assert len(drawn(torch.randn(1, 2, 4, 4), range(5))) == 5
    assert batches == [1]
    assert network.training
