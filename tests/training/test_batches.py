import numpy as np
import pytest
import torch

from napari_pbnn.models.card import Preprocessing
from napari_pbnn.models.imported import Scaling
from napari_pbnn.models.preprocessing import standardise
from napari_pbnn.training.augmentation import as_in_paper, fade_margin, vary_lesion
from napari_pbnn.training.batches import Crops, PaperSlices, Patches
from napari_pbnn.training.data import StoredCase


def test_crops_repeat_keep_the_truth_on_the_tumour_and_drop_sequences(small_case, tmp_path):
    stored = StoredCase.store(small_case, tmp_path / "case.npy")
    inputs = Preprocessing(sequences=("flair", "t1", "t1ce", "t2"), slice_offsets=(-1, 0, 1))
    crops = Crops(cases=[stored], inputs=inputs, size=32, batch=40, seed=0, drop_sequence=0.5)
    images, truth, brain = crops.at(3)
    assert images.shape == (40, 12, 32, 32)
    assert torch.equal(images, crops.at(3)[0])
    assert not torch.equal(images, crops.at(4)[0])
    flair, tumour, healthy = images[:, 1:2], truth > 0, (brain > 0) & (truth == 0)
    assert flair[tumour].mean() > flair[healthy].mean() + 1
    assert not flair[brain == 0].any()
    lacking = (images[:, 1::3] == 0).flatten(2).all(dim=2)[brain.flatten(1).any(dim=1)].sum(dim=1)
    assert set(lacking.tolist()) == {0, 1}
    assert 0.3 < np.mean(lacking.numpy()) < 0.7


def test_varying_a_lesion_can_darken_it_and_leaves_the_far_brain_alone():
    truth = torch.zeros(3, 80, 80)
    truth[:, 25:55, 25:55] = 1
    images = 2 * truth.expand(4, -1, -1, -1)
    rng = np.random.default_rng(0)
    varied = torch.stack([vary_lesion(images, truth, rng) for _ in range(40)])
    assert not varied[..., :10, :].any()
    _, _, t2, flair = varied[:, :, 1, 40, 40].T
    assert ((t2 > 1.5) & (flair < 0)).any(), "a cyst"
    assert ((t2 < 0.5) & (flair > 0.3)).any(), "solid, and dark on T2"


def test_fading_dims_the_margin_more_than_the_core_and_never_erases_it():
    truth = torch.zeros(3, 80, 80)
    truth[:, 20:60, 20:60] = 1
    images = 2 * truth.expand(4, -1, -1, -1)
    rng = np.random.default_rng(0)
    faded = torch.stack([fade_margin(images, truth, rng) for _ in range(40)])
    assert not faded[..., :12, :].any()
    assert faded[..., 22, 25:55].mean() < faded[..., 38:42, 38:42].mean() - 0.2
    assert faded[:, :, truth > 0].min() > 0.59


def test_an_epoch_of_the_papers_slices_holds_each_slice_once(tmp_path):
    cases = []
    for first, depth in ((1, 3), (4, 5)):
        volume = np.ones((6, depth, 40, 40), np.float16)
        volume[:4] *= np.arange(first, first + depth)[:, None, None]
        np.save(tmp_path / f"{first}.npy", volume)
        cases.append(StoredCase("", tmp_path / f"{first}.npy", None, None, 0))
    slices = PaperSlices(cases=cases, inputs=Preprocessing(), size=16, batch=8, seed=0)
    first, second = (slices.at(step)[0][:, 0, 8, 8].round().tolist() for step in (0, 1))
    assert sorted(first) == sorted(second) == list(range(1, 9))
    assert first != second


def test_the_papers_augmentation_turns_up_to_45_degrees_and_mirrors_both_ways():
    planes = torch.zeros(1, 1, 41, 41)
    planes[..., 19:22, 34:37] = 1
    rng, angles = np.random.default_rng(0), []
    for _ in range(200):
        row, column = np.argwhere(as_in_paper(planes, 41, rng)[0, 0].numpy() > 0.5).mean(0) - 20
        assert np.hypot(row, column) == pytest.approx(15, abs=1)
        angles.append((column > 0, np.degrees(np.arctan(row / abs(column)))))
    for side in (False, True):
        turned = [angle for right, angle in angles if right == side]
        assert 40 < max(turned) < 50
        assert 40 < -min(turned) < 50


def test_a_patch_is_what_the_network_gets_in_sampling_background_and_all(small_case, tmp_path):
    inputs = Preprocessing(sequences=("flair", "t1"), normalisation=Scaling(kind="z-score"))
    stored = StoredCase.store(small_case, tmp_path / "case.npy", inputs)
    patches = Patches(
        cases=[stored], inputs=inputs, size=130, batch=1, seed=0, window=(48,) + (200,) * 2
    )
    (images,), (truth,), (brain,) = patches.at(0)
    assert images.shape == (2, 48, 130, 130)
    expected = standardise(small_case, inputs.sequences, inputs.normalisation)
    inside = brain[0].numpy() > 0
    np.testing.assert_allclose(images[:, inside], expected[:, small_case.brain], atol=0.005)
    assert np.array_equal(truth[0, inside], small_case.truth[small_case.brain])
    assert (expected[:, 0, 0, 0] < -0.1).all()
    assert np.abs(images[:, ~inside].numpy() - expected[:, 0, 0, :1]).max() < 0.005
