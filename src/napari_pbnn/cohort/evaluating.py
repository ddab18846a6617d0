"""Scoring every case of a cohort under every entry, going on from what is already scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from napari_pbnn.cohort.entries import Entry, labels, seen_in
from napari_pbnn.cohort.scoring import score_result, truth_of
from napari_pbnn.cohort.spreading import Progress, Report, connect, each_case, silent
from napari_pbnn.cohort.store import Record, Store
from napari_pbnn.errors import PbnnError
from napari_pbnn.results.members import Member, Skipped, content_of
from napari_pbnn.results.result import Result

if TYPE_CHECKING:  # It brings torch, which saved results do without.
    from napari_pbnn.cohort.plans import Plan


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
    """

    cases: list[str]
    entries: list[Scored]
    skipped: list[Skipped]
    reused: int = 0


@dataclass(frozen=True)
class _Done:
    case: str
    content: str
    entries: list[Entry]
    reused: int


def evaluate_cohort(
    members: Sequence[Member],
    plans: Sequence["Plan"],
    out: Path,
    *,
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
    threshold
        For saved results, in place of their own.
    """
    store = Store(out.absolute())
    earlier = store.earlier([member.name for member in members], overwrite=overwrite)
    with connect(cluster) as client:
        job = partial(_score, store, plans, threshold)
        outcomes = {each.case: each for each in each_case(job, members, client, progress)}

    # In the cohort's order, so that nothing depends on which worker ended first.
    skipped, reused = [], 0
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
    scored = [
        Scored(label, entry, found[entry]) for label, entry in zip(labels(kept), kept, strict=True)
    ]
    return Evaluation(list(names.values()), scored, skipped, reused)


def _records(store: Store, names: dict[str, str], entry: Entry) -> dict[str, Record]:
    read = {name: store.read(content, entry) for content, name in names.items()}
    return {name: record for name, record in read.items() if record}


def _score(
    store: Store, plans: Sequence["Plan"], threshold: float | None, member: Member, report: Report
) -> _Done:
    case, saved = member.read()
    truth_of(case)
    content = content_of(case)

    def known(entry: Entry, seen: str) -> bool:
        record = store.read(content, entry)
        return record is not None and record.seen == seen

    def keep(entry: Entry, seen: str, result: Result) -> None:
        codes = [warning.code for warning in result.warnings]
        store.write(content, entry, Record(score_result(result), seen, codes, result.device))

    if saved:
        saved, model = saved.at(threshold), saved.model
        entry = Entry.of(
            model, saved.settings, saved.threshold, sampler_version=saved.sampler_version
        )
        seen = seen_in(case.name, model.fitted_on_case, model.calibration)
        if not (reused := known(entry, seen)):
            keep(entry, seen, saved)
        return _Done(member.name, content, [entry], reused)

    due = [plan for plan in plans if not known(plan.entry, plan.seen(case.name))]

    def report_part(index: int, done: float) -> None:
        report((index + done) / len(due))

    for index, plan in enumerate(due):
        keep(plan.entry, plan.seen(case.name), plan.run(case, partial(report_part, index)))
    return _Done(member.name, content, [plan.entry for plan in plans], len(plans) - len(due))
