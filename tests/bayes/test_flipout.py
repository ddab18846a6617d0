import copy

import pytest
import torch
from bayesian_torch.layers import Conv2dFlipout
from torch import nn
from torch.distributions import Normal, kl_divergence

from napari_pbnn.bayes import elbo
from napari_pbnn.bayes.flipout import SIGMA_FLOOR, FlipoutConv2d
from napari_pbnn.bayes.priors import Prior, make_bayesian


@pytest.fixture
def source():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 5, 3, padding=1))


def bayesian(source, **options):
    network = copy.deepcopy(source)
    make_bayesian(network, ["0"], **{"delta": 0.5} | options)
    return network[0]


def library_layer(ours):
    theirs = Conv2dFlipout(3, 5, 3, padding=1)
    theirs.load_state_dict(ours.state_dict(), strict=False)
    theirs.dnn_to_bnn_flag = True
    return theirs


@pytest.mark.parametrize("prior", ["moped", "normal"])
def test_kl_is_the_sum_that_torch_distributions_gives(source, prior):
    layer = bayesian(source, prior=Prior() if prior == "moped" else Prior(0, 10))
    with torch.no_grad():
        layer.mu_kernel += 0.3
    expected = 0
    for trained, shift in ((source[0].weight, 0.3), (source[0].bias, 0)):
        before = Normal(trained, 1) if prior == "moped" else Normal(0.0, 10.0)
        expected += kl_divergence(Normal(trained + shift, 0.5 * trained.abs()), before).sum()
    torch.testing.assert_close(elbo.kl_divergence(layer), expected)
    assert library_layer(layer).kl_loss() < expected / 20, "bayesian-torch takes a mean"


def test_the_elbo_counts_the_whole_data_and_tempering_divides_that():
    nll, kl = torch.tensor(0.25), torch.tensor(500.0)
    assert elbo.negative_elbo(nll, kl, 1000) * 1000 == 1000 * 0.25 + 500
    assert elbo.negative_elbo(nll, kl, 1000, 10) == elbo.negative_elbo(nll, kl, 100)


@torch.no_grad()
def test_an_images_sum_spreads_as_under_real_weight_draws(source):
    layer = bayesian(source)
    x = torch.ones(8, 3, 12, 12)

    def spread(module):
        return torch.cat([module(x).sum((2, 3)) for _ in range(300)]).std(0)

    def drawn(x):
        weights = (Normal(w, 0.5 * w.abs()).sample() for w in source[0].parameters())
        return nn.functional.conv2d(x, *weights, padding=1)

    real = spread(drawn)
    torch.testing.assert_close(spread(layer), real, rtol=0.2, atol=0)
    assert (spread(library_layer(layer)) < real / 4).all(), "bayesian-torch flips each pixel"


def test_examples_in_a_batch_get_different_noise(source):
    out = bayesian(source)(torch.ones(16, 3, 4, 4))
    assert len(out.flatten(1).unique(dim=0)) > 8


def test_two_passes_before_one_backward_give_the_summed_gradient(source):
    x = torch.randn(2, 3, 6, 6)

    def gradient(layer, together):
        torch.manual_seed(1)
        layer.zero_grad()
        if together:
            (layer(x).square().sum() + layer(x).square().sum()).backward()
        for _ in range(0 if together else 2):
            layer(x).square().sum().backward()
        return layer.rho_kernel.grad.clone()

    layer = bayesian(source)
    torch.testing.assert_close(gradient(layer, True), gradient(layer, False))
    theirs = library_layer(layer)
    assert not torch.allclose(gradient(theirs, True), gradient(theirs, False), rtol=0.1)


def test_the_moped_prior_stays_put_and_is_saved(source):
    layer = bayesian(source)
    optimiser = torch.optim.SGD(layer.parameters(), 1.0)
    layer(torch.randn(2, 3, 4, 4)).sum().backward()
    optimiser.step()
    reloaded = FlipoutConv2d(source[0])
    reloaded.load_state_dict(layer.state_dict())
    assert not torch.equal(reloaded.mu_kernel, source[0].weight)
    assert torch.equal(reloaded.prior_weight_mu, source[0].weight)
    assert "prior_weight_mu" not in library_layer(layer).state_dict()


def test_a_zero_weight_gets_a_floored_sigma_and_a_finite_kl(source):
    nn.init.zeros_(source[0].bias)
    layer = bayesian(source)
    sigma = list(layer.gaussians())[1].sigma
    torch.testing.assert_close(sigma, torch.full((5,), SIGMA_FLOOR), rtol=1e-4, atol=0)
    assert layer.kl_loss().isfinite()


def test_outside_training_it_is_the_source_and_a_random_start_is_not(source):
    x = torch.randn(2, 3, 6, 6)
    torch.testing.assert_close(bayesian(source).eval()(x), source(x))
    assert not torch.allclose(bayesian(source, start="random").eval()(x), source(x), atol=0.1)
