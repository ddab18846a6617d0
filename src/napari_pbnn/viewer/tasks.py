"""The slow work, for a `JobRunner`. Nothing here touches Qt or the state."""

import time
from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, cast

import numpy as np
from napari.layers import Labels

from napari_pbnn.data.case import Case
from napari_pbnn.data.phantom import phantom
from napari_pbnn.errors import PbnnError
from napari_pbnn.io import sample_case
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.reader import read_case
from napari_pbnn.io.source import CaseSource
from napari_pbnn.runs import store
from napari_pbnn.runs.folder import open_result, single_result
from napari_pbnn.runs.images import with_images
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.run import Run
from napari_pbnn.sampling.starting import check_device, sampler_for
from napari_pbnn.viewer.jobs import Progress
from napari_pbnn.viewer.maps import Maps
from napari_pbnn.viewer.state import Readouts, Source

if TYPE_CHECKING:
    from napari_pbnn.sampling.sampler import Sampler

_SECONDS_BETWEEN_UPDATES = 0.25
_LONGEST_PAUSE = 0.3  # seconds
_SLICES_AN_UPDATE = 64


@dataclass(frozen=True)
class Opened:
    """A case that is ready to be shown, with its samples if it has any."""

    maps: Maps
    result: Result | None = None
    source: Source | None = None


@dataclass(frozen=True)
class Update:
    """Slices that have had new samples, and how far the run is.

    The sampler pauses until `shown` is set, since without a GPU a frame needs every core.
    """

    slices: frozenset[int]
    progress: Progress
    shown: Event = field(default_factory=Event)


Opening = Generator[Progress, None, Opened]


def open_source(source: Source, earlier: Result | None = None) -> Opening:
    """Read scans, or the saved result that the paths belong to."""
    paths = source.paths
    if not isinstance(paths, CaseSource) and (saved := single_result(paths)):
        return (yield from open_made(lambda: open_result(saved, source.options), "Reading…"))

    def read() -> Case | Result:
        case = read_case(paths, source.options)
        same = earlier is not None and earlier.case.fingerprint == case.fingerprint
        return replace(earlier, case=case) if earlier and same else case

    return (yield from open_made(read, "Reading…", source))


def with_scans(result: Result, folder: Path) -> Result:
    """Return the result with its images, which must be among the scans in that folder."""
    return replace(result, case=with_images(result.case, folder, ReadOptions(scans=folder)))


def open_made(
    make: Callable[[], Case | Result], text: str, source: Source | None = None
) -> Opening:
    yield Progress(text)
    made = make()
    _warm_up()
    case = made if isinstance(made, Case) else made.case
    maps, _ = Maps(case), case.fingerprint  # The GUI thread will ask for it.
    if isinstance(made, Case):
        return Opened(maps, source=source)
    maps.take_result(made, "uncertainty")
    return Opened(maps, made, source)


@cache
def _warm_up() -> None:
    """napari's first labels layer imports pandas, which is better done off the GUI thread."""
    Labels(np.zeros((1, 1), np.uint8))


def open_phantom() -> Opening:
    return open_made(phantom, "Making the phantom…")


def open_sample(*, download: bool) -> Opening:
    """The real case if it is there or may be fetched, else the phantom."""
    if download:
        yield Progress("Downloading…", 0)
        for share in sample_case.download_steps():
            yield Progress("Downloading…", share)
    folder = sample_case.sample_folder()
    return (yield from open_source(Source((folder,))) if folder else open_phantom())


def prepare_run(case: Case, run: Run, device: str, earlier: Result | None) -> "Sampler | Result":
    """Return the run's result if it is at hand, and otherwise a sampler of what it lacks."""
    run = replace(run)  # A new `Run` reads the model's file as it is now.
    check_device(device)
    best = store.best_result(case, run, earlier)
    if best is not None and store.is_complete(best, run):
        return best
    if not case.has_images:
        raise PbnnError("More samples need the scans, which were not found. Locate them first.")
    return cast("Sampler", sampler_for(run, device)(case, run.full, best or earlier))


def run_sampler(
    sampler: "Sampler", focus: Callable[[], int | None], stop: Event
) -> Generator[Update | None, None, None]:
    """Relay the sampler a few times a second, and at once for the first news of a slice on screen.

    Setting `stop` ends it in order, so that every slice that changed is still reported. A run that
    finishes goes into the store.
    """
    text = f"Sampling on {device_label(sampler.result.device)}"
    began = reported = time.monotonic()
    changed: set[int] = set()
    last_urgent = None
    steps = sampler.run(focus)

    def report(progress: Progress) -> Generator[Update, None, None]:
        """The slice on screen goes by itself, so that its frame does not wait for the others."""
        on_screen = changed & {focus()}
        others = sorted(changed - on_screen)
        size = len(others) + 1 if focus() is None else _SLICES_AN_UPDATE
        parts = [on_screen, *(others[at : at + size] for at in range(0, len(others), size))]
        for part in filter(None, parts):
            yield (update := Update(frozenset(part), progress))
            update.shown.wait(_LONGEST_PAUSE)
        if not changed:
            yield Update(frozenset(), progress)
        changed.clear()

    try:
        yield (first := Update(frozenset(), Progress(text)))
        first.shown.wait(_LONGEST_PAUSE)
        for step in steps:
            now = time.monotonic()
            if step.changed is not None:
                changed.add(step.changed)
            if stop.is_set():
                break
            urgent = step.changed is not None and step.changed == focus() != last_urgent
            if urgent or now - reported > _SECONDS_BETWEEN_UPDATES:
                known = step.done > 0.02 and now - began > 2
                left = (now - began) * (1 - step.done) / step.done if known else None
                yield from report(Progress(text, step.done, left))
                reported = time.monotonic()
                last_urgent = step.changed if urgent else last_urgent
            else:
                yield None
        if sampler.result.model.rule:  # Once the run has finished, any slice may lose a fragment.
            changed.update(sampler.result.push_forward.slices.tolist())
            prepared(sampler.result)
        yield from report(Progress(text, 1.0 if sampler.result.finished else None))
    finally:
        steps.close()
        store.keep(sampler.result)


def prepared(result: Result) -> Result:
    """Work out what the result's maps need, so that the GUI thread has only to copy them."""
    _ = result.probability, result.uncertainty
    for name in result.regions:
        result.for_region(name).prediction_in(0)
    return result


def read_out(result: Result) -> Generator[None, None, Readouts]:
    warnings = result.warnings
    yield
    convergence = result.convergence()
    yield
    return Readouts(warnings, convergence, result.assessment())


def device_label(device: str) -> str:
    return {"cpu": "the CPU", "mps": "the Apple GPU (MPS)"}.get(
        device, device.replace("cuda", "CUDA")
    )
