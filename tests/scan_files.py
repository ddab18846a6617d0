"""Scans written as other programs write them, without the package's own code."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

SEQUENCES = ("t1", "t1ce", "t2", "flair")
REAL_CASE = Path(__file__).resolve().parents[2] / "shared/data/test/BraTS2021_00000"
TEMPLATES = Path("/usr/share/mricron/templates")
LPS = np.array([[-1.0, 0, 0, 30], [0, -1, 0, 40], [0, 0, 1, -20], [0, 0, 0, 1]])


@dataclass(frozen=True)
class Scans:
    """A case's stored arrays in LPS order, by sequence and "seg"."""

    arrays: dict

    def write(self, folder, names="case_{}.nii", affine=LPS, roles=None):
        """`names` is a pattern, or a name for each of T1, T1ce, T2, FLAIR and truth."""
        if isinstance(names, str):
            names = [names.format(role) for role in self.arrays]
        for (role, array), name in zip(self.arrays.items(), names, strict=False):
            if roles is None or role in roles:
                save(folder / name, array, affine)
        return folder

    def assert_read_as(self, case, truth=True):
        """The case holds exactly these arrays, and has no warning."""
        assert case.warnings == ()
        for name in SEQUENCES:
            np.testing.assert_array_equal(case.sequences[name], self.arrays[name].T, err_msg=name)
        if truth:
            np.testing.assert_array_equal(case.truth, self.arrays["seg"].T > 0)
        else:
            assert case.truth is None


def full_size(checks):
    """A real case, cropped to the brain. Without it, the test that `checks` this is skipped."""
    if not REAL_CASE.is_dir():
        pytest.skip(f"not checked, for want of the real scans at ../shared/data: {checks}")
    return _brain()


@cache
def _brain():
    """That case or, for tests that any brain will do for, the phantom in its place."""
    if REAL_CASE.is_dir():
        files = {r: REAL_CASE / f"{REAL_CASE.name}_{r}.nii.gz" for r in (*SEQUENCES, "seg")}
        box = np.s_[44:196, 32:228, 0:152]
        return Scans({r: np.asarray(nib.load(file).dataobj)[box] for r, file in files.items()})
    from napari_pbnn.data.phantom import phantom

    case = phantom()
    t1ce, tumour = case.sequences["t1ce"], ndimage.binary_dilation(case.truth) & case.brain
    arrays = {**case.sequences, "seg": np.select([t1ce > 700, t1ce < 350], [4, 1], 2) * tumour}
    margins = ((0, 0), (2, 2), (4, 4))
    return Scans({r: np.pad(a.T[4:-4], margins).astype(np.int16) for r, a in arrays.items()})


@cache
def miniature():
    """Every fourth voxel of a brain, passed off as 1 mm, which is quick."""
    return Scans({r: array[1::4, 1::4, ::4][:, :, :37] for r, array in _brain().arrays.items()})


def save(file, array, affine=LPS):
    file.parent.mkdir(parents=True, exist_ok=True)
    image = nib.Nifti1Image(array, affine, dtype=array.dtype)
    image.set_qform(affine, "scanner")
    image.set_sform(affine, "scanner")
    nib.save(image, file)
    return file


def rigid(degrees=(0, 0, 0), shift=(0, 0, 0), about=(0, 0, 0)):
    """A 4 x 4 rotation about a point, and a shift."""
    move = np.eye(4)
    move[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    move[:3, 3] = np.add(about, shift) - move[:3, :3] @ about
    return move


def centre_of(mask, affine):
    return nib.affines.apply_affine(affine, np.argwhere(mask).mean(axis=0))


def dice(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())


def acquire(array, affine, axis, degrees, thickness=5):
    """Image a 1 mm volume again in thick slices across `axis`, tilted; return array and affine."""
    middle = (np.array(array.shape) - 1) / 2
    steps = np.where(np.arange(3) == axis, thickness, 1.25)
    shape = (np.array(array.shape) / steps).astype(int) + 2
    index = np.diag([*steps, 1.0])
    index[:3, 3] = middle - steps * (shape - 1) / 2
    index = rigid(degrees, about=middle) @ index
    slab = ndimage.uniform_filter1d(array.astype(np.float32), thickness, axis)
    image = ndimage.affine_transform(slab, index[:3, :3], index[:3, 3], tuple(shape), order=1)
    return np.rint(image).astype(np.int16), affine @ index


def head():
    """A real T1-weighted head, its brain according to FSL's BET, and their affine."""
    if not (TEMPLATES / "ch2.nii.gz").exists():
        pytest.skip("not checked, for want of mricron-data: a real skull is found and stripped")
    whole, brain = (nib.load(TEMPLATES / f"{name}.nii.gz") for name in ("ch2", "ch2bet"))
    return np.asarray(whole.dataobj), np.asarray(brain.dataobj) > 0, whole.affine


@cache
def half_size():
    """Every second voxel, passed off as 1 mm: the least on which registration has a grip."""
    return Scans({r: array[::2, ::2, ::2] for r, array in _brain().arrays.items()})
