"""The Python API's one call from scans to a result."""

from pathlib import Path

from napari_pbnn.data.case import Case
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.io.reader import read_case
from napari_pbnn.models.model import Model
from napari_pbnn.progress import to_the_end
from napari_pbnn.runs import store
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.settings import Settings
from napari_pbnn.sampling.sampler import Sampler
from napari_pbnn.sampling.starting import check_device, sampler_for


def predict(
    case: Case | str | Path,
    model: Model | str | Path = "default",
    *,
    samples: int = 100,
    seed: int = 0,
    threshold: float = 0.5,
    exact: bool = False,
    method: str = "auto",
    device: str = "auto",
    earlier: Result | None = None,
) -> Result:
    """Sample a model on a case.

    Parameters
    ----------
    case
        A `Case`, or a path for `read_case`.
    model
        A model file or a shipped model's name, whose samples are kept in the cache and taken
        from it; or a `Model`, which is always run.
    samples, seed
        Draw k depends only on (seed, k).
    exact
        Give every brain voxel all the samples, in float32, rather than only those that vary.
    method
        "posterior", "deterministic", "dropout", "ensemble" or "ensemble-dropout"; "auto" is the
        one that the model was made for.
    device
        "cpu", "cuda", "cuda:1" or "mps"; "auto" takes a GPU where there is one.
    earlier
        A result of the same case, model and settings with fewer samples, so that only the missing
        ones are drawn. It is left as it is.

    Raises
    ------
    PbnnError
        With the cause, for anything that the caller can mend.
    """
    settings = Settings(samples=samples, seed=seed, exact=exact, method=method)
    run = Run(settings=settings, threshold=threshold)
    case = case if isinstance(case, Case) else read_case(case)
    earlier = earlier and earlier.copy()
    if isinstance(model, Model):  # Its weights may have been changed since it was fingerprinted.
        sampler = Sampler(case, model, settings, device=device, earlier=earlier)
        to_the_end(sampler.run())
        return sampler.result.at(threshold)
    check_device(device)
    run = run.changed(model=str(model))
    if earlier:
        run = run.changed(uncertainty_threshold=earlier.thresholds[WHOLE].uncertainty_threshold)
    return to_the_end(store.sample(case, run, sampler_for(run, device), earlier))
