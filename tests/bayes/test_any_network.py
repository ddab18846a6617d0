"""Every kind of layer, against torch's own layer under explicit weight draws."""

import copy

import pytest
import torch
from torch import nn
from torch.distributions import Normal, kl_divergence

from napari_pbnn import PbnnError, bayes
from napari_pbnn.bayes.flipout import bayesian_layers, bayesian_version, in_mode


class Standardised(nn.Conv2d):
    """Not linear in its weights."""

    def forward(self, x):
        return nn.functional.conv2d(x, self.weight / self.weight.std(), self.bias)


LAYERS = {
    "linear": (lambda: nn.Linear(4, 3), (4,)),
    "linear on tokens": (lambda: nn.Linear(4, 3, bias=False), (5, 4)),
    "1-D": (lambda: nn.Conv1d(4, 2, 3, padding="same", dilation=2), (4, 6)),
    "reflected": (lambda: nn.Conv2d(4, 6, 3, 2, 1, groups=2, padding_mode="reflect"), (4, 5, 5)),
    "circular": (lambda: nn.Conv2d(4, 2, 3, 1, 2, bias=False, padding_mode="circular"), (4, 4, 4)),
    "3-D": (lambda: nn.Conv3d(4, 2, (1, 3, 3), 1, 1, padding_mode="replicate"), (4, 3, 3, 3)),
    "transposed 1-D": (lambda: nn.ConvTranspose1d(4, 2, 2, 2), (4, 3)),
    "transposed": (lambda: nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2), (4, 3, 3)),
    "transposed 3-D": (lambda: nn.ConvTranspose3d(4, 2, 2, 2, bias=False), (4, 2, 2, 2)),
    "batch norm": (lambda: nn.BatchNorm2d(4), (4, 3, 3)),
    "instance norm": (lambda: nn.InstanceNorm3d(4, affine=True), (4, 2, 2, 2)),
    "group norm": (lambda: nn.GroupNorm(2, 4), (4, 3, 3)),
    "layer norm": (lambda: nn.LayerNorm((2, 3)), (4, 2, 3)),
    "RMS norm": (lambda: nn.RMSNorm(3), (4, 3)),
    "subclass": (lambda: Standardised(4, 2, 3), (4, 4, 4)),
}


@pytest.mark.parametrize("kind", LAYERS)
@torch.no_grad()
def test_a_layer_keeps_its_function_and_spreads_as_real_draws_do(kind):
    torch.manual_seed(0)
    make, shape = LAYERS[kind]
    source = make().double().eval()
    for values in source.state_dict().values():
        if values.is_floating_point():
            values.copy_(torch.rand_like(values) + 0.5)
    network, x = nn.Sequential(copy.deepcopy(source)), torch.randn(2, *shape).double() + 1
    bayes.make_bayesian(network, prior=bayes.Prior(0.5, 2), delta=0.3)
    torch.testing.assert_close(network(x), source(x))

    posterior = {name: Normal(w, 0.3 * w.abs()) for name, w in source.named_parameters()}
    expected = sum(kl_divergence(q, Normal(0.5, 2.0)).sum() for q in posterior.values())
    torch.testing.assert_close(bayes.kl_divergence(network), expected)

    draws = {name: q.sample((250,)) for name, q in posterior.items()}
    real = torch.vmap(lambda weights: torch.func.functional_call(source, weights, x))(draws)
    with in_mode(network, flipout=True):
        flipout = torch.stack([network(x) for _ in range(250)])
    for ours in (flipout, bayes.sample(network, x, 250)):
        assert ((ours.mean(0) - real.mean(0)).abs() < 0.4 * real.std(0)).all()
        torch.testing.assert_close(ours.std(0), real.std(0), rtol=0.3, atol=0)
        # Noise drawn for each pixel would cancel in a sum.
        sums = [each.flatten(2).sum(2).std(0) for each in (ours, real)]
        torch.testing.assert_close(*sums, rtol=0.3, atol=0)

    reloaded = bayesian_version(make().double()).eval()
    reloaded.load_state_dict(network[0].state_dict())
    torch.testing.assert_close(reloaded(x), source(x))
    torch.testing.assert_close(reloaded.kl_loss(), expected)


def test_a_bayesian_batch_norm_counts_each_batch_once():
    plain, network, x = nn.BatchNorm1d(3), nn.Sequential(nn.BatchNorm1d(3)), torch.randn(8, 3)
    bayes.make_bayesian(network)
    network(x), plain(x)
    torch.testing.assert_close(network[0].running_mean, plain.running_mean)


def test_a_layer_whose_parent_reads_its_weights_is_random_all_the_same():
    torch.manual_seed(0)
    network = nn.TransformerEncoderLayer(4, 2, 8, dropout=0, batch_first=True).eval()
    x = torch.randn(2, 3, 4)
    before = network(x)
    bayes.make_bayesian(network, "self_attn.out_proj", delta=0.5)
    torch.testing.assert_close(network(x), before)
    assert bayes.sample(network, x, 8).std(0).mean() > 0.01
    network.train()(x)[..., 0].sum().backward()
    assert network.self_attn.out_proj.rho_weight.grad.abs().sum() > 0


def test_a_layer_used_twice_takes_one_draw_in_both_places():
    layer = nn.Linear(1, 1, bias=False)
    network = nn.Sequential(layer, layer)
    bayes.make_bayesian(network, sigma=5)
    assert network[0] is network[1]
    squares = bayes.sample(network, torch.ones(1, 1), 30)
    assert squares.min() >= 0
    assert squares.max() > 25


def test_a_prior_may_be_another_networks_weights():
    network, other = (nn.Sequential(nn.Linear(2, 3)) for _ in range(2))
    bayes.make_bayesian(network, prior=bayes.Prior(other.state_dict(), 0.1))
    assert network[0].prior_bias_mu.equal(other[0].bias)


@pytest.mark.parametrize(
    ("layers", "options", "cause"),
    [
        (["0", "1"], {}, "no layer '1'"),
        (["0", "2"], {}, "weights of its own"),
        (["0", "4"], {}, "weights of its own"),
        ([], {}, "No layer was chosen"),
        (["0"], {"delta": 0}, "above 0"),
        (["0"], {"prior": bayes.Prior(0, -1)}, "sigma above 0"),
        (["0"], {"prior": bayes.Prior({"0.weight": torch.zeros(2, 2)})}, "no entry '0.bias'"),
        (["0"], {"prior": bayes.Prior({"0.weight": torch.zeros(3)})}, r"\(3,\), not \(2, 2\)"),
    ],
)
def test_a_refusal_changes_nothing(layers, options, cause):
    computed = nn.utils.parametrizations.weight_norm(nn.Linear(2, 2))
    network = nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 2), nn.Linear(2, 2), computed)
    network[3].weight = network[2].weight
    with pytest.raises(PbnnError, match=cause):
        bayes.make_bayesian(network, layers, **options)
    assert not bayesian_layers(network)
    with pytest.raises(PbnnError, match="would all agree"):
        bayes.sample(network, torch.ones(1, 2), 2)


def test_a_bayesian_network_prints_each_layer_with_its_options():
    network = nn.Sequential(nn.Conv2d(1, 2, 3, bias=False), nn.BatchNorm2d(2), nn.Linear(2, 3))
    expected = repr(network).replace("Conv", "FlipoutConv").replace("Linear", "FlipoutLinear")
    bayes.make_bayesian(network)
    assert repr(network) == expected.replace("BatchNorm2d", "FlipoutNorm")
