"""Training the 3-D network of three regions: its optimiser, its examples, and the commands."""

import copy

import nibabel as nib
import numpy as np
import pytest
import torch
from model_fixtures import write_case
from torch import nn

from napari_pbnn import load_model, phantom, predict
from napari_pbnn.bayes.loop import read_checkpoint
from napari_pbnn.cli.main import main
from napari_pbnn.data.regions import REGIONS, to_labels
from napari_pbnn.models.card import Preprocessing
from napari_pbnn.models.case_names import hashed
from napari_pbnn.models.unet3d import UNet3D, fold, unfold
from napari_pbnn.training import lesions
from napari_pbnn.training.cubes import Cubes, cut_cube
from napari_pbnn.training.data import StoredCase
from napari_pbnn.training.losses import region_loss
from napari_pbnn.training.muon import Muon, orthogonalise

TOY = "--preset regions --width 4 --crop 32 --batch 4 --learning-rate 0.03 --device cpu"


def run(*arguments):
    with pytest.raises(SystemExit) as ended:
        main([word for a in arguments for word in (a.split() if isinstance(a, str) else [str(a)])])
    return ended.value.code


def test_folding_puts_each_voxel_of_a_cell_in_a_channel_and_unfolding_undoes_it():
    x = torch.randn(2, 3, 4, 6, 8, generator=torch.Generator().manual_seed(0))
    cells = fold(x)
    assert torch.equal(cells[1, 1, 2, 3], x[1, :, 2:4, 4:6, 6:8].movedim(0, -1).flatten())
    assert torch.equal(unfold(cells), x)


def test_the_head_gives_any_cell_the_logits_of_a_whole_pass():
    torch.manual_seed(0)
    network, x = UNet3D(4, 3, (2, 4), 8), torch.randn(1, 4, 8, 8, 16)
    alone = network.head(network.features(x)[0, 1, 2, 3])
    torch.testing.assert_close(
        alone.view(2, 2, 2, 3), network(x)[0, :, 2:4, 4:6, 6:8].movedim(0, -1)
    )


