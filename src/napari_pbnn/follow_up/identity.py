"""Whose studies they are and when they were made, as far as DICOM says. Neither is ever written."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from itertools import pairwise

from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.dicom.studies import study_of


class DifferentIds(PbnnError):
    """Two studies carry different patient IDs."""


def id_and_date(case: Case) -> tuple[str, date | None]:
    """A case's DICOM patient ID and study date. They are empty and None where it has none."""
    shown = case.display_id or ((study := study_of(case)) and study.display_id) or ""
    if not (found := re.fullmatch(r"ID (.*), ([^,]*)", shown, re.DOTALL)):
        return "", None
    patient = "" if found[1] == "unknown" else found[1]
    with suppress(ValueError):
        return patient, date.fromisoformat(found[2])
    return patient, None


def check_ids(cases: Sequence[Case]) -> None:
    """Refuse cases whose patient IDs differ. The message names no ID, since it may be logged."""
    known = [(case.name, patient) for case in cases if (patient := id_and_date(case)[0])]
    for (one, its), (other, theirs) in pairwise(known):
        if its != theirs:
            raise DifferentIds(
                f"{one} and {other} are of two different patients by their DICOM patient IDs. If "
                "one patient has both IDs, as from two hospitals, say so with --same-patient."
            )


def order_of(dates: Sequence[date | None]) -> list[int]:
    """The studies' places from earliest to latest. One without a date stays where it is."""
    dated = sorted((day, place) for place, day in enumerate(dates) if day)
    return [dated.pop(0)[1] if day else place for place, day in enumerate(dates)]
