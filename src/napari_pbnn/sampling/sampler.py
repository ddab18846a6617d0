"""The sampler: a plain generator that fills a result, the slice on screen first."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from napari_pbnn.analysis.push_forward import WHOLE_BRAIN_DRAWS, PushForward
from napari_pbnn.cases.case import Case
from napari_pbnn.errors import PbnnError, is_out_of_memory
from napari_pbnn.models.model import Model
from napari_pbnn.models.preprocessing import standardise
from napari_pbnn.results.result import Result
from napari_pbnn.results.settings import SAMPLER_VERSION, ModelRecord, Settings
from napari_pbnn.sampling import devices, regions
from napari_pbnn.sampling.predictor import Block, Predictor
from napari_pbnn.sampling.statistics import RunningMoments

# Batches between looks at the focus, and between changes of the statistics.
_BATCHES_A_TURN = 4
# For the time left, before any slice has shown what its later draws cost.
_TYPICAL_OPEN_SHARE = 0.35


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
        settings = resolve(settings, model)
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
        # A GPU gets whole slices with many draws a launch: boxes would cost it many small
        # launches, each of a new shape. A continued run goes on as it began, wherever that was.
        begun = stats.drawn.max() >= WHOLE_BRAIN_DRAWS
        worth_settling = bool(stats.regions) if begun else chosen.type == "cpu"
        self._settles = worth_settling and not settings.exact
        self._volume = standardise(case, model.card.preprocessing.sequences)
        self._whole = {
            int(i): regions.brain_box(case.brain[i], self._predictor.stride) for i in stats.slices
        }
        self._batch, self._batch_bytes = batch, devices.batch_bytes(chosen)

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
                spent += len(draws) * self._cost(index)
                for _ in self._advance(index, draws):
                    yield Step(None, done)
                left[index] = self._work_left(index)
                done = max(done, spent / (spent + sum(left.values())))
                yield Step(index, done)
        except (RuntimeError, MemoryError) as error:
            cause = "ran out of memory" if is_out_of_memory(error) else "failed"
            raise PbnnError(f"Sampling on {self.result.device} {cause}: {error}") from error
        finally:
            devices.release_memory(self._predictor.device)

    def _next(self, left: dict[int, float], focus: int | None) -> int | None:
        waiting = [index for index, work in left.items() if work]
        if focus is None or not waiting:
            return next(iter(waiting), None)
        begun = self._stats.drawn >= WHOLE_BRAIN_DRAWS
        return min(waiting, key=lambda i: (i != focus, begun[i], abs(i - focus)))

    def _cost(self, index: int) -> float:
        whole = self._whole[index]
        return regions.cost(self._stats.regions.get(index, [whole]), whole)

    def _work_left(self, index: int) -> float:
        missing = float(self._stats.missing(index, self._samples))
        if self._settles and index not in self._stats.regions:
            whole = min(missing, WHOLE_BRAIN_DRAWS - self._stats.drawn[index])
            missing = whole + (missing - whole) * _TYPICAL_OPEN_SHARE
        return float(missing * self._cost(index))

    def _batch_for(self, index: int) -> int:
        """A power of two divides the turns evenly, and each new shape of batch costs a plan."""
        fitting = self._batch_bytes // (self._whole[index].area * self._predictor.bytes_per_pixel)
        return self._batch or 1 << (max(fitting, 1).bit_length() - 1)

    def _turn(self, index: int) -> range:
        """The slice's next draws, which never pass a count at which regions settle."""
        start = int(self._stats.drawn[index])
        stops = regions.SETTLED_BELOW if self._settles else [WHOLE_BRAIN_DRAWS]
        ends = [self._samples, *(count for count in stops if count > start)]
        return range(start, min(*ends, start + _BATCHES_A_TURN * self._batch_for(index)))

    def _advance(self, index: int, draws: range) -> Generator[None, None, None]:
        """Run `draws`, yielding between batches, and only then change the statistics."""
        stats, block = self._stats, self._predictor.block(self._volume, index, self._whole[index])
        running, samples = RunningMoments(), []
        while running.count < len(draws):
            logits = self._logits(index, block, draws[running.count :])
            running.add(logits)
            if draws.start < WHOLE_BRAIN_DRAWS:
                samples.append(logits.sigmoid().cpu().numpy())
            yield
        moments = running.of(block.box)
        stats.add(index, draws, list(map(moments.part, stats.regions.get(index, [block.box]))))
        if samples:
            stats.keep_draws(index, draws.start, block.box, np.concatenate(samples))
        if self._settles and draws.stop in regions.SETTLED_BELOW:
            deviation = stats.deviation[index] * (stats.count[index] == draws.stop)
            stats.regions[index] = regions.still_varying(deviation, draws.stop)

    def _logits(self, index: int, block: Block, draws: range) -> Tensor:
        """The first batch of `draws`, halving the batch for as long as memory runs out."""
        while True:
            batch = draws[: self._batch_for(index)]
            try:
                return self._predictor.logits(block, batch, self._stats.regions.get(index))
            except (RuntimeError, MemoryError) as error:
                if len(batch) == 1 or not is_out_of_memory(error):
                    raise
            self._batch = None
            self._batch_bytes = (
                len(batch) // 2 * block.context.area * self._predictor.bytes_per_pixel
            )
            devices.release_memory(self._predictor.device)


def resolve(settings: Settings, model: Model) -> Settings:
    return model.card.resolve(settings, model.name)


def _extends(earlier: Result, case: Case, model: Model, settings: Settings) -> bool:
    return (
        earlier.sampler_version == SAMPLER_VERSION
        and earlier.model.fingerprint == model.fingerprint
        and replace(earlier.settings, samples=settings.samples) == settings
        and earlier.push_forward.drawn.max() <= settings.samples
        and (earlier.case is case or earlier.case.fingerprint == case.fingerprint)
    )
