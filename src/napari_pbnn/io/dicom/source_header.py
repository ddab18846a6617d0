"""The header of the series that a case was read from."""

from contextlib import suppress

import pydicom

from napari_pbnn.data.origin import SeriesReference
from napari_pbnn.io.dicom.headers import quietly


def header_on_disk(series: SeriesReference) -> pydicom.Dataset | None:
    """The header of the series' file, or None if that is unknown, has gone or has changed."""
    with suppress(Exception), quietly():  # pydicom raises many kinds on a damaged file.
        header = pydicom.dcmread(series.file, stop_before_pixels=True, force=True)
        if header.SeriesInstanceUID == series.series_uid:
            return header
    return None
