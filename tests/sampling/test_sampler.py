import copy
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from torch.nn import functional

from napari_pbnn import Model, PbnnError, predict
from napari_pbnn.models.card import Architecture, Card
from napari_pbnn.models.model import build_network, ensemble_of
from napari_pbnn.runs.settings import Settings
from napari_pbnn.sampling.boxes import BoxPredictor
from napari_pbnn.sampling.sampler import Sampler

TOLERANCE = 1e-4  # As docs/performance.md states.


def sampler(case, model, samples=40, **options):
    return Sampler(case, model, Settings(samples=samples), device="cpu", **options)


def finished(running, *focus):
    for _ in running.run(*focus):
        pass
    return running.result


def assert_same(result, other):
    np.testing.assert_array_equal(result.push_forward.count, other.push_forward.count)
    np.testing.assert_allclose(result.probability, other.probability, atol=TOLERANCE)
    np.testing.assert_allclose(result.uncertainty, other.uncertainty, atol=TOLERANCE)
    np.testing.assert_allclose(
        result.push_forward.draw_voxels(), other.push_forward.draw_voxels(), atol=1
    )


@pytest.fixture(scope="module")
def small_case(small_case):
    """The small phantom with only the five slices round 14, since each costs the same."""
    kept = (abs(np.arange(24) - 14) <= 2).reshape(-1, 1, 1)
    sequences = {name: image * kept for name, image in small_case.sequences.items()}
    return replace(small_case, sequences=sequences, truth=small_case.truth & kept)


@pytest.fixture(scope="module")
def reference(small_case, default_model):
    result = finished(sampler(small_case, default_model))
    assert {8, 40} <= set(np.unique(result.push_forward.count)), "parts must settle, and parts not"
    return result


@torch.no_grad()
def test_exact_is_a_plain_loop_over_whole_volume_weight_draws(small_case, default_model):
    result = predict(small_case, default_model, samples=10, seed=5, exact=True, device="cpu")
    assert (result.push_forward.count[small_case.brain] == 10).all()
    images = np.stack([small_case.sequences[name] for name in ("t1", "t1ce", "t2", "flair")])
    inside = images[:, small_case.brain]
    scores = np.zeros_like(images)
    scores[:, small_case.brain] = (inside - inside.mean(1, keepdims=True)) / inside.std(
        1, keepdims=True
    )
    padded = np.pad(scores.clip(-6, 6), ((0, 0), (0, 0), (16, 16), (16, 16)))
    network = copy.deepcopy(default_model.network)
    bayesian = default_model.network.encoder_1a
    for index in np.argsort(small_case.truth.sum(axis=(1, 2)))[-2:]:
        box = []  # The brain and two pixels round it, centred in sides that are multiples of 16.
        for at in np.nonzero(small_case.brain[index]):
            side = 16 * int(np.ceil((np.ptp(at) + 5) / 16))
            start = 16 + (at.min() + at.max() + 1 - side) // 2
            box.append(slice(start, start + side))
        x = torch.from_numpy(padded[:, [index - 2, index, index + 2]][..., *box])
        stack = np.zeros((10, *padded.shape[2:]))
        for k in range(10):
            rng = np.random.default_rng([5, 0, k])
            for part in ("kernel", "bias"):
                mu, rho = getattr(bayesian, f"mu_{part}"), getattr(bayesian, f"rho_{part}")
                noise = torch.from_numpy(rng.standard_normal(mu.shape, np.float32))
                getattr(network.encoder_1a, f"mu_{part}").copy_(
                    mu + functional.softplus(rho) * noise
                )
            stack[k][*box] = network(x.flatten(0, 1)[None]).sigmoid()[0, 0].numpy()
        stack = stack[:, 16:-16, 16:-16] * small_case.brain[index]
        assert stack.std(0).max() > 0.02
        np.testing.assert_allclose(result.probability[index], stack.mean(0), atol=TOLERANCE)
        np.testing.assert_allclose(result.uncertainty[index], stack.std(0, ddof=1), atol=TOLERANCE)


def test_batch_size_scrolling_and_pausing_change_nothing(small_case, default_model, reference):
    rng = np.random.default_rng(0)
    result = None
    while result is None or not result.finished:
        running = sampler(
            small_case, default_model, earlier=result, batch=int(rng.choice([1, 3, 7]))
        )
        list(
            islice(
                running.run(lambda: int(rng.choice([-2, *range(11, 18), 25]))), rng.integers(3, 20)
            )
        )
        result = running.result
    assert_same(result, reference)


def test_raising_the_count_adds_only_the_missing_draws(
    small_case, default_model, reference, monkeypatch
):
    few = predict(small_case, default_model, samples=5, device="cpu")
    some = predict(small_case, default_model, samples=20, device="cpu", earlier=few)
    drawn, batches = set(), BoxPredictor.batches
    monkeypatch.setattr(BoxPredictor, "batches", lambda *a: drawn.update(a[3]) or batches(*a))
    assert_same(
        predict(small_case, default_model, samples=40, device="cpu", earlier=some), reference
    )
    assert drawn == set(range(20, 40))
    assert (few.push_forward.drawn.max(), some.push_forward.drawn.max()) == (5, 20)


