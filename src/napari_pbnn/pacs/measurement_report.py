"""A result's measures as a DICOM structured report, by template TID 1500."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version

import numpy as np
from highdicom import SOPClass, sr
from numpy.typing import ArrayLike
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from napari_pbnn.data.grid import LPS_TO_RAS
from napari_pbnn.data.origin import Origin
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.io.dicom.derived import MAKER, SourceSeries
from napari_pbnn.io.dicom.headers import quietly
from napari_pbnn.io.dicom.mask_status import MaskStatus
from napari_pbnn.measures import wording
from napari_pbnn.measures.lesions import NON_ENHANCING, OEDEMA, Focus, Volume
from napari_pbnn.pacs.reader_notes import ReaderNotes
from napari_pbnn.review.corrections import Ruler
from napari_pbnn.runs import notices
from napari_pbnn.runs.result import Result

_ML = Code("ml", "UCUM", "milliliter")
_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
_TISSUES = {NON_ENHANCING: codes.NCIt.NonEnhancingLesion, OEDEMA: codes.SCT.Edema}
_DEVICE_UID = "2.25.211586429341297105836493157238816014537"  # Of this program, on any computer.

Group = sr.MeasurementsAndQualitativeEvaluations


def make_report(
    result: Result, origin: Origin, source: SourceSeries, seg: Dataset, notes: ReaderNotes
) -> SOPClass:
    """Report the measures of the result whose masks are the segments of `seg`, on `origin`."""
    status = notes.status(result)
    with quietly():
        groups = _Groups(result, origin, source, seg)
        report = sr.MeasurementReport(
            _observers(status),
            procedure_reported=codes.LN.MRIHeadReport,
            imaging_measurements=[
                *groups.of_segments(),
                *groups.of_tissues_and_lesions(),
                *groups.of_rulers(notes.rulers),
            ],
        )
        report[0].ContentSequence.append(_texts(result, status, notes.impression))
        approved = bool(status.approved_by)
        document = sr.Comprehensive3DSR(
            evidence=[_bare(seg)],
            content=report,
            is_complete=True,
            is_final=approved,
            is_verified=approved,
            verifying_observer_name=status.person_name,
            verifying_organization=str(source.header.get("InstitutionName") or "Not stated"),
            **source.arguments(source.uid(report[0].to_json()), 9902, "Tumour measures", status),
        )
        source.finish(document)
    return document


def _bare(seg: Dataset) -> Dataset:
    """Without the frames, which highdicom would search through."""
    return seg[:0x52000000]


def _observers(status: MaskStatus) -> sr.ObservationContext:
    device = sr.DeviceObserverIdentifyingAttributes(_DEVICE_UID, MAKER)
    person = status.person_name and sr.PersonObserverIdentifyingAttributes(status.person_name)
    return sr.ObservationContext(
        sr.ObserverContext(codes.DCM.Person, person) if person else None,
        sr.ObserverContext(codes.DCM.Device, device),
    )


def _texts(result: Result, status: MaskStatus, impression: str) -> sr.ContainerContentItem:
    """The finding in words, and all that a colleague needs in order to weigh it."""
    measures = result.measures
    comments = [
        status.sentence,
        f"Model: {result.model.name}. {notices.INTENDED_USE}",
        "The measures are of the mask at 1 mm, before it was put on the series' own slices.",
        *wording.notes(measures),
        *(each.message for each in result.warnings if not each.code.startswith("truth-")),
    ]
    texts = [
        (codes.DCM.Summary, " ".join(wording.finding(measures))),
        *((codes.DCM.Finding, line) for line in wording.location_lines(measures)),
        (codes.DCM.Impression, impression.strip()),
        *((codes.DCM.Comment, comment) for comment in comments),
    ]
    container = sr.ContainerContentItem(_EVALUATIONS, relationship_type="CONTAINS")
    container.ContentSequence = sr.ContentSequence(
        [sr.TextContentItem(name, text, "CONTAINS") for name, text in texts if text]
    )
    return container


class _Groups:
    """Makes the measurement groups."""

    def __init__(self, result: Result, origin: Origin, source: SourceSeries, seg: Dataset) -> None:
        self._result, self._source, self._seg = result, source, seg
        # Co-registration may have moved the series, and points must lie in its own frame.
        self._to_series = LPS_TO_RAS @ source.grid.affine @ np.linalg.inv(origin.placed.affine)

    def of_segments(self) -> Iterator[sr.VolumetricROIMeasurementsAndQualitativeEvaluations]:
        seg, measures = self._seg, self._result.measures
        series = sr.SourceSeriesForSegmentation(seg.ReferencedSeriesSequence[0].SeriesInstanceUID)
        for region, segment in zip(self._result.regions, seg.SegmentSequence, strict=True):
            own = [_volume(measures.volumes[region])] if region in measures.volumes else []
            if region == WHOLE:
                count = len(measures.lesions)
                own.append(sr.Measurement(codes.SCT.NumberOfLesions, count, codes.UCUM.NoUnits))
            yield sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
                sr.TrackingIdentifier(segment.TrackingUID, segment.TrackingID),
                referenced_segment=sr.ReferencedSegment(
                    seg.SOPClassUID, seg.SOPInstanceUID, segment.SegmentNumber, source_series=series
                ),
                finding_type=segment.segmented_property_type,
                algorithm_id=sr.AlgorithmIdentification(MAKER, version(MAKER)),
                finding_sites=[sr.FindingSite(codes.SCT.Brain)],
                measurements=own,
            )

    def of_tissues_and_lesions(self) -> Iterator[Group]:
        measures = self._result.measures
        for name, kind in _TISSUES.items():
            if volume := measures.volumes.get(name):
                yield self._group(wording.TITLES[name], kind, _volume(volume))
        for number, lesion in enumerate(measures.lesions, 1):
            place = f", {lesion.location.describe()}" if lesion.location else ""
            title = f"Lesion {number}"
            yield self._group(title + place, codes.SCT.Lesion, _volume(lesion.volumes[WHOLE]))
            for name, kind in _TISSUES.items() if len(measures.lesions) > 1 else ():
                if volume := lesion.volumes.get(name):
                    part = f"{title}, {wording.TITLES[name].lower()}"
                    yield self._group(part, kind, _volume(volume))
            for index, focus in enumerate(lesion.foci, 1):
                yield self._of_focus(f"{title}, enhancing focus {index}", focus)

    def of_rulers(self, rulers: Sequence[Ruler]) -> Iterator[Group]:
        for number, ruler in enumerate(rulers, 1):
            length = self._length(codes.SCT.Length, ruler.length_mm, ruler.ends_mm)
            yield self._group(f"Reader's ruler {number}", None, length)

    def _of_focus(self, title: str, focus: Focus) -> Group:
        rano, place = focus.rano, self._result.case.geometry.to_patient
        title += ", measurable" if rano.measurable else ", not measurable"
        return self._group(
            title + ", diameters placed by the reader" * rano.by_reader,
            codes.NCIt.EnhancingLesion,
            _volume(Volume(focus.volume_ml, None)),
            self._length(codes.SCT.LongAxis, rano.long_mm, place(rano.long), codes.NCIt.RANO),
            self._length(
                codes.SCT.ShortAxis,
                rano.perpendicular_mm,
                place(rano.perpendicular),
                codes.NCIt.RANO,
            ),
            sr.Measurement(
                Code("PRODUCT", "99PBNN", "Product of diameters"),
                round(rano.product_mm2, 1),
                codes.UCUM.SquareMillimeter,
                method=codes.NCIt.RANO,
            ),
        )

    def _length(
        self, name: Code, mm: float, ends_mm: ArrayLike, method: Code | None = None
    ) -> sr.Measurement:
        ends = np.asarray(ends_mm) @ self._to_series[:3, :3].T + self._to_series[:3, 3]
        line = sr.CoordinatesForMeasurement3D("POLYLINE", ends, self._seg.FrameOfReferenceUID)
        return sr.Measurement(
            name, round(mm, 1), codes.UCUM.Millimeter, method=method, referenced_coordinates=[line]
        )

    def _group(self, title: str, kind: Code | None, *measurements: sr.Measurement) -> Group:
        tracking = sr.TrackingIdentifier(self._source.uid(self._seg.SOPInstanceUID, title), title)
        return Group(tracking, finding_type=kind, measurements=measurements)


def _volume(volume: Volume) -> sr.Measurement:
    measurement = sr.Measurement(codes.SCT.Volume, float(volume.ml), _ML)
    if volume.interval_ml:  # highdicom's own properties of a measurement have no unit.
        low, high = volume.interval_ml
        ranges = (
            (codes.SCT.RangeOfLowerMeasurementUncertainty, volume.ml - low),
            (codes.SCT.RangeOfUpperMeasurementUncertainty, high - volume.ml),
        )
        measurement[0].ContentSequence = sr.ContentSequence(
            [
                sr.NumContentItem(name, round(float(ml), 3), _ML, None, "HAS PROPERTIES")
                for name, ml in ranges
            ]
        )
    return measurement
