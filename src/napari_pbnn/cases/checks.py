"""Doubts about a case that its voxels raise."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.cases.case import Case, CaseWarning
from napari_pbnn.cases.grid import nonzero_box


def input_warnings(case: Case) -> list[CaseWarning]:
    return []


def edge_warnings(case: Case, prediction: NDArray[np.bool_]) -> tuple[CaseWarning, ...]:
    """Warn if a mask on the working grid touches the edge of what all sequences cover."""
    if not prediction.any():
        return ()
    box = nonzero_box(prediction, margin=1)
    inner = ndimage.binary_erosion(case.covered[box])
    if not (prediction[box] & ~inner).any():
        return ()
    message = (
        "The tumour touches the edge of what all sequences cover. It may go on beyond that edge, "
        "so its volume may be too small."
    )
    return (CaseWarning("tumour-at-edge", message),)
