import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist

from napari_pbnn.metrics.surfaces import SurfaceDistances, near_boundary


def blobs(seed):
    noise = np.random.default_rng(seed).normal(size=(9, 14, 16))
    return ndimage.gaussian_filter(noise, 2) > 0.04


def surface(mask):
    steps = np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
    inside = set(map(tuple, np.argwhere(mask)))
    return np.array([at for at in inside if any(tuple(at + s) not in inside for s in steps)])


@pytest.mark.parametrize("seed", range(3))
def test_scores_match_brute_force(seed):
    prediction, truth = blobs(seed), blobs(seed + 10)
    distances = cdist(surface(prediction), surface(truth))
    there, back = distances.min(axis=1), distances.min(axis=0)
    found = SurfaceDistances.between(prediction, truth)
    assert found.hd95_mm == pytest.approx(np.percentile([*there, *back], 95))
    assert found.directed_hd95_mm == pytest.approx(max(np.percentile(x, 95) for x in (there, back)))
    close = (there <= 2).sum() + (back <= 2).sum()
    assert found.surface_dice == pytest.approx(close / (there.size + back.size))


def test_the_band_round_the_boundary_matches_brute_force():
    mask = np.zeros((14, 20, 20), bool)
    mask[:11, 5:16, 4:15] = True
    distance = cdist(np.argwhere(np.ones_like(mask)), surface(mask)).min(axis=1)
    np.testing.assert_array_equal(near_boundary(mask, 3).ravel(), distance <= 3)
    assert not near_boundary(np.zeros_like(mask)).any()
