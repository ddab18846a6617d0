"""Moments of a run of draws, kept on the device until the run ends."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from napari_pbnn.errors import PbnnError
from napari_pbnn.uncertainty.boxes import Box
from napari_pbnn.uncertainty.push_forward import Moments


class RunningMoments:
    """Sums about the first draw, which lies near enough to the mean for float32."""

    def __init__(self) -> None:
        self.count = 0
        self._origin = self._sums = torch.zeros(())

    @torch.inference_mode()
    def add(self, logits: Tensor) -> None:
        """Take (draw, row, column)."""
        probability = logits.sigmoid()
        if not self.count:
            self._origin = probability[0]
        offset = probability - self._origin
        entropy = functional.softplus(logits) - probability * logits
        self._sums = self._sums + torch.stack(
            [offset.sum(0), offset.square().sum(0), entropy.sum(0)]
        )
        self.count += len(logits)

    @torch.inference_mode()
    def of(self, box: Box) -> Moments:
        offset, squares, entropy = self._sums
        mean = self._origin + offset / self.count
        squares = (squares - offset.square() / self.count).clamp(min=0)
        moments = torch.stack([mean, squares, entropy / (self.count * math.log(2))]).cpu()
        return Moments(box, *check_finite(moments).numpy())


def check_finite(values: Tensor) -> Tensor:
    """NaN compares as below any threshold, and would be shown as surely healthy."""
    if not values.isfinite().all():
        raise PbnnError(
            "The network gave values that are not finite. On a GPU, --exact avoids half "
            "precision; otherwise the model is damaged."
        )
    return values
