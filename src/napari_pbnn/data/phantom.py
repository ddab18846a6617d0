"""A synthetic brain with a glioma, for trying the viewer offline. Never a measure of quality."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from napari_pbnn.data.case import SEQUENCES, Case
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.regions import CORE, ENHANCING, WHOLE

Field = NDArray[np.float32]

_EXTENT_MM = (144, 192, 160)
_SMALL_SHAPE = (24, 64, 56)

# Signal in the order of SEQUENCES, with white matter near 1.
_SIGNAL = {
    "white": (1.00, 1.00, 1.00, 1.00),
    "grey": (0.76, 0.84, 1.45, 1.26),
    "nucleus": (0.87, 0.92, 1.12, 1.10),
    "fluid": (0.33, 0.36, 3.00, 0.35),
    "vessel": (0.70, 2.00, 0.80, 0.80),
    "oedema": (0.78, 0.82, 2.15, 2.05),
    "rim": (0.72, 2.10, 1.90, 1.90),
    "necrosis": (0.50, 0.58, 2.80, 1.55),
}


def phantom(seed: int = 0, *, small: bool = False) -> Case:
    """Generate a skull-stripped brain with an enhancing, necrotic tumour and its oedema.

    Parameters
    ----------
    seed
        Decides the folds, the noise, and the tumour's side, place and shape.
    small
        Squeeze the anatomy into 24 x 64 x 56 voxels instead of 144 x 192 x 160. Either way
        a voxel is declared as 1 mm. This is for quick tests: `default` knows only life-sized
        brains, and finds part of so small a tumour or none of it.
    """
    space = _Space(_SMALL_SHAPE if small else _EXTENT_MM, np.random.default_rng(seed))
    depth, tissues = _anatomy(space)
    lesion, truth = _tumour(space, depth, tissues)
    inside = depth > 0
    texture = 1 + 0.025 * space.noise(9)
    sequences = {}
    for channel, name in enumerate(SEQUENCES):
        image = np.full(space.shape, _SIGNAL["white"][channel], np.float32)
        for tissue, share in (tissues | lesion).items():
            image += share * (_SIGNAL[tissue][channel] - image)
        tilt = space.random.normal(0, 0.0004, 3).tolist()
        image *= texture * (1 + tilt[0] * space.up + tilt[1] * space.back + tilt[2] * space.left)
        image += 0.06 * space.random.standard_normal(space.shape, np.float32)
        image = ndimage.gaussian_filter(image, 0.6)
        sequences[name] = np.where(inside, 500 * np.maximum(image, 0.02), 0).astype(np.float32)
    case = Case(f"phantom-{seed}", sequences, Geometry.plain(space.shape), synthetic=True)
    return case.with_truth({name: mask & inside for name, mask in truth.items()})


class _Space:
    """Coordinates in mm from the middle of a full-sized brain, and shapes drawn in them."""

    def __init__(self, shape: tuple[int, int, int], random: np.random.Generator) -> None:
        self.shape = shape
        self.random = random
        self.step = [extent / size for extent, size in zip(_EXTENT_MM, shape, strict=True)]
        axes = [
            (np.arange(size, dtype=np.float32) - (size - 1) / 2) * step
            for size, step in zip(shape, self.step, strict=True)
        ]
        self.up, self.back, self.left = np.meshgrid(*axes, indexing="ij", sparse=True)
        self.out = np.abs(self.left)
        squares = [
            frequencies(size, step).astype(np.float32) ** 2
            for frequencies, size, step in zip(
                (fft.fftfreq, fft.fftfreq, fft.rfftfreq), shape, self.step, strict=True
            )
        ]
        self._frequency = np.sqrt(sum(np.meshgrid(*squares, indexing="ij", sparse=True)))

    def noise(self, wavelength_mm: float, bandwidth: float = 0.6) -> Field:
        """A random field of unit variance, with ripples about `wavelength_mm` apart."""
        gain = np.exp(-np.minimum(((self._frequency * wavelength_mm - 1) / bandwidth) ** 2, 60))
        phase = 2 * np.pi * self.random.random(gain.shape, np.float32)
        field = fft.irfftn(gain * np.cos(phase) + 1j * (gain * np.sin(phase)), self.shape)
        return (field - field.mean()) / field.std()

    def ellipsoid(
        self,
        centre: tuple[float, float, float | Field],
        radii: tuple[float, float, float | Field],
        *,
        paired: bool = True,
        arch: float | Field = 0,
    ) -> Field:
        """Roughly the depth in mm below its surface; `paired` puts one on either side."""
        offsets = (
            self.up - centre[0] + arch,
            self.back - centre[1],
            (self.out if paired else self.left) - centre[2],
        )
        level = np.sqrt(sum((o / r) ** 2 for o, r in zip(offsets, radii, strict=True)))
        slope = np.sqrt(sum((o / r**2) ** 2 for o, r in zip(offsets, radii, strict=True)))
        return (1 - level) * (level + 1e-3) / (slope + 1e-4)


def _share(depth_mm: Field, softness_mm: float = 1.2) -> Field:
    """The part of each voxel that lies inside a surface."""
    return np.clip(0.5 + depth_mm / softness_mm, 0, 1)


def _anatomy(space: _Space) -> tuple[Field, dict[str, Field]]:
    """Depth below the brain's surface, and healthy tissues in the order of painting."""
    up, back, out, ellipsoid = space.up, space.back, space.out, space.ellipsoid
    wobble, ripple = space.noise(45), space.noise(22)
    cerebrum = np.maximum(
        np.minimum(ellipsoid((4, 0, 0), (62, 85, 66 + 0.09 * back)), up + 24 + 0.08 * back),
        ellipsoid((-22, 0, 38), (23, 46, 24)),
    )
    cerebellum = ellipsoid((-42, 44, 17), (22, 29, 32))
    stem = ellipsoid((-38, 10, 0), (31, 13, 14))
    folds = _folds(space)
    cerebrum += 0.7 * wobble - 3 * np.exp(-((out / 5) ** 2)) - 1.3 * np.exp(-folds / 1.5)
    depth = np.maximum(cerebrum, np.maximum(cerebellum, stem))

    callosum = ellipsoid((6, 0, 0), (25, 40, 40))
    midline = np.maximum(np.abs(space.left + 0.4 * wobble), callosum + 1)
    insula = -ellipsoid((-2, -8, 43 + 0.1 * back + 1.8 * ripple), (15, 24, 1.5))
    pia = np.minimum(np.minimum(cerebrum + 0.2, midline - 0.2), np.maximum(insula, 0) + 0.1)
    below_pia = np.minimum(cerebrum, np.maximum(midline * 1.5, 2.5 * callosum + 12))
    sulci = np.maximum(folds, below_pia - 18 - 3 * ripple)
    from_fluid = np.minimum(pia, sulci + 0.25 * wobble + 0.02 * below_pia)
    in_cerebrum = _share(cerebrum - np.maximum(cerebellum, stem))
    folia = np.sin(1.3 * np.hypot(up + 38, back - 24) + wobble)

    bow = back + 14
    lateral = ellipsoid((19, 3, 6 + 0.0065 * bow**2), (10, 43, 6), arch=0.0105 * (back - 1) ** 2)
    ventricles = np.maximum.reduce(
        [
            lateral,
            ellipsoid((3, 34, 31 - 0.25 * back + ripple), (11, 13, 5)),
            ellipsoid((-4, 2, 0), (9, 14, 2)),
            ellipsoid((-38, 25, 0), (9, 4, 6)),
        ]
    )
    nuclei = np.maximum.reduce(
        [
            ellipsoid((8, -21, 14), (11, 11, 5.5)),
            ellipsoid((1, -8, 27 + 0.22 * back), (11, 17, 6)),
            ellipsoid((2, 11, 11), (10, 15, 9)),
        ]
    )
    return depth, {
        "grey": in_cerebrum * _share(3.4 - from_fluid, 2)
        + (1 - in_cerebrum) * _share(cerebellum - stem) * _share(6 + 6 * folia - cerebellum, 4),
        "nucleus": _share(nuclei + 0.5 * wobble, 3),
        "fluid": np.maximum(
            in_cerebrum * _share(0.55 - from_fluid, 1.6), _share(ventricles + 0.5 * wobble)
        ),
        "vessel": _share(0.8 - from_fluid) * _share(space.noise(11) - 1.7, 0.6) * in_cerebrum,
    }


