"""napari's reader, sample data and writer. Each imports what it needs only when it runs."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from napari_pbnn.data.case import Case
    from napari_pbnn.runs.result import Result

LayerData = tuple[Any, dict[str, Any], str]

# Keys of a layer's metadata.
GEOMETRY = "pbnn_geometry"  # carries the layer back onto the input's grid
UNFINISHED = "pbnn_unfinished"  # the layer shows a run that has not finished
IDLE = "pbnn_idle"  # the layer only keeps a place in the grid
OPENED = "pbnn_opened"  # the case or result, and its paths, for a dock to take over
SCAN = "pbnn_scan"  # the file, or volume of a file, that the layer came from

PLACEMENT: dict[str, Any] = {
    "scale": (1.0, 1.0, 1.0),
    "units": ("mm", "mm", "mm"),
    "axis_labels": ("superior", "posterior", "left"),
}


def is_ours(paths: Sequence[Path]) -> bool:
    """Whether these look like scans or a saved result."""
    from napari_pbnn.io.reader import looks_readable
    from napari_pbnn.runs.folder import is_result

    return is_result(paths[0]) or looks_readable(paths)


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]] | None:
    return read if is_ours(_paths(path)) else None


def read(path: str | list[str]) -> list[LayerData]:
    """Read a case, a saved result, or a single scan."""
    from napari_pbnn.io.ambiguous_input import UnsettledRoles
    from napari_pbnn.io.reader import read_case
    from napari_pbnn.runs.folder import is_result, open_result

    paths = _paths(path)
    if is_result(paths[0]):
        return _result_layers(open_result(paths[0]))
    try:
        case = read_case(paths)
    except UnsettledRoles:
        if len(paths) > 1 or not paths[0].is_file():
            raise
        return _scan_layers(paths[0])
    return _case_layers(case, (case, paths))


def phantom_sample() -> list[LayerData]:
    from napari_pbnn.data.phantom import phantom

    case = phantom()
    return _case_layers(case, (case, ()))


def real_sample() -> list[LayerData]:
    from napari_pbnn.io.sample_case import download_sample

    return read(str(download_sample()))


def write_layers(path: str, layers: list[LayerData]) -> list[str]:
    """Write layers as NIfTI on the input's own grid: one into a file, several into a folder."""
    from napari_pbnn.viewer.writer import write

    return [str(file) for file in write(Path(path), layers)]


def _paths(path: str | list[str]) -> tuple[Path, ...]:
    return tuple(map(Path, path if isinstance(path, list) else [path]))


def _case_layers(case: "Case", opened: tuple[Any, tuple[Path, ...]]) -> list[LayerData]:
    from napari_pbnn.data.case import SEQUENCE_LABELS
    from napari_pbnn.viewer.levels import window

    suffix = " (synthetic)" * case.synthetic
    metadata = {GEOMETRY: case.geometry, OPENED: opened}
    layers = [
        _layer(
            image,
            SEQUENCE_LABELS[name] + suffix,
            metadata,
            contrast_limits=window(image, case.brain),
        )
        for name, image in case.sequences.items()
    ]
    if case.truth is not None:
        layers.append(_layer(case.truth, "truth" + suffix, metadata))
    return layers


def _result_layers(result: "Result") -> list[LayerData]:
    opened = (result, ())
    metadata = {GEOMETRY: result.case.geometry, OPENED: opened}
    style = {"colormap": "inferno", "blending": "additive", "contrast_limits": (0, 0.5)}
    return [
        *_case_layers(result.case, opened),
        _layer(result.uncertainty, "uncertainty", metadata, **style),
        _layer(result.prediction, "prediction", metadata),
    ]


def _scan_layers(file: Path) -> list[LayerData]:
    """A file that settles no case, as layers for the user to choose among."""
    from napari_pbnn.io.formats import count_channels, read_scans
    from napari_pbnn.io.scan import Scan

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
