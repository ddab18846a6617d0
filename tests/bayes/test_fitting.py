import pytest
import torch
from torch import nn
from torch.utils.data import (
    DataLoader,
    Subset,
    SubsetRandomSampler,
    TensorDataset,
    WeightedRandomSampler,
)

from napari_pbnn import PbnnError, bayes

NOISE = 2.0


def nll(out, target):
    return ((out - target) ** 2).mean() / (2 * NOISE**2)


@pytest.fixture
def data():
    torch.manual_seed(0)
    x = torch.randn(64, 2)
    return TensorDataset(x, x @ torch.tensor([[1.0], [-2.0]]) + NOISE * torch.randn(64, 1))


@pytest.mark.parametrize("kl_weight", [1, 4])
def test_a_linear_regression_finds_its_analytic_posterior(data, kl_weight):
    network = nn.Sequential(nn.Linear(2, 1, bias=False))
    bayes.make_bayesian(network, prior=bayes.Prior(0.5, 0.4))
    options = {"epochs": 200, "batch": 32, "learning_rate": 0.05, "decay": True}
    bayes.fit(network, data, nll, kl_weight=kl_weight, **options)
    x, y = data.tensors
    variance = NOISE**2 * kl_weight
    precision = x.T @ x / variance + torch.eye(2) / 0.4**2
    mean = torch.linalg.solve(precision, x.T @ y[:, 0] / variance + 0.5 / 0.4**2)
    (found,) = network[0].gaussians()
    torch.testing.assert_close(found.mu[0], mean, atol=0.05, rtol=0)
    torch.testing.assert_close(found.sigma[0], precision.diag() ** -0.5, atol=0, rtol=0.1)


@pytest.mark.parametrize("frozen", [True, False])
def test_frozen_keeps_the_other_weights_and_running_statistics(data, frozen):
    network = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Linear(3, 1)).eval()
    bayes.make_bayesian(network, "0")
    before = {name: values.clone() for name, values in network.state_dict().items()}
    state = torch.get_rng_state()
    bayes.fit(network, data, nll, epochs=1, batch=16, learning_rate=0.01, frozen=frozen)
    moved = {
        name for name, values in network.state_dict().items() if not values.equal(before[name])
    }
    assert {"0.mu_weight", "0.rho_weight"} <= moved
    assert {"1.running_mean", "2.weight"} & moved == (
        set() if frozen else {"1.running_mean", "2.weight"}
    )
    assert not any(module.training for module in network.modules())
    assert all(weights.requires_grad for weights in network.parameters())
    assert torch.get_rng_state().equal(state)


def test_any_dataset_is_read_a_batch_at_a_time_and_each_example_once_an_epoch(data):
    read = []

    class Lazy(torch.utils.data.Dataset):
        def __len__(self):
            return 12

        def __getitem__(self, index):
            read.append(index)
            return Subset(data, range(12))[index]

    counts = []
    options = {"epochs": 2, "batch": 4, "learning_rate": 0.1}
    bayes.fit(nn.Linear(2, 1), Lazy(), nll, report=lambda _: counts.append(len(read)), **options)
    assert counts == [4, 8, 12, 16, 20, 24]
    assert sorted(read[:12]) == sorted(read[12:]) == list(range(12))


def bayesian_line():
    torch.manual_seed(1)
    network = nn.Sequential(nn.Linear(2, 1, bias=False))
    bayes.make_bayesian(network, prior=bayes.Prior(0.5, 0.4))
    return network


def first_step(data, nll=nll, **options):
    return bayes.fit(bayesian_line(), data, nll, epochs=0.01, learning_rate=0.1, **options)[0]


def test_the_kl_is_weighed_against_the_examples_that_a_loader_can_give(data):
    part = SubsetRandomSampler(range(20))
    for count, loader, options in (
        (64, DataLoader(data, 8, shuffle=True), {}),
        (64, DataLoader([{"image": x, "label": y} for x, y in data], 8), {}),
        (64, DataLoader(data, 8, sampler=WeightedRandomSampler([1] * 64, 640)), {}),
        (20, DataLoader(data, 8, sampler=part), {}),
        (5, DataLoader(data, batch_sampler=[[0, 1], [2, 3, 4]]), {}),
        (900, DataLoader(data, 8), {"examples": 900}),
    ):
        step = first_step(loader, **options)
        assert step["kl"] / (step["loss"] - step["nll"]) == pytest.approx(count, rel=0.01)
    for wrong, options in (
        (DataLoader(data, 8), {"batch": 4}),
        (data, {}),
        (DataLoader([data[:8], data[8:]], None), {}),
    ):
        with pytest.raises(PbnnError, match=r"Give `(batch|examples)`"):
            first_step(wrong, **options)


def test_a_loaders_epochs_keep_to_its_sampler_and_resume_where_they_stopped(data, tmp_path):
    loader = DataLoader(data, 8, sampler=SubsetRandomSampler(range(20)))

    def targets(epochs, **options):
        seen = []

        def spy(out, target):
            seen.extend(target[:, 0].tolist())
            return nll(out, target)

        bayes.fit(bayesian_line(), loader, spy, epochs=epochs, learning_rate=0.1, **options)
        return seen

    whole, allowed = targets(2), sorted(data.tensors[1][:20, 0].tolist())
    assert sorted(whole[:20]) == sorted(whole[20:]) == allowed
    assert whole[:20] != whole[20:]
    kept = {"checkpoint": tmp_path / "fit"}
    assert targets(1.3, **kept) + targets(2, resume=True, **kept) == whole


def test_an_unreduced_likelihood_is_summed_within_each_example(data):
    wide = TensorDataset(data.tensors[0], data.tensors[1].repeat(1, 5))
    unreduced = first_step(wide, lambda out, y: (out - y) ** 2 / (2 * NOISE**2), batch=16)
    assert unreduced["nll"] == pytest.approx(5 * first_step(data, batch=16)["nll"])
    with pytest.raises(PbnnError, match="first axis"):
        first_step(wide, lambda out, y: ((out - y) ** 2).mean(0), batch=16)
