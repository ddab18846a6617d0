"""The sampler: a plain generator that fills a result for any model, the slice on screen first.

`--exact` gives every brain voxel all the samples, in float32. Otherwise, on a CPU, the first 8
draws cover the whole brain. At 8, 16, 32 and 64 draws, voxels whose deviation is under 0.004, 0.01,
0.025 and 0.1 in every region settle, and take no more. None settles before every member of an
ensemble has been drawn, and none in an imported network. Each draw that a voxel gets is the exact
run's, so the only approximation is stopping early.

On one device, batch size, scrolling and pausing change a finished map by under 0.0001, unless that
rounding tips a voxel over one of those limits.
"""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError, is_out_of_memory
from napari_pbnn.models.model import Model
from napari_pbnn.models.preprocessing import standardise
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import SAMPLER_VERSION, ModelRecord, Settings
from napari_pbnn.sampling import devices
from napari_pbnn.sampling.boxes import BoxPredictor
from napari_pbnn.sampling.cells import CellPredictor
from napari_pbnn.sampling.predictor import Predictor, Values, to_host
from napari_pbnn.sampling.windows import WindowPredictor
from napari_pbnn.uncertainty.push_forward import WHOLE_BRAIN_DRAWS, PushForward

PREDICTORS: dict[str, type[Predictor]] = {
    "box": BoxPredictor,
    "cell": CellPredictor,
    "window": WindowPredictor,
}
"""The predictor for each kind of block that an architecture may declare."""

SETTLED_BELOW = {WHOLE_BRAIN_DRAWS: 0.004, 16: 0.01, 32: 0.025, 64: 0.1}
"""By number of draws, the deviation under which a voxel has settled and asks for no more.

The first are low because a voxel that flips in one draw of fifty looks almost still in eight. The
rule sees only one slice's statistics at these fixed counts, so neither the view nor the number of
samples can change it. A change here needs a new `SAMPLER_VERSION`.
"""

# For the progress: the share of a slice that is expected to go on varying, until that is known,
# and the network's share of a turn.
_TYPICAL_OPEN_SHARE = 0.1
_NETWORK_SHARE = 0.95


@dataclass(frozen=True)
class Step:
    """What the sampler reports after each batch.

    Attributes
    ----------
    changed
        The axial slice whose statistics have just changed, if any.
    done
        The estimated share of this run's work that is done. It never falls, and is 1 only at the
        end.
    """

    changed: int | None
    done: float


class Sampler:
    """Samples one case with one model into `result`.

    A finished result depends on the case, the model and the settings alone, since draw k depends
    only on (seed, k). All regions of a draw come from one pass, so a voxel has had the same draws
    in each.

    Parameters
    ----------
    earlier
        A result to go on from. If only its number of samples is lower, or it is unfinished, its
        statistics are filled further, in place. Otherwise sampling starts afresh.
    batch
        The draws, or windows, of one launch, in place of a number that suits the device.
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
        settings, chosen = settings.for_model(model.card, model.name), devices.choose_device(device)
        half = chosen.type == "cuda" and not settings.exact
        self.predictor = predictor_for(case, model, settings, chosen, half=half, batch=batch)
        self.result = _starting_result(case, model, settings, devices.describe(chosen), earlier)
        self._samples, self._regions = settings.samples, list(self.result.statistics.values())
        stats = self._stats = self._regions[0]
        # A GPU gets every voxel with many draws a launch, since parts would cost it many small
        # launches of new shapes. A continued run goes on as it began, wherever that was.
        settles = chosen.type == "cpu" and self.predictor.fixed_share < 1 and not settings.exact
        if stats.drawn.max() >= WHOLE_BRAIN_DRAWS:
            settles = stats.settles
        # No voxel settles before every member has been heard.
        self._checks = [n for n in SETTLED_BELOW if settles and n >= len(self.predictor.members)]
        self._areas = np.count_nonzero(case.brain, axis=(1, 2))

    def run(self, focus: Callable[[], int | None] = lambda: None) -> Generator[Step, None, None]:
        """Yield after every batch. Stopping at any yield leaves a result that can be continued.

        Parameters
        ----------
        focus
            Gives the axial slice on screen, which is served first.
        """
        try:
            yield from devices.on_device(self.predictor.device, self._steps(focus))
        except (RuntimeError, MemoryError) as error:
            cause = "ran out of memory" if is_out_of_memory(error) else "failed"
            raise PbnnError(f"Sampling on {self.result.device} {cause}: {error}") from error
        finally:
            devices.release_memory(self.predictor.device)

    def _steps(self, focus: Callable[[], int | None]) -> Generator[Step, None, None]:
        """A turn runs some draws of some slices, and only then changes their statistics."""
        spent, done, stats = 0.0, 0.0, self._stats
        left = np.array([self._work_left(index) for index in range(len(self._areas))])
        while left.any():
            order = self._next_slices(np.flatnonzero(left).tolist(), focus())
            indices, draws = sorted(order), self._next_draws(order[0])
            wanted = stats.open[indices]
            costs = {index: len(draws) * self._draw_cost(index) for index in indices}
            moments = RunningMoments(keep=min(draws.stop, WHOLE_BRAIN_DRAWS) - draws.start)
            for share, logits in self.predictor.batches(indices, wanted, draws):
                if logits is not None:
                    moments.add(logits)
                within = _NETWORK_SHARE * share * sum(costs.values())
                yield Step(None, done := max(done, (spent + within) / (spent + left.sum())))
            ends = np.count_nonzero(wanted, axis=(1, 2)).cumsum()[:-1]
            parts = dict(zip(indices, np.split(moments.table(), ends, axis=1), strict=True))
            for index in order:
                self._commit(index, draws, parts[index])
                spent, left[index] = spent + costs[index], self._work_left(index)
                yield Step(index, done := max(done, float(spent / (spent + left.sum()))))
            del moments, parts  # A whole brain's table would otherwise lie beside the next.

    def _next_slices(self, waiting: list[int], focus: int | None) -> list[int]:
        """Slices that lack the same draw, with the nearest to `focus` first.

        A 2-D network gives the slice in focus all its draws, then every slice its first eight, and
        then the rest. A 3-D network's pass serves every slice, so the least sampled go first.
        """
        drawn = self._stats.drawn
        if self.predictor.flat and focus in waiting:
            return [focus]
        waiting.sort(key=lambda index: abs(index - (focus or 0)))
        stage = drawn >= WHOLE_BRAIN_DRAWS if self.predictor.flat else drawn
        first = min(waiting, key=stage.__getitem__)
        same = [index for index in waiting if drawn[index] == drawn[first]]
        return same[: self.predictor.together]

    def _next_draws(self, index: int) -> range:
        """A slice's next draws, which never pass a count at which voxels settle."""
        start = int(self._stats.drawn[index])
        stages = [WHOLE_BRAIN_DRAWS] if self.predictor.flat else []
        stops = [count for count in (*stages, *self._checks) if count > start]
        length = self.predictor.turn_length(index, start)
        return range(start, min(self._samples, start + length, *stops))

    def _commit(self, index: int, draws: range, table: Values) -> None:
        for place, stats in enumerate(self._regions):
            stats.add_moments(index, draws, table[:3, :, place], table[3:, :, place])
        if draws.stop in self._checks:
            deviation = np.max([stats.deviation[index] for stats in self._regions], axis=0)
            varying = self._stats.open[index] & (deviation > SETTLED_BELOW[draws.stop])
            block = self.predictor.block_around(varying)
            for stats in self._regions:
                stats.settle(index, block)

    def _draw_cost(self, index: int, open_voxels: float | None = None) -> float:
        """What one more draw of a slice costs, in voxels of a draw that covers it whole."""
        if open_voxels is None:
            open_voxels = int(np.count_nonzero(self._stats.open[index]))
        fixed = self.predictor.fixed_share
        return float(fixed * self._areas[index] + (1 - fixed) * open_voxels)

    def _work_left(self, index: int) -> float:
        missing, drawn = self._stats.missing(index, self._samples), self._stats.drawn[index]
        if not self._checks or drawn >= self._checks[0]:
            return missing * self._draw_cost(index)
        whole = min(missing, self._checks[0] - drawn)
        later = self._draw_cost(index, _TYPICAL_OPEN_SHARE * self._areas[index])
        return whole * self._draw_cost(index) + (missing - whole) * later