def _folds(space: _Space) -> Field:
    """Distance in mm to the nearest sulcus.

    Sulci are the zero crossings of narrow-band noise. Reading that noise mostly on the brain's
    surface makes them run inwards, as real ones do.
    """
    axes = (space.up, space.back, space.left)
    radius = np.sqrt((axes[0] / 66) ** 2 + (axes[1] / 85) ** 2 + (axes[2] / 67) ** 2)
    stretch = 0.6 + 0.4 / np.maximum(radius, 0.3)
    where = [
        axis * stretch / step + (size - 1) / 2
        for axis, step, size in zip(axes, space.step, space.shape, strict=True)
    ]
    field = ndimage.map_coordinates(space.noise(19, 0.35), where, order=1, mode="nearest")
    slope = np.sqrt(sum(part**2 for part in np.gradient(field, *space.step)))
    return np.abs(field) / (0.6 * slope + 0.08)


def _tumour(
    space: _Space, depth: Field, tissues: dict[str, Field]
) -> tuple[dict[str, Field], dict[str, NDArray[np.bool_]]]:
    """The tumour's tissues in the order of painting, and its regions."""
    side = float(space.random.choice((-1, 1)))
    up, back = space.random.uniform((10, -32), (22, 32)).tolist()
    lobes, ragged = space.noise(34), space.noise(12)
    core = space.ellipsoid((up, back, 34 * side), (15, 17, 14), paired=False)
    core = np.minimum(core + 1.6 * lobes + 0.6 * ragged, depth - 4)
    # Oedema runs along white matter in fingers, and spares cortex and fluid.
    oedema = space.ellipsoid((up, 0.9 * back, 33 * side), (25, 33, 22), paired=False)
    oedema += 2.5 * lobes + 0.7 * ragged - 11 * tissues["grey"] - 22 * tissues["fluid"]
    oedema = np.minimum(np.maximum(oedema, core + 1.5), depth - 2)
    necrosis = core - 4 + 1.5 * ragged
    regions = {WHOLE: oedema > 0, CORE: core > 0, ENHANCING: (core > 0) & (necrosis <= 0)}
    return {
        "oedema": _share(oedema, 4) * np.clip(0.7 + 0.025 * oedema + 0.07 * ragged, 0, 1),
        "rim": _share(core, 1.5) * np.clip(0.88 + 0.12 * ragged, 0, 1),
        "necrosis": _share(necrosis, 2) * (0.9 + 0.04 * ragged),
    }, regions
