"""The slow work of a follow-up, for a worker. Nothing here touches Qt or the state."""

from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from pathlib import Path

from napari_pbnn.data.case import Case
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.errors import PbnnError
from napari_pbnn.follow_up import inputs
from napari_pbnn.follow_up.alignment import align
from napari_pbnn.follow_up.change import is_checked
from napari_pbnn.follow_up.comparison import Comparison, compare
from napari_pbnn.follow_up.identity import check_ids
from napari_pbnn.follow_up.pictures import shared_sequence
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.source import CaseSource
from napari_pbnn.plotting.windowing import SUBTRACTION, first_window, subtraction
from napari_pbnn.progress import relay
from napari_pbnn.runs.images import with_series_files
from napari_pbnn.runs.inputs import Member
from napari_pbnn.runs.result import Result, Thresholds
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.saving import STATE_FILE
from napari_pbnn.sampling.starting import sampler_for
from napari_pbnn.viewer.follow_up.state import Scene, Study
from napari_pbnn.viewer.jobs import Progress

Prior = Path | CaseSource | Callable[[], Result]
"""A study's folder, its files, or a function that gives its result."""


def load_prior(
    prior: Prior, current: Case, run: Run, device: str, *, same_patient: bool
) -> Generator[Progress, None, Study]:
    """Read a study, refuse it if it is another patient's, and only then sample it."""

    def told(step: inputs.Step) -> Progress:
        return Progress(f"Prior: {step[0][0].lower()}{step[0][1:]}", round(step[1], 2))

    saved = None
    if callable(prior):
        opened: Case | Result = prior()
    else:
        if isinstance(prior, Path):
            member = inputs.find_study(prior, ReadOptions())
        else:
            member = Member(prior.name, prior)
        if isinstance(member.source, Path):
            saved = stamped(member.source / STATE_FILE)
        opened = yield from relay(inputs.open_study(member), told)
    case = opened.case if isinstance(opened, Result) else opened
    if case.fingerprint == current.fingerprint:
        raise PbnnError(f"{case.name} is the study that is open. Choose another of this patient.")
    if not same_patient:
        check_ids([case, with_series_files(current)])
    yield Progress("Prior: registering")
    align(case, current)
    result = yield from relay(inputs.outlined(opened, run, sampler_for(run, device)), told)
    return Study(case, result, saved=saved)


def stamped(file: Path) -> tuple[Path, int] | None:
    """A file with the time of its last change, if it is there."""
    with suppress(OSError):
        return file, file.stat().st_mtime_ns
    return None


def standing_results(studies: Sequence[Study]) -> list[Result]:
    """The studies' results. A prior that nobody has touched takes the latest one's thresholds."""
    *priors, latest = filter(None, (study.standing for study in studies))
    for place, prior in enumerate(priors):
        touched = prior.edited or is_checked(prior)
        untouched = set(prior.thresholds.values()) == {Thresholds()} and not touched
        if untouched and prior.model.fingerprint == latest.model.fingerprint:
            priors[place] = prior.with_thresholds(latest.thresholds)
    return [*priors, latest]


def compared(
    studies: Sequence[Study],
    known: Comparison | None,
    wanted: tuple[str, str, str],
    last: Scene | None,
) -> Generator[None, None, tuple[Comparison, Scene]]:
    """Compare the studies unless that is `known`, and picture a prior, region and sequence."""
    # Each prior's ID was checked as it was loaded.
    comparison = known or compare(*standing_results(studies), same_patient=True)
    yield
    prior, region, sequence = wanted
    pair = next((p for p in comparison.pairs if p.before.case.fingerprint == prior), comparison)
    comparison.summary()  # What it works out is kept, and would be too slow for the GUI thread.
    region = region if region in pair.regions else WHOLE
    if sequence not in sequences_of(pair):
        sequence = shared_sequence(pair, region)
    cases, carry = (pair.before.case, pair.after.case), pair.alignment.carry
    if last and (last.sequence, last.pair.alignment) == (sequence, pair.alignment):
        images, windows = last.images, last.windows
    else:
        (then, earlier), (now, later) = (_image(case, sequence) for case in cases)
        moved = carry(then - then[0, 0, 0]) + then[0, 0, 0]  # A subtraction's air is not zero.
        images, windows = (moved, now), (earlier, later)
    masks = (
        carry(pair.before.for_region(region).prediction),
        pair.after.for_region(region).prediction,
    )
    changes = pair.change_map(region)
    return comparison, Scene(pair, region, sequence, images, windows, masks, changes)


def sequences_of(pair: Comparison) -> list[str]:
    """The images that both studies can show."""
    shared = [name for name in pair.after.case.sequences if name in pair.before.case.sequences]
    return shared + [SUBTRACTION] * ({"t1", "t1ce"} <= set(shared))


def _image(case: Case, sequence: str) -> tuple:
    if sequence == SUBTRACTION and (found := subtraction(case)):
        return found
    image = case.sequences["t1ce" if sequence == SUBTRACTION else sequence]
    return image, first_window(image, case.brain)
