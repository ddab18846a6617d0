"""Starting the sampler for a run. torch is imported only once there is something to sample."""

from functools import partial

from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.runs.cache import SetupError
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.settings import Settings
from napari_pbnn.runs.store import Sampling, StartSampling


def sampler_for(run: Run, device: str = "auto") -> StartSampling:
    """What `runs.store.sample` needs in order to draw samples. It can be sent to a worker."""
    return partial(_start, run, device)


def check_device(device: str) -> None:
    """Refuse a device that is not there, even if the store will make sampling needless."""
    if device not in ("auto", "cpu"):
        from napari_pbnn.sampling.devices import choose_device

        choose_device(device)


def _start(
    run: Run, device: str, case: Case, settings: Settings, earlier: Result | None
) -> Sampling:
    from napari_pbnn.models.model import load_model
    from napari_pbnn.sampling.sampler import Sampler

    try:
        check_device(device)
        model = load_model(run.model)  # Each case loads its own, so threads share no network.
        if (model.fingerprint, model.card) != (run.fingerprint, run.card):
            raise PbnnError(f"The model {run.model} has changed since this run began. Start again.")
    except PbnnError as error:
        raise SetupError(str(error)) from error
    return Sampler(case, model, settings, device=device, earlier=earlier)
