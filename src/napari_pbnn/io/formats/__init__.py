"""From a `Scan` to its voxels, in whichever format.

A format's reader is a module of this package with `count_channels(file)` and `read(file)`, as in
`nifti`. Its row in `file_names.SUFFIXES_BY_READER` is all that the rest of the program needs.
"""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

from napari_pbnn.data.volume import Volume
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.file_names import SUFFIXES_BY_READER
from napari_pbnn.io.folders import cause, looks_like_dicom
from napari_pbnn.io.label_names import join_channels, join_masks
from napari_pbnn.io.scan import Scan


def count_channels(file: Path) -> int:
    """How many volumes a file holds, by its header alone."""
    with _opened(file) as reader:
        return int(reader.count_channels(file))


def read_scans(scans: Mapping[str, Scan]) -> dict[str, Volume]:
    """Read several scans, each file only once."""
    by_file: dict[Path, list[Volume]] = {}
    volumes = {}
    for role, scan in scans.items():
        if scan.frames:
            from napari_pbnn.io.formats.dicom import read_series

            volumes[role] = read_series(scan)
            continue
        if scan.parts:
            volumes[role] = _joined(scan)
            continue
        file = scan.files[0]
        if file not in by_file:
            with _opened(file) as reader:
                by_file[file] = reader.read(file)
        if role == "truth" and scan.channel is None and len(by_file[file]) > 1:
            array, names = join_channels([each.array for each in by_file[file]], file.name)
            by_file[file] = [replace(by_file[file][0], array=array, segments=names)]
        count = len(by_file[file])
        if (scan.channel is None and count > 1) or (scan.channel or 0) >= count:
            raise PbnnError(
                f"{file.name} holds {count} volumes where one is needed. "
                "Open a 4-D file as the case itself, and say what it holds with --order."
            )
        volumes[role] = replace(by_file[file][scan.channel or 0], label=scan.label, file=file)
    if len({volume.series.study_uid for volume in volumes.values() if volume.series}) > 1:
        raise PbnnError(
            "The chosen series belong to different DICOM studies. Choose series of one study; "
            "to combine two on purpose, convert the series to NIfTI first."
        )
    return volumes


def read_file(file: Path) -> Volume:
    """Read a file that holds one volume."""
    return read_scans({"": Scan.of_file(file)})[""]


def _joined(scan: Scan) -> Volume:
    """One label map of several masks that share a grid."""
    volumes = list(map(read_file, scan.files))
    masks = [(part, volume.array > 0.5) for part, volume in zip(scan.parts, volumes, strict=True)]
    array, names = join_masks(masks)
    return replace(volumes[0], array=array, segments=names, label=scan.label, file=None)


@contextmanager
def _opened(file: Path) -> Iterator[ModuleType]:
    """Choose a file's reader, and turn whatever it raises into one message."""
    name = file.name.lower()
    readers = (reader for reader, own in SUFFIXES_BY_READER.items() if name.endswith(own))
    try:
        if file.stat().st_size == 0:
            raise PbnnError(f"{file.name} is empty. Copy or export it again.")
        reader = next(readers, None) or ("dicom" if looks_like_dicom(file) else "nifti")
        yield import_module(f"{__name__}.{reader}")
    except MemoryError as error:
        raise PbnnError(f"There is not enough memory to read {file.name}.") from error
    except (OSError, EOFError, ValueError, OverflowError, RuntimeError, zlib.error) as error:
        if isinstance(error, OSError) and error.strerror:
            raise PbnnError(f"{file.name} cannot be read: {cause(file, error)}.") from error
        raise PbnnError(f"{file.name} is truncated or damaged. Copy or export it again.") from error
