"""Where a case's sequences came from, so that results can go back there."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.grid import Grid


@dataclass(frozen=True)
class SeriesReference:
    """What a DICOM SEG needs in order to refer to a series. It holds no patient details.

    Attributes
    ----------
    instances
        For each slice, its SOP instance UID and its frame number (0 in a single-frame file).
    file
        One file of the series, from which an export copies the patient and study; or empty.
    """

    study_uid: str
    series_uid: str
    frame_of_reference_uid: str
    sop_class_uid: str
    instances: tuple[tuple[str, int], ...]
    file: str = ""


@dataclass(frozen=True)
class Origin:
    """One sequence as it was acquired.

    Attributes
    ----------
    label
        The file or series, for people to read.
    geometry
        Its own grid and header.
    placed
        That grid where it lies in the case, which after co-registration is elsewhere.
    slice_numbers
        The scanner's number for each slice of a DICOM series.
    """

    label: str
    geometry: Geometry
    placed: Grid
    series: SeriesReference | None = None
    slice_numbers: tuple[int, ...] = ()

    @property
    def slice_axis(self) -> int:
        """The axis of `placed` along which the slices were numbered."""
        spacing = self.placed.spacing_mm
        return int(spacing.argmax()) if not self.series and spacing.max() > 1.5 * spacing[2] else 2

    def slice_at(self, point_mm: ArrayLike) -> tuple[int, int] | None:
        """The number of the slice that holds a point of the case (RAS), and the count of slices.

        The number is DICOM's InstanceNumber or frame number. A file's slices count from 1, along
        its last axis unless another is clearly thicker. None means that no slice lies there.
        """
        axis = self.slice_axis
        at = np.linalg.solve(self.placed.affine, [*np.asarray(point_mm), 1])[axis]
        index, count = int(np.floor(at + 0.501)), self.placed.shape[axis]
        if not 0 <= index < count:
            return None
        return self.slice_numbers[index] if self.slice_numbers else index + 1, count

    def without_names(self) -> "Origin":
        """The same with no path or file name."""
        return replace(self, label="", series=self.series and replace(self.series, file=""))

    def to_json(self) -> dict[str, Any]:
        """The inverse of `from_json`."""
        return {
            "label": self.label,
            "geometry": self.geometry.to_json(),
            "placed": self.placed.to_json(),
            "series": self.series and asdict(self.series),
            **({"slice_numbers": list(self.slice_numbers)} if self.slice_numbers else {}),
        }

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Origin":
        """The inverse of `to_json`."""
        if series := record["series"]:
            instances = tuple((uid, frame) for uid, frame in series["instances"])
            series = SeriesReference(**{**series, "instances": instances})
        geometry = Geometry.from_json(record["geometry"])
        numbers = tuple(record.get("slice_numbers", ()))
        return cls(record["label"], geometry, Grid.from_json(record["placed"]), series, numbers)
