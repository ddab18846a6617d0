"""An imported network on a case: sliding windows, laid where MONAI would lay them.

Such networks normalise over all that they see, so a window moved or cropped gives other results.
"""

from collections.abc import Sequence
from functools import partial
from itertools import product
from math import prod

import numpy as np
import torch
from torch import Tensor

from napari_pbnn.data.case import Case
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.models.imported import MonaiArchitecture
from napari_pbnn.sampling.predictor import LIVE_MAPS, Batches, Mask, Predictor, cut_out

Corner = tuple[int, ...]
Index = tuple[slice, ...]


class WindowPredictor(Predictor):
    """An imported network, which runs one draw at a time. A 2-D network's windows are flat."""

    def _set_up(self) -> None:
        from monai.data.utils import compute_importance_map

        shape = self.card.architecture
        assert isinstance(shape, MonaiArchitecture)
        self._shape = shape
        self._frame = _frame(self.case, self.card.preprocessing.sequences, shape)
        self._size, self._starts = _lay_out(self._frame, shape)
        self._window_bytes = 4 * LIVE_MAPS * shape.network.width * prod(self._size)
        self.together = self._batcher.size(self._window_bytes) if self.flat else len(self.brain)
        sides = self._size[-shape.spatial_dims :]
        weights = compute_importance_map(sides, shape.blend, shape.sigma_scale)
        self._weights = weights.reshape(self._size).numpy()

    def batches(self, indices: Sequence[int], wanted: Mask, draws: range) -> Batches:
        from napari_pbnn.models.monai_networks import region_logits

        mask = np.zeros(self.brain.shape, bool)
        mask[indices] = wanted
        box = nonzero_box(mask)
        wanted = mask[box]
        overlaps = {corner: self._overlap(corner, box) for corner in product(*self._starts)}
        corners = [corner for corner, (target, _) in overlaps.items() if wanted[target].any()]
        voxels = self._on_device(np.flatnonzero(wanted))
        weights = self._on_device(self._weights)
        for number, draw in enumerate(draws):
            sums = torch.zeros(self._shape.network.out_channels, *wanted.shape, device=self.device)
            total = torch.zeros(wanted.shape, device=self.device)
            run = partial(self._outputs, draw=draw)
            for done, batch in self._batcher.run(corners, self._window_bytes, run):
                for corner, outputs in zip(corners[done - len(batch) : done], batch, strict=True):
                    target, source = overlaps[corner]
                    # As MONAI does, blend each output by itself, and only then activate.
                    sums[:, *target] += outputs[:, *source] * weights[source]
                    total[target] += weights[source]
                yield (number + done / len(corners)) / len(draws), None
            blended = (sums / total).flatten(1).index_select(1, voxels)
            yield (number + 1) / len(draws), region_logits(blended[None], self._shape).mT

    def _overlap(self, corner: Corner, box: Index) -> tuple[Index, Index]:
        """Where a window meets `box`, as an index into the box and as one into the window."""
        in_box, in_window = [], []
        for first, side, axis in zip(corner, self._size, box, strict=True):
            start = max(first, axis.start)
            stop = max(min(first + side, axis.stop), start)
            in_box.append(slice(start - axis.start, stop - axis.start))
            in_window.append(slice(start - first, stop - first))
        return tuple(in_box), tuple(in_window)

    def _outputs(self, corners: Sequence[Corner], draw: int) -> Tensor:
        """The network's outputs as (window, output, slice, row, column), in float32."""
        # What lies outside the frame is cropped away, and so is zero in a window that reaches it.
        origin = [max(kept.start, 0) for kept in self._frame]
        kept = self.volume[:, *map(slice, origin, (axis.stop for axis in self._frame))]
        starts = np.subtract(corners, origin)
        windows = [cut_out(kept, list(map(range, at, at + self._size))) for at in starts]
        inputs = self._on_device(np.stack(windows))
        network = self.members[draw % len(self.members)]
        with torch.autocast(self.device.type, torch.half, self.half):
            outputs = network(inputs[:, :, 0] if self.flat else inputs, [draw], joined=False)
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
