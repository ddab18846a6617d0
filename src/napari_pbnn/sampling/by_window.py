"""The order of work for an imported network: one draw at a time, which every brain voxel gets."""

from collections.abc import Callable, Generator
from functools import partial

from napari_pbnn.progress import part_of, relay
from napari_pbnn.sampling.statistics import RunningMoments
from napari_pbnn.sampling.step import Step
from napari_pbnn.sampling.windows import WindowPredictor
from napari_pbnn.uncertainty.push_forward import WHOLE_BRAIN_DRAWS, PushForward

# For the progress: what a slice's pass costs, where adding it to the statistics costs 1.
_PASS_COST = 19


class WindowSchedule:
    """A run stopped within a draw loses that draw's windows, and nothing else."""

    def __init__(self, predictor: WindowPredictor, stats: PushForward, samples: int) -> None:
        self.predictor, self._stats, self._samples = predictor, stats, samples

    def steps(self, focus: Callable[[], int | None]) -> Generator[Step, None, None]:
        stats, spent = self._stats, 0
        missing = sum(stats.missing(index, self._samples) for index in stats.slices.tolist())
        total = missing * (_PASS_COST + 1)
        while turn := self._next(focus()):
            indices, draw = sorted(turn), int(stats.drawn[turn[0]])
            cost = _PASS_COST * len(turn)
            passing = self.predictor.logits(indices, stats.brain, draw)
            shares = part_of(passing, spent / total, (spent + cost) / total)
            box, logits = yield from relay(shares, partial(Step, None))
            spent += cost
            for index in turn:
                plane, running = logits[indices.index(index)][None], RunningMoments()
                running.add(plane)
                stats.add(index, range(draw, draw + 1), [running.of(box)])
                if draw < WHOLE_BRAIN_DRAWS:
                    stats.keep_draws(index, draw, box, plane.sigmoid().cpu().numpy())
                spent += 1
                yield Step(index, spent / total)

    def _next(self, focus: int | None) -> list[int]:
        """Slices that lack the same draw, the nearest to `focus` first."""
        stats, together = self._stats, self.predictor.together
        waiting = stats.slices[stats.drawn[stats.slices] < self._samples].tolist()
        if focus is not None and focus in waiting and self.predictor.flat:
            return [focus]
        least = stats.drawn[waiting].min(initial=self._samples)
        due = [index for index in waiting if stats.drawn[index] == least]
        return sorted(due, key=lambda index: abs(index - (focus or 0)))[:together]
