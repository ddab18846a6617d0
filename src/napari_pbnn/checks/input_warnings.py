"""The warnings that a case's voxels raise, and which warnings withhold the read-outs.

A fault withholds the read-outs if it costs a region 0.02 of Dice, which
`python benchmarks/input_harm.py CASE... --model M` measures. These codes do so:

`skull`, `small-brain`
    The brain is over 2,050 mL or has a dark shell, or it is under 800 mL.
`misaligned`
    A sequence lies over 2 mm from all the others, or is turned or mirrored.
`swapped`
    The contrast fits another naming of the sequences clearly better.
`duplicate`, `constant`
    Two sequences are one image, or one is blank.
`partial-coverage`, `missing-sequence`
    A sequence covers under 85% of the brain, or is absent.
`tumour-at-edge`
    The edge of the scans cuts widely through the prediction.
`wrapped`
    Intensities overflowed 16 bits, and cannot be put right.
`post-treatment`
    The scan is after treatment, by its name or its look.

These are only shown:

`near-edge`
    The prediction just reaches the edge of the scans.
`no-orientation`, `header-conflict`
    Left and right may be exchanged, since the header gives no position, or two. Findings and
    lesions then read "side in doubt".
`unwrapped`
    Intensities overflowed 16 bits, and were put right.
`damaged-files`, `uneven-slices`
    Slices may have been lost.
`unread-dicom`
    The folder also holds a DICOM study with other images, which was not read.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.checks import alignment, contrast
from napari_pbnn.checks.coarse_case import STEP_MM, CoarseCase
from napari_pbnn.data.case import Case, CaseWarning
from napari_pbnn.data.grid import TOUCHING, nonzero_box
from napari_pbnn.data.sequences import spell

# The largest training brain has 1,748 mL and an axial section of 199 cm².
_MAX_BRAIN_ML = 2050
LEAST_BRAIN_ML = 800
_MAX_SECTION_CM2 = 225
_MAX_BONE_SHARE = 0.06  # at most 0.026 in the training brains
_LEAST_COVERAGE = 0.85
# With less than this there is too little anatomy to judge contrast or alignment by.
LEAST_CORE_ML = 300
LEAST_LESION_ML = 1.0  # Smaller foci are mostly no tumour, so they are not called lesions.
# This comes from the measured harm. A ball that has lost 4% has a cut of 0.5.
_WIDE_CUT = 0.5

# The warnings whose cause was measured to harm the result, by benchmarks/input_harm.py. The
# exception is a scan after treatment, of which no labelled one was at hand.
_HARMFUL = {
    *("skull", "misaligned", "swapped", "duplicate", "constant", "partial-coverage"),
    *("missing-sequence", "small-brain", "tumour-at-edge", "post-treatment", "wrapped"),
}


def withholds(warning: CaseWarning) -> bool:
    """Whether a warning withholds the calibrated read-outs. Any other is only shown."""
    return warning.code in _HARMFUL


def input_warnings(case: Case) -> list[CaseWarning]:
    """Everything in the sequences that makes a result less trustworthy. No file is named."""
    warnings = list(missing_warnings(case))

    def warn(code: str, message: str) -> None:
        warnings.append(CaseWarning(code, message))

    inside = {name: image[case.brain] for name, image in case.sequences.items()}
    constant = [name for name, values in inside.items() if _is_constant(values)]
    for name in constant:
        warn("constant", f"{spell([name])} is blank or constant: export that series again.")
    varied = {name: values for name, values in inside.items() if name not in constant}
    copies = [pair for pair in combinations(varied, 2) if _is_copy(*map(varied.__getitem__, pair))]
    for pair in copies:
        warn("duplicate", f"{spell(pair)} are the same image. Check which file is which.")
    for name, values in varied.items():
        if (share := np.count_nonzero(values) / values.size) < _LEAST_COVERAGE:
            warn(
                "partial-coverage",
                f"{spell([name])} covers only {share:.0%} of the brain, so tumour may be missed. "
                "Look at the rest on the other sequences, or export the whole series.",
            )

    if (brain_ml := case.brain.sum() * case.geometry.voxel_ml) < LEAST_BRAIN_ML:
        cause = (
            "Skull stripping may have cut into it. If so, prepare it with your own --brain-mask."
            if case.prepared
            else "Check that the scans cover all of it, and their slice spacing: if that is wrong, "
            "so is every volume."
        )
        warn("small-brain", f"The brain measures only {brain_ml:.0f} mL. {cause}")
    if len(varied) < 2 or brain_ml < LEAST_CORE_ML:
        return warnings
    coarse = CoarseCase.of(case)
    coarse = replace(coarse, images={name: coarse.images[name] for name in varied})
    if coarse.core.sum() * STEP_MM**3 / 1000 < LEAST_CORE_ML:
        return warnings
    if skull := shows_skull(coarse):
        warn(
            "skull",
            "The skull seems to be present, and the models know only stripped brains. "
            "Prepare the scans first (`napari-pbnn prepare`), which removes it.",
        )
    if apart := alignment.misaligned(coarse):
        warn(
            "misaligned",
            f"{spell(apart)} {'does' if len(apart) == 1 else 'do'} not line up with the other "
            "sequences: moved, mirrored, or of another examination. Check that they are of one "
            "study, and prepare the scans (`napari-pbnn prepare`), which co-registers them.",
        )
    # Each of the other faults distorts the traits by which contrast is judged.
    if not (skull or apart or copies or constant) and (
        naming := contrast.likelier_naming(contrast.measure(coarse))
    ):
        looks = ", ".join(f"{spell([a])} looks like {spell([b])}" for a, b in naming.items())
        warn("swapped", f"Sequences may be swapped: {looks}. Check which is which.")
    return warnings


def missing_warnings(case: Case) -> tuple[CaseWarning, ...]:
    """Warn of the sequence that is absent, if one is."""
    return tuple(
        CaseWarning(
            "missing-sequence",
            f"{spell([name])} is missing: the result is less reliable"
            + (", and can miss the tumour" if name == "flair" else "")
            + ". Add that series if there is one; otherwise check the outline on every slice.",
        )
        for name in case.missing
    )


def shows_skull(coarse: CoarseCase) -> bool:
    """Whether the "brain" is too large for one, or has a shell that is dark in every sequence."""
    section_cm2 = coarse.brain.sum(axis=(1, 2)).max() * STEP_MM**2 / 100
    volume_ml = coarse.brain.sum() * STEP_MM**3 / 1000
    too_large = volume_ml > _MAX_BRAIN_ML or section_cm2 > _MAX_SECTION_CM2
    return bool(too_large or _bone_share(coarse) > _MAX_BONE_SHARE)


def _bone_share(coarse: CoarseCase) -> float:
    """How much of the layer 4 to 16 mm under the surface has next to no signal in any sequence."""
    # Where the field of view cuts through the head, there is no surface.
    under = ndimage.binary_erosion(coarse.brain | ~coarse.covered, iterations=2, border_value=1)
    deep = ndimage.binary_erosion(under, iterations=6, border_value=1) & coarse.covered
    if not deep.any():
        return 0.0
    dark = under & ~deep & coarse.covered
    count = max(dark.sum(), 1)
    for image in coarse.images.values():
        dark &= np.abs(image) < 0.4 * np.median(image[deep])
    return float(dark.sum() / count)


def _is_constant(values: NDArray[np.float32]) -> bool:
    signal = values[values != 0]
    return bool(signal.size == 0 or np.ptp(signal) <= 1e-5 * np.abs(signal).max())


def _is_copy(one: NDArray[np.float32], other: NDArray[np.float32]) -> bool:
    """Whether two images are equal but for scale, offset and rounding."""
    step = max(one.size // 50_000, 1)
    with np.errstate(invalid="ignore", divide="ignore"):
        return bool(np.corrcoef(one[::step], other[::step])[0, 1] > 0.995)


def edge_warnings(case: Case, prediction: NDArray[np.bool_]) -> tuple[CaseWarning, ...]:
    """Warn if the edge of what all sequences cover cuts through a mask on the working grid.

    How much is lost shows in the area of the cut, taken against the mask's volume to the power
    of two thirds. A narrow cut is only mentioned, and a separate speck at the edge is not.
    """
    if not prediction.any():
        return ()
    box = nonzero_box(prediction, margin=1)
    mask, covered = prediction[box], case.covered[box]
    if not (at_edge := mask & ~ndimage.binary_erosion(covered)).any():
        return ()
    cut_mm2, inside_mm3 = (np.count_nonzero(each & covered) for each in (at_edge, mask))
    pieces = ndimage.label(mask, TOUCHING)[0]
    sizes_ml = np.bincount(pieces[mask]) * case.geometry.voxel_ml
    if (touching_ml := sizes_ml[pieces[at_edge]].max()) < min(LEAST_LESION_ML, sizes_ml.max()):
        return ()
    if cut_mm2 >= _WIDE_CUT * inside_mm3 ** (2 / 3) or inside_mm3 < _LEAST_COVERAGE * mask.sum():
        message = (
            "The edge of what all sequences cover cuts through the tumour. Report its volume as "
            "a lower limit, or use scans that cover all of it."
        )
        return (CaseWarning("tumour-at-edge", message),)
    message = (
        f"A part of the prediction, of {touching_ml:.3g} mL, just reaches the edge of what all "
        "sequences cover. Look at whether it goes on there."
    )
    return (CaseWarning("near-edge", message),)
