"""The plugin's reader, sample data and writer, which `napari.yaml` names."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import napari
import numpy as np

from napari_pbnn.atomic import atomic_folder
from napari_pbnn.data.case import SEQUENCE_LABELS, Case
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.phantom import phantom
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.formats import count_channels, read_scans
from napari_pbnn.io.reader import looks_readable, read_case
from napari_pbnn.io.sample_case import download_sample
from napari_pbnn.io.scan import Scan
from napari_pbnn.io.source import UnsettledRoles
from napari_pbnn.io.writer import write_nifti
from napari_pbnn.plotting.windowing import first_window
from napari_pbnn.runs.folder import is_result, open_result, single_result
from napari_pbnn.runs.result import Result

LayerData = tuple[Any, dict[str, Any], str]

# Keys of a layer's metadata.
GEOMETRY = "pbnn_geometry"  # carries the layer back onto the input's grid
UNFINISHED = "pbnn_unfinished"  # the layer shows a run that has not finished
OPENED = "pbnn_opened"  # the case or result, and its paths, for a dock to take over
SCAN = "pbnn_scan"  # the file, or volume of a file, that the layer came from

PLACEMENT: dict[str, Any] = {
    "scale": (1.0, 1.0, 1.0),
    "units": ("mm", "mm", "mm"),
    "axis_labels": ("superior", "posterior", "left"),
}


def is_ours(paths: Sequence[Path]) -> bool:
    """Whether these look like scans or a saved result."""
    return any(map(is_result, paths)) or looks_readable(paths)


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]] | None:
    return read if is_ours(_paths(path)) else None


def read(path: str | list[str]) -> list[LayerData]:
    """Read a case, a saved result, or a single scan."""
    paths = _paths(path)
    if saved := single_result(paths):
        return _result_layers(open_result(saved), saved)
    try:
        case = read_case(paths)
    except UnsettledRoles:
        if len(paths) > 1 or not paths[0].is_file():
            raise
        return _scan_layers(paths[0])
    return _case_layers(case, (case, paths))


def phantom_sample() -> list[LayerData]:
    case = phantom()
    return _case_layers(case, (case, ()))


def real_sample() -> list[LayerData]:
    return read(str(download_sample()))


def write_layers(path: str, layers: Sequence[LayerData]) -> list[str]:
    """Write NIfTI on the input's own grid: one layer into a file, or several into a new folder.

    Nothing is ever replaced: napari does not tell a writer whether the user was asked.
    """
    target = Path(path)
    geometries = [_geometry(layer) for layer in layers]
    single = len(layers) == 1 and bool(target.suffix)
    if not single:
        target = target.with_name(re.sub(r"(?i)\.nii(\.gz)?$", "", target.name))
    if target.is_file() or (target.is_dir() and any(target.iterdir())):
        raise PbnnError(f"{target} exists, and may be a scan or a result. Choose a new name.")
    if single:
        write_nifti(target, np.asarray(layers[0][0]), geometries[0])
        return [path]
    names: list[str] = []
    with atomic_folder(target) as folder:
        for (data, keywords, _), geometry in zip(layers, geometries, strict=True):
            stem = re.sub(r"\W+", "_", keywords["name"]).strip("_").lower() or "layer"
            while f"{stem}.nii.gz" in names:
                stem += "_"
            names.append(f"{stem}.nii.gz")
            write_nifti(folder / names[-1], np.asarray(data), geometry)
    return [str(target / name) for name in names]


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


def _paths(path: str | list[str]) -> tuple[Path, ...]:
    return tuple(map(Path, path if isinstance(path, list) else [path]))


def _case_layers(case: Case, opened: tuple[Any, tuple[Path, ...]]) -> list[LayerData]:
    suffix = " (synthetic)" * case.synthetic
    metadata = {GEOMETRY: case.geometry, OPENED: opened}
    layers = [
        _layer(
            image,
            SEQUENCE_LABELS[name] + suffix,
            metadata,
            contrast_limits=first_window(image, case.brain),
        )
        for name, image in case.sequences.items()
    ]
    if case.truth is not None:
        layers.append(_layer(case.truth, "truth" + suffix, metadata))
    return layers


def _result_layers(result: Result, folder: Path) -> list[LayerData]:
    opened = (result, (folder,))
    metadata = {GEOMETRY: result.case.geometry, OPENED: opened}
    style = {"colormap": "inferno", "blending": "additive", "contrast_limits": (0, 0.5)}
    return [
        *_case_layers(result.case, opened),
        _layer(result.uncertainty, "uncertainty", metadata, **style),
        _layer(result.prediction, "prediction", metadata),
    ]


def _scan_layers(file: Path) -> list[LayerData]:
    """A file that settles no case, as layers for the user to choose among."""
    channels = count_channels(file)
    scans = [Scan.of_file(file, n if channels > 1 else None) for n in range(channels)]
    return [
        _layer(
            volume.geometry.to_working(volume.array),
            label,
            {GEOMETRY: volume.geometry, SCAN: scan},
        )
        for scan in scans
        for label, volume in read_scans({scan.label: scan}).items()
    ]


def _layer(array: Any, name: str, metadata: dict[str, Any], **style: Any) -> LayerData:
    keywords = {"name": name, "metadata": dict(metadata), **PLACEMENT, **style}
    if array.dtype == bool:
        return array.astype("uint8"), keywords, "labels"
    return array, {**keywords, "rgb": False}, "image"
