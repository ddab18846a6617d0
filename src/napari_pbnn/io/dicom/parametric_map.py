"""The error risk as a DICOM Parametric Map that refers to its source series."""

import highdicom as hd
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.sr.codedict import codes

from napari_pbnn.io.dicom.derived import SourceSeries
from napari_pbnn.io.dicom.headers import quietly
from napari_pbnn.io.dicom.mask_status import MaskStatus


def make_risk_map(
    risk: NDArray[np.float32], source: SourceSeries, status: MaskStatus
) -> hd.SOPClass:
    """Put a (column, row, slice) array of chances from 0 to 1 on the series' frames."""
    # Rounding keeps the UID the same where another computer's last digits differ.
    pixels = np.ascontiguousarray(risk.T.round(3), np.float32)
    mapping = hd.pm.RealWorldValueMapping(
        lut_label="ERROR_RISK",
        lut_explanation="Chance that the whole tumour's mask is wrong here",
        unit=codes.UCUM.NoUnits,
        value_range=(0.0, 1.0),
        slope=1,
        intercept=0,
        quantity_definition=codes.DCM.Probability,
    )
    with quietly():
        image = hd.pm.ParametricMap(
            source_images=source.slices,
            pixel_array=pixels,
            contains_recognizable_visual_features=False,
            real_world_value_mappings=[mapping],
            voi_lut_transformations=[
                hd.VOILUTTransformation(0.5, 1.0, voi_lut_function="LINEAR_EXACT")
            ],
            content_label="ERROR_RISK",
            content_description=f"Error risk of the mask, {status.words}",
            **source.arguments(source.uid(pixels, status), 9903, "Error risk", status),
        )
        anatomy = Dataset()  # The standard does not require it, but dcmqi crashes without.
        anatomy.AnatomicRegionSequence = [hd.sr.CodedConcept.from_code(codes.SCT.Brain)]
        anatomy.FrameLaterality = "U"
        image.SharedFunctionalGroupsSequence[0].FrameAnatomySequence = [anatomy]
        image.ContentCreatorName = None
        image.ImageComments = status.sentence
        source.finish(image)
    _sort_frames(image)
    return image


def _sort_frames(image: Dataset) -> None:
    """Store the frames along their normal. dcmqi assumes that, and would mirror any others."""
    (shared,), groups = image.SharedFunctionalGroupsSequence, image.PerFrameFunctionalGroupsSequence
    normal = np.cross(
        *np.reshape(shared.PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3))
    )
    order = np.argsort([normal @ e.PlanePositionSequence[0].ImagePositionPatient for e in groups])
    frames = np.frombuffer(image.FloatPixelData, "<f4").reshape(len(groups), -1)
    image.FloatPixelData = frames[order].tobytes()
    image.PerFrameFunctionalGroupsSequence = [groups[index] for index in order.tolist()]
    for number, each in enumerate(image.PerFrameFunctionalGroupsSequence, 1):
        each.FrameContentSequence[0].DimensionIndexValues = number