class RunningMoments:
    """The moments of a turn's draws, which stay on the device until it ends.

    Sums are taken about the first draw, which lies near enough to the mean for float32. The
    first `keep` draws are also kept as they are.
    """

    def __init__(self, *, keep: int = 0) -> None:
        self._count, self._keep = 0, max(keep, 0)

    def add(self, logits: Tensor) -> None:
        """Take logits whose first axis is the draw."""
        probability = logits.sigmoid()
        if not self._count:
            self._origin = probability[0]
            self._table = logits.new_zeros(3 + self._keep, *logits.shape[1:])
        offsets, squares, entropy = self._table[:3].unbind()
        entropy += _summed(functional.softplus(logits).sub_(probability * logits))
        offset = probability - self._origin
        offsets += _summed(offset)
        squares += _summed(offset.square_())
        if len(kept := self._table[3 + self._count :][: len(logits)]):
            kept.copy_(probability[: len(kept)])
        self._count += len(logits)

    def table(self) -> Values:
        """End the turn: the moments that `PushForward.add_moments` takes, then the kept draws."""
        (offsets, squares, entropy), count = self._table[:3].unbind(), self._count
        squares.sub_(offsets.square().div_(count)).clamp_(min=0)
        offsets.div_(count).add_(self._origin)
        entropy.div_(count * math.log(2))
        return to_host(self._table)


def _summed(draws: Tensor) -> Tensor:
    """The sum over the first axis, without a copy of a single draw."""
    return draws.sum(0) if len(draws) > 1 else draws[0]


def predictor_for(
    case: Case,
    model: Model,
    settings: Settings,
    device: torch.device,
    *,
    volume: Values | None = None,
    half: bool = False,
    batch: int | None = None,
) -> Predictor:
    """The predictor of a model. `volume` stands in for the case as `standardise` gives it."""
    if volume is None:
        inputs = model.card.preprocessing
        volume = standardise(case, inputs.sequences, inputs.normalisation)
    kind = PREDICTORS[model.card.architecture.block]
    return kind(case, volume, model, settings, device, half=half, batch=batch)


def _starting_result(
    case: Case, model: Model, settings: Settings, device: str, earlier: Result | None
) -> Result:
    """An empty result, or one with the statistics of `earlier` if they are of the same run."""
    statistics, known = None, None
    if (
        earlier is not None
        and earlier.model.fingerprint == model.fingerprint
        and (earlier.case is case or earlier.case.fingerprint == case.fingerprint)
    ):
        known = earlier.model
        if (
            earlier.sampler_version == SAMPLER_VERSION
            and replace(earlier.settings, samples=settings.samples) == settings
            and earlier.push_forward.drawn.max() <= settings.samples
        ):
            statistics = earlier.statistics
    statistics = statistics or {name: PushForward(case.brain) for name in model.card.regions}
    record = ModelRecord.of(model.name, model.fingerprint, model.card, case.name, known)
    result = Result(case, statistics, record, settings, device)
    if earlier is not None and earlier.region in result.regions:
        result = result.for_region(earlier.region)
    return result if earlier is None else result.with_thresholds(earlier.thresholds)
