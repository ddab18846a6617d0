"""From files to a `Case`."""

from pathlib import Path

import nibabel as nib
import numpy as np

from napari_pbnn.cases.case import SEQUENCES, Case
from napari_pbnn.cases.geometry import Geometry


def find_cases(path):
    return sorted(p for p in Path(path).iterdir() if p.is_dir())


def read_case(folder):
    def read(role):
        image = nib.load(next(Path(folder).glob(f"*_{role}.nii*")))
        assert nib.aff2axcodes(image.affine) == ("L", "P", "S")
        return np.ascontiguousarray(image.get_fdata(dtype=np.float32).T)

    truth = read("seg") > 0
    return Case(Path(folder).name, {s: read(s) for s in SEQUENCES}, Geometry(truth.shape), truth)