@pytest.mark.parametrize("change", [{"samples": 9}, {"seed": 1}, {"exact": True}, "case", "model"])
def test_samples_of_another_run_are_never_mixed_in(small_case, default_model, reference, change):
    case, earlier = small_case, reference
    if change == "case":
        case = replace(case, sequences={**case.sequences, "t2": case.sequences["t1"]})
    elif change == "model":
        earlier = replace(reference, model=replace(reference.model, fingerprint="other"))
    settings = replace(reference.settings, **change if isinstance(change, dict) else {})
    assert not Sampler(
        case, default_model, settings, earlier=earlier
    ).result.push_forward.drawn.any()


def test_the_slice_on_screen_is_finished_first_and_progress_only_rises(small_case, default_model):
    running = sampler(small_case, default_model, 12)
    stats, order, done = running.result.push_forward, [], []
    for step in running.run(lambda: 14):
        done.append(step.done)
        assert (step.done == 1) == running.result.finished
        assert not torch.is_inference_mode_enabled()
        if step.changed is not None and step.changed not in order:
            assert step.changed == 14 or not stats.missing(14, 12)
            order.append(step.changed)
    assert order[:5] == [14, 13, 15, 12, 16]
    assert done == sorted(done)


def test_a_voxel_has_had_exactly_the_first_draws_of_an_exact_run(
    small_case, default_model, reference
):
    exact = None
    for count in (8, 16, 32, 40):
        exact = predict(
            small_case, default_model, samples=count, exact=True, device="cpu", earlier=exact
        )
        here = reference.push_forward.count == count
        assert here.any()
        for name in ("probability", "uncertainty"):
            found, expected = getattr(reference, name), getattr(exact, name)
            np.testing.assert_allclose(found[here], expected[here], atol=TOLERANCE)


def test_running_out_of_memory_halves_the_batch(small_case, default_model, reference, monkeypatch):
    by_member, most = BoxPredictor._by_member, 3

    def limited(self, draws, run):
        if len(draws) > most:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return by_member(self, draws, run)

    monkeypatch.setattr(BoxPredictor, "_by_member", limited)
    assert_same(finished(sampler(small_case, default_model, batch=16)), reference)
    most = 0
    with pytest.raises(PbnnError, match="ran out of memory"):
        finished(sampler(small_case, default_model))


def test_nan_is_never_shown_as_healthy(small_case, default_model):
    network = copy.deepcopy(default_model.network)
    torch.nn.init.constant_(network.output_layer.bias, float("nan"))
    with pytest.raises(PbnnError, match="not finite"):
        predict(small_case, Model(default_model.card, (network,)), samples=2)


def test_the_baselines_run_behind_the_same_sampler(small_case):
    torch.manual_seed(0)
    card = Card(architecture=Architecture(width=4, growth=1.2))
    members = [Model(card, (build_network(card),)) for _ in range(3)]
    passes = [predict(small_case, member, device="cpu") for member in members]
    assert passes[0].settings == Settings(samples=1, method="deterministic")
    assert [w.code for w in passes[0].warnings].count("one-sample") == 1
    stack = np.stack([each.probability for each in passes])
    together = predict(small_case, ensemble_of(members), device="cpu")
    np.testing.assert_allclose(together.probability, stack.mean(0), atol=1e-5)
    np.testing.assert_allclose(together.uncertainty, stack.std(0, ddof=1), atol=1e-5)
    dropped = predict(small_case, members[0], method="dropout", samples=10)
    assert dropped.uncertainty.max() > 0.005
    both = predict(small_case, ensemble_of(members), method="ensemble-dropout", samples=9)
    assert both.uncertainty.mean() > dropped.uncertainty.mean()
    with pytest.raises(PbnnError, match="only by deterministic or dropout"):
        predict(small_case, members[0], method="posterior")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"samples": 0}, "samples must be"),
        ({"samples": 10_001}, "samples must be"),
        ({"samples": 2.5}, "whole number"),
        ({"seed": -1}, "seed must be"),
        ({"threshold": float("nan")}, "threshold must"),
        ({"threshold": 1}, "threshold must"),
        ({"method": "magic"}, "no method"),
        ({"device": "cuda:99"}, "no device"),
    ],
)
def test_bad_settings_name_the_cause(small_case, default_model, options, cause):
    with pytest.raises(PbnnError, match=cause):
        predict(small_case, default_model, **options)


def test_a_run_begun_without_settling_goes_on_without(small_case, default_model):
    """As when a result from a GPU takes more samples on a CPU."""
    whole = predict(small_case, default_model, samples=10, exact=True, device="cpu")
    from_gpu = replace(whole, settings=replace(whole.settings, exact=False))
    more = predict(small_case, default_model, samples=18, device="cpu", earlier=from_gpu)
    assert (more.push_forward.count[small_case.brain] == 18).all()
