"""A pointer to one 3-D image on disk."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Scan:
    """A file, one volume of a 4-D file, or a DICOM series.

    Attributes
    ----------
    label
        What people are shown.
    channel
        The volume's index in a 4-D file.
    frames
        For DICOM, the frame to take of each of `files` (0 in a single-frame file).
    parts
        For a truth that is kept as several masks, what each of `files` shows.
    """

    files: tuple[Path, ...]
    label: str = field(compare=False)
    channel: int | None = None
    frames: tuple[int, ...] = ()
    parts: tuple[str, ...] = ()

    @classmethod
    def of_file(cls, file: Path, channel: int | None = None) -> "Scan":
        """Point to a file, or to one of its volumes."""
        label = file.name if channel is None else f"{file.name}, volume {channel + 1}"
        return cls((file,), label, channel)
