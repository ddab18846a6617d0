"""Calibrating an ensemble of folds on its own cases."""

from dataclasses import replace

import numpy as np
import pytest
from model_fixtures import three_region_model, write_case

from napari_pbnn import PbnnError, load_model, predict
from napari_pbnn.cli.main import app
from napari_pbnn.data.phantom import phantom
from napari_pbnn.io.reader import find_cases
from napari_pbnn.models.model import Model, ensemble_of
from napari_pbnn.runs.folder import read_state
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.settings import Settings
from napari_pbnn.sampling import sampler
from napari_pbnn.training import cross_calibration, fold_fitting, risk_fitting
from napari_pbnn.training.cross_calibration import cross_calibrate
from napari_pbnn.training.fold_fitting import Example, fit_region
from napari_pbnn.training.out_of_fold import out_of_fold
from napari_pbnn.uncertainty import conformal
from napari_pbnn.uncertainty.calibration import calibrated_on
from napari_pbnn.uncertainty.error_risk import NEAR_FEATURES

NAMES = [f"c{number:02}" for number in range(16)]


@pytest.fixture(autouse=True)
def quick_fit(monkeypatch):
    monkeypatch.setattr(fold_fitting, "_FIT_STEPS", 120)
    monkeypatch.setattr(risk_fitting, "_VOXELS", 1000)


def simulated(rng, number, sharpness=None, size=20_000, absent=False):
    """A case that is sharp or blurred, overconfident, and off by an amount of its own."""
    logit = (sharpness or rng.uniform(3, 20)) * rng.normal(size=size)
    truth = (logit / 2 + rng.normal(0, 0.7) + rng.logistic(size=size) > 0) & (not absent)
    table = np.zeros((len(NEAR_FEATURES), size), np.float16)
    table[NEAR_FEATURES.index("logit")] = logit.clip(-9, 9) / 4
    facts = (f"s{number}", "enhancing", number % 2, False, {"size": rng.normal()})
    return Example(*facts, logit > 0, truth, np.ones(size, bool), table, int(truth.sum()), size)


def test_the_interval_holds_on_new_cases_follows_the_case_and_survives_absent_regions():
    rng = np.random.default_rng(0)
    examples = [simulated(rng, number) for number in range(80)]
    examples += [simulated(rng, number, size=40, absent=True) for number in range(80, 100)]
    fitted = fit_region(examples)[None]

    def outcome(each):
        chance = each.chance(fitted.error_risk)
        low, high = conformal.volume_interval(each.prediction, chance, fitted.margins)
        inner, _ = conformal.contours(each.prediction, chance, fitted.margins)
        return low <= each.true_voxels <= high, high - low, inner.sum() / each.voxels

    held, _, inner = np.transpose([outcome(simulated(rng, 0)) for _ in range(200)])
    assert 0.8 < held.mean() < 0.97
    assert np.median(inner) > 0.7
    assert outcome(simulated(rng, 0, 20))[1] < 0.7 * outcome(simulated(rng, 0, 3))[1]
    assert fitted.figures["cases"] == 100


@pytest.fixture(scope="module")
def folds(tmp_path_factory):
    """Three folds that each lack five cases; the first has two members. All saw the last."""
    folder, models = tmp_path_factory.mktemp("folds"), []
    for number, name in enumerate(NAMES):
        write_case(phantom(number, small=True), folder / "cases" / name)
    together = three_region_model(4)
    for fold, network in enumerate(together.members):
        seen = tuple(name for name in NAMES if name not in NAMES[fold % 3 : 15 : 3])
        posterior = together.card.posterior.model_copy(update={"cases": seen})
        update = {"members": 1, "unseen_by": (), "posterior": posterior}
        models.append(Model(together.card.model_copy(update=update), (network,)))
    ensemble_of(models).save(folder / "model")
    return folder


def test_each_case_is_predicted_by_the_members_that_never_saw_it(folds, monkeypatch, capsys):
    real, used = sampler.Sampler, {}

    def watched(case, model, *settings, **options):
        used[case.name] = [each.input_layer.weight.tolist() for each in model.members]
        return real(case, model, *settings, **options)

    monkeypatch.setattr(sampler, "Sampler", watched)
    monkeypatch.setattr(cross_calibration, "LEAST_ML", 0.1)  # The phantoms' tumours are tiny.
    out = folds / "calibrated"
    words = [
        "calibrate",
        folds / "model",
        folds / "cases",
        "--samples",
        3,
        "--spoiled",
        0,
        "--out",
        out,
    ]
    app(list(map(str, words)), standalone_mode=False)
    model, printed = load_model(out), capsys.readouterr()
    assert sorted(used) == NAMES[:15]
    for number, name in enumerate(NAMES[:15]):
        assert used[name] == [m.input_layer.weight.tolist() for m in model.members[number % 3 :: 3]]
    assert "c15: Every member learnt from it" in printed.err
    assert printed.out.splitlines()[1].split() == ["cases", "15"]

    used.clear()
    for fold, result in out_of_fold(model, find_cases(folds / "cases")[:3], Settings(samples=3)):
        assert not used, "the samples are in the store"
        assert result.assessment().volume_interval_ml
        fitted_on = [name for name in NAMES if calibrated_on(result.model.calibration, name)]
        assert fitted_on == [name for name in NAMES[:15] if name not in NAMES[fold::3]]

    held = []
    for seed in range(40, 52):
        result = predict(replace(phantom(seed, small=True), synthetic=False), model, samples=4)
        found = result.assessment()
        low, high = found.volume_interval_ml
        held.append(low <= result.metrics.truth_ml <= high)
    assert sum(held) >= 9
    assert any("under 5 mL" in reason for reason in found.review_reasons)
    assert "no guarantee for the ensemble" in found.promises["volume_interval_ml"]
    alone = read_state(result.at(0.7).save(folds / "saved")).at(0.5)
    assert not alone.case.has_images
    assert alone.assessment().summary() == found.summary()
    np.testing.assert_array_equal(alone.assessment().error_risk, found.error_risk)
    result.push_forward.deviation[...] *= 3
    assert result.copy().assessment().summary() == found.summary()


def test_a_single_model_or_too_few_unseen_cases_are_refused(folds):
    cases = find_cases(folds / "cases")
    with pytest.raises(PbnnError, match="needs an ensemble"):
        cross_calibrate(Run(model="paper"), cases)
    with pytest.raises(PbnnError, match="there are only 8"):
        cross_calibrate(Run(model=str(folds / "model")), cases[:12])
