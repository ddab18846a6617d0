"""A case that has been found and not yet read, and what can be ambiguous about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.scan import Scan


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
    other_masks
        Files outside `files` that may be the truth, or a part of it.
    description
        The ``dataset.json`` that names the channels.
    display_id
        DICOM patient ID and study date, for the screen only.
    options
        Those of the search; they apply when the case is read without options of its own.
    problem
        Why the case cannot be read at all, if the search could tell. Reading it raises this.
    unread_dicom
        Whether its folder holds a DICOM study too, of which its files are no plain copies.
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
    other_masks: tuple[Path, ...] = field(default=(), repr=False)
    unread_dicom: bool = False


CLOSE_CALL = "It is a close call, so look at the images: only on T1ce are the vessels bright."


class SeveralCases(PbnnError):
    """One case was asked for, and the place holds several cases or DICOM studies."""

    def __init__(self, message: str, sources: Sequence[CaseSource] = ()) -> None:
        super().__init__(message)
        self.sources = tuple(sources)


class UnsettledRoles(PbnnError):
    """Names and headers do not settle which scan is which.

    Attributes
    ----------
    scans
        Everything that could be chosen.
    proposed
        By role, what is known or likely.
    protocol
        For DICOM, the key under which an answer can be remembered.
    by_contrast
        The roles in `proposed` that only the images' contrast suggests.
    close_call
        Whether it fits another choice nearly as well.
    """

    def __init__(
        self,
        message: str,
        source: CaseSource | None = None,
        scans: Sequence[Scan] = (),
        proposed: Mapping[str, Scan] | None = None,
        protocol: Any = None,
        by_contrast: Sequence[str] = (),
        close_call: bool = False,
    ) -> None:
        super().__init__(message)
        self.source = source
        self.scans = tuple(scans)
        self.proposed = dict(proposed or {})
        self.protocol = protocol
        self.by_contrast = tuple(by_contrast)
        self.close_call = close_call


class MissingSequence(UnsettledRoles):
    """The case lacks a sequence."""
