import numpy as np
import pytest
import torch
from model_fixtures import TINY_NETWORKS, imported_model
from pydantic import ValidationError

from napari_pbnn.models.card import Card
from napari_pbnn.models.imported import Scaling
from napari_pbnn.models.model import Model, ensemble_of, load_model
from napari_pbnn.models.model_file import file_fingerprint, find_model


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("name", TINY_NETWORKS)
def test_any_size_gives_one_logit_and_the_file_keeps_every_bit(name, dims, tmp_path):
    model = imported_model(name, dims, axes="PRS"[:dims])
    x = torch.randn(2, 4, *(3, 7, 18)[-dims:], generator=torch.Generator().manual_seed(0))
    logits = model.network(x)
    assert logits.shape == (2, 1, *x.shape[2:])
    logits.square().sum().backward()
    for layer in model.card.architecture.input_layers:
        assert model.network.get_submodule(layer).weight.grad.shape[1] == 4
    model.save(tmp_path / "m.safetensors")
    again = load_model(tmp_path / "m.safetensors")
    assert torch.equal(again.network(x), logits)
    assert again.card == model.card
    assert again.fingerprint == model.fingerprint == file_fingerprint(tmp_path / "m.safetensors")


def test_the_window_is_given_on_the_working_axes():
    assert imported_model(roi=(32, 48, 16), axes="RAS").card.architecture.window == (16, 48, 32)
    assert imported_model(roi=(32, 48, 16), axes="PSL").card.architecture.window == (48, 32, 16)
    assert imported_model(dims=2).card.architecture.window is None


def test_the_fingerprint_covers_all_that_changes_the_output(imported_3d):
    card = imported_3d.card
    shape, inputs = card.architecture, card.preprocessing
    changes = {
        "axes": "RAS",
        "activation": "softmax",
        "tumour": (0, 1),
        "other_regions": {"core": (0,)},
        "roi": (32, 32, 16),
        "overlap": 0.5,
        "blend": "gaussian",
        "sigma_scale": 0.25,
        "crop_margin": 0,
        "crop_inside": True,
        "pad_multiple": 16,
        "network": shape.network.model_copy(update={"adn_ordering": "AN"}),
    }
    assert {*changes, "kind"} == set(type(shape).model_fields)
    updates = [{"architecture": shape.model_copy(update={k: v})} for k, v in changes.items()]
    for change in (
        {"normalisation": Scaling(kind="z-score")},
        {"sequences": inputs.sequences[::-1]},
    ):
        updates.append({"preprocessing": inputs.model_copy(update=change)})
    prints = [
        Model(card.model_copy(update=update), imported_3d.members).fingerprint
        for update in ({}, *updates, {"terms": "Other terms.", "origin": None})
    ]
    assert prints[0] == prints[-1]
    assert len(set(prints)) == len(updates) + 1


@pytest.mark.parametrize("name", ["default", "paper"])
def test_the_shipped_models_keep_the_fingerprints_that_they_were_calibrated_under(name):
    from napari_pbnn.models.card import read_card

    file = find_model(name)
    assert file_fingerprint(file) == read_card(file).calibration["scope"]["model_fingerprint"]


@pytest.mark.parametrize(
    "change",
    [{"name": "SwinUNETR"}, {"loader": "x"}, {"act": "eval"}, {"norm": ("batch", {"device": "x"})}],
)
def test_a_card_takes_only_known_classes_and_arguments(imported_3d, change):
    fields = imported_3d.card.model_dump()
    fields["architecture"]["network"] |= change
    with pytest.raises(ValidationError):
        Card.model_validate(fields)


def test_imported_folds_make_an_ensemble(small_case):
    from napari_pbnn.api import predict

    folds = [imported_model(seed=seed) for seed in range(2)]
    each = np.stack([predict(small_case, fold, device="cpu").probability for fold in folds])
    together = predict(small_case, ensemble_of(folds), device="cpu")
    np.testing.assert_allclose(together.probability, each.mean(0), atol=1e-6)
    np.testing.assert_allclose(together.uncertainty, each.std(0, ddof=1), atol=1e-6)
