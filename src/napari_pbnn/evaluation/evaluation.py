"""Scoring every case of a cohort under every entry, going on from what is already scored."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from napari_pbnn.data.case import Case
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.errors import PbnnError
from napari_pbnn.evaluation.cluster import Progress, Report, connect, each_case, reported
from napari_pbnn.evaluation.entries import Entry, labels, seen_in
from napari_pbnn.evaluation.gallery.saved import are_saved, save_errors
from napari_pbnn.evaluation.saved_scores import CaseLocations, Record, ScoreFolder
from napari_pbnn.evaluation.scoring import completed, score_result
from napari_pbnn.io.file_names import words_of
from napari_pbnn.progress import part_of, silent
from napari_pbnn.runs import store
from napari_pbnn.runs.cache import SetupError, digest
from napari_pbnn.runs.diagnosis import truth_of
from napari_pbnn.runs.imported import Predictions
from napari_pbnn.runs.inputs import WHOLE_CONTENT, Member, Skipped, content_of
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.settings import DEFAULT_THRESHOLD, IMPORTED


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


@dataclass
class _CaseScores:
    """The entries under which one case has been scored, and digests of its imported files."""

    case: str
    fingerprint: str
    content: str
    entries: list[Entry] = field(default_factory=list)
    scored_before: bool = False
    imported: tuple[str, ...] = ()
    reused: int = 0
    notes: list[str] = field(default_factory=list)


def evaluate_cohort(
    members: Sequence[Member],
    runs: Sequence[tuple[Run, store.StartSampling]],
    out: Path,
    *,
    imports: Sequence[Predictions] = (),
    searched: CaseLocations | None = None,
    threshold: float | None = None,
    overwrite: bool = False,
    cluster: str | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Score scans under each run and saved results as they are, and keep the scores in `out`.

    Unless `overwrite`, the entries of earlier runs into `out` are included for the cases that
    have not changed since, and a cohort that lacks any of their cases is refused.

    Parameters
    ----------
    runs
        Each with its sampler, which starts only for samples that the store lacks.
    imports
        Other programs' predictions, which are scored on scans and saved results alike.
    searched
        Where `members` were found, for the viewer.
    threshold
        For saved results and for `imports`, in place of their own.
    """
    folder = ScoreFolder(out.absolute())
    earlier, earlier_cases = folder.earlier(overwrite=overwrite)
    if absent := sorted(earlier_cases.keys() - {member.name for member in members}):
        raise _another_cohort(out, f"{len(absent)} of its cases, such as {absent[0]}, are not here")
    counts = Counter(words_of(member.source.name) for member in members if not member.saved)
    namesakes = {name for name, count in counts.items() if count > 1}
    scorer = _Scorer(folder, runs, imports, threshold, namesakes, earlier, earlier_cases)
    with connect(cluster) as client:
        outcomes = {each.case: each for each in each_case(scorer, members, client, progress)}

    skipped, notes, reused = [], [], 0
    cases: dict[tuple[str, ...], _CaseScores] = {}
    made: dict[str, Entry] = {}
    found_as: dict[str, dict[str, str]] = defaultdict(dict)
    # In the cohort's order, so that nothing depends on which worker ended first.
    for outcome in (outcomes[member.name] for member in members):
        if isinstance(outcome, Skipped):
            skipped.append(outcome)
            continue
        identity = (outcome.content[:WHOLE_CONTENT], *outcome.imported)
        name = cases.setdefault(identity, outcome).case
        if all(name in found_as[entry.key] for entry in outcome.entries):
            skipped.append(Skipped(outcome.case, f"It is a copy of {name}, which counts once."))
            continue
        reused += outcome.reused
        notes += [f"{outcome.case}: {note}" for note in outcome.notes]
        for entry in outcome.entries:
            made[entry.key], found_as[entry.key][name] = entry, outcome.case
    if not cases:
        return Evaluation([], [], skipped)
    # An older index has no fingerprints, which leaves only the stored scores to go by.
    if "" in earlier_cases.values() and not any(each.scored_before for each in cases.values()):
        raise _another_cohort(out, "none of these cases is as it was scored there")

    entries = [next((new for new in made.values() if new.supersedes(old)), old) for old in earlier]
    found: dict[Entry, dict[str, Record]] = {}
    for entry in ({each.key: each for each in entries} | made).values():
        found[entry] = {}
        for each in cases.values():
            own = outcomes[found_as[entry.key].get(each.case, each.case)]
            if isinstance(own, _CaseScores) and (
                record := folder.read(own.case, own.content, entry)
            ):
                found[entry][each.case] = record
            elif each.case in found_as[entry.key]:
                raise PbnnError(
                    f"The scores of {each.case} are not in {out}. Workers must see that folder at "
                    "the same path."
                )
    scored, locations = [], {}
    before = {each.key: each for each in folder.locations().values()}
    kept = [entry for entry in found if found[entry]]
    for label, entry in zip(labels(kept), kept, strict=True):
        records, where = found[entry], searched or CaseLocations()
        if members_found := found_as[entry.key]:
            where = replace(where, members=members_found)
        else:  # An entry that this run did not make keeps the locations of the run that did.
            where = before.get(entry.key, where)
        worst = {case: record.worst for case, record in records.items()}
        errors = {case: record.errors for case, record in records.items() if record.errors}
        locations[label] = replace(
            where, key=entry.key, model=entry.place, worst=worst, errors=errors
        )
        if entry.method == IMPORTED:
            entry = replace(entry, samples=max(record.samples for record in records.values()))
        scored.append(Scored(label, entry, records))
    fingerprints = {each.case: each.fingerprint for each in cases.values()}
    folder.remember(list(found), fingerprints, locations)
    return Evaluation(list(fingerprints), scored, skipped, reused, notes)


