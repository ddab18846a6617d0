"""Layers as NIfTI files that lie exactly on the input."""

import re
from collections.abc import Sequence
from pathlib import Path

import napari
import numpy as np

from napari_pbnn.atomic import atomic_folder
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.writer import write_nifti
from napari_pbnn.viewer.plugin import GEOMETRY, IDLE, UNFINISHED, LayerData


def write(target: Path, layers: Sequence[LayerData]) -> list[Path]:
    """Write one layer to `target`, or several into a new folder of its name.

    Nothing is ever replaced: napari does not tell a writer whether the user was asked.
    """
    layers = [layer for layer in layers if not layer[1].get("metadata", {}).get(IDLE)]
    if not layers:
        raise PbnnError("These layers hold nothing to write.")
    geometries = [_geometry(layer) for layer in layers]
    single = len(layers) == 1 and bool(target.suffix)
    if not single:
        target = target.with_name(re.sub(r"(?i)\.nii(\.gz)?$", "", target.name))
    if target.is_file() or (target.is_dir() and any(target.iterdir())):
        raise PbnnError(f"{target} exists, and may be a scan or a result. Choose a new name.")
    if single:
        write_nifti(target, np.asarray(layers[0][0]), geometries[0])
        return [target]
    names: list[str] = []
    with atomic_folder(target) as folder:
        for (data, keywords, _), geometry in zip(layers, geometries, strict=True):
            stem = re.sub(r"\W+", "_", keywords["name"]).strip("_").lower() or "layer"
            while f"{stem}.nii.gz" in names:
                stem += "_"
            names.append(f"{stem}.nii.gz")
            write_nifti(folder / names[-1], np.asarray(data), geometry)
    return [target / name for name in names]


def _geometry(layer: LayerData) -> Geometry:
    """The layer's own geometry or, for one that the user drew over a case, that case's."""
    data, keywords, _ = layer
    name, metadata = keywords["name"], keywords.get("metadata", {})
    if metadata.get(UNFINISHED):
        raise PbnnError(f"The run is unfinished, and {name} would look final. Finish it first.")
    if GEOMETRY in metadata:
        return metadata[GEOMETRY]
    viewer = napari.current_viewer()
    around = [each.metadata.get(GEOMETRY) for each in (viewer.layers if viewer else ())]
    fitting = {id(each): each for each in around if each and each.shape == np.shape(data)}
    in_place = np.allclose(keywords["scale"], 1) and np.allclose(keywords["translate"], 0)
    if len(fitting) != 1 or not in_place:
        raise PbnnError(
            f"{name} does not lie on one open case, so its place in the patient is unknown."
        )
    return fitting.popitem()[1]
