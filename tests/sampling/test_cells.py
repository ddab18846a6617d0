"""The 3-D U-Net and ensembles of pBNNs, against a plain loop over whole passes."""

import copy
from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from model_fixtures import three_region_model, with_bayesian

from napari_pbnn import Case, load_model, predict
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.models.card import Architecture3D, Card
from napari_pbnn.models.model import Model, build_network
from napari_pbnn.models.preprocessing import standardise
from napari_pbnn.progress import to_the_end
from napari_pbnn.runs.settings import Settings
from napari_pbnn.sampling.explaining import explain
from napari_pbnn.sampling.replay import Replay
from napari_pbnn.sampling.sampler import Sampler, predictor_for

SEED = 5


@torch.no_grad()
def plain_loop(case, model, count, stride=8):
    """(draw, region, slice, row, column): member k mod M with draw k written into its weights."""
    images = np.pad(standardise(case, model.card.preprocessing.sequences), [(0, 0), *[(8, 8)] * 3])
    box = []
    for at in np.nonzero(case.brain):
        side = stride * int(np.ceil((np.ptp(at) + 1) / stride))
        start = 8 + (at.min() + at.max() + 1 - side) // 2
        box.append(slice(start, start + side))
    stack = np.zeros((count, 3, *images.shape[1:]), np.float32)
    for k in range(count):
        network = copy.deepcopy(model.members[k % len(model.members)])
        layers = [layer for layer in network.children() if hasattr(layer, "gaussians")]
        for position, layer in enumerate(layers):
            normal = np.random.default_rng([SEED, position, k]).standard_normal
            for part in layer.gaussians():
                part.mu.add_(part.sigma * torch.from_numpy(normal(part.mu.shape, np.float32)))
        stack[k, :, *box] = network(torch.from_numpy(images[None, :, *box]))[0].sigmoid()
    return stack[..., 8:-8, 8:-8, 8:-8] * case.brain


def assert_made_of(result, stack):
    """Each voxel with count n has the statistics of the first n draws, in every region."""
    for place, stats in enumerate(result.statistics.values()):
        np.testing.assert_array_equal(stats.count, result.push_forward.count)
        for count in np.unique(stats.count[stats.brain]):
            here = stats.count == count
            draws = stack[:count, place, here]
            np.testing.assert_allclose(stats.mean[here], draws.mean(0), atol=1e-4)
            np.testing.assert_allclose(stats.deviation[here], draws.std(0, ddof=1), atol=1e-4)
        np.testing.assert_allclose(
            stats.draw_voxels(), (stack[:8, place] >= 0.5).sum((1, 2, 3)), atol=1
        )


def calls_of(sampler, *names):
    calls = Counter()
    for member in sampler.predictor.members:
        for name in names:
            layer = member.network.get_submodule(name)
            getattr(layer, "layer", layer).register_forward_hook(
                lambda *_, n=name: calls.update([n])
            )
    return calls


@pytest.fixture(scope="module")
def stack(small_case, regions_model):
    return plain_loop(small_case, regions_model, 20)


@pytest.fixture(scope="module")
def sampled(small_case, regions_model):
    return predict(small_case, regions_model, samples=20, seed=SEED, device="cpu")


@pytest.mark.parametrize(
    "layers",
    [
        ["input_layer", "encoder_1b"],
        ["encoder_1a", "decoder_2a"],
        ["coarse_output"],
        ["output_layer"],
    ],
)
def test_batched_draws_at_scattered_voxels_are_those_of_whole_passes(small_case, layers):
    """The networks are random throughout, and the brain reaches the edges of their frame."""
    torch.manual_seed(0)
    images = {name: image[4:20, 16:48, 20:36] + 1 for name, image in small_case.sequences.items()}
    case = Case("block", images, Geometry.plain((16, 32, 16)))
    card = Card(architecture=Architecture3D(widths=(3, 4, 5), head_width=8))
    network = build_network(card)
    network.coarse_output.weight.data *= 10
    model = with_bayesian(Model(card, (network,)), layers)
    settings = Settings(seed=SEED, method="posterior")
    predictor = predictor_for(case, model, settings, torch.device("cpu"), batch=3)
    expected = plain_loop(case, model, 4, stride=16)
    assert expected.std(0).max() > 1e-3
    for wanted in (np.random.default_rng(0).random((16, 32, 16)) < 0.002, case.brain):
        found = to_the_end(predictor.samples(list(range(16)), wanted, 4, "core"))
        np.testing.assert_allclose(found, expected[:, 1, wanted], atol=1e-5)


