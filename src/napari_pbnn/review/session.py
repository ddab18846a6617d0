"""One reader's review of a folder."""

import getpass
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_pbnn.data.grid import Grid
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions, options_record
from napari_pbnn.metrics.overlap import overlap
from napari_pbnn.review import sources, worklist
from napari_pbnn.review.agreement import Agreement, agreements
from napari_pbnn.review.blinding import Blinding
from napari_pbnn.review.cache import Cache
from napari_pbnn.review.corrections import Corrections
from napari_pbnn.review.listing import Listing
from napari_pbnn.review.location import open_store, store_at
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.pipeline import CasePipeline
from napari_pbnn.review.run import Run
from napari_pbnn.review.store import NO_CASE, Store, storable
from napari_pbnn.review.verdicts import CHOICES, WITHOUT_RESULT, Verdict, provenance
from napari_pbnn.review.worklist import Row
from napari_pbnn.runs.inputs import Member, find_members
from napari_pbnn.runs.result import Result


class Review(Listing):
    """A worklist whose cases can be opened, corrected and judged. Any thread may call it.

    Whatever the reader does is on disk by the time that the call returns. Get one from `open`.
    """

    reader: str

    def __init__(
        self, folder: Path, store: Store, reader: str, run: Run, options: ReadOptions
    ) -> None:
        self._order: list[str] = []
        self._sorted_by = "name"
        self._truths: dict[str, bytes] = {}
        self._likenesses: dict[str, str] = {}
        self._replayed: tuple[tuple[str, Grid] | None, int, Corrections] = None, 0, Corrections()
        super().__init__(folder, store, reader, run, options)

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
        if run:  # A bad run, like a folder without cases, is refused before a store is made.
            CasePipeline(run, Cache())
        asked = options or ReadOptions()
        members, _ = find_members([folder], asked)
        if store:
            kept = store_at(store.expanduser())
        else:
            kept = open_store(folder, lambda: {sources.likeness(each.source) for each in members})
        if run is None:
            run = Run.from_json(last) if (last := kept.setting("run")) else Run()
            run = run.moved(folder, kept.setting("run_places") or {})
        if (last := kept.setting("options")) and replace(asked, only=None) == ReadOptions():
            asked = ReadOptions(**last, only=asked.only)
            members = [_read_with(member, asked) for member in members]
        review = cls(folder, kept, reader_name(reader), run, asked)
        kept.set(
            folder=str(folder.resolve()),
            run=run.to_json(),
            run_places=run.places_from(folder),
            run_key=review.intake.key,
            options=options_record(replace(asked, only=None)),
        )
        if not store and kept.file.parent != folder:
            review.notes.append(f"The folder is read-only, so the review is kept in {kept.file}.")
        review._list(members)
        review.cache.expire()
        review.set_blinding(review.blinding if blinding is None else blinding)
        review.sort(review.sortable[0])
        return review

    # The worklist

    def present(self) -> list[str]:
        """Of the cases that are in the folder, in the standing order."""
        return [key for key in self._order if key in self._members]

    def rows(self) -> list[Row]:
        """In the standing order, which only `sort` and `set_blinding` change; new cases go last."""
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
        if blinding != self._blindings.get(self.reader):
            on_screen = self._last_visits.get(self.reader)
            self._record("blinding", on_screen, {"hidden": asdict(blinding)})
        if self._sorted_by.split()[0] not in self.sortable:
            self.sort(self.sortable[0])

    # One case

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

    def rulers(self, key: str) -> list[dict[str, Any]]:
        """This reader's measurements: each one's `plane`, and its two `ends_mm` in RAS."""
        events = self._own("rulers", key, None)
        return events[-1].body["rulers"] if events else []

    def save_rulers(self, key: str, rulers: list[dict[str, Any]]) -> None:
        self._record("rulers", key, {"rulers": rulers})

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

    def agreement(self) -> list[Agreement]:
        self.refresh()
        return agreements(self)

    def _list(self, members: list[Member]) -> None:
        super()._list(members)
        keys = [c.key for c in self.listed() if c.key in self._members or not self.options.only]
        with self._lock:
            self._order = list(dict.fromkeys([*self._order, *keys]))
            self._likenesses |= {key: self._cases[key].likeness for key in self._members}

    def _whole(self, key: str) -> Opened | None:
        """A verdict needs the fingerprint and the truth, even a hidden one, and must not wait."""
        if opened := super()._whole(key):
            case = opened.result.case
            _ = case.fingerprint
            self._truths.pop(key, None)
            if case.truth is not None:
                self._truths[key] = Corrections().add(np.flatnonzero(case.truth)).to_bytes()
        return opened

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
        case = self._cases[key] if key else NO_CASE
        replaced = self._likenesses.get(case.key, case.likeness) != case.likeness
        if replaced and kind in ("verdict", "correction"):
            raise PbnnError(
                f"Another window has found other files in the place of {case.name}. Look at the "
                "folder again (Ctrl+R) before you correct or judge it."
            )
        self.store.append(kind, self.reader, case, body, data)
        self._read_events()


def reader_name(name: str | None) -> str:
    """As typed, but for spare white space; by default the user's login."""
    if name := " ".join((name or "").split()):
        return storable(name)
    try:
        return storable(getpass.getuser())
    except (ImportError, KeyError, OSError):  # ImportError is Windows's way to fail.
        return "reader"


def _read_with(member: Member, options: ReadOptions) -> Member:
    if isinstance(member.source, Path):
        return member
    return replace(member, source=replace(member.source, options=options))
