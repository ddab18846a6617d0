"""A case that has been found and not yet read, and what can be ambiguous about it."""

from dataclasses import dataclass, field
from pathlib import Path

from napari_pbnn.io.options import ReadOptions


@dataclass(frozen=True)
class CaseSource:
    """The files of one case. Which is which is settled when it is read.

    Attributes
    ----------
    name
        Unique within one search, and safe as a file name.
    folder
        The folder that holds the scans.
    files
        Image files, or the DICOM files of one study.
    label_file
        The truth, where the layout keeps it apart from the scans.
    description
        The ``dataset.json`` that names the channels.
    display_id
        DICOM patient ID and study date, for the screen only.
    options
        Those of the search; they apply when the case is read without options of its own.
    problem
        Why the case cannot be read at all, if the search could tell. Reading it raises this.
    """

    name: str
    folder: Path
    files: tuple[Path, ...] = field(default=(), repr=False)
    dicom: bool = False
    label_file: Path | None = None
    description: Path | None = None
    display_id: str = field(default="", repr=False)
    options: ReadOptions = field(default_factory=ReadOptions, repr=False)
    problem: str = ""
