"""The sampler: a plain generator that fills a result, the slice on screen first."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from napari_pbnn.analysis.boxes import Region
from napari_pbnn.analysis.push_forward import WHOLE_BRAIN_DRAWS, Moments, PushForward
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
        # A GPU gets whole slices with many draws a launch: cuts would cost it many small launches,
        # each of a new shape. A run that is continued goes on as it began, wherever that was.
        begun = stats.drawn.max() >= WHOLE_BRAIN_DRAWS
        worth_cutting = bool(stats.regions) if begun else chosen.type == "cpu"
        self._settles = worth_cutting and self._predictor.can_cut and not settings.exact
        self._volume = standardise(case, model.card.preprocessing.sequences)
        self._whole = {
            int(i): regions.brain_box(case.brain[i], self._predictor.stride) for i in stats.slices
        }
        self._batch, self._batch_bytes = batch, devices.batch_bytes(chosen)
        self._blocks: dict[tuple[int, Region | None], Block] = {}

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
                for _ in self._find_contexts(index):
                    yield Step(None, done)
                draws = self._turn(index)
                spent += len(draws) * self._pixels(index)
                for _ in self._advance(index, draws):
                    yield Step(None, done)
                left[index] = self._work_left(index)
                done = max(done, spent / (spent + sum(left.values())))
                yield Step(index, done)
        except (RuntimeError, MemoryError) as error:
            cause = "ran out of memory" if is_out_of_memory(error) else "failed"
            raise PbnnError(f"Sampling on {self.result.device} {cause}: {error}") from error
        finally:
            self._blocks.clear()
            devices.release_memory(self._predictor.device)

    def _next(self, left: dict[int, float], focus: int | None) -> int | None:
        waiting = [index for index, work in left.items() if work]
        if focus is None or not waiting:
            return next(iter(waiting), None)
        begun = self._stats.drawn >= WHOLE_BRAIN_DRAWS
        return min(waiting, key=lambda i: (i != focus, begun[i], abs(i - focus)))

    def _pixels(self, index: int) -> int:
        """The cost of one more draw: the encoder sees contexts, the decoder little but boxes."""
        whole, stride = self._whole[index], self._predictor.stride
        return sum(
            (box.area + (context or next(regions.contexts(box, whole, stride))).area) // 2
            for box, context in self._stats.regions.get(index, [Region(whole, whole)])
        )

    def _work_left(self, index: int) -> float:
        missing = float(self._stats.missing(index, self._samples))
        if self._settles and index not in self._stats.regions:
            whole = min(missing, WHOLE_BRAIN_DRAWS - self._stats.drawn[index])
            missing = whole + (missing - whole) * _TYPICAL_OPEN_SHARE
        return float(missing * self._pixels(index))

    def _batch_for(self, pixels: int) -> int:
        return self._batch or max(
            self._batch_bytes // (pixels * self._predictor.bytes_per_pixel), 1
        )

    def _turn(self, index: int) -> range:
        """The slice's next draws, which never pass a count at which regions settle."""
        start = int(self._stats.drawn[index])
        stops = regions.SETTLED_BELOW if self._settles else [WHOLE_BRAIN_DRAWS]
        ends = [self._samples, *(count for count in stops if count > start)]
        return range(
            start, min(*ends, start + _BATCHES_A_TURN * self._batch_for(self._pixels(index)))
        )

    def _advance(self, index: int, draws: range) -> Generator[None, None, None]:
        """Run `draws`, yielding between batches, and only then change the statistics."""
        stats, parts = self._stats, []
        samples: list[NDArray[np.float32]] | None = [] if draws.start < WHOLE_BRAIN_DRAWS else None
        for region in stats.regions.get(index, [None]):
            parts.append((yield from self._moments(self._block(index, region), draws, samples)))
        stats.add(index, draws, parts)
        if samples:
            stats.keep_draws(index, draws.start, parts[0].box, np.concatenate(samples))
        if self._settles and draws.stop in regions.SETTLED_BELOW:
            deviation = stats.deviation[index]
            whole, stride = self._whole[index], self._predictor.stride
            stats.regions[index] = (
                regions.narrowed(stats.regions[index], deviation, draws.stop, whole, stride)
                if index in stats.regions
                else regions.first_regions(deviation, whole, stride)
            )

    def _find_contexts(self, index: int) -> Generator[None, None, None]:
        """Give each new region the least context in which the whole-brain draws come out right.

        How far a network looks is its own matter, so this is measured; at worst the context is
        the whole slice, and the region's draws are exact.
        """
        stats, whole = self._stats, self._whole[index]
        for number, (box, known) in enumerate(stats.regions.get(index, ())):
            if known is not None:
                continue
            for context in regions.contexts(box, whole, self._predictor.stride):
                if context == whole:
                    break
                block = self._block(index, Region(box, context))
                replayed = yield from self._moments(block, range(WHOLE_BRAIN_DRAWS))
                if regions.reproduces(replayed, stats.mean[index], stats.deviation[index]):
                    break
                del self._blocks[index, Region(box, context)]
            stats.regions[index][number] = Region(box, context)

    def _block(self, index: int, region: Region | None) -> Block:
        """The block for a region, or for the whole slice. Only one slice's blocks are kept."""
        if (index, None) not in self._blocks:
            whole = self._predictor.block(self._volume, index, self._whole[index])
            self._blocks = {(index, None): whole}
        if region and (index, region) not in self._blocks:
            whole = self._blocks[index, None]
            cut = self._predictor.cut(whole, region.box, region.context or whole.context)
            self._blocks[index, region] = cut
        return self._blocks[index, region]

    def _moments(
        self, block: Block, draws: range, samples: list[NDArray[np.float32]] | None = None
    ) -> Generator[None, None, Moments]:
        moments = RunningMoments()
        while moments.count < len(draws):
            logits = self._logits(block, draws[moments.count :])
            moments.add(logits)
            if samples is not None:
                samples.append(logits.sigmoid().cpu().numpy())
            yield
        return moments.of(block.box)

    def _logits(self, block: Block, draws: range) -> Tensor:
        """The first batch of `draws`, halving the batch for as long as memory runs out."""
        while True:
            batch = draws[: self._batch_for(block.context.area)]
            try:
                return self._predictor.logits(block, batch)
            except (RuntimeError, MemoryError) as error:
                if len(batch) == 1 or not is_out_of_memory(error):
                    raise
            self._batch = None
            self._batch_bytes = (
                len(batch) // 2 * block.context.area * self._predictor.bytes_per_pixel
            )
            devices.release_memory(self._predictor.device)


def resolve(settings: Settings, model: Model) -> Settings:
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
