import numpy as np
import torch

from napari_pbnn.models.card import Preprocessing
from napari_pbnn.training.augmentation import fade_margin, vary_lesion
from napari_pbnn.training.crops import Crops, StoredCase


def test_crops_repeat_keep_the_truth_on_the_tumour_and_drop_sequences(small_case, tmp_path):
    stored = StoredCase.store(small_case, tmp_path / "case.npy")
    inputs = Preprocessing(sequences=("flair", "t1", "t1ce", "t2"), slice_offsets=(-1, 0, 1))
    crops = Crops([stored], inputs, size=32, batch=64, seed=0, drop_sequence=0.5)
    images, truth, brain = crops.at(3)
    assert images.shape == (64, 12, 32, 32)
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
