"""A tumour's regions as a DICOM Segmentation: writing ours, and reading anyone's."""

from collections import defaultdict
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom.sr.codedict import codes

from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.grid import LPS_TO_RAS
from napari_pbnn.data.regions import CORE, ENHANCING, REGION_COLOURS, WHOLE, Mask, region_title
from napari_pbnn.data.volume import Volume, check_shape, checked_grid
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.dicom.derived import MAKER, SourceSeries
from napari_pbnn.io.dicom.headers import quietly
from napari_pbnn.io.dicom.mask_status import MaskStatus
from napari_pbnn.io.label_names import OTHER, TUMOUR, join_masks, kind_of

_TYPES = {WHOLE: codes.SCT.Neoplasm, CORE: codes.SCT.Mass, ENHANCING: codes.NCIt.EnhancingLesion}
_MOST_SEGMENTS = 64


def make_seg(masks: Mapping[str, Mask], source: SourceSeries, status: MaskStatus) -> hd.SOPClass:
    """Make one coded segment of each region's (column, row, slice) mask, on the series' frames."""
    kinds = hd.seg.SegmentAlgorithmTypeValues
    segments = []
    for number, region in enumerate(masks, start=1):
        label = region_title(region)[:64] + " with oedema" * (region == WHOLE)
        red, green, blue = bytes.fromhex(REGION_COLOURS.get(region, "#ffffff")[1:])
        segments.append(
            hd.seg.SegmentDescription(
                segment_number=number,
                segment_label=label,
                segmented_property_category=codes.SCT.MorphologicallyAbnormalStructure,
                segmented_property_type=_TYPES.get(region, codes.SCT.Lesion),
                algorithm_type=kinds.SEMIAUTOMATIC if status.edited else kinds.AUTOMATIC,
                algorithm_identification=hd.AlgorithmIdentificationSequence(
                    MAKER, codes.DCM.ArtificialIntelligence, version(MAKER)
                ),
                tracking_id=label,
                tracking_uid=source.uid(region),
                anatomic_regions=[codes.SCT.Brain],
                display_color=hd.color.CIELabColor.from_rgb(red, green, blue),
            )
        )
    pixels = np.stack([mask.T for mask in masks.values()], -1, dtype=np.uint8)
    uid = source.uid(list(masks), np.packbits(pixels), status)
    with quietly():
        seg = hd.seg.Segmentation(
            source_images=source.slices,
            pixel_array=pixels,
            segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
            segment_descriptions=segments,
            content_label="TUMOUR",
            content_description=status.words.capitalize(),
            content_creator_name=status.person_name,
            omit_empty_frames=False,
            **source.arguments(uid, 9901, "Tumour", status),
        )
        seg.ImageComments = status.sentence
        source.finish(seg)
    return seg


def read_seg(file: Path) -> Volume:
    """Read a binary, fractional or label-map SEG as a label map whose `segments` have names.

    It lies on the SEG's own (column, row, slice) grid, which spans only the slices that it holds.
    """
    try:
        with quietly():
            seg = pydicom.dcmread(file, force=True)
            if seg.get("Modality") != "SEG":
                raise PbnnError(f"{file.name} is no DICOM Segmentation.")
            return _volume_of(seg, file)
    except OSError as error:
        raise PbnnError(f"{file.name} cannot be read: {error.strerror or error}.") from error
    except (PbnnError, MemoryError):
        raise
    except Exception as error:  # pydicom raises many kinds on a damaged file.
        raise PbnnError(
            f"The segmentation {file.name} is truncated, has no position, or is compressed in an "
            "unusual way. Export it again."
        ) from error


