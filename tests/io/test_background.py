"""Whatever lies round a stripped brain, the brain is that of the clean case."""

import numpy as np
import pytest
from scan_files import LPS, SEQUENCES, dice, half_size
from scipy import ndimage

from napari_pbnn.io.reader import case_from_arrays

SHIFT = 1 / 3


def spline(image):
    """`ndimage.shift`, one axis after another, which is several times quicker."""
    for size in image.shape:
        matrix = [ndimage.shift(line, SHIFT, order=3) for line in np.eye(size, dtype=np.float32)]
        image = np.tensordot(image, matrix, (0, 0))
    return image


def lanczos(image):
    at = np.arange(-2, 4) - SHIFT
    kernel = np.sinc(at) * np.sinc(at / 3)
    for axis in range(3):
        image = ndimage.convolve1d(image, [0, *kernel / kernel.sum()], axis)
    return image


def sinc(image):
    return np.fft.ifftn(ndimage.fourier_shift(np.fft.fftn(image), SHIFT)).real


def noise(image, sigma):
    return np.random.default_rng(int(image.sum())).normal(0, sigma, image.shape)


@pytest.fixture(scope="module")
def images():
    return {role: np.pad(half_size().arrays[role], 4).astype(np.float32) for role in SEQUENCES}


@pytest.fixture(scope="module")
def clean(images):
    return case_from_arrays("clean", images, LPS)


@pytest.mark.parametrize(
    ("spoil", "roles"),
    [
        (spline, SEQUENCES),
        (spline, ("t2", "flair")),
        (lambda image: np.rint(spline(image)).clip(0), SEQUENCES),
        (lambda image: lanczos(image) + 300, SEQUENCES),
        (sinc, SEQUENCES),
        (lambda image: np.where(image, image, np.rint(noise(image, 0.4))), SEQUENCES),
        (lambda image: image + noise(image, 2) + 1000, SEQUENCES),
    ],
    ids=["spline", "in two", "unsigned", "Lanczos, offset", "sinc", "specks", "noise, offset"],
)
def test_a_halo_is_not_brain(images, clean, spoil, roles):
    case = case_from_arrays("halo", images | {role: spoil(images[role]) for role in roles}, LPS)
    assert case.brain.sum() == pytest.approx(clean.brain.sum(), rel=0.025)
    assert dice(case.brain, clean.brain) > 0.975
    for image in case.sequences.values():
        assert np.count_nonzero(image[~case.brain]) < 0.002 * case.brain.sum()
    assert case.warnings == ()


def test_ripple_does_not_hide_that_a_sequence_ends_early(images):
    short = images["flair"].copy()
    short[:, :, 45:] = 0
    case = case_from_arrays("short", images | {"flair": sinc(short)}, LPS)
    assert [warning.code for warning in case.warnings] == ["partial-coverage"]


def test_a_loose_mask_with_a_dark_rim_keeps_every_voxel(images):
    brain = images["t1"] != 0
    rim = ndimage.binary_dilation(brain, iterations=2) & ~brain
    rim[:, :, :62] = False
    loose = {role: image + 5 * rim for role, image in images.items()}
    assert 0.01 < rim.sum() / brain.sum() < 0.04
    for role, image in case_from_arrays("loose", loose, LPS).sequences.items():
        np.testing.assert_array_equal(image, loose[role].T)
