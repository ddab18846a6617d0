"""What a search asks for, and the studies and series that an archive lists."""

import datetime
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydicom import Dataset
from pydicom.datadict import tag_for_keyword

from napari_pbnn.errors import PbnnError
from napari_pbnn.runs.cache import digest

Record = Mapping[str, Any]
"""A data set in DICOM's JSON form."""

STUDY_FIELDS = {
    "uid": "StudyInstanceUID",
    "patient_id": "PatientID",
    "issuer": "IssuerOfPatientID",
    "patient_name": "PatientName",
    "birth_date": "PatientBirthDate",
    "date": "StudyDate",
    "time": "StudyTime",
    "accession": "AccessionNumber",
    "description": "StudyDescription",
    "modalities": "ModalitiesInStudy",
}
SERIES_FIELDS = {
    "uid": "SeriesInstanceUID",
    "number": "SeriesNumber",
    "modality": "Modality",
    "description": "SeriesDescription",
    "count": "NumberOfSeriesRelatedInstances",
}


def text_of(record: Record, keyword: str) -> str:
    """An attribute as one line of printable text, which is empty if it is absent."""
    values = (record.get(f"{tag_for_keyword(keyword):08X}") or {}).get("Value") or []
    parts = (next(iter(v.values()), "") if isinstance(v, dict) else v for v in values)
    text = "\\".join(str(part) for part in parts if part is not None)
    return "".join(each if each.isprintable() else " " for each in text).strip()


@dataclass(frozen=True, repr=False)
class ListedStudy:
    """A study as the archive lists it. Dates are YYYYMMDD, and what is not known is empty."""

    uid: str
    patient_id: str = ""
    issuer: str = ""
    patient_name: str = ""
    birth_date: str = ""
    date: str = ""
    time: str = ""
    accession: str = ""
    description: str = ""
    modalities: str = ""

    @classmethod
    def of(cls, record: Record) -> "ListedStudy":
        fields = {name: text_of(record, keyword) for name, keyword in STUDY_FIELDS.items()}
        for name in ("birth_date", "date", "time"):
            fields[name] = re.sub(r"\D", "", fields[name])
        return cls(**fields)

    @staticmethod
    def id_in(header: Dataset) -> str:
        """A header's patient ID as a listing gives it, even where a backslash has parted it."""
        return text_of(header[0x00100020:0x00100021].to_json_dict(), "PatientID")

    @property
    def columns(self) -> dict[str, str]:
        """For people to read, by heading."""
        family, _, given = self.patient_name.partition("^")
        return {
            "Patient": f"{family}, {' '.join(given.replace('^', ' ').split())}".strip(", "),
            "ID": self.patient_id,
            "Born": _dashed(self.birth_date),
            "Date": _dashed(self.date),
            "Accession": self.accession,
            "Study": self.description,
        }

    @property
    def title(self) -> str:
        """Whose study it is, and of when."""
        return "{Patient} (ID {ID}), study of {Date}".format_map(
            {heading: text or "unknown" for heading, text in self.columns.items()}
        )

    @property
    def folder(self) -> str:
        """The name of the folder that it is fetched into, which does not tell the patient."""
        return f"study-{digest(self.uid, self.patient_id)[:10]}"

    def is_prior_of(self, later: "ListedStudy") -> bool:
        """Whether it is an earlier study of that patient. Hospitals can give out the same ID."""
        known = ((self.issuer, later.issuer), (self.birth_date, later.birth_date))
        return (
            self.patient_id == later.patient_id != ""
            and all(own == other for own, other in known if own and other)
            and bool(self.date)
            and (self.date, self.time) < (later.date, later.time)
        )


@dataclass(frozen=True)
class ListedSeries:
    """A series as the archive lists it. `count` is that of its instances."""

    uid: str
    number: str
    modality: str
    description: str
    count: int

    @property
    def title(self) -> str:
        return f"series {self.number or '?'} ({self.description or 'no description'})"


@dataclass(frozen=True, repr=False)
class Query:
    """What the user typed. It is taken literally: no character is a wildcard or a separator.

    Attributes
    ----------
    patient
        A whole ID, or the beginning of a name, family name first, unless `by_name` is off.
    date
        A day, or two with ``..`` between them. A day is YYYY-MM-DD, "today" or "yesterday".
    """

    patient: str = ""
    date: str = ""
    accession: str = ""
    study_uid: str = ""
    by_name: bool = True
    days: tuple[str, str] = field(init=False)

    def __post_init__(self) -> None:
        for name in ("patient", "date", "accession", "study_uid"):
            object.__setattr__(self, name, getattr(self, name).strip())
        if not (self.patient or self.date or self.accession or self.study_uid):
            raise PbnnError("Give a patient, a date or an accession number to search for.")
        object.__setattr__(self, "days", _days(self.date))

    def filters(self) -> Iterator[dict[str, str]]:
        """The searches to make. They may find too much, which `matches` then leaves out."""
        first, last = self.days
        shared = {
            "ModalitiesInStudy": "MR",
            "StudyDate": first if first == last else f"{first}-{last}",
            "AccessionNumber": _escaped(self.accession),
            "StudyInstanceUID": self.study_uid,
        }
        searches = [{"PatientID": _escaped(self.patient)}]
        if self.by_name and (words := _words(self.patient)):
            searches.append({"PatientName": f"{_escaped(words[0])}*"})
        for own in searches:
            yield {keyword: value for keyword, value in (shared | own).items() if value}

    def matches(self, study: ListedStudy) -> bool:
        """Archives differ in what they match, and some pass over a key that they do not know."""
        typed, name = (" ".join(_words(t)).casefold() for t in (self.patient, study.patient_name))
        first, last = self.days
        return (
            (self.patient in ("", study.patient_id) or (bool(typed) and name.startswith(typed)))
            and (not self.date or (study.date > "" and first <= study.date <= (last or "9")))
            and self.accession in ("", study.accession)
            and self.study_uid in ("", study.uid)
            and (not study.modalities or "MR" in study.modalities)
        )


def _dashed(date: str) -> str:
    return date and f"{date[:4]}-{date[4:6]}-{date[6:8]}"


def _words(name: str) -> list[str]:
    return re.findall(r"[^\s^,]+", name)


def _escaped(text: str) -> str:
    """DICOM cannot escape its wildcards and separators, but "any one character" matches them."""
    return re.sub(r"[*\\,]", "?", text)


def _days(text: str) -> tuple[str, str]:
    """The first and the last day as YYYYMMDD. An open end is empty."""
    ends = re.split(r"\s*\.\.\s*|\s+(?:to|-)\s+|(?<=^\d{8})-", text.lower())
    days, today = [], datetime.date.today()
    named = {"today": today, "yesterday": today - datetime.timedelta(1)}
    with suppress(ValueError):
        for end in ends:
            day = end and (named.get(end) or datetime.date.fromisoformat(re.sub("[./]", "-", end)))
            days.append(str(day).replace("-", ""))
        if len(days) <= 2 and any(days) == bool(text) and days[0] <= (days[-1] or "9"):
            return days[0], days[-1]
    raise PbnnError(
        f"{text!r} is no date. Give year, month and day as in 2024-01-31, today, or a range from "
        "the earlier day to the later, as in 2024-01-01..2024-01-31."
    )
