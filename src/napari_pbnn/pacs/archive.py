"""An archive's three services: search (QIDO-RS), retrieve (WADO-RS) and store (STOW-RS)."""

import re
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Self

import requests
from dicomweb_client import DICOMwebClient
from pydicom import Dataset

from napari_pbnn.errors import PbnnError
from napari_pbnn.io.dicom.headers import quietly
from napari_pbnn.pacs import connection
from napari_pbnn.pacs.connection import Session, explained, status_of
from napari_pbnn.pacs.server import Server
from napari_pbnn.pacs.studies import (
    SERIES_FIELDS,
    STUDY_FIELDS,
    ListedSeries,
    ListedStudy,
    Query,
    Record,
    text_of,
)

MOST_STUDIES = 1000
_MOST_INSTANCES = 20_000
_PAGE = 200
# A store's failure reasons (PS3.18, I.2.2) by how their four hex digits begin.
_FAILURES = {
    "A7": "it is out of room",
    "0122": "it does not take this kind of object",
    "0124": "you may not store there",
    "C122": "it does not take this encoding",
}


class Archive:
    """A connection to the server. Nothing is contacted until a method is called."""

    def __init__(self, server: Server) -> None:
        self.server = server.with_secret()
        self._session = Session(self.server)
        self._client = self._make_client()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._session.close()

    def _make_client(self, **options: Any) -> DICOMwebClient:
        with explained(self.server):
            client = DICOMwebClient(
                self.server.url,
                self._session,
                permissive_uid=True,
                timeout=(10, connection.TIMEOUT_S),
                **options,
            )
        client.set_http_retry_params(retry=False)
        return client

    def check(self) -> None:
        """Make the smallest search, to see that the address and the credentials are right."""
        with explained(self.server):
            self._client.search_for_studies(limit=1)

    def find(self, query: Query) -> list[ListedStudy]:
        """The MR studies that match, the latest first."""
        exact = list(query.filters())
        # Debian's Orthanc decodes nothing in a query, so a space or an accent finds nothing there.
        loose = [{k: re.sub(r"[^A-Za-z0-9_.-]+", "*", v) for k, v in e.items()} for e in exact]
        found = self._find(query, exact)
        if not found and loose != exact:
            with suppress(PbnnError):  # Other archives may refuse so wide a search.
                found = self._find(query, loose)
        return sorted(found, key=lambda study: (study.date, study.time), reverse=True)

    def _find(self, query: Query, searches: Sequence[dict[str, str]]) -> list[ListedStudy]:
        search = partial(self._client.search_for_studies, fields=list(STUDY_FIELDS.values()))
        records: list[Record] = []
        for filters in searches:
            pages = partial(search, search_filters=filters)
            records += self._all(pages, MOST_STUDIES, "StudyInstanceUID", "PatientID")
        return list(dict.fromkeys(filter(query.matches, map(ListedStudy.of, records))))

    def priors(self, study: ListedStudy) -> list[ListedStudy]:
        """The patient's earlier MR studies, the latest first."""
        query = study.patient_id and Query(study.patient_id, by_name=False)
        return [each for each in self.find(query) if each.is_prior_of(study)] if query else []

    def series(self, study_uid: str) -> list[ListedSeries]:
        """A study's series, in the order of their numbers."""
        fields, found = list(SERIES_FIELDS.values()), []
        search = partial(self._client.search_for_series, _checked(study_uid), fields=fields)
        for record in self._all(search, _MOST_INSTANCES, "SeriesInstanceUID"):
            uid, number, modality, description, count = (text_of(record, each) for each in fields)
            known = int(count) if count.isdecimal() else len(self.instances(study_uid, uid))
            found.append(ListedSeries(uid, number, modality, description, known))
        return sorted(found, key=lambda series: series.number.zfill(12))

    def instances(self, study_uid: str, series_uid: str, most: int | None = None) -> list[str]:
        """The UIDs of a series' instances, or of the first `most`. An unknown series has none."""

        def search(**page: Any) -> list[Record]:
            try:
                return [*self._client.search_for_instances(*path, **page)]
            except requests.HTTPError as error:
                if status_of(error) == 404:
                    return []
                raise

        path = _checked(study_uid), _checked(series_uid)
        with explained(self.server):
            key = "SOPInstanceUID"
            records = search(limit=most) if most else self._all(search, _MOST_INSTANCES, key)
            return [text_of(record, key) for record in records]

    def header(self, study_uid: str, series_uid: str, instance_uid: str) -> Dataset:
        """An instance's standard attributes, without its pixels and any that are malformed."""
        path, header = (
            (_checked(study_uid), _checked(series_uid), _checked(instance_uid)),
            Dataset(),
        )
        with explained(self.server):
            for tag, element in self._client.retrieve_instance_metadata(*path).items():
                with suppress(Exception), quietly():
                    if int(tag[:4], 16) % 2 == 0 and "BulkDataURI" not in element:
                        header.update(Dataset.from_json({tag: element}))
        return header

    def retrieve(self, study_uid: str, series_uid: str) -> Generator[Dataset, None, None]:
        """A series' instances as they arrive."""
        with explained(self.server):
            parts = self._client.iter_series(_checked(study_uid), _checked(series_uid))
        while True:
            with explained(self.server), quietly():
                if (dataset := next(parts, None)) is None:
                    return
            yield dataset

    def store(self, datasets: Sequence[Dataset]) -> str:
        """Store objects of one series. Give the reason if the archive refuses, or else nothing."""
        study_uid, series_uid = datasets[0].StudyInstanceUID, datasets[0].SeriesInstanceUID
        client = self._make_client(chunk_size=2**31)  # Many gateways refuse a chunked upload.
        with explained(self.server), quietly():
            try:
                reply = client.store_instances(datasets, _checked(study_uid))
            except requests.HTTPError as error:
                if (status := status_of(error)) not in (400, 409, 413, 415):
                    raise
                with suppress(Exception):
                    return _failure(Dataset.from_json(error.response.text))  # type: ignore[union-attr]
                return "it is too large for the archive" if status == 413 else f"HTTP {status}"
            if reply.get("FailedSOPSequence"):
                return _failure(reply)
            stored = {e.ReferencedSOPInstanceUID for e in reply.get("ReferencedSOPSequence") or ()}
        wanted = {dataset.SOPInstanceUID for dataset in datasets}
        if wanted <= stored or wanted <= set(self.instances(study_uid, series_uid)):
            return ""
        return "the archive does not confirm that it has kept it"

    def _all(self, search: Callable[..., Sequence[Record]], most: int, *key: str) -> list[Record]:
        """Every page of a search. An archive may give shorter pages than it is asked for."""
        found: dict[tuple[str, ...], Record] = {}
        offset = 0
        while len(found) <= most:
            self._session.warned, known = False, len(found)
            with explained(self.server):
                page = search(limit=_PAGE, offset=offset)
                found |= {tuple(text_of(record, each) for each in key): record for record in page}
                if any(not first for first, *_ in found):
                    raise ValueError("a record has no UID")
            if len(found) == known:
                # The same page again means that the archive does not page, and may hold more.
                if page and (len(page) >= _PAGE or self._session.warned):
                    most = known
                    break
                return list(found.values())
            offset += len(page)
        raise PbnnError(
            f"There are more matches than the {most:,} that can be listed. Narrow the search, for "
            "example by a date."
        )


def _checked(uid: str) -> str:
    """A UID that can stand in an address. Some anonymisers put letters into theirs."""
    if not re.fullmatch(r"\w[\w.-]{0,127}", uid, re.ASCII):
        raise PbnnError("The study has a missing or malformed UID, so the archive cannot be asked.")
    return uid


def _failure(reply: Dataset) -> str:
    code = f"{reply.FailedSOPSequence[0].get('FailureReason') or 0x110:04X}"
    words = (text for start, text in _FAILURES.items() if code.startswith(start))
    return f"{next(words, 'it could not process it')}, DICOM status {code}"
