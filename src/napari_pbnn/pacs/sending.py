"""A result as DICOM objects under its own patient and study, sent to an archive or saved.

The three objects refer to the original FLAIR slices, even if the case was prepared. Each says
whether a reader edited the mask, and whether it was approved.

Segmentation (SEG)
    The whole tumour (Neoplasm), the core (Mass) and the enhancing tumour (Enhancing Lesion) as
    nested segments, as far as the model gives them.
Structured report (TID 1500)
    Volumes with intervals, lesions, RANO diameters, location, warnings, and the reader's rulers and
    impression. They are measured at 1 mm, so on thick slices the SEG's own volume differs a little.
Parametric map
    The whole tumour's error risk from 0 to 1, unless that is withheld.
"""

from collections.abc import Generator, Sequence
from pathlib import Path

from pydicom import Dataset

from napari_pbnn.atomic import atomic_file
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.data.resampling import resample
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.dicom.derived import SourceSeries
from napari_pbnn.io.dicom.headers import quietly
from napari_pbnn.io.dicom.parametric_map import make_risk_map
from napari_pbnn.io.dicom.seg import make_seg
from napari_pbnn.io.dicom.source_header import header_on_disk
from napari_pbnn.io.writer import masks_on
from napari_pbnn.pacs.archive import Archive
from napari_pbnn.pacs.connection import ArchiveError
from napari_pbnn.pacs.fetching import Step
from napari_pbnn.pacs.matching import Destination, series_of
from napari_pbnn.pacs.measurement_report import make_report
from napari_pbnn.pacs.reader_notes import ReaderNotes
from napari_pbnn.pacs.studies import ListedSeries
from napari_pbnn.runs.cache import digest
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.saving import mask_source
from napari_pbnn.user_folders import make_private

MASK, MEASURES, RISK = "Mask (SEG)", "Measures (structured report)", "Error risk (parametric map)"
_FILES = {MASK: "mask", MEASURES: "measures", RISK: "error-risk"}


def send(
    archive: Archive, destination: Destination, result: Result, notes: ReaderNotes
) -> Generator[Step, None, list[str]]:
    """Store each object that is not yet the archive's latest of its kind, and give their lines.

    Raises
    ------
    PbnnError
        With those lines, if any object is not there in the end. Sending again is always safe.
    """
    series = archive.series(destination.study.uid)
    objects, lines = yield from make_objects(result, destination.header, notes, series)
    outcomes, advice = dict.fromkeys(objects, "not sent"), ""
    for number, (title, made) in enumerate(objects.items()):
        yield f"Sending: {title}", 0.5 + 0.5 * number / len(objects)
        try:
            held = archive.instances(made.StudyInstanceUID, made.SeriesInstanceUID)
            if made.SOPInstanceUID in held:
                outcomes[title] = "already in the archive"
                continue
            outcomes[title] = "not confirmed"
            refusal = archive.store([made])
        except ArchiveError as error:
            advice = f"{error} Sending again adds only what is missing."
            break
        outcomes[title] = f"refused ({refusal})" if refusal else "stored"
        if refusal:
            advice = "The archive refused a part. Sending again adds only what is missing."
            if title == MASK:  # The others would describe a mask that is not there.
                break
    lines = [*(f"{title}: {outcome}." for title, outcome in outcomes.items()), *lines]
    if advice:
        raise PbnnError("\n".join([advice, *lines]))
    return lines


def save(result: Result, notes: ReaderNotes, folder: Path) -> Generator[Step, None, list[str]]:
    """Write the objects into a folder, and give a line on each. No other file is replaced."""
    if (header := header_on_disk(series_of(result.case)[1])) is None:
        raise PbnnError(
            f"The DICOM files of {result.case.name}, which name its patient, are not at hand, or "
            "it has a pseudonym. Open the scans again, or send it to the archive that holds them."
        )
    objects, lines = yield from make_objects(result, header, notes)
    files = {
        title: folder / f"{_FILES[title]}-{digest(made.SOPInstanceUID)[:10]}.dcm"
        for title, made in objects.items()
    }
    for title, file in files.items():
        with atomic_file(file) as partial, quietly():
            objects[title].save_as(partial)
            make_private(partial)
    return [*(f"{title}: {file}" for title, file in files.items()), *lines]


def make_objects(
    result: Result, header: Dataset, notes: ReaderNotes, held: Sequence[ListedSeries] = ()
) -> Generator[Step, None, tuple[dict[str, Dataset], list[str]]]:
    """The objects by title, under the patient in `header`; and a line on any that is left out.

    They come after the series that the archive has `held` of the study.
    """
    if not result.finished:
        raise PbnnError("The run is unfinished, and its mask would look final. Finish it first.")
    result, case = result.for_region(WHOLE), result.case
    origin, series = series_of(case)
    source = SourceSeries(origin.geometry.stored, series, header, held)
    status = notes.status(result)
    yield "Making the segmentation", 0.0
    regions = {name: mask_source(result.for_region(name)) for name in result.regions}
    objects: dict[str, Dataset] = {MASK: make_seg(masks_on(origin, case, regions), source, status)}
    yield "Measuring", 0.2
    objects[MEASURES] = make_report(result, origin, source, objects[MASK], notes)
    assessment = result.assessment()
    if assessment.error_risk is None:
        return objects, [f"There is no map of the error risk. {assessment.withheld}"]
    yield "Making the map of the error risk", 0.4
    risk = resample(assessment.error_risk, case.geometry.working, origin.placed)
    objects[RISK] = make_risk_map(risk, source, status)
    return objects, []
