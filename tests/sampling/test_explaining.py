"""A network whose logit is a weighted sum of its inputs, so that every answer is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from cohort_fixtures import made_result, slab
from scipy import special

from napari_pbnn.api import predict
from napari_pbnn.bayes.flipout import FlipoutConv2d
from napari_pbnn.data.case import SEQUENCES
from napari_pbnn.errors import PbnnError
from napari_pbnn.models.card import UNFITTED, Architecture, Card, Preprocessing
from napari_pbnn.models.model import Model, build_network
from napari_pbnn.progress import to_the_end
from napari_pbnn.sampling.explaining import explain
from napari_pbnn.sampling.replay import Replay, model_of

ORDER, OFFSETS, LIFT = ("flair", "t1", "t2", "t1ce"), (-1, 0, 2), 50.0
_MADE, _RANDOM = made_result(0)[0].case, np.random.default_rng(0)
CASE = replace(
    _MADE,
    sequences={name: _RANDOM.uniform(1, 2, _MADE.brain.shape) * _MADE.brain for name in SEQUENCES},
)
REGION = np.zeros_like(CASE.brain)
REGION[3:5, 5:15, 8:30] = True


def linear_model(means, sigmas=None, bias_sigma=0.0):
    """`means` and `sigmas` give, by sequence, the weight on each of its three slices."""
    card = Card(
        architecture=Architecture(width=1, growth=1, dropout=0),
        preprocessing=Preprocessing(sequences=ORDER, slice_offsets=OFFSETS),
    )
    network = build_network(card).requires_grad_(False)
    for parameter in network.parameters():
        parameter.zero_()

    def kernel(values):
        weights = torch.zeros(1, 12, 3, 3)
        weights[0, :, 1, 1] = torch.tensor([values.get(s, (0.0,) * 3) for s in ORDER]).flatten()
        return weights

    network.encoder_1a.weight.copy_(kernel(means))
    network.encoder_1a.bias.fill_(LIFT)  # Clear of every ReLU.
    network.encoder_1b.weight[0, 0, 1, 1] = network.decoder_1b.weight[0, 0, 1, 1] = 1
    network.decoder_1a.weight[0, 1, 1, 1] = 1  # The skip connection.
    network.output_layer.weight.fill_(1)
    network.output_layer.bias.fill_(-LIFT)
    if sigmas is not None:
        network.encoder_1a = FlipoutConv2d(network.encoder_1a)
        weights, bias = network.encoder_1a.gaussians()
        weights.set_posterior(kernel(means), kernel(sigmas))
        bias.set_posterior(torch.tensor([LIFT]), torch.tensor([bias_sigma]))
    return Model(card, (network,))


def inputs(name):
    """The region's z-scores as (offset, voxel)."""
    image, brain = CASE.sequences[name], CASE.brain
    scores = (image - image[brain].mean()) / image[brain].std() * brain
    return np.array([np.roll(scores, -offset, axis=0)[REGION] for offset in OFFSETS])


def run(model, samples, case=CASE):
    return to_the_end(explain(case, model, REGION, samples=samples, device="cpu"))


@pytest.mark.parametrize(("name", "offset"), [("t1", 0), ("t1ce", 2), ("t2", 1), ("flair", 2)])
def test_all_the_uncertainty_goes_to_the_one_sequence_that_has_any(name, offset):
    sigmas = {name: tuple(0.3 * (at == offset) for at in range(3))}
    found = run(linear_model({"t2": (0, 1.0, 0)}, sigmas), 4)
    assert found.uncertainty_share == pytest.approx(
        {each: float(each == name) for each in SEQUENCES}, abs=1e-6
    )
    assert found.variance_explained == pytest.approx(1, abs=0.01)


def test_shares_are_those_worked_out_by_hand():
    means = {"t1": (0.5, 0, 0), "flair": (0, 1.0, -0.5)}
    sigmas = {"t1": (0.01, 0.01, 0.01), "t1ce": (0, 0, 0.02), "flair": (0.03, 0.02, 0)}
    found = run(linear_model(means, sigmas, bias_sigma=0.03), 400)
    parts = {name: np.dot(weights, inputs(name)) for name, weights in means.items()}
    logit = sum(parts.values())
    slope = special.expit(logit) * special.expit(-logit)
    variance = {
        name: (slope**2 * np.dot(np.square(sigmas.get(name, (0,) * 3)), inputs(name) ** 2)).sum()
        for name in SEQUENCES
    }
    total = sum(variance.values())
    assert sum(found.uncertainty_share.values()) == pytest.approx(1)
    for name in SEQUENCES:
        error = found.share_error[name]
        assert error < 0.025
        assert found.uncertainty_share[name] == pytest.approx(
            variance[name] / total, abs=3 * error + 1e-4
        )
        without = special.expit(logit - parts.get(name, 0))
        assert np.allclose(found.without[name], without, atol=1e-4)
    with_bias = total + (slope**2).sum() * 0.03**2
    assert found.variance_explained == pytest.approx(total / with_bias, abs=0.06)
    summary = found.summary()
    assert summary["prediction_share"]["t2"] == summary["without"]["t2"]["lost_ml"] == 0
    lost = (logit > 0) & (parts["t1"] <= 0)
    assert summary["without"]["flair"]["lost_ml"] == lost.sum() / 1000


def test_a_missing_sequence_has_no_part():
    case = replace(CASE, sequences={name: CASE.sequences[name] for name in SEQUENCES[1:]})
    every = dict.fromkeys(SEQUENCES, (0.1,) * 3)
    found = run(linear_model(every, every), 3, case)
    assert found.uncertainty_share["t1"] == found.prediction_share["t1"] == 0


def test_without_a_bayesian_first_layer_only_the_prediction_is_explained():
    summary = run(linear_model({"t1ce": (0, 1.0, 0)}), 2).summary()
    assert (summary["uncertainty_share"], summary["prediction_share"]["t1ce"]) == (None, 1)
    assert "not Bayesian" in summary["withheld"]


def test_replayed_samples_are_the_results_own(default_model):
    result = predict(slab(0), default_model, samples=5, seed=7, exact=True, device="cpu")
    index = int(result.push_forward.slices[1])
    replay = Replay(result, model_of(result), "cpu")
    samples = to_the_end(replay.samples(index, 5))
    assert result.uncertainty[index].max() > 0.01
    assert np.allclose(samples.mean(axis=0), result.probability[index], atol=1e-4)
    assert np.allclose(samples.std(axis=0, ddof=1), result.uncertainty[index], atol=1e-4)
    with pytest.raises(PbnnError, match="not at hand"):
        model_of(replace(result, model=replace(result.model, fingerprint="0" * 64)))


def test_the_input_is_shown_by_sequence_and_offset():
    tensor = Replay(replace(made_result(0)[0], case=CASE), linear_model({}), "cpu").inputs(3)
    assert tensor.shape[:2] == (4, 3)
    image, plane = CASE.sequences["t1ce"], tensor[3, 2]
    scores = (image[5][CASE.brain[5]] - image[CASE.brain].mean()) / image[CASE.brain].std()
    assert np.allclose(plane[plane != 0], scores, atol=1e-4)


def test_shares_of_an_unfitted_posterior_say_so(default_model):
    posterior = default_model.card.posterior.model_copy(update={"fitted": False})
    model = replace(
        default_model, card=default_model.card.model_copy(update={"posterior": posterior})
    )
    found = to_the_end(explain(CASE, model, REGION, samples=2, device="cpu"))
    assert UNFITTED in found.summary()["warnings"]
