"""From files to a `Case`."""

from pathlib import Path

import nibabel as nib
import numpy as np

from napari_pbnn.cases.case import SEQUENCES, Case
from napari_pbnn.cases.geometry import Geometry
from napari_pbnn.cases.grid import Grid
from napari_pbnn.cases.options import ReadOptions
from napari_pbnn.cases.questions import MissingSequence
from napari_pbnn.cases.resampling import resample
from napari_pbnn.cases.source import CaseSource
from napari_pbnn.errors import PbnnError


def find_cases(paths, options=ReadOptions()):
    paths = [paths] if isinstance(paths, str | Path) else paths
    folders = {f.parent for p in map(Path, paths) for f in ([p] if p.is_file() else p.rglob("*.nii*"))}
    if not folders:
        raise PbnnError(f"No scans were found in {paths[0]}.")
    return [CaseSource(f.name, f, options=options) for f in sorted(folders)]


def looks_readable(paths):
    try:
        return bool(find_cases(paths))
    except PbnnError:
        return False


def case_from_arrays(name, sequences, affine, truth=None):
    geometry = Geometry(Grid(next(iter(sequences.values())).shape, affine))
    images = {k: geometry.to_working(np.asarray(v, np.float32)) for k, v in sequences.items()}
    return Case(name, images, geometry, None if truth is None else geometry.to_working(truth > 0))


def read_case(source, options=ReadOptions()):
    if not isinstance(source, CaseSource):
        source = find_cases(source)[0]
    files = {r: f for r in (*SEQUENCES, "seg") for f in source.folder.glob(f"*{r}.nii*")}
    if (missing := set(SEQUENCES) - set(files)) and not options.allow_missing:
        raise MissingSequence(f"{missing} is missing: pass --allow-missing.")
    images = {role: nib.load(file) for role, file in files.items()}
    first = next(iter(images.values()))
    geometry = Geometry(Grid(first.shape, first.affine))
    arrays = {
        role: resample(i.get_fdata(dtype=np.float32), Grid(i.shape, i.affine), geometry.working)
        for role, i in images.items()
    }
    truth = arrays.pop("seg", None)
    return Case(source.name, arrays, geometry, None if truth is None else truth > 0)
