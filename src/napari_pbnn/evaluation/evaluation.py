"""Scoring every case of a cohort under every entry, going on from what is already scored."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from napari_pbnn.errors import PbnnError
from napari_pbnn.evaluation.case_locations import CaseLocations, read_places, write_places
from napari_pbnn.evaluation.cluster import Progress, Report, connect, each_case, silent
from napari_pbnn.evaluation.entries import Entry, labels, seen_in
from napari_pbnn.evaluation.imported import Import, imported_entry
from napari_pbnn.evaluation.saved_scores import Record, Store
from napari_pbnn.evaluation.scoring import score_result
from napari_pbnn.io.file_names import words_of
from napari_pbnn.runs.diagnosis import errors_of, truth_of
from napari_pbnn.runs.inputs import Member, Skipped, content_of
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import IMPORTED

if TYPE_CHECKING:  # It brings torch, which saved results do without.
    from napari_pbnn.evaluation.plans import Plan


@dataclass(frozen=True)
class Scored:
    """An entry with its records, by case."""

    label: str
    entry: Entry
    records: dict[str, Record]


@dataclass(frozen=True)
class Evaluation:
    """A cohort's scores.

    Attributes
    ----------
    reused
        How many of this run's records an earlier run had made.
    notes
        Sentences on predictions that could not be used, for cases that other entries scored.
    """

    cases: list[str]
    entries: list[Scored]
    skipped: list[Skipped]
    reused: int = 0
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class _Done:
    case: str
    content: str
    entries: list[Entry]
    reused: int
    notes: list[str]


def evaluate_cohort(
    members: Sequence[Member],
    plans: Sequence["Plan"],
    out: Path,
    *,
    imports: Sequence[Import] = (),
    searched: CaseLocations | None = None,
    threshold: float | None = None,
    overwrite: bool = False,
    cluster: str | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Sample scans by each plan, take saved results as they are, and keep the scores in `out`.

    Entries of earlier runs into `out` are included, unless `overwrite`, for those cases that have
    not changed since.

    Parameters
    ----------
    imports
        Other programs' predictions, which are scored on scans and saved results alike.
    searched
        Where `members` were found, for the viewer.
    threshold
        For saved results, in place of their own.
    """
    store = Store(out.absolute())
    earlier = store.earlier([member.name for member in members], overwrite=overwrite)
    with connect(cluster) as client:
        counts = Counter(words_of(member.source.name) for member in members if not member.saved)
        namesakes = {name for name, count in counts.items() if count > 1}
        job = partial(_score, store, plans, imports, namesakes, threshold)
        outcomes = {each.case: each for each in each_case(job, members, client, progress)}

    # In the cohort's order, so that nothing depends on which worker ended first.
    skipped, notes, reused = [], [], 0
    found_as: dict[str, dict[str, str]] = defaultdict(dict)
    names: dict[str, str] = {}
    made: dict[str, Entry] = {}
    pairs: set[tuple[str, str]] = set()
    for outcome in (outcomes[member.name] for member in members):
        if isinstance(outcome, Skipped):
            skipped.append(outcome)
            continue
        name = names.setdefault(outcome.content, outcome.case)
        own = {(name, entry.key) for entry in outcome.entries}
        if own <= pairs:
            skipped.append(Skipped(outcome.case, f"It is a copy of {name}, which counts once."))
            continue
        pairs |= own
        made |= {entry.key: entry for entry in outcome.entries}
        reused += outcome.reused
        notes += [f"{outcome.case}: {note}" for note in outcome.notes]
        for entry in outcome.entries:
            found_as[entry.key][name] = outcome.case
    if not names:
        return Evaluation([], [], skipped)

    entries = {
        entry.key: entry
        for old in earlier
        for entry in [next((new for new in made.values() if new.supersedes(old)), old)]
    } | made
    found = {entry: _records(store, names, entry) for entry in entries.values()}
    if lost := next((n for n, key in sorted(pairs) if n not in found[entries[key]]), None):
        raise PbnnError(
            f"The scores of {lost} are not in {out}. Workers must see that folder at the same path."
        )
    store.remember(list(found), list(names.values()))
    kept = [entry for entry in found if found[entry]]
    scored, places, before = [], {}, read_places(out)
    for label, entry in zip(labels(kept), kept, strict=True):
        records = found[entry]
        places[label] = _places(
            entry, records, found_as[entry.key], searched or CaseLocations(), before
        )
        if entry.method == IMPORTED:
            entry = replace(entry, samples=max(record.samples for record in records.values()))
        scored.append(Scored(label, entry, records))
    write_places(out, places)
    return Evaluation(list(names.values()), scored, skipped, reused, notes)


