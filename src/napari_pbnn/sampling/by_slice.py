"""The order of work for our own U-Net: slice by slice, with more draws where they vary."""

from collections.abc import Callable, Generator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.runs.settings import Settings
from napari_pbnn.sampling import settling
from napari_pbnn.sampling.batching import Batcher
from napari_pbnn.sampling.predictor import Predictor
from napari_pbnn.sampling.statistics import RunningMoments
from napari_pbnn.sampling.step import Step
from napari_pbnn.uncertainty.push_forward import WHOLE_BRAIN_DRAWS, PushForward

# Batches between looks at the focus, and between changes of the statistics.
_BATCHES_A_TURN = 4
# For the time left, before any slice has shown what its later draws cost.
_TYPICAL_OPEN_SHARE = 0.35


class SliceSchedule:
    """Slices are independent, and what has settled is decided at fixed counts."""

    def __init__(
        self,
        predictor: Predictor,
        volume: NDArray[np.float32],
        stats: PushForward,
        settings: Settings,
        batch: int | None,
    ) -> None:
        self.predictor, self._volume = predictor, volume
        self._stats, self._samples = stats, settings.samples
        # A GPU gets whole slices with many draws a launch: boxes would cost it many small
        # launches, each of a new shape. A continued run goes on as it began, wherever that was.
        begun = stats.drawn.max() >= WHOLE_BRAIN_DRAWS
        worth_settling = bool(stats.regions) if begun else predictor.device.type == "cpu"
        self._settles = worth_settling and not settings.exact
        self._whole = {
            int(i): settling.brain_box(stats.brain[i], predictor.stride) for i in stats.slices
        }
        self._batcher = Batcher(predictor.device, batch)

    def steps(self, focus: Callable[[], int | None]) -> Generator[Step, None, None]:
        """The slice in focus gets all its draws first, then every slice its whole-brain draws,
        then the rest, the nearest first."""
        spent, done = 0.0, 0.0
        left = {index: self._work_left(index) for index in self._whole}
        while (index := self._next(left, focus())) is not None:
            draws = self._turn(index)
            spent += len(draws) * self._cost(index)
            for _ in self._advance(index, draws):
                yield Step(None, done)
            left[index] = self._work_left(index)
            done = max(done, spent / (spent + sum(left.values())))
            yield Step(index, done)

    def _next(self, left: dict[int, float], focus: int | None) -> int | None:
        waiting = [index for index, work in left.items() if work]
        if focus is None or not waiting:
            return next(iter(waiting), None)
        begun = self._stats.drawn >= WHOLE_BRAIN_DRAWS
        return min(waiting, key=lambda i: (i != focus, begun[i], abs(i - focus)))

    def _cost(self, index: int) -> float:
        whole = self._whole[index]
        return settling.cost(self._stats.regions.get(index, [whole]), whole)

    def _work_left(self, index: int) -> float:
        missing = float(self._stats.missing(index, self._samples))
        if self._settles and index not in self._stats.regions:
            whole = min(missing, WHOLE_BRAIN_DRAWS - self._stats.drawn[index])
            missing = whole + (missing - whole) * _TYPICAL_OPEN_SHARE
        return float(missing * self._cost(index))

    def _draw_bytes(self, index: int) -> int:
        return self._whole[index].area * self.predictor.bytes_per_pixel

    def _turn(self, index: int) -> range:
        """The slice's next draws, which never pass a count at which regions settle."""
        start = int(self._stats.drawn[index])
        stops = settling.SETTLED_BELOW if self._settles else [WHOLE_BRAIN_DRAWS]
        ends = [self._samples, *(count for count in stops if count > start)]
        batch = self._batcher.size(self._draw_bytes(index))
        return range(start, min(*ends, start + _BATCHES_A_TURN * batch))

    def _advance(self, index: int, draws: range) -> Generator[None, None, None]:
        """Run `draws`, yielding between batches, and only then change the statistics."""
        stats, block = self._stats, self.predictor.block(self._volume, index, self._whole[index])
        run = partial(self.predictor.logits, block, boxes=stats.regions.get(index))
        running, samples = RunningMoments(), []
        while running.count < len(draws):
            logits = self._batcher.first(draws[running.count :], self._draw_bytes(index), run)
            running.add(logits)
            if draws.start < WHOLE_BRAIN_DRAWS:
                samples.append(logits.sigmoid().cpu().numpy())
            yield
        moments = running.of(block.box)
        stats.add(index, draws, list(map(moments.part, stats.regions.get(index, [block.box]))))
        if samples:
            stats.keep_draws(index, draws.start, block.box, np.concatenate(samples))
        if self._settles and draws.stop in settling.SETTLED_BELOW:
            deviation = stats.deviation[index] * (stats.count[index] == draws.stop)
            stats.regions[index] = settling.still_varying(deviation, draws.stop)
