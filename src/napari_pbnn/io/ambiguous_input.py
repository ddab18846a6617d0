"""Refusals that a person can settle. Each carries what a dialog needs in order to ask."""

from collections.abc import Mapping, Sequence
from typing import Any

from napari_pbnn.errors import PbnnError
from napari_pbnn.io.scan import Scan
from napari_pbnn.io.source import CaseSource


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
    """

    def __init__(
        self,
        message: str,
        source: CaseSource | None = None,
        scans: Sequence[Scan] = (),
        proposed: Mapping[str, Scan] | None = None,
        protocol: Any = None,
    ) -> None:
        super().__init__(message)
        self.source = source
        self.scans = tuple(scans)
        self.proposed = dict(proposed or {})
        self.protocol = protocol


class MissingSequence(UnsettledRoles):
    """The case lacks a sequence."""
