"""The slices that a study compares networks on, and the moments of their draws there."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from napari_pbnn.bayes.draws import DrawnNetwork
from napari_pbnn.bayes.flipout import bayesian_layers
from napari_pbnn.errors import PbnnError
from napari_pbnn.metrics.beta import Moments
from napari_pbnn.models.card import Card
from napari_pbnn.models.model import Model
from napari_pbnn.models.unet import UNet
from napari_pbnn.sampling.devices import true_float32
from napari_pbnn.training.data import StoredCase
from napari_pbnn.training.layer_study.folder import StudyFolder
from napari_pbnn.training.sensitivity import PATCH_3D, window_of


@dataclass(frozen=True)
class Slices:
    """Squares cut from axial slices.

    Attributes
    ----------
    inputs
        (slice, channel, row, column). For a 3-D network (slice, channel, depth, row, column), of
        which the middle plane is the slice.
    truth, brain
        (slice, row, column).
    """

    inputs: NDArray[np.float32]
    truth: NDArray[np.bool_]
    brain: NDArray[np.bool_]


def cut_slices(card: Card, cases: Sequence[StoredCase], count: int, size: int, seed: int) -> Slices:
    """Share `count` slices among the cases, at even steps through each brain's volume.

    The truth plays no part, so that they hold as much tumour as any others would.
    """
    rng, cuts = np.random.default_rng(seed), []
    for number, case in enumerate(cases):
        share = len(range(number, count, len(cases)))
        brain = case.volume()[-1] > 0
        below = brain.sum(axis=(1, 2)).cumsum()
        for index in np.searchsorted(below, below[-1] * (np.arange(share) + 0.5) / share):
            cuts.append(_cut(card, case, index, rng.choice(np.argwhere(brain[index])), size))
    return Slices(*map(np.stack, zip(*cuts, strict=True)))


def _cut(
    card: Card, case: StoredCase, index: int, centre: NDArray, size: int
) -> tuple[NDArray, NDArray, NDArray]:
    """The square about `centre`, moved as far into the brain's box as it fits."""
    inputs, window = card.preprocessing, window_of(card)
    plane = np.minimum(size, window[1:] if window else (size, size))
    corner = np.clip(centre - plane // 2, 0, np.maximum(case.volume().shape[2:] - plane, 0))

    def planes(offset: int, depth: int = 1) -> NDArray[np.float32]:
        return case.cut((index + offset, *corner), (depth, *plane))

    if window:
        depth = min(window[0], PATCH_3D)
        images = planes(-(depth // 2), depth)[inputs.order]
    else:
        images = np.concatenate([planes(o) for o in inputs.slice_offsets], 1)[inputs.order]
        images = images.reshape(-1, *plane)
    truth, brain = planes(0)[-2:, 0] > 0
    return images, truth, brain


_SAVE_EVERY_S = 60.0
_AT_ONCE = 10


def draw_moments(
    model: Model,
    slices: Slices,
    draws: range,
    folder: StudyFolder,
    *,
    seed: int,
    device: torch.device,
    report: Callable[[float], None],
) -> Moments:
    """The moments of `draws` at the slices' brain pixels, going on from those that are kept."""
    network, name = model.network, f"moments-{model.fingerprint[:16]}-{draws.start}"
    kept = folder.read_arrays(name)
    moments = Moments.empty(int(slices.brain.sum()))
    if kept:
        moments = Moments(int(kept["count"]), kept["mean"], kept["variance"])
    # Our U-Net runs what lies upstream of one Bayesian layer once for several draws.
    at_once = _AT_ONCE if isinstance(network, UNet) and len(bayesian_layers(network)) == 1 else 1
    if moments.count >= len(draws):
        return moments
    drawn = DrawnNetwork(network, seed, posterior=True, dropout=False).to(device)
    saved = time.monotonic()
    while some := draws[moments.count :][:at_once]:
        report(moments.count / len(draws))
        logits = _logits(drawn, slices, some, device)
        if np.isnan(logits).any():
            raise PbnnError(
                "Its draws overflow, so the posterior is far too wide. Lower --kl-weight or "
                "--delta, or take a narrower prior."
            )
        moments.add(logits)
        if moments.count == len(draws) or time.monotonic() - saved > _SAVE_EVERY_S:
            folder.write_arrays(name, asdict(moments))
            saved = time.monotonic()
    return moments


@torch.inference_mode()
def _logits(drawn: DrawnNetwork, slices: Slices, draws: range, device: torch.device) -> NDArray:
    """(draw, brain pixel), in true float32: TF32's rounding would count as spread."""
    flat = slices.inputs.ndim == 4
    batch = _AT_ONCE if flat and len(draws) == 1 else 1
    parts = []
    with true_float32(device):
        for inputs in torch.from_numpy(slices.inputs).split(batch):
            layout = torch.channels_last if flat else torch.contiguous_format
            logits = drawn(inputs.to(device, torch.float32, memory_format=layout), draws)[:, 0]
            logits = logits if flat else logits[:, logits.shape[1] // 2]
            parts.append(logits.unflatten(0, (len(draws), -1)).cpu().numpy())
    return np.concatenate(parts, axis=1)[:, slices.brain]
