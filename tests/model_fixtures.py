"""Small cases and models that make tests quick."""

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
    from napari_pbnn.cases.phantom import phantom

    return phantom(small=True)


@pytest.fixture(scope="session")
def small_cohort(tmp_path_factory):
    """A folder of four small phantoms, case_0 to case_3."""
    from napari_pbnn.cases.phantom import phantom

    folder = tmp_path_factory.mktemp("cohort")
    for seed in range(4):
        write_case(phantom(seed, small=True), folder / f"case_{seed}")
    return folder


@pytest.fixture(scope="session")
def default_model():
    """The shipped model. Tests must not change it."""
    from napari_pbnn.models.model import load_model

    return load_model()


@pytest.fixture(scope="session")
def small_result(small_case, default_model):
    """A finished run of 12 samples. Tests that sample further must `copy` it."""
    from napari_pbnn.api import predict

    return predict(small_case, default_model, samples=12, device="cpu")
