"""Rigid co-registration by mutual information, through SimpleITK."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.grid import Grid, nonzero_box
from napari_pbnn.data.resampling import resample
from napari_pbnn.errors import PbnnError

Matrix = NDArray[np.float64]

_STEP_MM = 1.5
_SEED = 1


@dataclass(frozen=True, eq=False)
class Head:
    """A scan on an even grid without shear, as ITK needs it."""

    image: NDArray[np.float32]
    grid: Grid

    @classmethod
    def of(cls, image: NDArray[np.float32], stored: Grid) -> "Head":
        """Smooth and resample a scan whose background is zero."""
        working = Geometry(stored).working
        slices, rows, columns = (max(int(size / _STEP_MM), 8) for size in working.shape)
        scale = np.diag([_STEP_MM] * 3 + [1.0])
        grid = Grid((slices, rows, columns), working.affine @ scale)
        sigma = np.where(stored.spacing_mm < _STEP_MM, 0.6 / stored.spacing_mm, 0)
        even = resample(ndimage.gaussian_filter(image, sigma), stored, grid)
        # A few very bright voxels would crowd all tissue into one bin of the histogram.
        low, high = np.percentile(even[even != 0], [0.1, 99.5]) if even.any() else (0, 0)
        return cls(np.clip(even, min(low, 0), max(high, 0)).astype(np.float32), grid)

    @property
    def centre_mm(self) -> NDArray[np.float64]:
        """The centre of its signal."""
        return self.grid.to_patient(ndimage.center_of_mass(np.abs(self.image)))


def register_roughly(moving: Head, fixed: Head) -> Matrix:
    """The 4 x 4 transform that takes `moving`'s millimetres to `fixed`'s, from the whole head.

    The headers' own positions are the start, unless matching the centres ends in a better fit,
    as when the scans come from different sessions or have lost their positions.
    """
    centred = np.eye(4)
    centred[:3, 3] = fixed.centre_mm - moving.centre_mm
    starts = [np.eye(4), *([centred] if np.linalg.norm(centred[:3, 3]) > 10 else [])]
    fits = [fit for start in starts if (fit := _optimise(moving, fixed, start, None, (4, 2)))]
    if not fits:
        raise PbnnError("The scans cannot be co-registered: check that each shows the same head.")
    return min(fits, key=lambda fit: fit[1])[0]


def refine(moving: Head, fixed: Head, start: Matrix, brain: NDArray[np.bool_]) -> Matrix:
    """Improve a transform within the brain (on `fixed`'s grid); jaw and neck move on their own."""
    region = np.zeros_like(brain)
    box = nonzero_box(brain, margin=4)
    region[box] = ndimage.binary_dilation(brain[box], iterations=3)
    fit = _optimise(moving, fixed, start, region, (1,))
    return fit[0] if fit else start


def _optimise(
    moving: Head,
    fixed: Head,
    start: Matrix,
    region: NDArray[np.bool_] | None,
    shrink: tuple[int, ...],
) -> tuple[Matrix, float] | None:
    """The best transform and its cost; None if the images do not overlap."""
    centre = fixed.centre_mm
    transform = sitk.Euler3DTransform()
    transform.SetCenter(centre.tolist())
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricSamplingStrategy(method.RANDOM)
    share = fixed.image.size if region is None else region.sum() / 2
    method.SetMetricSamplingPercentagePerLevel(
        [min(1.0, 20_000 * factor**3 / float(share)) for factor in shrink], _SEED
    )
    if region is not None:
        method.SetMetricFixedMask(_as_itk(region.astype(np.uint8), fixed.grid))
    method.SetInterpolator(sitk.sitkLinear)
    # Gradients at the sampled points only: filtering whole images would take most of the time.
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetOptimizerAsRegularStepGradientDescent(
        learningRate=shrink[0] / 2,
        minStep=0.02 * shrink[-1],
        numberOfIterations=150,
        relaxationFactor=0.6,
        gradientMagnitudeTolerance=1e-8,
    )
    method.SetOptimizerScales([60.0**2] * 3 + [1.0] * 3)  # a radian moves the cortex about 60 mm
    method.SetShrinkFactorsPerLevel(shrink)
    method.SetSmoothingSigmasPerLevel([(factor - 1) * _STEP_MM / 2 for factor in shrink])
    method.SetInitialTransform(transform, inPlace=True)
    try:
        method.Execute(
            _as_itk(fixed.image, fixed.grid), _as_itk(moving.image, moving.grid.moved(start))
        )
    except RuntimeError:
        return None
    # ITK's transform goes from fixed to moving points.
    back = np.eye(4)
    back[:3, :3] = np.reshape(transform.GetMatrix(), (3, 3))
    back[:3, 3] = transform.TransformPoint((0.0, 0.0, 0.0))
    return np.linalg.inv(back) @ start, method.GetMetricValue()


def _as_itk(array: NDArray[Any], grid: Grid) -> sitk.Image:
    """An ITK image whose physical space is our RAS; it never reaches a file."""
    image = sitk.GetImageFromArray(array)
    axes = grid.affine[:3, 2::-1]
    image.SetSpacing(grid.spacing_mm[::-1].tolist())
    image.SetDirection((axes / grid.spacing_mm[::-1]).ravel().tolist())
    image.SetOrigin(grid.affine[:3, 3].tolist())
    return image
