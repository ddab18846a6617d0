"""One reader's review of a folder."""

import threading
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from napari_pbnn.data.corrections import Corrections
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions, options_record
from napari_pbnn.review import sources, worklist
from napari_pbnn.review.annotations import Annotations
from napari_pbnn.review.blinding import NOTHING_HIDDEN, WORK, Blinding
from napari_pbnn.review.corrections import Ruler, pack
from napari_pbnn.review.figures import Figures
from napari_pbnn.review.folder import ReviewFolder, members_in
from napari_pbnn.review.location import STORE_FILE, open_store, store_at
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.pipeline import Cache, CasePipeline
from napari_pbnn.review.record import CHOICES, WITHOUT_RESULT, CaseRecord, Verdict
from napari_pbnn.review.store import NO_CASE, Store
from napari_pbnn.runs.inputs import Member
from napari_pbnn.runs.run import Run

_JUDGED_FIGURES = ("volume_ml", "dice", "corrected_ml", "corrected_dice")


class Review(ReviewFolder):
    """A worklist whose cases can be opened, corrected and judged. Any thread may call it.

    Whatever the reader does is on disk by the time that the call returns. Get one from `open`.
    """

    def __init__(
        self, folder: Path, store: Store, reader: str, run: Run, options: ReadOptions
    ) -> None:
        self._order: list[str] = []
        self._sorted_by = "name"
        self._named = True
        self._on_screen: tuple[str, Blinding] | None = None
        self._likenesses: dict[str, str] = {}
        self._noted: dict[Blinding, set[str]] = {}
        self._showings: list[tuple[str, str | None, dict[str, Any]]] = []  # Yet to be written.
        self._showings_lock = threading.Lock()
        self._rows: dict[str, tuple[object, CaseRecord]] = {}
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
            By default it is the name under which the user is logged in.
        run, options, blinding
            By default they are as they were last time. `Readers` says whom a blinding binds.
        store
            A file to keep the review in, in place of the one that belongs to the folder.
        """
        folder = Path(folder).expanduser().absolute()
        if not folder.is_dir():
            raise PbnnError(f"{folder} is no folder. Give the folder that holds the cases.")
        if run:  # A bad run, like a folder without cases, is refused before a store is made.
            CasePipeline(run, Cache())
        asked = options or ReadOptions()
        members = members_in(folder, asked)
        if store:
            kept = store_at(store.expanduser())
        else:
            kept = open_store(folder, lambda: {sources.likeness(each.source) for each in members})
        if run is None:
            run = Run.from_json(last) if (last := kept.setting("run")) else Run()
            run = run.moved(folder, kept.setting("run_places") or {})
        remembered = replace(asked, only=None) == ReadOptions() and not any(
            m.saved for m in members
        )
        if remembered and (last := kept.setting("options")):
            asked = ReadOptions(**last, only=asked.only)
            members = [_read_with(member, asked) for member in members]
        review = cls(folder, kept, "", run, asked)
        review.reader = review.readers.spelling(reader)
        review._named = bool(reader and reader.strip())
        if kept.file != folder / STORE_FILE:  # A store in the folder needs no path to find it.
            kept.set(folder=str(folder.resolve()))
        kept.set(
            run=run.to_json(),
            run_places=run.relative_paths(folder),
            run_key=review.pipeline.key,
            options=options_record(replace(asked, only=None, scans=None)),
        )
        if not store and kept.file.parent != folder:
            review.notes.append(f"The folder is read-only, so the review is kept in {kept.file}.")
        review._list(members)
        review.cache.expire()
        if blinding is not None:
            review.set_blinding(blinding)
        elif review._named and review.readers.recorded(review.reader) != review.blinding:
            review._record("blinding", None, {"hidden": asdict(review.blinding), "chosen": False})
        review.sort(review.sortable[0])
        return review

    # The worklist

    def present(self) -> list[str]:
        """The keys of the cases that are in the folder, in the worklist's order."""
        return [key for key in self._order if key in self._members]

    def rows(self) -> list[CaseRecord]:
        """The worklist. Only `sort` and `set_blinding` change its order, and new cases go last."""
        return [self._row(key) for key in list(self._order)]

    def _row(self, key: str) -> CaseRecord:
        """Making a thousand records anew at each verdict would hold up the window."""
        work = (len(self._events.get(key, ())), self.blinding)
        made_of = (*work, self._cases[key], self._figures(key), self.status(key), self._cause(key))
        if (known := self._rows.get(key)) is None or known[0] != made_of:
            known = self._rows[key] = made_of, self.record(key)
        return known[1]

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
            self._sorted_by = by

    def note_listed(self, rows: Sequence[CaseRecord]) -> None:
        """Record which figures the worklist has shown: a verdict is not blind to those."""
        noted = self._noted.setdefault(self.blinding, set())
        keys = [row.key for row in rows if row.figures and row.key not in noted]
        unseen = {key: self.readers.never_shown(self.reader, key) for key in keys}
        if new := [key for key in keys if unseen[key] & self.blinding != unseen[key]]:
            body = {"hidden": asdict(self.blinding), "cases": new}
            self._showings.append(("worklist", None, body))
        noted.update(keys)
        self.record_showings()

    def record_showings(self) -> None:
        """Write down what has been shown. Whatever the store refuses is kept for the next call."""
        with self._showings_lock:
            while self._showings:
                self._record(*self._showings[0])
                del self._showings[0]

    @property
    def last_key(self) -> str | None:
        """The case at which this reader stopped."""
        visits = [event for key in self._members for event in self._own("visit", key)]
        return max(visits, key=lambda event: event.id).case_key if visits else None

    # Blinding

    @property
    def blinding(self) -> Blinding:
        """What is hidden from this reader. Without a name, that is all that the review hides."""
        return self.readers.blinding_of(self.reader) if self._named else self.readers.blinding

    def set_blinding(self, blinding: Blinding) -> None:
        """Record this reader's own choice, which holds until they make another."""
        self.record_showings()
        self._named = True
        self._record("blinding", None, {"hidden": asdict(blinding), "chosen": True})
        if self._sorted_by not in self.sortable:
            self.sort(self.sortable[0])

    def hidden(self, key: str) -> Blinding:
        """What this reader may not see of a case yet."""
        return NOTHING_HIDDEN if self.has_settled(key, self.reader) else self.blinding

    # One case

    def would_load(self, opened: Opened) -> bool:
        """Whether a case that was loaded earlier is still what `load` would give."""
        record = self.record(opened.key)
        now = (record.figures and record.figures.shown, record.hidden, record.annotations.treated)
        return now == (opened.figures.shown, opened.hidden, opened.treated)

    def visit(self, opened: Opened) -> None:
        """Record that a result is on screen. Until there is a verdict, the record follows it."""
        if self._on_screen != (opened.key, opened.hidden):
            self._showings.append(("visit", opened.key, {"hidden": asdict(opened.hidden)}))
            self._on_screen = opened.key, opened.hidden
        self.record_showings()
        self._keep_snapshot(opened)

    def spend(self, key: str, seconds: float) -> None:
        if seconds >= 0.05:
            self._record("time", key, {"seconds": round(seconds, 2)})

    def draft(self, key: str) -> str:
        """The comment as it was last typed."""
        events = self._own("draft", key) + self._own("verdict", key)
        return max(events, key=lambda event: event.id).body["comment"] if events else ""

    def save_draft(self, key: str, comment: str) -> None:
        if comment != self.draft(key):
            self._record("draft", key, {"comment": comment})

    def set_ruler(self, key: str, ruler: Ruler, *, present: bool = True) -> None:
        """Add a ruler or delete one. Those that another window has added meanwhile stay."""
        self._read_events()
        rulers = [each for each in self.rulers(key) if each != ruler] + [ruler] * present
        self._record("rulers", key, {"rulers": [asdict(each) for each in rulers]})

    def annotate(self, key: str, **changes: Any) -> Annotations:
        """Change fields of this reader's `Annotations`. The others stay as any window left them."""
        self._read_events()
        before = self.annotations(key)
        if body := replace(before, **changes).difference(before):
            self._record("annotations", key, body)
        return self.annotations(key)

    def correct(self, opened: Opened, before: Corrections, after: Corrections) -> Corrections:
        """Save one edit, and give the corrections as they now stand.

        Only the difference is saved, so two windows on one case never undo each other's work.
        """
        self._read_events()
        if (step := after.difference(before)).regions:
            self._keep_snapshot(opened)
            parts, data = pack(step.regions)
            edited = bool(self.corrections_on(opened).updated(step))
            body = {"grid": opened.figures.grid, "parts": parts, "edited": edited}
            self._record("correction", opened.key, body, data)
        return self.corrections_on(opened)

    def give_verdict(
        self, key: str, choice: str, on_screen: Opened | None, comment: str = ""
    ) -> Verdict:
        """Record a verdict, with the result that it was given on."""
        if choice not in CHOICES:
            raise PbnnError(f"There is no verdict {choice!r}. Choose from {', '.join(CHOICES)}.")
        if on_screen is None and choice not in WITHOUT_RESULT:
            raise PbnnError(
                "There is no result to judge yet: defer the case, or call it unreadable."
            )
        self.record_showings()
        self._read_events()
        hidden = self.hidden(key) & self.readers.never_shown(self.reader, key)
        body: dict[str, Any] = {"shown": {}, "figures": {}}
        data = None
        if on_screen is not None:
            hidden &= on_screen.hidden
            body, data = self._snapshot_of(on_screen)
            figures = on_screen.figures
            if corrections := self.corrections_on(on_screen):
                figures = on_screen.snapshot.corrected(corrections)
            whole = asdict(figures.whole)
            body["figures"] = {n: whole[n] for n in _JUDGED_FIGURES if whole[n] is not None}
        seconds = round(sum(event.body["seconds"] for event in self._own("time", key)), 1)
        body |= {"choice": choice, "comment": comment.strip(), "seconds": seconds}
        self._record("verdict", key, body | {"hidden": asdict(hidden)}, data)
        return self.verdicts(key)[-1]

    def withdraw(self, verdict: Verdict) -> None:
        """Take a verdict back. It stays in the history."""
        if verdict.settled and verdict.hidden:
            raise PbnnError(
                "A blind verdict cannot be undone, since it has shown what was hidden. Give "
                "another, and both are kept."
            )
        self._record("withdrawal", verdict.event.case_key, {"verdict": verdict.event.uid})

    def _list(self, members: list[Member]) -> None:
        super()._list(members)
        keys = [c.key for c in self.cases() if c.key in self._members or not self.options.only]
        with self._lock:
            self._order = list(dict.fromkeys([*self._order, *keys]))
            self._likenesses |= {key: self._cases[key].likeness for key in self._members}

    def _keep_snapshot(self, opened: Opened) -> None:
        last = self._own("snapshot", opened.key)[-1:]
        if not opened.earlier and [Figures.from_json(e.body) for e in last] != [opened.figures]:
            self._record("snapshot", opened.key, *self._snapshot_of(opened))

    def _snapshot_of(self, opened: Opened) -> tuple[dict[str, Any], bytes]:
        (body, data), current = opened.snapshot.event, self._figures(opened.key)
        moved = current is not None and current.thresholds != opened.figures.thresholds
        return body | {"threshold_moved": moved}, data

    def _record(
        self, kind: str, key: str | None, body: dict[str, Any], data: bytes | None = None
    ) -> None:
        case = self._cases[key] if key else NO_CASE
        replaced = self._likenesses.get(case.key, case.likeness) != case.likeness
        if replaced and kind in (*WORK, "snapshot"):
            raise PbnnError(
                f"Another window has found other files in the place of {case.name}. Look at the "
                "folder again (Ctrl+R) before you correct or judge it."
            )
        self.store.append(kind, self.reader, case, body, data)
        self._read_events()


def _read_with(member: Member, options: ReadOptions) -> Member:
    if isinstance(member.source, Path):
        return member
    return replace(member, source=replace(member.source, options=options))
