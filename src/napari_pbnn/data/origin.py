"""Where a case's sequences came from, so that results can go back there."""

from dataclasses import asdict, dataclass, replace
from typing import Any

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
    """

    label: str
    geometry: Geometry
    placed: Grid
    series: SeriesReference | None = None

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
        }

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Origin":
        """The inverse of `to_json`."""
        if series := record["series"]:
            instances = tuple((uid, frame) for uid, frame in series["instances"])
            series = SeriesReference(**{**series, "instances": instances})
        geometry = Geometry.from_json(record["geometry"])
        return cls(record["label"], geometry, Grid.from_json(record["placed"]), series)
