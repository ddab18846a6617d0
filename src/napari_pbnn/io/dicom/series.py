"""Stacking slices into series."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_pbnn.data.grid import LPS_TO_RAS, Grid
from napari_pbnn.data.volume import check_shape, checked_grid
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.dicom.headers import Acquisition, Frame
from napari_pbnn.io.scan import Scan

_FEWEST_SLICES = 6  # fewer make a localiser


@dataclass(frozen=True, eq=False)
class Series:
    """Parallel slices of one contrast, in order along their normal."""

    frames: tuple[Frame, ...]

    @property
    def acquisition(self) -> Acquisition:
        """How it was measured."""
        return self.frames[0].acquisition

    @property
    def plane(self) -> str:
        """The nearest of sagittal, coronal and axial."""
        return ("sagittal", "coronal", "axial")[int(np.abs(_normal(self.frames[0])).argmax())]

    @cached_property
    def scan(self) -> Scan:
        """The pointer to it, labelled with what tells series apart."""
        how = self.acquisition
        times = {"TR": how.repetition, "TE": how.echo, "TI": how.inversion}
        facts = [
            f"{len(self.frames)} {self.plane} slices",
            *(f"{name} {round(time, 1):g}" for name, time in times.items() if time),
            *(["contrast"] if how.contrast else []),
        ]
        title = f"series {self.frames[0].series_number}: {how.description or 'no description'}"
        return Scan(
            tuple(frame.file for frame in self.frames),
            f"{title} ({', '.join(facts)})",
            frames=tuple(frame.number for frame in self.frames),
        )


def stack(frames: Iterable[Frame]) -> list[Series]:
    """Group one study's slices into the series that are volumes, in the order of acquisition.

    Echoes, planes and repeats that share a series number come apart; a slice exported twice
    counts once.
    """
    groups: dict[object, list[list[Frame]]] = defaultdict(list)
    for frame in {(f.series_uid, f.instance_uid, f.number, f.position): f for f in frames}.values():
        how = frame.acquisition
        stacks = groups[frame.series_uid, frame.size, round(how.echo), how.image_type[:4]]
        for members in stacks:
            if np.abs(np.subtract(members[0].orientation, frame.orientation)).max() < 2e-3:
                members.append(frame)
                break
        else:
            stacks.append([frame])
    found = [
        Series(_in_order(members))
        for stacks in groups.values()
        for together in stacks
        for members in _split_repeats(together)
        if len(members) >= _FEWEST_SLICES
    ]
    timed = all(series.frames[0].time.strip() for series in found)

    def order(series: Series) -> tuple[object, ...]:
        first = series.frames[0]
        time = first.time if timed else ""
        return time, first.series_number, first.acquisition.echo, first.repeat, first.series_uid

    return sorted(found, key=order)


def grid_of(frames: Sequence[Frame], label: str) -> Grid:
    """The (column, row, slice) grid of sorted slices.

    The step comes from their positions: SliceThickness ignores gaps and overlaps.
    """
    first = frames[0]
    shape = (*first.size, len(frames))
    check_shape(label, shape)
    positions = np.array([frame.position for frame in frames])
    step = (positions[-1] - positions[0]) / (len(frames) - 1)
    gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    error = np.linalg.norm(positions - positions[0] - np.outer(range(len(frames)), step), axis=1)
    if not error.max() <= 0.1 * np.linalg.norm(step):
        raise PbnnError(
            f"The slices of {label} are between {gaps.min():.3g} and {gaps.max():.3g} mm apart: "
            "some are missing, damaged or repeated. Export the whole series again."
        )
    affine = np.eye(4)
    affine[:3, :2] = np.reshape(first.orientation, (2, 3)).T * first.pixel_mm
    affine[:3, 2], affine[:3, 3] = step, positions[0]
    return checked_grid(label, shape, LPS_TO_RAS @ affine)


def _normal(frame: Frame) -> np.ndarray:
    return np.cross(frame.orientation[:3], frame.orientation[3:])


def _in_order(frames: list[Frame]) -> tuple[Frame, ...]:
    normal = _normal(frames[0])
    return tuple(sorted(frames, key=lambda frame: float(normal @ frame.position)))


def _split_repeats(frames: list[Frame]) -> list[list[Frame]]:
    """Part a stack that was measured more than once, such as before and after contrast."""
    slice_count = len({frame.position for frame in frames})
    repeats = defaultdict(list)
    for frame in frames:
        repeats[frame.repeat].append(frame)
    if all(len(members) == slice_count for members in repeats.values()):
        return list(repeats.values())
    return [frames]
