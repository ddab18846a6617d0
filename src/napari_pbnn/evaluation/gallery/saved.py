"""The classified errors of one case under one entry, kept beside its scores.

The file holds the masks, and a small crop of the scan at each error. So the gallery of a cohort
reads no scan and needs no samples.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.atomic import atomic_file
from napari_pbnn.data.case import Case
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.errors import PbnnError
from napari_pbnn.plotting.error_colours import KIND_SWATCHES
from napari_pbnn.plotting.slices import Scan
from napari_pbnn.plotting.thumbnails import OUTLINES, Thumbnail
from napari_pbnn.runs.cache import DAMAGE, Arrays, Fields, open_record, write_record
from napari_pbnn.runs.error_kinds import Box, Classification, ClassifiedError, classify_errors
from napari_pbnn.runs.result import Result
from napari_pbnn.user_folders import make_private

ERRORS_VERSION = 1
"""Raise it when errors are classified in another way, so that `evaluate` does so again."""

_LEAST_CROP_MM, _ROUND_MM = 64, 12
_MAPS = ("truth", "prediction", "numbers")


@dataclass(frozen=True)
class SavedErrors:
    """The table of such a file. Its maps are read when they are asked for.

    Attributes
    ----------
    crops
        For each error, the sequence that is pictured ("" for none), and the box of the picture.
    """

    file: Path
    fingerprint: str
    shape: Sequence[int]
    regions: Sequence[str]
    errors: Sequence[ClassifiedError]
    box: Box
    crops: Sequence[tuple[str, Box]]

    @classmethod
    def read(cls, file: Path) -> "SavedErrors":
        with _opened(file) as (fields, _):
            return cls(
                file,
                fields["fingerprint"],
                fields["shape"],
                fields["regions"],
                [ClassifiedError(**each) for each in fields["errors"]],
                _box(fields["box"]),
                [(sequence, _box(box)) for sequence, box in fields["crops"]],
            )

    def maps(self) -> Classification:
        with _opened(self.file) as (_, arrays):
            return Classification(self.regions, self.errors, self.box, *(arrays[n] for n in _MAPS))

    def thumbnail(self, number: int) -> Thumbnail:
        """The error at this place in `errors`, with the outlines of its region."""
        with _opened(self.file) as (_, arrays):
            scan, truth, prediction, own = arrays[f"crop.{number}"]
        error = self.errors[number]
        masks = (each > self.regions.index(error.region) for each in (truth, prediction))
        outlines = list(zip(masks, OUTLINES, strict=True))
        return Thumbnail(scan, own * np.uint8(error.code), list(KIND_SWATCHES.values()), outlines)


def save_errors(result: Result, file: Path, case: Case) -> Sequence[ClassifiedError]:
    """Classify the errors, and write what `SavedErrors` reads. `case` gives the images."""
    found = classify_errors(result)
    arrays: Arrays = {name: getattr(found, name) for name in _MAPS}
    scans: dict[str, Scan] = {}
    crops = []
    for number, error in enumerate(found.errors):
        box = _crop_round(found, number)
        name = _pictured(case, error.region)
        if name not in scans:
            brain = Scan(case.brain, (0, 5))  # type: ignore[arg-type]
            scans[name] = Scan.windowed(case.sequences[name], case.brain) if name else brain
        whole = tuple(slice(0, size) for size in case.brain.shape)
        grey = np.interp(moved(scans[name].image, whole, box), scans[name].window, (0, 255))
        truth, prediction, numbers = (moved(arrays[n], found.box, box) for n in _MAPS)
        layers = [grey, truth, prediction, numbers == number + 1]
        arrays[f"crop.{number}"] = np.concatenate(layers).astype(np.uint8)
        crops.append((name, _ends(box)))
    fields = {
        "format_version": ERRORS_VERSION,
        "fingerprint": case.fingerprint,
        "shape": case.brain.shape,
        "regions": found.regions,
        "errors": list(map(asdict, found.errors)),
        "box": _ends(found.box),
        "crops": crops,
    }
    with atomic_file(file) as partial:
        write_record(partial, fields, arrays)
        make_private(partial.parent)
        make_private(partial)
    return found.errors


def are_saved(file: Path, *, with_scans: bool) -> bool:
    """Whether `save_errors` has written this file, and had the scans if that is asked."""
    with suppress(PbnnError):
        crops = SavedErrors.read(file).crops
        return not with_scans or all(sequence for sequence, _ in crops)
    return False


def moved(values: NDArray[Any], box: Box, to: Box) -> NDArray[Any]:
    """The values of one box of the grid as they lie in another, with zeros elsewhere."""
    placed = np.zeros([axis.stop - axis.start for axis in to], values.dtype)
    ends = [(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(box, to, strict=True)]
    if all(low < high for low, high in ends):
        source, target = (
            tuple(
                slice(low - a.start, high - a.start) for (low, high), a in zip(ends, b, strict=True)
            )
            for b in (box, to)
        )
        placed[target] = values[source]
    return placed


def _crop_round(found: Classification, number: int) -> Box:
    """A square of the error's slice that holds all of it there."""
    index = found.errors[number].voxel[0]
    points = np.argwhere(found.numbers[index - found.box[0].start] == number + 1)
    low, high = points.min(axis=0), points.max(axis=0) + 1
    side = max(int((high - low).max()) + 2 * _ROUND_MM, _LEAST_CROP_MM)
    corner = (low + high - side) // 2 + [axis.start for axis in found.box[1:]]
    return slice(index, index + 1), *(slice(at, at + side) for at in corner.tolist())


def _pictured(case: Case, region: str) -> str:
    suited = ("flair", "t2") if region == WHOLE else ("t1ce", "t1")
    return next(filter(case.sequences.__contains__, suited), "")


def _ends(box: Box) -> list[tuple[int, int]]:
    return [(axis.start, axis.stop) for axis in box]


def _box(ends: Sequence[Sequence[int]]) -> Box:
    return tuple(slice(*each) for each in ends)


@contextmanager
def _opened(file: Path) -> Iterator[tuple[Fields, Arrays]]:
    try:
        with open_record(file) as (fields, arrays):
            if fields["format_version"] != ERRORS_VERSION:
                raise ValueError("it is of another version")
            yield fields, arrays
    except DAMAGE as error:
        raise PbnnError(f"{file} cannot be read ({error}). Run `evaluate` again.") from error
