"""What a network receives of a case. Training and sampling share this code."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.case import Case
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.data.sequences import spell
from napari_pbnn.errors import PbnnError
from napari_pbnn.models.imported import Scaling

Z_LIMIT = 6.0


def standardise(
    case: Case, order: Sequence[str], normalisation: Scaling | str = "brain-z-score"
) -> NDArray[np.float32]:
    """Normalise a case as a card says: by default, z-score each sequence inside the brain.

    Returns
    -------
    (sequence, slice, row, column). Zero throughout a sequence that is missing. By default also
    zero outside the brain, and clipped to `Z_LIMIT`.
    """
    if not case.has_images:
        raise PbnnError(
            f"The scans of {case.name} were not found, and a saved result holds no images. Say "
            "where they are with --scans."
        )
    brain = case.brain
    volume = np.zeros((len(order), *brain.shape), np.float32)
    present = [place for place, name in enumerate(order) if name in case.sequences]
    if not present:
        raise PbnnError(f"The model reads only {spell(order)}, which {case.name} lacks.")
    if isinstance(normalisation, Scaling):
        for group in [[place] for place in present] if normalisation.channel_wise else [present]:
            images = np.stack([case.sequences[order[place]] for place in group])
            for part in images.swapaxes(0, 1) if normalisation.per_slice else [images]:
                _scale(part, normalisation)
            volume[group] = images
        return volume
    box = nonzero_box(brain)
    inside = brain[box]
    for place in present:
        values = case.sequences[order[place]][box][inside].astype(np.float64)
        if values.size and (spread := values.std()) > 0:
            values -= values.mean()
            values /= spread
            volume[place][box][inside] = values.astype(np.float32).clip(-Z_LIMIT, Z_LIMIT)
    return volume


def _scale(images: NDArray[np.float32], scaling: Scaling) -> None:
    """In place, as MONAI's transforms do."""
    if scaling.kind == "z-score":
        counted = images != 0 if scaling.nonzero else ...
        if (values := images[counted].astype(np.float64)).size:
            images[counted] = (values - values.mean()) / (values.std() or 1)
    elif scaling.kind != "none":
        relative = scaling.kind == "percentiles"
        low, high = np.percentile(images, scaling.limits) if relative else scaling.limits
        bottom, top = scaling.onto
        images -= low
        images *= (top - bottom) / (high - low) if high > low else 1
        images += bottom
        if scaling.clip and high > low:
            images.clip(bottom, top, out=images)


def slices_around(volume: NDArray, indices: NDArray[np.integer]) -> NDArray[np.float32]:
    """Take slices from (sequence, slice, row, column), with zeros for those beyond its ends."""
    inside = (indices >= 0) & (indices < volume.shape[1])
    taken = np.zeros((len(volume), len(indices), *volume.shape[2:]), np.float32)
    taken[:, inside] = volume[:, indices[inside]]
    return taken
