"""A network's push-forward on the fixed slices, as moments that are saved along the way."""

import time
from collections.abc import Callable
from dataclasses import asdict

import numpy as np
import torch
from numpy.typing import NDArray

from napari_pbnn.bayes.draws import DrawnNetwork
from napari_pbnn.bayes.flipout import bayesian_layers
from napari_pbnn.errors import PbnnError
from napari_pbnn.metrics.beta import Moments
from napari_pbnn.models.model import Model
from napari_pbnn.models.unet import UNet
from napari_pbnn.sampling.devices import true_float32
from napari_pbnn.training.layer_study.folder import StudyFolder
from napari_pbnn.training.layer_study.slices import Slices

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
    saved = time.monotonic()
    while some := draws[moments.count :][:at_once]:
        report(moments.count / len(draws))
        drawn = DrawnNetwork(network, seed, posterior=True, dropout=False).to(device)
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
