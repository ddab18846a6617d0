"""The Python API's calls from scans to a result, and from a cohort to a table."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from napari_pbnn.data.case import Case
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.case_names import safe_name
from napari_pbnn.io.options import DEFAULT_OPTIONS, ReadOptions
from napari_pbnn.io.reader import read_case
from napari_pbnn.progress import to_the_end
from napari_pbnn.runs import store
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.settings import DEFAULT_THRESHOLD, Settings
from napari_pbnn.sampling.starting import check_device, sampler_for

if TYPE_CHECKING:
    from pandas import DataFrame

    from napari_pbnn.models.model import Model


def predict(
    case: Case | str | Path,
    model: "Model | str | Path" = "default",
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
    if not isinstance(model, str | Path):  # A Model's weights may be newer than its fingerprint.
        from napari_pbnn.sampling.sampler import Sampler

        sampler = Sampler(case, model, settings, device=device, earlier=earlier)
        to_the_end(sampler.run())
        return store.with_work_of(earlier, sampler.result).at(threshold)
    check_device(device)
    run = run.changed(model=str(model))
    if earlier:
        run = run.changed(uncertainty_threshold=earlier.thresholds[WHOLE].uncertainty_threshold)
    return to_the_end(store.sample(case, run, sampler_for(run, device), earlier))


def evaluate(
    cases: str | Path | Case | Result | Iterable[str | Path | Case | Result],
    models: "Model | str | Path | Sequence[Model | str | Path]" = (),
    *,
    predictions: str | Path | Sequence[str | Path] = (),
    methods: str | Sequence[str] = (),
    samples: int = 100,
    seed: int = 0,
    threshold: float | None = None,
    exact: bool = False,
    device: str = "auto",
    options: ReadOptions = DEFAULT_OPTIONS,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> "DataFrame":
    """Score models, results or other programs' predictions against the truth.

    It does what the command `evaluate` does. Samples come from the cache where it has them, so
    another threshold runs no network. A case that cannot be scored is left out with a warning.

    Parameters
    ----------
    cases
        One or more folders of labelled cases or of saved results, `Case` objects, or `Result`
        objects. Results are scored as they are.
    models
        One or more models, files or shipped models' names, to run on the cases that are not
        results. Without these, `methods` or `predictions`, it is "default".
    predictions
        One or more folders of another program's label maps, probabilities or folds.
    methods
        One or more methods, each of which is paired with the models that it suits.
    samples, seed, exact, device
        As for `predict`.
    threshold
        That of the whole tumour. By default it is 0.5, or a result's own.
    options
        How to read the folders.
    out, overwrite
        A folder for the report, which is added to an earlier one there unless `overwrite`.

    Returns
    -------
    A pandas table with a row for each case and model, and the columns of `cases.csv`, such as
    `dice`, `dice_core` and `hd95_mm`. An undefined figure is NaN. Its ``attrs`` hold the report's
    `answer`, `warnings` and `skipped` cases.

    Raises
    ------
    PbnnError
        If a setting is wrong, or if no case can be scored.
    """
    from pandas import DataFrame

    from napari_pbnn.evaluation.catalogue import METRICS, by_region
    from napari_pbnn.evaluation.cohort import Cohort
    from napari_pbnn.evaluation.entries import plan_runs
    from napari_pbnn.evaluation.outputs import case_rows

    settings = Settings(samples=samples, seed=seed, exact=exact)
    common = Run(settings=settings, threshold=DEFAULT_THRESHOLD if threshold is None else threshold)
    given = [each if isinstance(each, Case | Result) else Path(each) for each in _listed(cases)]
    cohort = Cohort.find(given, options, [Path(each) for each in _listed(predictions)])
    chosen, methods = _listed(models), _listed(methods)
    if not cohort.members:
        raise PbnnError("There are no cases to evaluate.")
    if (chosen or methods) and not cohort.scans:
        raise PbnnError("Results are scored as they are. To run a model, give their cases instead.")
    with TemporaryDirectory() as scratch:
        runs: list[Run] = []
        notes: list[str] = []
        if cohort.scans and (chosen or methods or not cohort.imports):
            check_device(device)
            files = [_file_of(each, Path(scratch, str(n))) for n, each in enumerate(chosen)]
            runs, notes = plan_runs(files or ["default"], methods, common)
        evaluation, summary = cohort.evaluate(
            runs,
            Path(scratch, "out") if out is None else Path(out),
            device=device,
            plots=None if out is None else "svg",
            threshold=threshold,
            overwrite=overwrite,
        )
    notes += [f"{each.case} is left out. {each.reason}" for each in evaluation.skipped]
    for note in (*notes, *cohort.unmatched, *evaluation.notes):
        warnings.warn(note, stacklevel=2)
    header, rows = case_rows(summary)
    table = DataFrame(rows, columns=header)
    table = table.astype(dict.fromkeys(by_region(METRICS, summary["regions"]), float)).copy()
    table.attrs = {key: summary[key] for key in ("answer", "warnings", "skipped")}
    return table


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _file_of(model: "Model | str | Path", folder: Path) -> str:
    """A model's name or file. One in memory is saved, so that the cache knows its weights."""
    if isinstance(model, str | Path):
        return str(model)
    model.save(file := folder / f"{safe_name(model.name)}.safetensors")
    return str(file)
