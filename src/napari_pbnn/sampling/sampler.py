"""The sampler: a plain generator that fills a result, the slice on screen first."""

from collections.abc import Callable, Generator
from dataclasses import replace

from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError, is_out_of_memory
from napari_pbnn.models.card import Architecture
from napari_pbnn.models.model import Model
from napari_pbnn.models.preprocessing import standardise
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import SAMPLER_VERSION, ModelRecord, Settings
from napari_pbnn.sampling import devices
from napari_pbnn.sampling.by_slice import SliceSchedule
from napari_pbnn.sampling.by_window import WindowSchedule
from napari_pbnn.sampling.predictor import Predictor
from napari_pbnn.sampling.step import Step
from napari_pbnn.sampling.windows import WindowPredictor
from napari_pbnn.uncertainty.push_forward import PushForward


class Sampler:
    """Samples one case with one model into `result`.

    A finished result depends on the case, the model and the settings alone, since draw k depends
    only on (seed, k).

    Parameters
    ----------
    earlier
        A result to go on from. If only its sample count is lower, or it is unfinished, its
        push-forward is filled further, in place; otherwise sampling starts afresh.
    batch
        Draws, or windows, a launch, in place of a number that suits the device.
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
        settings = model.card.resolve(settings, model.name)
        chosen = devices.choose_device(device)
        record = ModelRecord(
            model.name,
            model.fingerprint,
            case.name in model.card.fitted_on,
            model.card.calibration,
            notes=model.card.notes,
        )
        stats = None
        if earlier is not None and _is_of(earlier, case, model):
            # Under a pseudonym, only the earlier result knows that the model has seen the case.
            trained = record.fitted_on_case or earlier.model.fitted_on_case
            seen = {c: note for c, note in earlier.model.notes.items() if c == "calibration-case"}
            record = replace(record, fitted_on_case=trained, notes=record.notes | seen)
            stats = earlier.push_forward if _extends(earlier, settings) else None
        stats = stats or PushForward(case.brain)
        self.result = Result(case, stats, record, settings, devices.describe(chosen))
        if earlier is not None:
            self.result = self.result.at(earlier.threshold, earlier.uncertainty_threshold)
        half, inputs = chosen.type == "cuda" and not settings.exact, model.card.preprocessing
        volume = standardise(case, inputs.sequences, inputs.normalisation)
        self._schedule: SliceSchedule | WindowSchedule
        if isinstance(model.card.architecture, Architecture):
            predictor = Predictor(model, settings, chosen, half=half)
            self._schedule = SliceSchedule(predictor, volume, stats, settings, batch)
        else:
            windows = WindowPredictor(case, volume, model, settings, chosen, half=half, batch=batch)
            self._schedule = WindowSchedule(windows, stats, settings.samples)

    def run(self, focus: Callable[[], int | None] = lambda: None) -> Generator[Step, None, None]:
        """Yield after every batch. Stopping at any yield leaves a result that can be continued.

        Parameters
        ----------
        focus
            Gives the axial slice on screen, which is served first.
        """
        try:
            yield from self._schedule.steps(focus)
        except (RuntimeError, MemoryError) as error:
            cause = "ran out of memory" if is_out_of_memory(error) else "failed"
            raise PbnnError(f"Sampling on {self.result.device} {cause}: {error}") from error
        finally:
            devices.release_memory(self._schedule.predictor.device)


def _is_of(earlier: Result, case: Case, model: Model) -> bool:
    return earlier.model.fingerprint == model.fingerprint and (
        earlier.case is case or earlier.case.fingerprint == case.fingerprint
    )


def _extends(earlier: Result, settings: Settings) -> bool:
    return (
        earlier.sampler_version == SAMPLER_VERSION
        and replace(earlier.settings, samples=settings.samples) == settings
        and earlier.push_forward.drawn.max() <= settings.samples
    )
