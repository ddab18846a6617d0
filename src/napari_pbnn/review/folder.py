"""The cases that are in a review's folder now, and how far each has got on this computer."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.source import CaseSource
from napari_pbnn.review import sources
from napari_pbnn.review.event_log import EventLog
from napari_pbnn.review.figures import Figures
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.pipeline import Cache, CachedResult, CasePipeline
from napari_pbnn.review.store import Store, StoredCase, storable
from napari_pbnn.runs.cache import digest
from napari_pbnn.runs.inputs import Member, find_members
from napari_pbnn.runs.run import Run
from napari_pbnn.user_folders import without_paths

# The surest match comes first. A name alone is never enough: it may have passed to another patient.
_MATCHES: tuple[Callable[[StoredCase], object], ...] = (
    lambda case: (case.likeness, case.place, case.name),
    lambda case: (case.likeness, case.place),
    lambda case: (case.likeness, case.name),
    lambda case: case.likeness,
    lambda case: (case.place, case.name),
)


class ReviewFolder(EventLog):
    """An event log together with the folder of its cases, and the run that makes their results.

    Attributes
    ----------
    notes
        Sentences that the window shows once.
    """

    folder: Path

    def __init__(
        self, folder: Path, store: Store, reader: str, run: Run, options: ReadOptions
    ) -> None:
        self.run, self.options = run, options
        self.pipeline = CasePipeline(run, Cache())
        self.notes: list[str] = []
        self._members: dict[str, Member] = {}
        # The store may be shared with other computers, but a result is here only if it is cached.
        self._ready: dict[str, tuple[str, Figures]] = {}
        self._inputs: dict[str, str] = {}
        self._refused: dict[str, str] = {}
        super().__init__(store, reader, folder, self.pipeline.key)

    def rescan(self) -> None:
        """Look at the folder again."""
        self.pipeline = CasePipeline(self.run, self.pipeline.cache)
        self._list(members_in(self.folder, self.options))

    def status(self, key: str) -> str:
        gone = key not in self._members and (not self.options.only or key in self._missing)
        return "missing" if gone else super().status(key)

    def member(self, key: str) -> Member:
        """Give the case's files, or raise the reason why nothing can be made of them."""
        if key in self._refused:
            raise PbnnError(self._refused[key])
        return self._members[key]

    def is_sampled(self, key: str) -> bool:
        """Whether the case's result is made here, rather than saved earlier or someone else's."""
        return key in self._members and not (self._members[key].saved or self.run.predictions)

    def inputs(self, key: str) -> str:
        """A digest that changes when `rescan` finds other files for the case, or other roles."""
        return self._inputs[key]

    def note_result(self, key: str, cached: CachedResult) -> None:
        with self._lock:
            self._ready[key] = self._inputs[key], cached.figures
            stored = self._current(key).get("figures")
            # Another computer may have the final result: tables should keep its figures.
            behind = cached.figures.provisional and stored and not stored["shown"]["provisional"]
            self._put(
                key, cached.fingerprint, figures=stored if behind else cached.figures.to_json()
            )

    def note_failure(self, key: str, cause: str) -> None:
        """Record why a case has failed. With an empty cause, the case is waiting again."""
        with self._lock:
            figures = self._current(key).get("figures") if self._figures(key) else None
            self._put(
                key, self._cases[key].fingerprint, figures=figures, cause=without_paths(cause)
            )

    def refresh(self) -> None:
        with self._lock:
            seen = dict(self._outcomes)
            super().refresh()
            self._adopt([k for k in self._members if self._outcomes.get(k) is not seen.get(k)])

    def _list(self, members: list[Member]) -> None:
        by_key = _register(self.store, self.folder, members, whole=not self.options.only)
        theirs, refused = self._predicted(by_key)
        refused |= {key: _problem(member) for key, member in by_key.items() if _problem(member)}
        with self._lock:
            super().refresh()
            self._inputs |= {
                key: digest(
                    self._cases[key].stamp,
                    theirs.get(key),
                    sources.answers(member.source),
                    str(member.options.scans),
                )
                for key, member in by_key.items()
            }
            self._members, self._refused = by_key, refused
            self._adopt(list(by_key))
            for key, cause in refused.items():  # A report that is made elsewhere lists them too.
                self.note_failure(key, cause)

    def _predicted(self, members: dict[str, Member]) -> tuple[dict[str, str], dict[str, str]]:
        """Give a stamp of each case's imported predictions, and the reason where it has none."""
        stamps, refused = {}, {}
        if predictions := self.pipeline.predictions:
            names = Counter(member.source.name for member in members.values())
            unmatched = predictions.match(list(members.values()), [self.folder], self.options)
            for key, member in members.items():
                try:
                    if names[name := member.source.name] > 1:
                        raise PbnnError(f"Several cases are called {name}: rename them.")
                    stamps[key] = sources.glance(predictions.files_for(name))
                except PbnnError as error:
                    refused[key] = str(error)
            self.notes += [n for n in unmatched if n not in self.notes]
        return stamps, refused

    def _adopt(self, keys: list[str]) -> None:
        for key in keys:
            if stored := self._current(key).get("figures"):
                figures = Figures.from_json(stored)
                if self.pipeline.cache.holds(figures.entry):
                    self._ready[key] = self._inputs[key], figures

    def _current(self, key: str) -> dict[str, Any]:
        outcome = self._outcome(key)
        return outcome if outcome.get("inputs") == self._inputs.get(key) else {}

    def _figures(self, key: str) -> Figures | None:
        if key not in self._members:
            return super()._figures(key)
        inputs, figures = self._ready.get(key, ("", None))
        return figures if inputs == self._inputs[key] else None

    def _cause(self, key: str) -> str:
        return self._refused.get(key) or self._current(key).get("cause", "")

    def _display_id(self, key: str) -> str:
        return getattr(self._members[key].source, "display_id", "") if key in self._members else ""

    def _put(self, key: str, fingerprint: str, **outcome: Any) -> None:
        body = {"inputs": self._inputs[key], **outcome}
        if body != self._outcome(key) or fingerprint != self._cases[key].fingerprint:
            case = replace(self._cases[key], fingerprint=fingerprint)
            self.store.put_outcome(case, self._run_key, body)
            self.refresh()

    def _open(self, key: str) -> Opened | None:
        opened = None
        if figures := self._figures(key):
            opened = self.cache.open(figures.entry)
        if opened is None and key in self._members and key not in self._refused:
            with suppress(PbnnError):  # The queue will meet the fault too, and record it.
                if cached := self.pipeline.look_up(self._members[key]):
                    self.note_result(key, cached)
                    opened = self.cache.open(cached.figures.entry)
        if opened is None and figures and self._figures(key) is figures:
            self._ready.pop(key, None)
        return opened


