"""Corrections that have not been saved yet. The cache keeps them by their scans."""

from napari_pbnn.data.case import Case
from napari_pbnn.data.corrections import Corrections
from napari_pbnn.runs.cache import Cache, record_name


def keep(case: Case, corrections: Corrections) -> None:
    """Replace the case's draft. Without marks, that deletes it."""
    if corrections.regions:
        Cache().put(record_name(case.fingerprint, "draft"), {}, corrections.to_arrays())
    else:
        Cache().drop(record_name(case.fingerprint, "draft"))


def recall(case: Case) -> Corrections | None:
    name = record_name(case.fingerprint, "draft")
    return Cache().get(name, lambda _, arrays: Corrections.from_arrays(arrays))