def _records(store: Store, names: dict[str, str], entry: Entry) -> dict[str, Record]:
    read = {name: store.read(content, entry) for content, name in names.items()}
    return {name: record for name, record in read.items() if record}


def _places(
    entry: Entry,
    records: dict[str, Record],
    members: dict[str, str],
    searched: CaseLocations,
    earlier: dict[str, CaseLocations],
) -> CaseLocations:
    """An entry that this run did not make keeps the places of the run that did."""
    known = next((each for each in earlier.values() if each.key == entry.key), searched)
    return replace(
        replace(searched, members=members) if members else known,
        key=entry.key,
        model=entry.place,
        worst={case: record.worst for case, record in records.items()},
    )


def _score(
    store: Store,
    plans: Sequence["Plan"],
    imports: Sequence[Import],
    namesakes: Collection[tuple[str, ...]],
    threshold: float | None,
    member: Member,
    report: Report,
) -> _Done:
    if imports and not (plans or member.saved):  # Spare the reading of a case with no prediction.
        _check_any(imports, member.source.name)
    case, saved = member.read()
    truth_of(case)
    content = content_of(case)
    entries, notes, reused = [], [], 0

    def score(entry: Entry, make: Callable[[], Result], seen: str = "", files: str = "") -> None:
        nonlocal reused
        known = store.read(content, entry)
        if known and (known.seen, known.files) == (seen, files):
            reused += 1
        else:
            store.write(content, entry, _record(make(), seen, files))
        entries.append(entry)

    def report_part(index: int, done: float) -> None:
        report((index + done) / len(plans))

    if saved:
        result, model = saved.at(threshold), saved.model
        if result.imported:
            score(imported_entry(model.name, result.threshold), result.at, files=model.fingerprint)
        else:
            version = result.sampler_version
            entry = Entry.of(model, result.settings, result.threshold, sampler_version=version)
            seen = seen_in(case.name, model.fitted_on_case, model.calibration)
            score(entry, result.at, seen or "calibration" * ("calibration-case" in model.notes))
    for index, plan in enumerate(() if saved else plans):
        run = partial(plan.run, case, partial(report_part, index))
        score(plan.entry, run, plan.seen(case.name))
    for each in imports:
        try:
            if words_of(member.source.name) in namesakes and not member.saved:
                raise PbnnError("Another case has this name, so no prediction is surely its own.")
            files = each.predictions.fingerprint(case.name)
            score(each.entry, partial(each.result, case), files=files)
        except PbnnError as error:
            store.forget(content, each.entry)
            notes.append(str(error))
    if not entries:
        raise PbnnError(" ".join(notes))
    return _Done(member.name, content, entries, reused, notes)


def _check_any(imports: Sequence[Import], case: str) -> None:
    refusals = []
    for each in imports:
        try:
            each.predictions.files_for(case)
            return
        except PbnnError as error:
            refusals.append(str(error))
    raise PbnnError(" ".join(refusals))


def _record(result: Result, seen: str, files: str) -> Record:
    return Record(
        score_result(result),
        seen,
        [warning.code for warning in result.warnings],
        result.device,
        files,
        result.settings.samples,
        next((list(error.voxel) for error in errors_of(result)), None),
    )
