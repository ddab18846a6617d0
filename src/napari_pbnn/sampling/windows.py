"""An imported network on a case: sliding windows, laid where MONAI would lay them.

Such networks normalise over all that they see, so a window moved or cropped gives other results.
"""

from collections.abc import Generator, Sequence
from functools import partial
from itertools import product
from math import prod

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_pbnn.data.case import Case
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.models.imported import MonaiArchitecture
from napari_pbnn.models.model import Model
from napari_pbnn.runs.settings import Settings
from napari_pbnn.sampling.batching import Batcher
from napari_pbnn.sampling.predictor import LIVE_MAPS, drawn_members, true_float32
from napari_pbnn.uncertainty.boxes import Box

Corner = tuple[int, ...]


class WindowPredictor:
    """An imported model on a device, under one method and seed. A 2-D one's windows are flat.

    Parameters
    ----------
    volume
        The case as `standardise` gives it for this model.
    """

    def __init__(
        self,
        case: Case,
        volume: NDArray[np.float32],
        model: Model,
        settings: Settings,
        device: torch.device,
        *,
        half: bool = False,
        batch: int | None = None,
    ) -> None:
        from monai.data.utils import compute_importance_map

        shape = model.card.architecture
        assert isinstance(shape, MonaiArchitecture)
        self._shape, self._volume, self._half, self.device = shape, volume, half, device
        self._members = [member.to(device) for member in drawn_members(model, settings)]
        self._batcher, self.flat = Batcher(device, batch), shape.spatial_dims == 2
        self._frame = _frame(case, model.card.preprocessing.sequences, shape)
        self._size, self._starts = _lay_out(self._frame, shape)
        self._window_bytes = 4 * LIVE_MAPS * shape.network.width * prod(self._size)
        sides = self._size[-shape.spatial_dims :]
        weights = compute_importance_map(sides, shape.blend, shape.sigma_scale, device)
        self._weights = weights.reshape(self._size)

    @property
    def together(self) -> int:
        """How many slices are best predicted at once."""
        return self._batcher.size(self._window_bytes) if self.flat else self._volume.shape[1]

    def logits(
        self,
        indices: Sequence[int],
        region: NDArray[np.bool_],
        draw: int,
        without: slice = slice(0),
    ) -> Generator[float, None, tuple[Box, Tensor]]:
        """Run, under one draw, each window that touches `region` on the sorted slices `indices`.

        Yields the share that is done after each batch. The channels `without` are zeroed.

        Returns
        -------
        The box round that part of the region, and (slice, row, column) in it, with 0 outside it.
        """
        from napari_pbnn.models.monai_networks import tumour_logit

        planes = np.array(indices)
        wanted = region[planes]
        box = Box.around(wanted.any(axis=0))
        wanted = wanted[:, *box.slices]
        places = {
            corner: place
            for corner in product(*self._starts)
            if (place := self._place(corner, planes, box)) and wanted[place[0]].any()
        }
        sums = torch.zeros(self._shape.network.out_channels, *wanted.shape, device=self.device)
        total = torch.zeros(wanted.shape, device=self.device)
        waiting, run = list(places), partial(self._outputs, draw=draw, without=without)
        while waiting:
            for outputs in self._batcher.first(waiting, self._window_bytes, run):
                target, source = places[waiting.pop(0)]
                # As MONAI does, blend each output by itself, and only then activate.
                sums[:, *target] += outputs[:, *source] * self._weights[source]
                total[target] += self._weights[source]
            yield 1 - len(waiting) / len(places)
        logits = tumour_logit((sums / total)[None], self._shape)[0, 0]
        return box, logits.where(torch.from_numpy(wanted).to(self.device), 0)

    def _place(self, corner: Corner, planes: NDArray, box: Box) -> tuple[tuple, tuple] | None:
        """Where a window meets `box` on `planes`: as an index into those, and into the window."""
        (first, top, left), (depth, rows, columns) = corner, self._size
        window = Box(top, left, top + rows, left + columns)
        met, reach = window.overlap(box), slice(*np.searchsorted(planes, [first, first + depth]))
        if not met.area or reach.start == reach.stop:
            return None
        source = ((planes[reach] - first).tolist(), *met.within(window).slices)
        return (reach, *met.within(box).slices), source

    @torch.no_grad()
    def _outputs(self, corners: Sequence[Corner], draw: int, without: slice) -> Tensor:
        """(window, output, slice, row, column), in float32."""
        inputs = torch.zeros(len(corners), len(self._volume), *self._size)
        for window, corner in zip(inputs, corners, strict=True):
            source = [
                slice(max(start, frame.start, 0), min(start + side, frame.stop, size))
                for start, side, frame, size in zip(
                    corner, self._size, self._frame, self._volume.shape[1:], strict=True
                )
            ]
            target = [slice(s.start - c, s.stop - c) for s, c in zip(source, corner, strict=True)]
            window[:, *target] = torch.from_numpy(self._volume[:, *source])
        inputs[:, without] = 0
        inputs = inputs[:, :, 0] if self.flat else inputs
        network = self._members[draw % len(self._members)]
        with true_float32(self.device), torch.autocast(self.device.type, torch.half, self._half):
            outputs = network(inputs.to(self.device), [draw], joined=False)
        return outputs.float().reshape(len(corners), -1, *self._size)


def _frame(case: Case, sequences: Sequence[str], shape: MonaiArchitecture) -> list[range]:
    """By axis, the voxels that the network's pipeline keeps. A margin may pass the image's edge."""
    whole = [range(side) for side in case.brain.shape]
    if (margin := shape.crop_margin) is None:
        return whole
    signal = case.brain.copy()
    for name in case.sequences.keys() & sequences:
        signal |= case.sequences[name] > 0
    if shape.crop_inside:
        return [range(at.start, at.stop) for at in nonzero_box(signal, margin)]
    return [range(at.start - margin, at.stop + margin) for at in nonzero_box(signal)]


def _lay_out(frame: Sequence[range], shape: MonaiArchitecture) -> tuple[Corner, list[list[int]]]:
    """The windows' size, and by axis where they start."""
    sides, starts = ([], []) if shape.spatial_dims == 3 else ([1], [list(frame[0])])
    for kept, wanted, backwards in zip(
        frame[-shape.spatial_dims :],
        shape.on_working_axes(shape.roi),
        shape.on_working_axes(shape.backwards),
        strict=True,
    ):
        padded = -(-len(kept) // shape.pad_multiple) * shape.pad_multiple
        side = wanted or padded
        before = (padded - len(kept)) // 2 + max(side - padded, 0) // 2
        last, step = max(padded - side, 0), max(int(side * (1 - shape.overlap)), 1)
        # MONAI counts from the start of the network's own axis, which may be our end.
        own = [start - before for start in (*range(0, last, step), last)]
        starts.append([kept.stop - at - side if backwards else kept.start + at for at in own])
        sides.append(side)
    return tuple(sides), starts
