"""The Python door: one call from scans to a result."""

from pathlib import Path

from napari_pbnn.data.case import Case
from napari_pbnn.io.reader import read_case
from napari_pbnn.models.model import Model, load_model
from napari_pbnn.progress import to_the_end
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import Settings, check_thresholds
from napari_pbnn.sampling.sampler import Sampler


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
        A `Model`, a model file, or a shipped model's name.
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
    check_thresholds(threshold)
    model = model if isinstance(model, Model) else load_model(model)
    case = case if isinstance(case, Case) else read_case(case)
    sampler = Sampler(case, model, settings, device=device, earlier=earlier and earlier.copy())
    to_the_end(sampler.run())
    return sampler.result.at(threshold)