def test_later_draws_go_only_where_some_region_varies(sampled, stack):
    assert_made_of(sampled, stack)
    count = sampled.push_forward.count
    assert (count[stack[:8].std(0, ddof=1).max(0) > 0.005] > 8).all()
    assert np.mean(count[sampled.case.brain] == 8) > 0.5
    assert (count == 20).any()
    assert [sampled.for_region(name).metrics.dice > 0.3 for name in sampled.regions] == [True] * 3


def test_exact_gives_every_voxel_every_draw(small_case, regions_model, stack):
    result = predict(small_case, regions_model, samples=11, seed=SEED, exact=True, device="cpu")
    assert (result.push_forward.count[small_case.brain] == 11).all()
    assert_made_of(result, stack)


def test_each_trunk_runs_once_and_the_first_outline_needs_only_one(small_case, regions_model):
    sampler = Sampler(small_case, regions_model, Settings(samples=20), device="cpu")
    calls, stats, done = calls_of(sampler, "encoder_1a"), sampler.result.push_forward, []
    for step in sampler.run(lambda: 12):
        done.append(step.done)
        assert calls["encoder_1a"] == 1 or stats.drawn[stats.slices].all()
    assert calls["encoder_1a"] == 2
    assert done == sorted(done) and done[-2] < done[-1] == 1


def test_batch_size_scrolling_and_pausing_change_nothing(small_case, regions_model, sampled, stack):
    rng, result = np.random.default_rng(0), None
    while result is None or not result.finished:
        options = {"earlier": result and result.copy(), "batch": int(rng.choice([1, 3, 7]))}
        sampler = Sampler(small_case, regions_model, sampled.settings, device="cpu", **options)
        list(islice(sampler.run(lambda: int(rng.integers(-2, 26))), rng.integers(20, 40)))
        result = sampler.result
    np.testing.assert_array_equal(result.push_forward.count, sampled.push_forward.count)
    assert_made_of(result, stack)


@pytest.mark.parametrize(
    ("layers", "first_runs"), [(["input_layer"], 9), (["down_2", "output_layer"], 2)]
)
def test_a_bayesian_trunk_is_drawn_whole_and_what_is_before_it_runs_once(
    small_case, layers, first_runs
):
    model = three_region_model(bayesian=layers)
    sampler = Sampler(small_case, model, Settings(samples=9, seed=SEED), device="cpu", batch=1)
    calls = calls_of(sampler, "encoder_1a", "decoder_1a")
    to_the_end(sampler.run())
    assert calls == {"encoder_1a": first_runs, "decoder_1a": 9}
    assert_made_of(sampler.result, plain_loop(small_case, model, 9))


def test_no_voxel_settles_before_every_member_is_heard(small_case):
    model = three_region_model(10, bayesian=())
    with torch.no_grad():
        model.members[-1].output_layer.bias += 100
    result = predict(small_case, model, device="cpu")
    assert result.probability[small_case.brain].min() > 0.09


def test_a_region_is_replayed_and_a_saved_ensemble_keeps_its_posteriors(
    regions_model, sampled, stack, tmp_path
):
    replay = Replay(sampled.for_region("core"), regions_model, "cpu")
    np.testing.assert_allclose(to_the_end(replay.samples(13, 20)), stack[:16, 1, 13], atol=1e-4)
    regions_model.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert (loaded.fingerprint, loaded.card.methods[0]) == (regions_model.fingerprint, "posterior")
    shape = loaded.card.architecture.model_copy(update={"regions": ("whole", "enhancing", "core")})
    swapped = Model(loaded.card.model_copy(update={"architecture": shape}), loaded.members)
    assert swapped.fingerprint != loaded.fingerprint


def test_going_on_keeps_the_region_and_every_threshold(small_case, regions_model, sampled):
    earlier = sampled.at(0.4).for_region("core").at(0.7)
    settings = replace(sampled.settings, samples=30)
    result = Sampler(small_case, regions_model, settings, earlier=earlier).result
    assert (result.region, result.thresholds) == ("core", earlier.thresholds)


def test_the_explanation_finds_each_sequence_in_a_folded_cell(small_case):
    model = three_region_model(1, ["input_layer"])
    with torch.no_grad():
        model.network.input_layer.rho_weight[:, 2::4] += 5  # T2, in each of the eight voxels
    options = {"samples": 3, "device": "cpu", "tumour_region": "enhancing"}
    found = to_the_end(explain(small_case, model, small_case.truth, **options))
    assert found.uncertainty_share["t2"] > 0.9
    assert found.prediction_share["t1ce"] > 0.8