def _another_cohort(out: Path, sign: str) -> SetupError:
    return SetupError(
        f"{out} holds the evaluation of another cohort: {sign}. Pass --overwrite to replace it, "
        "or choose another --out."
    )


@dataclass(frozen=True)
class _Scorer:
    """Scores one case under every entry. It is sent to the workers of a cluster."""

    folder: ScoreFolder
    runs: Sequence[tuple[Run, store.StartSampling]]
    imports: Sequence[Predictions]
    threshold: float | None
    namesakes: Collection[tuple[str, ...]]
    earlier: Sequence[Entry]
    earlier_cases: Mapping[str, str]

    def __call__(self, member: Member, report: Report) -> _CaseScores:
        case, saved = member.read(find_images=bool(self.imports))
        truth_of(case)
        done = _CaseScores(member.name, case.fingerprint, content_of(case))
        if self.earlier_cases.get(member.name, "") not in ("", case.fingerprint):
            raise _another_cohort(self.folder.folder, f"{member.name} has other scans")
        stored = (self.folder.read(done.case, done.content, entry) for entry in self.earlier)
        done.scored_before = any(stored)
        if saved:
            result, model = saved.at(self.threshold), saved.model
            codes = {warning.code for warning in result.warnings}
            seen = next((s for s in ("training", "calibration") if f"{s}-case" in codes), "")
            files = model.fingerprint if result.imported else ""
            if result.edited:  # A reader may correct it further.
                files = hashlib.sha256(files.encode() + result.labels.tobytes()).hexdigest()
            self._score(done, Entry.of_result(result), result.at, seen, files, member)
        for index, (run, start) in enumerate(() if saved else self.runs):
            shares = (index / len(self.runs), (index + 1) / len(self.runs))
            steps = part_of(store.sample(case, run, start), *shares)
            make = partial(reported, steps, report)
            self._score(done, Entry.of_run(run), make, seen_in(run, case.name))
        for predictions in self.imports:
            self._score_imported(done, member, case, predictions)
        if not done.entries:
            raise PbnnError(" ".join(done.notes))
        return done

    def _score_imported(
        self, done: _CaseScores, member: Member, case: Case, predictions: Predictions
    ) -> None:
        threshold = self.threshold or DEFAULT_THRESHOLD
        entry = Entry.of_predictions(predictions.name, threshold, str(predictions.folder))
        try:
            if words_of(member.source.name) in self.namesakes and not member.saved:
                raise PbnnError("Another case has this name, so no prediction is surely its own.")
            # The truth's label scheme also says what the numbers in a prediction mean.
            labelling = repr((case.label_choice, case.truth_scheme))
            files = digest(predictions.fingerprint(case.name), labelling)
            self._score(done, entry, lambda: predictions.result(case).at(threshold), files=files)
            done.imported += (files,)
        except PbnnError as error:
            self.folder.forget(done.case, done.content, entry)
            done.notes.append(str(error))

    def _score(
        self,
        done: _CaseScores,
        entry: Entry,
        make: Callable[[], Result],
        seen: str = "",
        files: str = "",
        saved_as: Member | None = None,
    ) -> None:
        """A result that was `saved_as` a member has its scans looked for, for the thumbnails."""
        known = self.folder.read(done.case, done.content, entry)
        if known and (known.seen, known.files) != (seen, files):
            known = None
        errors = self.folder.errors_file(done.case, done.content, entry)
        with_scans = bool(saved_as and saved_as.options.scans)
        if known and known.scores.complete and are_saved(errors, with_scans=with_scans):
            done.reused += 1
        else:
            result = make()
            scores = completed(known.scores, result) if known else score_result(result)
            pictured = saved_as.read()[0] if saved_as and not result.case.has_images else None
            found = save_errors(result, errors, pictured or result.case)
            record = Record(
                scores,
                seen,
                [warning.code for warning in result.warnings],
                result.device,
                files,
                result.settings.samples,
                next((list(error.voxel) for error in found if error.region == WHOLE), None),
                done.content,
                errors.name,
            )
            self.folder.write(done.case, entry, record)
        done.entries.append(entry)
