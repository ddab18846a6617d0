"""Small cases and models that make tests quick."""

import copy
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest


def write_case(case, folder):
    """Write a case as a BraTS folder, by nibabel alone."""
    folder.mkdir(parents=True)
    images = dict(case.sequences)
    if case.truth is not None:
        images["seg"] = case.truth.astype(np.uint8)
    for role, image in images.items():
        nifti = nib.Nifti1Image(image.T, np.diag([-1.0, -1.0, 1.0, 1.0]))
        nib.save(nifti, folder / f"{folder.name}_{role}.nii.gz")
    return folder


@pytest.fixture(scope="session")
def small_case():
    """A 24 x 64 x 56 phantom with truth."""
    from napari_pbnn.data.phantom import phantom

    return phantom(small=True)


@pytest.fixture(scope="session")
def small_cohort(tmp_path_factory):
    """A folder of four small phantoms, case_0 to case_3."""
    from napari_pbnn.data.phantom import phantom

    folder = tmp_path_factory.mktemp("cohort")
    for seed in range(4):
        write_case(phantom(seed, small=True), folder / f"case_{seed}")
    return folder


@pytest.fixture(scope="session")
def default_model():
    """The 2-D pBNN that release 0.1.0 shipped as `default`. Tests must not change it."""
    from napari_pbnn.models.model import load_model

    return load_model()


@pytest.fixture(scope="session")
def small_result(small_case, default_model):
    """A finished run of 12 samples. Tests that sample further must `copy` it."""
    from napari_pbnn.api import predict

    return predict(small_case, default_model, samples=12, device="cpu")


def three_region_result(case, samples=12, seed=0):
    """A finished result of three regions, made of the case's truth and noise without a network.

    Each region is predicted a little too large and one row off, so it has both kinds of error.
    """
    from scipy import ndimage, special

    from napari_pbnn.data.regions import REGIONS
    from napari_pbnn.runs.result import Result
    from napari_pbnn.runs.settings import ModelRecord, Settings
    from napari_pbnn.uncertainty.push_forward import PushForward

    random, statistics = np.random.default_rng(seed), {}
    for name in REGIONS:
        near = ndimage.gaussian_filter(np.roll(case.truth_of(name), 1, axis=1).astype("f4"), 0.7)
        logits = 20 * (near - 0.4) + random.normal(0, 1.5, (samples, 1, 1, 1))
        statistics[name] = PushForward.of_samples(case.brain, special.expit(logits).astype("f4"))
    settings = Settings(samples=samples, seed=seed, exact=True, method="posterior")
    return Result(case, statistics, ModelRecord("three-regions", "3" * 64), settings, "cpu")


@pytest.fixture(scope="session")
def regions_result(small_case):
    """An uncalibrated `three_region_result` of the small phantom. It needs no torch."""
    return three_region_result(small_case)


TINY_NETWORKS = {
    "UNet": {"channels": (4, 8, 8), "strides": (2, 2), "num_res_units": 1},
    "SegResNet": {"blocks_down": (1, 1), "blocks_up": (1,), "dropout_prob": 0.2},
    "DynUNet": {
        "kernel_size": (3, 3, 3),
        "strides": (1, 2, 2),
        "upsample_kernel_size": (2, 2),
        "filters": (2, 4, 4),
    },
    "BasicUNet": {"features": (2, 2, 4, 4, 4, 2)},
}


def imported_model(network="UNet", dims=3, seed=0, **fields):
    """An untrained MONAI network as `import` would wrap it; `fields` go to its architecture."""
    import torch

    from napari_pbnn.models.card import Card, Preprocessing
    from napari_pbnn.models.imported import MonaiArchitecture, Scaling, WeightsOrigin
    from napari_pbnn.models.model import Model, build_network

    sizes = {"spatial_dims": dims, "in_channels": 4, "out_channels": 3}
    usual = {"axes": "LPS"[:dims], "roi": (32, 48, 16)[:dims], "activation": "sigmoid"}
    card = Card(
        architecture=MonaiArchitecture(
            network={"name": network, **sizes, **TINY_NETWORKS[network]},
            **usual | {"tumour": (1,)} | fields,
        ),
        preprocessing=Preprocessing(
            sequences=("t1ce", "t1", "t2", "flair"),
            normalisation=Scaling(kind="z-score", nonzero=True),
        ),
        origin=WeightsOrigin(source="tiny.pt"),
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return Model(card, (build_network(card),), "tiny")


@pytest.fixture(scope="session")
def imported_3d():
    """A tiny imported 3-D UNet, whose window is (16, 48, 32). Tests must not change it."""
    return imported_model()


def with_bayesian(model, names, delta=0.5):
    """A copy of a model in which these layers have an unfitted posterior."""
    from napari_pbnn.bayes.priors import make_bayesian
    from napari_pbnn.models.card import read_card
    from napari_pbnn.models.model import Model
    from napari_pbnn.models.model_file import find_model

    network = copy.deepcopy(model.network)
    make_bayesian(network, names, delta=delta)
    record = read_card(find_model("default")).posterior
    layers = tuple(record.layers[0].model_copy(update={"name": name}) for name in names)
    posterior = record.model_copy(update={"layers": layers})
    return Model(model.card.model_copy(update={"posterior": posterior}), (network,), model.name)


def with_bayesian_input(model):
    """A copy of a model whose input layers have a wide, unfitted posterior."""
    return with_bayesian(model, model.card.architecture.input_layers)


def three_region_model(members=2, bayesian=("hidden_layer", "output_layer"), **sizes):
    """Tiny 3-D pBNNs that are not trained, but set by hand to find a phantom's three regions.

    Bright FLAIR is tumour; bright T1ce or dark T1 in it is core; and bright T1ce is enhancing.
    The members differ in their random trunks, which shift every outline a little.
    """
    import torch

    from napari_pbnn.models.card import Architecture3D, Card
    from napari_pbnn.models.model import Model, build_network, ensemble_of

    card = Card(architecture=Architecture3D(**{"widths": (2, 2), "head_width": 32} | sizes))
    models = []
    # From the z-scores of T1, T1ce, T2 and FLAIR to signs of bright FLAIR, bright T1ce and dark T1.
    signs = torch.tensor([[0, 0, 0, 1.0], [0, 1, 0, 0], [-1, 0, 0, 0]])
    regions = torch.tensor([[10, 0, 0.0], [1, 8, 8], [0, 10, 0]])
    for seed in range(members):
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.manual_seed(seed)
            network = build_network(card)
            hidden, output = network.hidden_layer, network.output_layer
            width = hidden.in_features - 32
            hidden.weight[:, :width] *= 0.3
            network.coarse_output.weight.zero_()
            hidden.weight[:24, width:] = torch.block_diag(*[signs] * 8)
            hidden.bias[:24] = torch.tensor([-0.8, -1.2, -0.6]).repeat(8)
            output.weight.zero_()[:, :24] = torch.block_diag(*[regions] * 8)
            output.bias[:] = -8
        model = Model(card, (network,))
        models.append(with_bayesian(model, bayesian, delta=0.05) if bayesian else model)
    return replace(ensemble_of(models) if members > 1 else models[0], name="three-regions")


@pytest.fixture(scope="session")
def regions_model():
    """A `three_region_model` of two members. Tests must not change it."""
    return three_region_model()
