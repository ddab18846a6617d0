"""The sampler: a plain generator that fills a result, the slice on screen first."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from napari_pbnn.analysis.push_forward import WHOLE_BRAIN_DRAWS, Box, Moments, PushForward
from napari_pbnn.cases.case import Case
from napari_pbnn.errors import PbnnError, is_out_of_memory
from napari_pbnn.models.model import Model
from napari_pbnn.models.preprocessing import standardise
from napari_pbnn.results.result import Result
from napari_pbnn.results.settings import SAMPLER_VERSION, ModelRecord, Settings
from napari_pbnn.sampling import devices, regions
from napari_pbnn.sampling.predictor import Block, Predictor
from napari_pbnn.sampling.statistics import RunningMoments

# Batches between looks at the focus: the price of following it is one repeated cut.
_BATCHES_A_TURN = 4
# For the time left, before any slice has shown how much of it varies.
_TYPICAL_OPEN_SHARE = 0.15


@dataclass(frozen=True)
class Step:
    """One batch has run.

    Attributes
    ----------
    changed
        The axial slice whose statistics have just changed, if any.
    done
        Estimated share of this run's work that is done. It never falls, and is 1 only at the end.
    """

    changed: int | None
    done: float


class Sampler:
    """Samples one case with one model into `result`.

    A finished result depends on the case, the model and the settings alone: slices are
    independent, draw k depends only on (seed, k), and what has settled is decided at fixed counts.

    Parameters
    ----------
    earlier
        A result to go on from. If only its sample count is lower, or it is unfinished, its
        push-forward is filled further, in place; otherwise sampling starts afresh.
    batch
        Draws a launch, in place of a number that suits the device.
    """

    def __init__(
        self,
        case: Case,
        model: Model,
        settings: Settings,
        *,
        device: str = "auto",
        earlier: Result | None = None,
        batch: int | None = None,
    ) -> None:
        settings = _resolve(settings, model)
        chosen = devices.choose_device(device)
        record = ModelRecord(
            model.name, model.fingerprint, case.name in model.card.fitted_on, model.card.calibration
        )
        if earlier is not None and _extends(earlier, case, model, settings):
            stats = earlier.push_forward
        else:
            stats = PushForward(case.brain)
        self.result = Result(case, stats, record, settings, devices.describe(chosen))
        if earlier is not None:
            self.result = self.result.at(earlier.threshold, earlier.uncertainty_threshold)
        self._stats, self._samples = stats, settings.samples
        half = chosen.type == "cuda" and not settings.exact
        self._predictor = Predictor(model, settings, chosen, half=half)
        self._settles = self._predictor.can_cut and not settings.exact
        self._volume = standardise(case, model.card.preprocessing.sequences)
        self._whole = {
            int(i): regions.brain_box(case.brain[i], self._predictor.stride) for i in stats.slices
        }
        self._batch, self._batch_bytes = batch, devices.batch_bytes(chosen)
        self._prepared: tuple[int, list[Box], list[Block]] | None = None

    def run(self, focus: Callable[[], int | None] = lambda: None) -> Generator[Step, None, None]:
        """Yield after every batch. Stopping at any yield leaves a result that can be continued.

        Parameters
        ----------
        focus
            Gives the axial slice on screen. That slice gets all its draws first, then every
            slice its whole-brain draws, then the rest, the nearest first.
        """
        spent, done = 0.0, 0.0
        left = {index: self._work_left(index) for index in self._whole}
        try:
            while (index := self._next(left, focus())) is not None:
                draws = self._turn(index)
                spent += len(draws) * sum(box.area for box in self._boxes(index))
                for _ in self._advance(index, draws):
                    yield Step(None, done)
                left[index] = self._work_left(index)
                done = max(done, spent / (spent + sum(left.values())))
                yield Step(index, done)
        except (RuntimeError, MemoryError) as error:
            cause = "ran out of memory" if is_out_of_memory(error) else "failed"
            raise PbnnError(f"Sampling on {self.result.device} {cause}: {error}") from error
        finally:
            self._prepared = None

    def _next(self, left: dict[int, float], focus: int | None) -> int | None:
        waiting = [index for index, work in left.items() if work]
        if focus is None or not waiting:
            return next(iter(waiting), None)
        begun = self._stats.drawn >= WHOLE_BRAIN_DRAWS
        return min(waiting, key=lambda i: (i != focus, begun[i], abs(i - focus)))

    def _boxes(self, index: int) -> list[Box]:
        """The blocks that the slice's next draws need."""
        whole = self._whole[index]
        if index not in self._stats.open_boxes:
            return [whole]
        stride = self._predictor.stride
        return [regions.with_context(box, whole, stride) for box in self._stats.open_boxes[index]]

    def _work_left(self, index: int) -> float:
        """Pixels times draws."""
        missing = float(self._stats.missing(index, self._samples))
        if self._settles and index not in self._stats.open_boxes:
            whole = min(missing, WHOLE_BRAIN_DRAWS - self._stats.drawn[index])
            missing = whole + (missing - whole) * _TYPICAL_OPEN_SHARE
        return float(missing * sum(box.area for box in self._boxes(index)))

    def _batch_for(self, box: Box) -> int:
        fitting = self._batch_bytes // (box.area * self._predictor.bytes_per_pixel)
        return self._batch or max(fitting, 1)

    def _turn(self, index: int) -> range:
        """The slice's next draws, which never pass a count at which regions settle."""
        start = int(self._stats.drawn[index])
        batch = min(self._batch_for(box) for box in self._boxes(index))
        ends = [self._samples, start + _BATCHES_A_TURN * batch]
        return range(start, min(ends + [count for count in regions.CHECKPOINTS if count > start]))

    def _advance(self, index: int, draws: range) -> Generator[None, None, None]:
        """Run `draws`, yielding between batches, and only then change the statistics."""
        stats = self._stats
        image = Box(0, 0, *stats.brain.shape[1:])
        kept_boxes = stats.open_boxes.get(index, [self._whole[index].overlap(image)])
        parts: list[Moments] = []
        samples = []
        for kept, block in zip(kept_boxes, self._blocks(index), strict=True):
            moments = RunningMoments()
            while moments.count < len(draws):
                logits = self._logits(block, draws[moments.count :])
                logits = logits[(..., *kept.within(block.box).index)]
                moments.add(logits)
                if draws.start < WHOLE_BRAIN_DRAWS:
                    samples.append(logits.sigmoid().cpu().numpy())
                yield
            parts.append(moments.of(kept))
        stats.add(index, draws, parts)
        if samples:
            stats.keep_draws(index, draws.start, kept_boxes[0], np.concatenate(samples))
        if self._settles and draws.stop in regions.CHECKPOINTS:
            stats.open_boxes[index] = regions.open_boxes(
                stats.deviation[index],
                stats.mean[index],
                stats.count[index] == draws.stop,
                draws.stop,
                self._whole[index],
                self._predictor.stride,
            )

    def _blocks(self, index: int) -> list[Block]:
        boxes = self._boxes(index)
        if self._prepared is None or self._prepared[:2] != (index, boxes):
            whole = self._predictor.block(self._volume, index, self._whole[index])
            blocks = [whole] if boxes == [whole.box] else self._predictor.cut(whole, boxes)
            self._prepared = (index, boxes, blocks)
        return self._prepared[2]

    def _logits(self, block: Block, draws: range) -> Tensor:
        """The first batch of `draws`, halving the batch for as long as memory runs out."""
        while True:
            batch = draws[: self._batch_for(block.box)]
            try:
                return self._predictor.logits(block, batch)
            except (RuntimeError, MemoryError) as error:
                if len(batch) == 1 or not is_out_of_memory(error):
                    raise
            self._batch = None
            self._batch_bytes = len(batch) // 2 * block.box.area * self._predictor.bytes_per_pixel
            devices.release_memory(self._predictor.device)


def _resolve(settings: Settings, model: Model) -> Settings:
    """Name the method, and give methods with a fixed number of passes that number."""
    methods = model.card.methods
    method = methods[0] if settings.method == "auto" else settings.method
    if method not in methods:
        raise PbnnError(
            f"The model {model.name} cannot be sampled by {method}, only by {' or '.join(methods)}."
        )
    passes = {"deterministic": 1, "ensemble": len(model.members)}
    return replace(settings, method=method, samples=passes.get(method, settings.samples))


def _extends(earlier: Result, case: Case, model: Model, settings: Settings) -> bool:
    return (
        earlier.sampler_version == SAMPLER_VERSION
        and earlier.model.fingerprint == model.fingerprint
        and replace(earlier.settings, samples=settings.samples) == settings
        and earlier.push_forward.drawn.max() <= settings.samples
        and (earlier.case is case or earlier.case.fingerprint == case.fingerprint)
    )
