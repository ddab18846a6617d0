"""One reader's review of a folder."""

import getpass
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_pbnn.analysis.overlap import overlap
from napari_pbnn.cases.grid import Grid
from napari_pbnn.cases.options import ReadOptions
from napari_pbnn.errors import PbnnError
from napari_pbnn.results.members import Member, find_members
from napari_pbnn.results.notices import INTENDED_USE
from napari_pbnn.results.result import Result
from napari_pbnn.review import sources, wording, worklist
from napari_pbnn.review.agreement import Agreement, agreements
from napari_pbnn.review.blinding import Blinding
from napari_pbnn.review.cache import Cache
from napari_pbnn.review.corrections import Corrections
from napari_pbnn.review.figures import Figures
from napari_pbnn.review.intake import Intake, Taken
from napari_pbnn.review.ledger import Ledger
from napari_pbnn.review.location import open_store, store_at
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.roster import enrol
from napari_pbnn.review.run import Run
from napari_pbnn.review.store import NO_CASE, Store, storable
from napari_pbnn.review.verdicts import CHOICES, WITHOUT_RESULT, Verdict, provenance
from napari_pbnn.review.worklist import Row


class Review(Ledger):
    """A worklist whose cases can be opened, corrected and judged. Any thread may call it.

    Whatever the reader does is on disk by the time that the call returns. Get one from `open`.

    Attributes
    ----------
    notes
        Sentences to show once.
    """

    reader: str

    def __init__(
        self, folder: Path, store: Store, reader: str, run: Run, options: ReadOptions
    ) -> None:
        self.folder, self.run, self.options = folder, run, options
        self.intake = Intake(run, Cache())
        self.notes: list[str] = []
        self._members: dict[str, Member] = {}
        self._order: list[str] = []
        self._sorted_by = "name"
        # The store may be shared with other computers, but a result is here only if it is cached.
        self._ready: dict[str, tuple[str, Figures]] = {}
        self._inputs: dict[str, str] = {}
        self._refused: dict[str, str] = {}
        self._truths: dict[str, bytes] = {}
        self._replayed: tuple[tuple[str, Grid] | None, int, Corrections] = None, 0, Corrections()
        super().__init__(store, reader, self.intake.key)

    @classmethod
    def open(
        cls,
        folder: Path | str,
        *,
        reader: str | None = None,
        run: Run | None = None,
        options: ReadOptions | None = None,
        blinding: Blinding | None = None,
        store: Path | None = None,
    ) -> "Review":
        """Begin or resume the review of a folder of scans or saved results. No voxel is read.

        Parameters
        ----------
        reader
            By default, the name under which the user is logged in.
        run, options, blinding
            By default as they were last time; the blinding is each reader's own.
        store
            A file to keep the review in, in place of the one that belongs to the folder.
        """
        folder = Path(folder).expanduser().absolute()
        if not folder.is_dir():
            raise PbnnError(f"{folder} is no folder. Give the folder that holds the cases.")
        if run:
            Intake(
                run, Cache()
            )  # Like a folder without cases, it is refused before a store is made.
        asked = options or ReadOptions()
        members, _ = find_members([folder], asked)
        if store:
            kept = store_at(store.expanduser())
        else:
            kept = open_store(folder, lambda: {sources.likeness(each.source) for each in members})
        if run is None:
            run = Run.from_json(last) if (last := kept.setting("run")) else Run()
        if (last := kept.setting("options")) and replace(asked, only=None) == ReadOptions():
            asked = ReadOptions(**last, only=asked.only)
            members = [_read_with(member, asked) for member in members]
        review = cls(folder, kept, reader_name(reader), run, asked)
        kept.set(run=run.to_json(), run_key=review.intake.key, options=_remembered(asked))
        if not store and kept.file.parent != folder:
            review.notes.append(f"The folder is read-only, so the review is kept in {kept.file}.")
        review._list(members)
        if blinding is not None:
            review.set_blinding(blinding)
        review.sort(review.sortable[0])
        return review

    # The worklist

    def rescan(self) -> None:
        """Look at the folder again. New cases go to the end of the list."""
        self.intake = Intake(self.run, self.intake.cache)
        self._list(find_members([self.folder], self.options)[0])

    def rows(self) -> list[Row]:
        """In the standing order, which only `sort` and `set_blinding` change."""
        return [self.row(key) for key in list(self._order)]

    def row(self, key: str) -> Row:
        member, verdict, hidden = self._members.get(key), self.verdict(key), self.hidden(key)
        row = Row(
            key=key,
            name=self._cases[key].name,
            display_id=self._display_id(key),
            status=self.status(key),
            cause=self._cause(key) if member else "It is no longer in the folder.",
            verdict=verdict.choice if verdict else None,
            corrected=self.corrected(key),
            hidden=hidden,
        )
        if not (figures := self._figures(key)):
            return row
        figures = figures.hiding(hidden)
        lapsed = ("The scans have changed since they were reviewed.",) * (
            verdict is None and self.lapsed(key)
        )
        shown = ("volume_ml", "expected_dice", "needs_review", "dice", "trust")
        warnings = (*figures.warnings.values(), *lapsed)
        return replace(row, warnings=warnings, **{name: getattr(figures, name) for name in shown})

    def status(self, key: str) -> str:
        """One of `worklist.STATUSES`."""
        if key not in self._members:
            return "missing"
        if figures := self._figures(key):
            return "provisional" if figures.provisional else "final"
        return "failed" if self._cause(key) else "waiting"

    @property
    def sortable(self) -> tuple[str, ...]:
        """What `sort` accepts under this blinding, the usual order first."""
        return worklist.sortable(self.blinding)

    def sort(self, by: str = "trust", descending: bool = False) -> None:
        if by not in self.sortable:
            raise PbnnError(f"This list can be sorted only by {', '.join(self.sortable)}.")
        with self._lock:
            rows = worklist.ordered(self.rows(), by, descending=descending)
            self._order = [row.key for row in rows]
            self._sorted_by = f"{by}{' descending' * descending}"

    @property
    def order_is_stale(self) -> bool:
        """Whether the list was sorted by trust, and results since would sort it otherwise."""
        if self._sorted_by != "trust":
            return False
        return [row.key for row in worklist.ordered(self.rows(), "trust")] != self._order

    @property
    def last_key(self) -> str | None:
        """The case at which this reader stopped."""
        key = self._last_visits.get(self.reader)
        return key if key in self._members else None

    @property
    def blinding(self) -> Blinding:
        return self.blinding_of(self.reader)

    def set_blinding(self, blinding: Blinding) -> None:
        """It holds for this reader until it is changed again, and the change is recorded."""
        if blinding != self.blinding:
            on_screen = self._last_visits.get(self.reader)
            self._record("blinding", on_screen, {"hidden": asdict(blinding)})
        if self._sorted_by.split()[0] not in self.sortable:
            self.sort(self.sortable[0])

    # One case

    def load(self, key: str) -> Opened | None:
        """A case's result as this reader may see it; None until the queue has made one."""
        opened = None
        if figures := self._figures(key):
            opened = self.intake.cache.open(figures.entry)
        if opened is None and key in self._members and key not in self._refused:
            self._ready.pop(key, None)
            with suppress(PbnnError):  # The queue will meet the fault too, and record it.
                if taken := self.intake.look_up(self._members[key]):
                    self.note_result(key, taken)
                    opened = self.intake.cache.open(taken.figures.entry)
        if opened is None:
            self._ready.pop(key, None)
            return None
        case = opened.result.case.renamed(self._cases[key].name, self._display_id(key))
        _ = case.fingerprint  # A verdict needs it, and is given where there is no time to spare.
        self._truths.pop(key, None)
        if case.truth is not None:
            self._truths[key] = Corrections().add(np.flatnonzero(case.truth)).to_bytes()
        result = replace(opened.result, case=case)
        return replace(opened, key=key, result=result).hiding(self.hidden(key))

    def visit(self, key: str) -> None:
        """Record that the case is on screen."""
        self._record("visit", key, {"hidden": asdict(self.hidden(key))})

    def spend(self, key: str, seconds: float) -> None:
        if seconds >= 0.05:
            self._record("time", key, {"seconds": round(seconds, 2)})

    def draft(self, key: str) -> str:
        """The comment as it was last typed."""
        events = self._own("draft", key, None) + self._own("verdict", key, None)
        return max(events, key=lambda event: event.id).body["comment"] if events else ""

    def save_draft(self, key: str, comment: str) -> None:
        if comment != self.draft(key):
            self._record("draft", key, {"comment": comment})

    def corrections(self, key: str) -> Corrections:
        """This reader's, with those made in other windows."""
        if not (figures := self._figures(key)):
            return Corrections()
        with self._lock:
            self._read_events()
            grid, events = Grid.from_json(figures.grid), self._own("correction", key, None)
            about, done, voxels = self._replayed
            if about != (key, grid) or done > len(events):
                done, voxels = 0, Corrections()
            voxels = self._replay(events[done:], grid, voxels)
            self._replayed = (key, grid), len(events), voxels
            return voxels

    def correct(self, key: str, before: Corrections, after: Corrections) -> Corrections:
        """Save one edit, and give the corrections as they now stand.

        Only the difference is saved, so two windows on one case never undo each other's work.
        """
        if not (figures := self._figures(key)):
            raise PbnnError(f"{self._cases[key].name} has no result to correct yet.")
        if (step := after.difference(before)).voxels.size:
            body = {"grid": figures.grid, "edited": bool(self.corrections(key).updated(step))}
            self._record("correction", key, body, step.to_bytes())
        return self.corrections(key)

    def give_verdict(
        self, key: str, choice: str, on_screen: Result | None, comment: str = ""
    ) -> Verdict:
        """Record a verdict, with the prediction that it was given on."""
        if choice not in CHOICES:
            raise PbnnError(f"There is no verdict {choice!r}. Choose from {', '.join(CHOICES)}.")
        if on_screen is None and choice not in WITHOUT_RESULT:
            raise PbnnError(
                "There is no result to judge yet: defer the case, or call it unreadable."
            )
        self._read_events()
        hidden = self.hidden(key)
        for event in self.history(key):
            if event.reader == self.reader and event.kind in ("visit", "blinding"):
                hidden &= Blinding(**event.body["hidden"])
        body: dict[str, Any] = {
            "choice": choice,
            "comment": comment.strip(),
            "seconds": self.seconds(key),
            "hidden": asdict(hidden),
            "shown": {},
            "figures": {},
        }
        data = None
        if on_screen is not None:
            body |= self._judged(key, on_screen)
            data = Corrections().add(np.flatnonzero(on_screen.prediction)).to_bytes()
        self._record("verdict", key, body, data)
        return self.verdicts(key)[-1]

    def summary_text(self, key: str, on_screen: Opened | None = None) -> str:
        """The case as text. Without `on_screen`, its result is loaded."""
        verdicts = self.verdicts(key)[-1:]
        if opened := on_screen or self.load(key):
            return wording.summary_text(
                opened.hiding(self.hidden(key)), self.corrections(key), verdicts
            )
        lines = [line for verdict in verdicts for line in wording.verdict_lines(verdict, None)]
        row = self.row(key)
        return "\n".join([row.name, f"No result. {row.cause}".strip(), *lines, INTENDED_USE])

    def agreement(self) -> list[Agreement]:
        self.refresh()
        return agreements(self)

    # For the queue

    def member(self, key: str) -> Member:
        """The case's files, or why nothing can be made of them."""
        if key in self._refused:
            raise PbnnError(self._refused[key])
        return self._members[key]

    def keys(self) -> list[str]:
        """Of the cases that are in the folder, in the standing order."""
        return [key for key in self._order if key in self._members]

    def is_sampled(self, key: str) -> bool:
        """Whether the case's result is made here, rather than saved earlier or someone else's."""
        return key in self._members and not (self._members[key].saved or self.run.predictions)

    def inputs(self, key: str) -> str:
        """Changes when `rescan` finds that the case's files have."""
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
            self._inputs |= {key: self._cases[key].stamp + theirs.get(key, "") for key in by_key}
            self._members, self._refused = by_key, refused
            self._adopt(list(by_key))
            worked_on = () if self.options.only else self._cases
            listed = [
                c.key
                for c in self.cases()
                if c.key in by_key or (c.key in worked_on and self.readers(c.key))
            ]
            self._order = list(dict.fromkeys([*self._order, *listed]))

    def _predicted(self, members: dict[str, Member]) -> tuple[dict[str, str], dict[str, str]]:
        """By key: a stamp of someone else's predictions, or why the case has none."""
        stamps, refused = {}, {}
        if predictions := self.intake.predictions:
            names = Counter(member.source.name for member in members.values())
            for key, member in members.items():
                try:
                    if names[name := member.source.name] > 1:
                        raise PbnnError(f"Several cases are called {name}: rename them.")
                    stamps[key] = sources.glance(predictions.files_for(name))
                except PbnnError as error:
                    refused[key] = str(error)
            self.notes += [n for n in predictions.unmatched(list(names)) if n not in self.notes]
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
        inputs, figures = self._ready.get(key, ("", None))
        return figures if key in self._members and inputs == self._inputs[key] else None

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

    def _judged(self, key: str, result: Result) -> dict[str, Any]:
        geometry, predicted = result.case.geometry, result.prediction
        masks = {("volume_ml", "dice"): predicted}
        if corrections := self.corrections(key):
            masks["corrected_ml", "corrected_dice"] = corrections.apply(predicted)
        truth = result.case.truth
        if truth is None and key in self._truths:
            truth = Corrections.from_bytes(self._truths[key]).apply(np.zeros(geometry.shape, bool))
        figures = {}
        for (volume, dice), mask in masks.items():
            figures[volume] = round(int(np.count_nonzero(mask)) * geometry.voxel_ml, 3)
            if truth is not None:
                figures[dice] = round(overlap(mask, truth, geometry.voxel_ml).dice, 4)
        provisional = self.is_sampled(key) and result.settings.samples < self.run.full.samples
        return {
            "shown": provenance(result, provisional=provisional),
            "figures": figures,
            "grid": geometry.working.to_json(),
        }

    def _record(
        self, kind: str, key: str | None, body: dict[str, Any], data: bytes | None = None
    ) -> None:
        self.store.append(kind, self.reader, self._cases[key] if key else NO_CASE, body, data)
        self._read_events()


def reader_name(name: str | None) -> str:
    """As typed, but for spare white space; by default the user's login."""
    if name := " ".join((name or "").split()):
        return storable(name)
    try:
        return storable(getpass.getuser())
    except (KeyError, OSError):
        return "reader"


def _remembered(options: ReadOptions) -> dict[str, Any]:
    given = {each.name: getattr(options, each.name) for each in fields(options)}
    return {
        name: str(value) if isinstance(value, Path) else value
        for name, value in given.items()
        if name != "only" and isinstance(value, str | Path | bool | tuple)
    }


def _read_with(member: Member, options: ReadOptions) -> Member:
    if isinstance(member.source, Path):
        return member
    return replace(member, source=replace(member.source, options=options))
