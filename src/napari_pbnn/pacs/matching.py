"""Finding a case's own study in an archive, so that nothing is filed under another patient."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydicom import Dataset

from napari_pbnn.data.case import Case
from napari_pbnn.data.origin import Origin, SeriesReference
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.dicom.headers import quietly
from napari_pbnn.io.dicom.source_header import header_on_disk
from napari_pbnn.io.writer import segmented_origin
from napari_pbnn.pacs.studies import ListedStudy, Query
from napari_pbnn.runs.images import with_series_files

if TYPE_CHECKING:
    from napari_pbnn.pacs.archive import Archive


@dataclass(frozen=True, eq=False)
class Destination:
    """The study under which the archive holds a case's series, and a header of that series."""

    study: ListedStudy
    header: Dataset


def series_of(case: Case) -> tuple[Origin, SeriesReference]:
    """The series that the objects lie on, with its file where that is known."""
    origin = segmented_origin(case)
    if not (origin and origin.series):
        raise PbnnError(
            f"{case.name} was not read from DICOM, so it belongs to no patient or study."
        )
    known = origin if origin.series.file else segmented_origin(with_series_files(case))
    return origin, (known and known.series) or origin.series


def study_in(archive: "Archive", case: Case) -> ListedStudy:
    """The case's study as the archive lists it, if it is there under the case's own patient."""
    _, series = series_of(case)
    studies = archive.find(Query(study_uid=series.study_uid)) if series.study_uid else []
    if not studies:
        raise PbnnError(f"{archive.server.host} does not hold the study of {case.name}.")
    with quietly():
        own = header_on_disk(series)
        patients = {study.patient_id for study in studies}
        patients |= {ListedStudy.id_in(own)} if own else set()
    if len(patients) > 1:
        raise PbnnError(
            f"{archive.server.host} has the study of {case.name} under another patient ID, or "
            "under several. If the ID was corrected, fetch the study again; if not, tell the "
            "archive's administrator."
        )
    return studies[0]


def destination_of(archive: "Archive", case: Case) -> Destination:
    """Where a case's objects go. The archive must hold the very images that they refer to."""
    study, (_, series) = study_in(archive, case), series_of(case)
    wanted = [uid for uid, _ in series.instances]
    if not set(wanted) <= set(archive.instances(study.uid, series.series_uid)):
        raise PbnnError(f"{archive.server.host} lacks images that {case.name} was read from.")
    header = archive.header(study.uid, series.series_uid, wanted[0])
    if ListedStudy.id_in(header) != study.patient_id:
        raise PbnnError(
            f"{archive.server.host} gives two patient IDs for {case.name}. Tell its administrator."
        )
    return Destination(study, header)