def _volume_of(seg: pydicom.Dataset, file: Path) -> Volume:
    check_shape(file.name, (seg.Columns, seg.Rows, max(int(seg.NumberOfFrames), 2)))
    described = [each for each in seg.SegmentSequence if each.SegmentNumber]  # 0 is background.
    if len(described) > _MOST_SEGMENTS:
        raise PbnnError(
            f"{file.name} has {len(described)} segments, more than the limit of {_MOST_SEGMENTS}. "
            "Export only those of the tumour."
        )
    affine, places = _placement(seg, file.name)
    shape = (seg.Columns, seg.Rows, max(int(places.max()) + 1, 2))
    check_shape(file.name, shape)
    grid = checked_grid(file.name, shape, affine)
    frames = seg.pixel_array.reshape(len(places), seg.Rows, seg.Columns)
    masks: dict[int, Mask] = defaultdict(lambda: np.zeros(shape[::-1], bool))
    if seg.SegmentationType == "LABELMAP":
        for each in described:
            masks[each.SegmentNumber][places] = frames == each.SegmentNumber
    else:
        half = (seg.get("MaximumFractionalValue") or 1) / 2
        numbers = _by_frame(seg, "SegmentIdentificationSequence", "ReferencedSegmentNumber")
        for number, place, frame in zip(numbers, places, frames, strict=True):
            masks[number][place] |= frame > half
    labels, names = join_masks([(_name_of(each), masks[each.SegmentNumber]) for each in described])
    return Volume(labels.T, Geometry(grid), file.name, segments=names, file=file)


def _by_frame(seg: pydicom.Dataset, group: str, keyword: str) -> list[Any]:
    """Each frame's value of an attribute, which the frames may share; None where it has none."""
    (shared,) = seg.get("SharedFunctionalGroupsSequence") or [pydicom.Dataset()]
    items = (own.get(group) or shared.get(group) for own in seg.PerFrameFunctionalGroupsSequence)
    return [each[0].get(keyword) if each else None for each in items]


def _placement(seg: pydicom.Dataset, name: str) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """The affine to RAS, and each frame's slice. Writers leave out the frames that are empty."""
    positions = np.array(_by_frame(seg, "PlanePositionSequence", "ImagePositionPatient"), float)
    axes = np.array(_by_frame(seg, "PlaneOrientationSequence", "ImageOrientationPatient"), float)
    pixel_mm, declared, thickness = (
        _by_frame(seg, "PixelMeasuresSequence", keyword)[0]
        for keyword in ("PixelSpacing", "SpacingBetweenSlices", "SliceThickness")
    )
    normal = np.cross(axes[0, :3], axes[0, 3:])
    heights = positions @ normal
    first, last = positions[heights.argmin()], positions[heights.argmax()]
    gaps = np.diff(np.sort(heights))
    gaps, declared = gaps[gaps > 0.01], abs(float(declared or 0))
    if not gaps.size:
        step, places = normal * (declared or float(thickness)), np.zeros(len(heights), np.intp)
    else:
        # Some writers declare the thickness, or 1 mm, so three frames or more speak for themselves.
        apart = declared and gaps.size == 1 and gaps[0] > 1.5 * declared
        count = np.rint(gaps / (declared if apart else gaps.min())).sum()
        step = (last - first) / count
        places = np.rint((heights - heights.min()) / (step @ normal)).astype(np.intp)
    astray = np.linalg.norm(positions - first - np.outer(places, step), axis=1).max()
    if np.ptp(axes, axis=0).max() > 2e-3 or not astray <= 0.1 * np.linalg.norm(step):
        raise PbnnError(
            f"The frames of {name} are not parallel and evenly spaced. Export it again."
        )
    affine = np.eye(4)
    affine[:3, :2] = axes[0].reshape(2, 3).T * np.array(pixel_mm, float)[::-1]
    affine[:3, 2], affine[:3, 3] = step, first
    return LPS_TO_RAS @ affine, places


def _name_of(segment: pydicom.Dataset) -> str:
    """A segment's label, or the meaning of its coded type where that says more."""
    label = str(segment.get("SegmentLabel") or f"Segment {segment.SegmentNumber}")
    (code,) = segment.get("SegmentedPropertyTypeCodeSequence") or [pydicom.Dataset()]
    meaning = str(code.get("CodeMeaning", ""))
    coded = None if meaning == "Tissue" else kind_of(meaning)  # That is 3D Slicer's default.
    own = kind_of(label)
    return meaning if coded and (own is None or (own == TUMOUR and coded != OTHER)) else label