@pytest.mark.parametrize("shape", [(6, 40), (40, 6)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_out_the_values(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    matrix[0] *= 10
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalise(matrix) @ right.T
    torch.testing.assert_close(values, values.diag().diag(), atol=1e-3, rtol=0)
    assert ((values.diag() > 0.65) & (values.diag() < 1.25)).all()


def test_muon_steps_as_torchs_own_does_on_a_matrix():
    torch.manual_seed(0)
    ours, x = nn.Linear(12, 20), torch.randn(50, 12)
    theirs, start = copy.deepcopy(ours), ours.weight.detach().clone()
    steppers = (
        (ours, [Muon([ours.weight], [ours.bias], 0.02, 0.1)]),
        (
            theirs,
            [
                torch.optim.Muon([theirs.weight], 0.02, weight_decay=0.1, momentum=0.9),
                torch.optim.AdamW([theirs.bias], 0.006, (0.9, 0.99), weight_decay=0),
            ],
        ),
    )
    for layer, optimisers in steppers:
        for _ in range(5):
            layer.zero_grad()
            (layer(x) - 1).square().mean().backward()
            for optimiser in optimisers:
                optimiser.step()
    # torch's computes in bfloat16.
    assert (ours.weight - theirs.weight).norm() < 0.03 * (theirs.weight - start).norm()
    torch.testing.assert_close(ours.bias, theirs.bias, atol=1e-3, rtol=0)


def test_a_region_that_the_truth_does_not_tell_gets_no_gradient(small_case, tmp_path):
    plain = small_case.with_truth({"whole": small_case.truth})
    cases = [StoredCase.store(plain, tmp_path / "plain.npy")]
    cubes = Cubes(cases=cases, inputs=Preprocessing(), size=16, batch=4, seed=0, regions=REGIONS)
    _, truth, counted = cubes.at(0)
    logits = torch.zeros_like(truth, requires_grad=True)
    region_loss(logits, truth, counted)[0].backward()
    assert logits.grad[:, 0].any()
    assert not logits.grad[:, 1:].any()


def test_the_labels_of_a_cube_lie_on_what_they_label():
    # Every image holds the labels, so any mirroring or turning that parts them shows.
    place = np.indices((50, 60, 70))
    distance = np.linalg.norm((place.T - (22, 33, 38)) / (0.8, 1.0, 1.4), axis=-1).T
    depth = np.digitize(-distance + (place[2] > 38) * 4, (-16, -11, -6)).astype(np.float32)
    volume = torch.from_numpy(np.stack([depth] * 5 + [np.ones_like(depth)]))
    rng = np.random.default_rng(0)
    for shrink in [1.0] * 20 + [1.8] * 6:
        crop = cut_cube(volume, np.array([26.0, 28, 33]), 32, shrink, rng)
        assert crop.truth[2].any()
        differing = ((crop.images[0].round() != crop.truth.sum(0)) & (crop.brain > 0)).sum()
        assert differing < 0.05 * crop.truth[0].sum()


def test_augmented_cubes_repeat_nest_and_stay_inside_the_brain(small_case, tmp_path):
    cases = [StoredCase.store(small_case, tmp_path / "case.npy")]
    changes = dict.fromkeys(("vary_lesion", "fade_margin", "move_lesion", "plaques"), 0.8)
    cubes = Cubes(
        cases=cases, inputs=Preprocessing(), size=32, batch=24, seed=0, regions=REGIONS, **changes
    )
    images, truth, counted = cubes.at(1)
    assert torch.equal(images, cubes.at(1)[0])
    assert set(truth.unique().tolist()) == {0, 1}
    assert (truth[:, 1:] <= truth[:, :-1]).all()
    assert (truth <= counted).all()
    assert not (images * (1 - counted[:, :1])).any()
    flair, whole = images[:, 3], truth[:, 0] > 0
    assert flair[whole].mean() > flair[(counted[:, 0] > 0) & ~whole].mean() + 0.5


def ball_crop():
    distance = torch.from_numpy(np.linalg.norm(np.indices((40,) * 3).T - 20, axis=-1)).float()
    truth = torch.stack([distance < radius for radius in (9, 6, 4)]).float()
    images = torch.stack([0.5 - truth[1], 3 * truth[2], 2 * truth[0], 2 * truth[0]])
    return lesions.Crop(images, truth, torch.ones_like(distance))


def test_a_tumour_that_loses_its_enhancement_loses_that_label_alone():
    crop = ball_crop()
    lesions.remove_enhancement(crop)
    assert crop.images[1, 20, 20, 20] == crop.images[0, 20, 20, 20] == -0.5
    assert not crop.truth[2].any()
    assert torch.equal(crop.truth[:2], ball_crop().truth[:2])


def test_weak_enhancement_is_still_brighter_than_t1_and_keeps_its_label():
    crop = ball_crop()
    lesions.weaken_enhancement(crop, np.random.default_rng(0))
    assert 0.5 < crop.images[1, 20, 20, 20] < 2
    assert torch.equal(crop.truth, ball_crop().truth)


def test_plaques_are_bright_unlabelled_and_apart_from_the_tumour():
    crop, before = ball_crop(), ball_crop()
    lesions.add_plaques(crop, np.random.default_rng(0))
    brighter = crop.images[3] - before.images[3]
    assert brighter.max() > 0.5
    assert not brighter[10:31, 18:23, 18:23].any()
    assert torch.equal(crop.truth, before.truth)


def test_ventricles_grow_round_themselves_and_leave_the_tumour_and_the_labels():
    crop, fluid = ball_crop(), torch.tensor([-2.0, -2, 3, -2]).view(4, 1, 1, 1)
    crop.images[:, 2:8, 12:28, 12:28] = fluid
    lesions.enlarge_ventricles(crop, np.random.default_rng(0))
    dark = crop.images[3] < -1
    assert dark.sum() > 1.5 * 6 * 16 * 16
    assert not dark[16:].any()
    assert not dark[crop.truth[0] > 0].any()
    assert torch.equal(crop.truth, ball_crop().truth)


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled")
    for seed in range(3):
        case = phantom(seed, small=True)
        written = write_case(case.without_truth(), folder / f"case_{seed}")
        labels = to_labels({name: case.truth_of(name) for name in REGIONS})
        labels[labels == 3] = 4
        nib.save(
            nib.Nifti1Image(labels.T, np.diag([-1.0, -1, 1, 1])), written / f"case_{seed}_seg.nii"
        )
    return folder


@pytest.fixture(scope="module")
def parent(labelled, tmp_path_factory):
    file = tmp_path_factory.mktemp("models") / "regions.safetensors"
    assert run("train", labelled, TOY, "--hold-out-case case_1 --steps 120 --out", file) == 0
    return file


def test_training_learns_all_three_regions(parent):
    assert load_model(parent).card.training.held_out == (hashed("case_1"),)
    result = predict(phantom(9, small=True), parent)
    assert result.regions == REGIONS
    for region in map(result.for_region, REGIONS):
        # Not `prediction`, since the mask rule would leave out so small a tumour.
        found = region.probability > 0.5
        assert 2 * found[region.truth].sum() / (found.sum() + region.truth.sum()) > 0.5


def test_a_resumed_run_ends_as_an_unbroken_one(labelled, tmp_path, monkeypatch):
    whole, broken = tmp_path / "whole.safetensors", tmp_path / "broken.safetensors"
    assert run("train", labelled, TOY, "--steps 6 --out", whole) == 0
    with monkeypatch.context() as patch:
        patch.setattr("napari_pbnn.bayes.loop._REMEMBER_EVERY_S", -1)
        at = Cubes.at

        def interrupted(self, step, share):
            if step == 4:
                raise KeyboardInterrupt
            return at(self, step, share)

        patch.setattr(Cubes, "at", interrupted)
        assert run("train", labelled, TOY, "--steps 6 --out", broken) != 0
    assert len(read_checkpoint(tmp_path / "broken.safetensors.checkpoint")["history"]) == 3
    assert run("train", labelled, TOY, "--steps 6 --resume --out", broken) == 0
    assert load_model(broken).fingerprint == load_model(whole).fingerprint


def test_fine_tuning_starts_from_a_pbnns_mean_weights(parent, labelled, tmp_path, capsys):
    pbnn, tuned = tmp_path / "pbnn.safetensors", tmp_path / "tuned.safetensors"
    assert run("bayesianize", parent, labelled, "--slices 2 --steps 2 --frozen --out", pbnn) == 0
    assert load_model(pbnn).card.posterior.cases == (hashed("case_0"), hashed("case_2"))
    start = ("--steps 0 --start-from", pbnn, "--out", tuned)
    assert run("train", labelled, TOY, "--hold-out-case case_0", *start) == 2
    assert "case_0 cannot be held out" in capsys.readouterr().err
    assert run("train", labelled, TOY, *start) == 0
    case = phantom(9, small=True)
    mean = predict(case, pbnn, method="deterministic").probability
    np.testing.assert_allclose(predict(case, tuned).probability, mean, atol=0.005)
    assert load_model(tuned).card.training.earlier_steps == 120


def test_a_case_given_as_free_of_tumour_needs_no_truth_and_may_not_have_one(
    labelled, tmp_path, capsys
):
    healthy = write_case(phantom(5, small=True).without_truth(), tmp_path / "free" / "healthy")
    out = tmp_path / "model.safetensors"
    assert run("train", labelled, TOY, "--steps 1 --tumour-free", labelled, "--out", out) == 2
    assert "its truth marks one" in capsys.readouterr().err
    assert run("train", labelled, TOY, "--steps 1 --tumour-free", healthy, "--out", out) == 0
    assert "healthy" in load_model(out).card.fitted_on


def test_training_goes_on_from_one_fold_of_an_ensemble(parent, labelled, tmp_path, capsys):
    other, both, out = (tmp_path / f"{name}.safetensors" for name in ("other", "both", "out"))
    assert run("train", labelled, TOY, "--hold-out-case case_2 --steps 0 --out", other) == 0
    assert run("ensemble", other, parent, "--out", both) == 0
    again = ("train", labelled, TOY, "--steps 0 --hold-out-case case_1 --start-from", both)
    assert run(*again, "--out", out) == 2
    assert "one of the 2 networks" in capsys.readouterr().err
    assert run(*again, "--member 1 --out", out) == 2
    assert "case_1 cannot be held out" in capsys.readouterr().err
    assert run(*again, "--member 2 --out", out) == 0
    assert load_model(out).fingerprint == load_model(parent).fingerprint
