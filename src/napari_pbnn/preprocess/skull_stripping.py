"""Finding the brain in a T1-weighted head, with deepbet's network."""

import io
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.checks.coarse_case import CoarseCase
from napari_pbnn.checks.input_warnings import shows_skull
from napari_pbnn.data.case import fill_slices
from napari_pbnn.data.grid import Grid
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.background import clear_halo


def find_brain(head: NDArray[np.float32], grid: Grid) -> NDArray[np.bool_]:
    """The brain in a scan on a working grid. A scan that is stripped already keeps its outline."""
    if not _shows_skull(outline := fill_slices(head != 0), head):
        return outline
    # Ripple makes a stripped brain look too large. T1 alone cuts it tightly, hence the margin.
    if not _shows_skull(outline := fill_slices(clear_halo({"t1": head})["t1"] != 0), head):
        return np.asarray(ndimage.binary_dilation(outline, iterations=4))
    if find_spec("deepbet") is None:
        raise PbnnError(
            "Stripping the skull needs an optional part: pip install deepbet. "
            "Or give your own mask with --brain-mask."
        )
    with warnings.catch_warnings():
        # deepbet's weights are TorchScript, which torch has deprecated but still loads.
        warnings.filterwarnings("ignore", message=".*torch.jit")
        extraction = _load_deepbet()
        try:
            mask = extraction.run(nib.Nifti1Image(head, grid.affine))[1]
        except (AssertionError, ValueError) as error:  # its ways of finding nothing
            raise PbnnError(
                "No brain was found in the T1-weighted scan. Check which scan is which, or give "
                "your own mask with --brain-mask."
            ) from error
    return np.asarray(mask.dataobj) > 0


def _load_deepbet() -> Any:
    """Hand deepbet its weights as bytes: on Windows, torch cannot open a path beyond ASCII."""
    from deepbet import BrainExtraction
    from deepbet.utils import DATA_PATH

    model, box_model = (
        io.BytesIO(Path(DATA_PATH, "models", name).read_bytes())
        for name in ("model.pt", "bbox_model.pt")
    )
    return BrainExtraction(no_gpu=True, model_path=model, bbox_model_path=box_model)


def _shows_skull(outline: NDArray[np.bool_], head: NDArray[np.float32]) -> bool:
    return shows_skull(CoarseCase.of_arrays({"t1": head}, outline, np.ones_like(outline)))
