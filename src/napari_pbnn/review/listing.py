"""The cases that are in a review's folder now, and how far each has got on this computer."""

from collections import Counter
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.review import sources
from napari_pbnn.review.cache import Cache
from napari_pbnn.review.event_log import EventLog
from napari_pbnn.review.figures import Figures
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.pipeline import CasePipeline, Taken
from napari_pbnn.review.roster import enrol
from napari_pbnn.review.run import Run
from napari_pbnn.review.store import Store
from napari_pbnn.runs.inputs import Member, find_members


class Listing(EventLog):
    """A ledger together with its folder and its run.

    Attributes
    ----------
    notes
        Sentences to show once.
    """

    folder: Path

    def __init__(
        self, folder: Path, store: Store, reader: str, run: Run, options: ReadOptions
    ) -> None:
        self.run, self.options = run, options
        self.intake = CasePipeline(run, Cache())
        self.notes: list[str] = []
        self._members: dict[str, Member] = {}
        # The store may be shared with other computers, but a result is here only if it is cached.
        self._ready: dict[str, tuple[str, Figures]] = {}
        self._inputs: dict[str, str] = {}
        self._refused: dict[str, str] = {}
        super().__init__(store, reader, folder, self.intake.key)

    def rescan(self) -> None:
        """Look at the folder again."""
        self.intake = CasePipeline(self.run, self.intake.cache)
        self._list(find_members([self.folder], self.options)[0])

    def status(self, key: str) -> str:
        gone = key not in self._members and (not self.options.only or key in self._missing)
        return "missing" if gone else super().status(key)

    def member(self, key: str) -> Member:
        """The case's files, or why nothing can be made of them."""
        if key in self._refused:
            raise PbnnError(self._refused[key])
        return self._members[key]

    def is_sampled(self, key: str) -> bool:
        """Whether the case's result is made here, rather than saved earlier or someone else's."""
        return key in self._members and not (self._members[key].saved or self.run.predictions)

    def inputs(self, key: str) -> str:
        """Changes when `rescan` finds that the case's files have, or the roles given to them."""
        return self._inputs[key]

    def note_result(self, key: str, taken: Taken) -> None:
        with self._lock:
            self._ready[key] = self._inputs[key], taken.figures
            stored = self._current(key).get("figures")
            # Another computer may have the final result: tables should keep its figures.
            behind = taken.figures.provisional and stored and not stored["shown"]["provisional"]
            self._put(key, taken.fingerprint, figures=stored if behind else asdict(taken.figures))

    def note_failure(self, key: str, cause: str) -> None:
        """With an empty cause, the case is waiting again."""
        with self._lock:
            figures = self._current(key).get("figures") if self._figures(key) else None
            self._put(key, self._cases[key].fingerprint, figures=figures, cause=cause)

    def refresh(self) -> None:
        with self._lock:
            seen = dict(self._outcomes)
            super().refresh()
            self._adopt([k for k in self._members if self._outcomes.get(k) is not seen.get(k)])

    def _list(self, members: list[Member]) -> None:
        by_key = enrol(self.store, self.folder, members, whole=not self.options.only)
        theirs, refused = self._predicted(by_key)
        with self._lock:
            super().refresh()
            self._inputs |= {
                key: self._cases[key].stamp + theirs.get(key, "") + sources.answers(member.source)
                for key, member in by_key.items()
            }
            self._members, self._refused = by_key, refused
            self._adopt(list(by_key))

    def _predicted(self, members: dict[str, Member]) -> tuple[dict[str, str], dict[str, str]]:
        """By key: a stamp of someone else's predictions, or why the case has none."""
        stamps, refused = {}, {}
        if predictions := self.intake.predictions:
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
                figures = Figures(**stored)
                if self.intake.cache.holds(figures.entry):
                    self._ready[key] = self._inputs[key], figures

    def _current(self, key: str) -> dict[str, Any]:
        outcome = self.outcome(key)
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
        if body != self.outcome(key) or fingerprint != self._cases[key].fingerprint:
            case = replace(self._cases[key], fingerprint=fingerprint)
            self.store.put_outcome(case, self._run_key, body)
            self.refresh()

    def _whole(self, key: str) -> Opened | None:
        opened = None
        if figures := self._figures(key):
            opened = self.cache.open(figures.entry)
        if opened is None and key in self._members and key not in self._refused:
            with suppress(PbnnError):  # The queue will meet the fault too, and record it.
                if taken := self.intake.look_up(self._members[key]):
                    self.note_result(key, taken)
                    opened = self.cache.open(taken.figures.entry)
        if opened is None and figures and self._figures(key) is figures:
            self._ready.pop(key, None)
        return opened
