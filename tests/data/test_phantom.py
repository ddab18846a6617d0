import numpy as np
from scipy import ndimage

from napari_pbnn.data.case import SEQUENCES
from napari_pbnn.data.phantom import phantom


def test_the_seed_decides_everything():
    first, again, other = (phantom(seed, small=True) for seed in (1, 1, 2))
    for name in SEQUENCES:
        np.testing.assert_array_equal(first.sequences[name], again.sequences[name])
    assert (first.truth != other.truth).any()


def test_every_phantom_is_marked_synthetic_and_has_its_tumour_inside_the_brain():
    for seed in range(8):
        case = phantom(seed, small=True)
        assert case.synthetic
        assert 0.01 < case.truth.sum() / case.brain.sum() < 0.1
        assert not (case.truth & ~case.brain).any()


def test_size_and_contrasts_are_those_of_a_brain_with_a_glioblastoma():
    case = phantom()
    assert 1100 < case.brain.sum() / 1000 < 1700  # mL
    assert 20 < case.truth.sum() / 1000 < 150
    t1, t1ce, t2, flair = (
        case.sequences[name] / np.median(case.sequences[name][case.brain]) for name in SEQUENCES
    )
    assert np.median(flair[case.truth]) > 1.3
    assert np.median(t1[case.truth]) < 1

    fluid = (t2 > 2) & ~case.truth
    assert flair[fluid].mean() < 0.6
    assert ndimage.binary_erosion(fluid, iterations=2).sum() > 5000  # ventricles, not only sulci

    rim = case.truth & (t1ce > 1.4 * t1)
    level = rim.sum(axis=(1, 2)).argmax()
    necrosis = ndimage.binary_fill_holes(rim[level]) & ~rim[level]
    assert necrosis.sum() > 50
    assert t1ce[level][necrosis].mean() < 0.9
