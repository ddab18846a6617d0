"""Imported networks behind the sampler, the replay and the explanation."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from model_fixtures import imported_model, with_bayesian_input

from napari_pbnn.api import predict
from napari_pbnn.bayes.draws import sample
from napari_pbnn.errors import PbnnError
from napari_pbnn.models.preprocessing import standardise
from napari_pbnn.runs.settings import Settings
from napari_pbnn.sampling.explaining import explain
from napari_pbnn.sampling.replay import Replay
from napari_pbnn.sampling.sampler import Sampler
from napari_pbnn.sampling.windows import WindowPredictor

SETTINGS = Settings(samples=3, seed=5)


def run(steps):
    shares = []
    while True:
        try:
            shares.append(next(steps))
        except StopIteration as stop:
            assert shares == sorted(shares) and all(0 <= share <= 1 for share in shares)
            return stop.value


@pytest.fixture(scope="module", params=[2, 3])
def sampled(request, small_case):
    model = with_bayesian_input(imported_model(dims=request.param))
    return model, predict(small_case, model, samples=3, seed=5, device="cpu")


def test_a_sample_is_one_set_of_weights_in_every_window(small_case, sampled):
    from monai.inferers import sliding_window_inference

    model, result = sampled
    inputs, shape = model.card.preprocessing, model.card.architecture
    x = torch.from_numpy(standardise(small_case, inputs.sequences, inputs.normalisation))
    logits = sliding_window_inference(
        x[None] if shape.window else x.transpose(0, 1),
        shape.roi[::-1],
        64,
        lambda windows: sample(model.network, windows, 3, seed=5)[:, :, 0].transpose(0, 1),
    )
    expected = (logits[0] if shape.window else logits.transpose(0, 1)).sigmoid().numpy()
    expected *= small_case.brain
    assert result.uncertainty.max() > 0.05
    np.testing.assert_allclose(result.probability, expected.mean(0), atol=1e-5)
    np.testing.assert_allclose(result.uncertainty, expected.std(0, ddof=1), atol=1e-5)
    np.testing.assert_allclose(
        result.push_forward.draw_voxels(), (expected >= 0.5).sum((1, 2, 3)), atol=2
    )
    replay = Replay(result, model, "cpu")
    for index in (12, 7):
        np.testing.assert_allclose(run(replay.samples(index, 3)), expected[:, index], atol=1e-5)
    np.testing.assert_array_equal(replay.inputs(7)[:, 0], x[:, 7])


def test_stopping_anywhere_and_going_on_changes_nothing(small_case, sampled):
    model, whole = sampled
    result, stops = predict(small_case, model, samples=1, seed=5, device="cpu"), 0
    while stops == 0 or not result.finished:
        sampler = Sampler(small_case, model, SETTINGS, device="cpu", earlier=result, batch=4)
        before = result.push_forward.drawn.copy()
        steps = list(islice(sampler.run(lambda: 12), 17))
        result, stops = sampler.result, stops + 1
        changed = np.flatnonzero(result.push_forward.drawn != before)
        assert set(changed) == {step.changed for step in steps} - {None}
        assert [step.done for step in steps] == sorted(step.done for step in steps)
        assert (steps[-1].done == 1) == result.finished
        assert stops > 1 or 12 in changed
    assert stops > 2
    np.testing.assert_allclose(result.probability, whole.probability, atol=1e-5)
    np.testing.assert_allclose(result.uncertainty, whole.uncertainty, atol=1e-5)


def test_running_out_of_memory_halves_the_batch_of_windows(small_case, sampled, monkeypatch):
    (model, whole), outputs, refused = sampled, WindowPredictor._outputs, []

    def limited(self, corners, **options):
        if len(corners) > 2:
            refused.append(len(corners))
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return outputs(self, corners, **options)

    monkeypatch.setattr(WindowPredictor, "_outputs", limited)
    samples = run(Replay(whole, model, "cpu").samples(12, 3))
    assert refused
    np.testing.assert_allclose(samples.mean(0), whole.probability[12], atol=1e-5)


def test_the_explanation_follows_the_networks_own_order(small_case):
    parent = imported_model()
    with torch.no_grad():
        for name in parent.card.architecture.input_layers:
            parent.network.get_submodule(name).weight[:, [1, 2]] = 0  # T1 and T2
    model, region = with_bayesian_input(parent), np.zeros_like(small_case.brain)
    region[3:6, 24:30, 18:22] = True
    found = run(explain(small_case, model, region, samples=3, seed=5, device="cpu"))
    for shares in (found.uncertainty_share, found.prediction_share):
        assert max(shares["t1"], shares["t2"]) < 1e-4 < 0.1 < min(shares["t1ce"], shares["flair"])
    result = predict(small_case, model, samples=3, seed=5, device="cpu")
    np.testing.assert_allclose(
        found.total_variance, result.uncertainty[found.region] ** 2, atol=1e-6
    )
    bereft = replace(
        small_case, sequences={k: v for k, v in small_case.sequences.items() if k != "flair"}
    )
    expected = predict(bereft, parent, device="cpu").probability[found.region]
    np.testing.assert_allclose(found.without["flair"], expected, atol=1e-5)


def test_only_a_dropout_of_whole_channels_is_offered_and_it_varies(small_case, imported_3d):
    assert imported_3d.card.methods == ("deterministic",)
    model = imported_model("SegResNet", roi=(None,) * 3)
    assert predict(small_case, model, method="dropout", samples=3).uncertainty.max() > 0.01


def test_a_deterministic_import_is_not_taken_for_sure(small_case, imported_3d):
    result = predict(small_case, imported_3d, device="cpu")
    summary = result.summary()
    assert (result.has_spread, summary["needs_review"]) == (False, True)
    assert summary["undecided_ml"] is None
    assert "one-sample" in summary["warning_codes"]


def test_nan_is_never_shown_as_healthy(small_case):
    model = imported_model()
    torch.nn.init.constant_(next(model.network.parameters()), float("nan"))
    with pytest.raises(PbnnError, match="not finite"):
        predict(small_case, model, device="cpu")
