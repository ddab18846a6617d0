from importlib.util import find_spec

import nibabel as nib
import numpy as np
import pytest
import torch
from raw_head import SETUP, error_mm, prepared, raw_head
from scan_files import (
    dice,
    head,
    save,
)

from napari_pbnn.data.grid import Grid
from napari_pbnn.data.resampling import resample
from napari_pbnn.errors import PbnnError
from napari_pbnn.preprocess import skull_stripping
from napari_pbnn.preprocess.skull_stripping import _load_deepbet


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_deepbet_loads_where_torch_cannot_open_its_path(monkeypatch):
    """On Windows that is so for any path beyond ASCII."""
    pytest.importorskip("deepbet")
    monkeypatch.setattr(torch._C, "import_ir_module", None)  # It opens a file by its name.
    extraction = _load_deepbet()
    assert next(extraction.model.parameters()).any()
    assert next(extraction.bbox_model.parameters()).any()


@pytest.mark.skipif(not find_spec("deepbet"), reason="the prepare extra is not installed")
def test_a_real_head_in_thick_tilted_slices(tmp_path):
    scans, affines = raw_head()
    for role, array in scans.arrays.items():
        save(tmp_path / f"{role}.nii", array, affines[role])
    case = prepared(tmp_path).case
    _, brain, affine = head()
    points = nib.affines.apply_affine(affine, np.argwhere(brain)[::500])
    errors = {role: error_mm(case.origins[role], SETUP[role][2], points) for role in SETUP}
    found = resample(case.brain, case.geometry.working, Grid(brain.shape, affine))
    assert max(errors.values()) < 1
    assert dice(found, brain) > 0.9
    assert found[brain].mean() > 0.97
    assert not {"skull", "misaligned"} & {warning.code for warning in case.warnings}


def test_without_the_extra_the_message_says_how_to_go_on(monkeypatch):
    image, _, affine = head()
    monkeypatch.setattr(skull_stripping, "find_spec", lambda _: None)
    with pytest.raises(PbnnError, match=r"pip install deepbet.*--brain-mask"):
        skull_stripping.find_brain(image.T.astype(np.float32), Grid(image.T.shape, affine))
