"""The sampler for a review, which imports torch only once there is something to sample."""

from functools import cache
from typing import TYPE_CHECKING

from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.review.cache import Standstill
from napari_pbnn.review.pipeline import Sampling, StartSampling
from napari_pbnn.review.run import Run
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import Settings

if TYPE_CHECKING:
    from napari_pbnn.models.model import Model


def sampler_for(run: Run, device: str = "auto") -> StartSampling:
    """What `review.queue.Queue` needs in order to sample."""

    @cache
    def model() -> "Model":
        from napari_pbnn.models.model import load_model
        from napari_pbnn.sampling.devices import choose_device

        try:
            choose_device(device)
            loaded = load_model(run.model)
            # Its results would be cached under the name of the file as it was.
            if run.model_digest != Run(model=run.model).model_digest:
                raise PbnnError(f"The model {run.model} has changed. Open the review again.")
        except PbnnError as error:
            raise Standstill(str(error)) from error
        return loaded

    def start(case: Case, settings: Settings, earlier: Result | None) -> Sampling:
        from napari_pbnn.sampling.sampler import Sampler

        return Sampler(case, model(), settings, device=device, earlier=earlier)

    return start