def members_in(folder: Path, options: ReadOptions) -> list[Member]:
    """The cases in a folder, with those that cannot be read, which are listed with their cause."""
    members, skipped = find_members([folder], options)
    return members + [
        Member(each.case, CaseSource(each.case, folder, (), problem=each.reason))
        for each in skipped
    ]


def _register(
    store: Store, folder: Path, members: Sequence[Member], *, whole: bool
) -> dict[str, Member]:
    """Bring the store's cases up to date, and give the members by their keys.

    Parameters
    ----------
    whole
        Whether `members` are all that the folder holds, so that a case not among them has gone,
        or has been renamed.
    """
    unchanged = {(case.place, case.name, case.stamp): case for case in store.cases()}
    found = []
    for member in members:
        case = StoredCase(
            "", storable(member.name), _place(member, folder), sources.stamp(member.source)
        )
        same = unchanged.get((case.place, case.name, case.stamp))
        if _problem(member):  # With no bytes to tell them apart, such cases would all look alike.
            likeness = digest(case.place, case.name)
        else:
            likeness = same.likeness if same else sources.likeness(member.source)
        found.append(replace(case, likeness=likeness))

    with store.writing() as db:
        known = {row[0]: StoredCase(*row) for row in db.execute("SELECT * FROM cases").fetchall()}
        matched = _match(found, known, _MATCHES if whole else (_MATCHES[0], _MATCHES[-1]))
        keys = []
        for number, case in enumerate(found):
            if earlier := matched.get(number):
                fingerprint = earlier.fingerprint if earlier.likeness == case.likeness else ""
                case = replace(case, key=earlier.key, fingerprint=fingerprint)
            else:
                # Not random, so that two copies of a store give a new case the same key.
                key = digest(case.place, case.name, case.likeness)
                while key in known:
                    key = digest(key)
                case = replace(case, key=key)
            if case != earlier:
                db.execute("REPLACE INTO cases VALUES (?, ?, ?, ?, ?, ?)", astuple(case))
            keys.append(case.key)
        if whole:
            missing = json.dumps(sorted(known.keys() - set(keys)))
            db.execute("REPLACE INTO settings VALUES ('missing', ?)", (missing,))
    return dict(zip(keys, members, strict=True))


def _match(
    found: Sequence[StoredCase],
    known: Mapping[str, StoredCase],
    rules: Sequence[Callable[[StoredCase], object]],
) -> dict[int, StoredCase]:
    matched: dict[int, StoredCase] = {}
    free = dict(known)
    for rule in rules:
        offered = defaultdict(list)
        for case in free.values():
            offered[rule(case)].append(case)
        for number, case in enumerate(found):
            if number not in matched and (rivals := offered[rule(case)]):
                matched[number] = free.pop(rivals.pop(0).key)
    return matched


def _place(member: Member, folder: Path) -> str:
    at = member.source if isinstance(member.source, Path) else member.source.folder
    try:
        return storable(os.path.relpath(at, folder).replace(os.sep, "/"))
    except ValueError:  # On Windows, a link to another drive.
        return storable(at.as_posix())


def _problem(member: Member) -> str:
    """Why the search of the folder found the case unreadable, if it did."""
    return "" if isinstance(member.source, Path) else member.source.problem
