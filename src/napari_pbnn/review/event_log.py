"""What the events of a review add up to. It needs neither the scans nor the model."""

import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_pbnn.data.corrections import Corrections, Voxels
from napari_pbnn.data.grid import Grid
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.review.annotations import TREATED, Annotations
from napari_pbnn.review.blinding import NOTHING_HIDDEN, WORK, Blinding, Readers, any_of
from napari_pbnn.review.corrections import Ruler, unpack
from napari_pbnn.review.figures import Figures, Snapshot
from napari_pbnn.review.location import STORE_FILE, find_store
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.pipeline import Cache
from napari_pbnn.review.record import CaseRecord, Verdict
from napari_pbnn.review.sources import likeness
from napari_pbnn.review.store import Event, Store, StoredCase
from napari_pbnn.runs.folder import is_result
from napari_pbnn.runs.inputs import find_members


def by_name(name: str) -> list[Any]:
    """A key that sorts case 2 before case 10."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if number % 2 else part for number, part in enumerate(parts)]


class EventLog:
    """A review's store as of the last `refresh`, read for a report.

    Attributes
    ----------
    reader
        Whose work is meant where a method is given no reader. It is empty for nobody's.
    """

    def __init__(
        self, store: Store, reader: str = "", folder: Path | None = None, run_key: str | None = None
    ) -> None:
        self.store, self.reader, self.folder, self.cache = store, reader, folder, Cache()
        self.readers = Readers()
        self._run_key = run_key or store.setting("run_key") or ""
        self._lock = threading.RLock()
        self._cases: dict[str, StoredCase] = {}
        self._missing: set[str] = set()
        self._outcomes: dict[str, tuple[str, dict[str, Any]]] = {}
        self._events: dict[str, list[Event]] = defaultdict(list)
        self._last_event = self._last_outcome = 0
        self._awaited: list[str] | None = None
        # By case and reader: the events that the corrected figures were made of, and those figures.
        self._measured: dict[tuple[str, str], tuple[object, Figures | None]] = {}
        self._replayed: tuple[object, int, Corrections] = None, 0, Corrections()
        self.refresh()

    @staticmethod
    def at(path: Path, reader: str | None = None) -> "EventLog | None":
        """Read the review of a folder, or a store's file. It is None where there is no review."""

        def likenesses() -> set[str]:
            with suppress(PbnnError):
                return {likeness(each.source) for each in find_members([path], ReadOptions())[0]}
            return set()

        if (path.is_file() and is_result(path)) or not (store := find_store(path, likenesses)):
            return None
        folder = path if path.is_dir() else path.parent
        if path.is_file() and path.name != STORE_FILE:
            folder = Path(store.setting("folder") or folder)
        log = EventLog(store, folder=folder.resolve())
        if reader is not None:
            log.reader = log.readers.spelling(reader)
            if log.reader not in log.readers.names:
                known = ", ".join(sorted(log.readers.names)) or "nobody"
                raise PbnnError(f"{reader} has never opened this review, unlike {known}.")
        return log

    def refresh(self) -> None:
        """Take in what has been saved since, by this window or any other."""
        with self._lock:
            self._read_events()
            for number, key, stamp, body in self.store.outcomes(self._run_key, self._last_outcome):
                self._last_outcome = max(self._last_outcome, number)
                self._outcomes[key] = stamp, body
            self._cases = {case.key: case for case in self.store.cases()}
            self._missing = set(self.store.setting("missing") or ())
            self._awaited = None

    # The cases

    def cases(self) -> list[StoredCase]:
        """The cases, with those that have gone but were read. Their order gives nothing away."""
        kept = (c for key, c in self._cases.items() if key not in self._missing or self._who(key))
        return sorted(kept, key=lambda case: by_name(case.name))

    def status(self, key: str) -> str:
        """One of `record.STATUSES`."""
        if key in self._missing:
            return "missing"
        if figures := self._figures(key):
            return "provisional" if figures.provisional else "final"
        return "failed" if self._cause(key) else "waiting"

    def record(self, key: str, reader: str = "", on_screen: Opened | None = None) -> CaseRecord:
        """A case with one reader's work. Given `on_screen`, the figures are that result's."""
        reader, case, hidden = reader or self.reader, self._cases[key], self.hidden(key)
        verdicts, edits = self.verdicts(key, reader), self._own("correction", key, reader)
        corrected, status = bool(edits and edits[-1].body["edited"]), self.status(key)
        figures = self._standing_figures(key, reader, edits[-1] if corrected else None)
        if on_screen and not (figures and figures.shown == on_screen.figures.shown):
            figures = on_screen.figures
            if corrected:
                figures = on_screen.snapshot.corrected(self.corrections_on(on_screen, reader))
        said = self.annotations(key, reader)
        if figures and said.treated:
            figures = figures.hiding(Blinding(uncertainty=True))
            figures = replace(figures, warnings=figures.warnings | {TREATED.code: TREATED.message})
        if figures and (figures.whole.corrected_ml if corrected else figures.whole.volume_ml):
            said = replace(said, no_tumour=False)
        if figures and (current := self._figures(key)):  # A reader's work moves no row.
            figures = replace(figures, trust=current.trust)
        work = [e for e in self.history(key) if e.kind in WORK and e.reader == reader]
        return CaseRecord(
            key=key,
            name=case.name,
            display_id=self._display_id(key),
            status=status,
            cause="It is no longer in the folder." if status == "missing" else self._cause(key),
            reader=reader,
            hidden=hidden,
            figures=figures.hiding(hidden) if figures else None,
            verdicts=verdicts,
            corrected=corrected,
            corrected_after_verdict=bool(
                edits and verdicts and edits[-1].id > verdicts[-1].event.id
            ),
            rulers=self.rulers(key, reader),
            annotations=said,
            lapsed=not all(event.concerns(case) for event in work),
        )

    def records(self, key: str | None = None) -> Iterator[CaseRecord]:
        """For one case or all, give a record of each reader whose work may be shown, or a blank.

        Others' work can give away what is hidden, so it is hidden along with it.
        """
        for each in [key] if key else [case.key for case in self.cases()]:
            readers = [r for r in self._who(each) if r == self.reader or not self.hidden(each)]
            if not readers:
                yield replace(self.record(each), reader="")
            yield from (self.record(each, reader) for reader in readers)

    def load(self, key: str, reader: str = "", *, latest: bool = False) -> Opened | None:
        """Open the result that the reader's record describes, or else the `latest` one.

        It is None if the cache has no result. Nothing is recorded.
        """
        if not (opened := self._open(key)):
            return None
        case = opened.source.case.renamed(self._cases[key].name, self._display_id(key))
        opened = replace(opened, key=key, source=replace(opened.source, case=case))
        opened, reader = opened.hiding(self.hidden(key)), reader or self.reader
        if self.annotations(key, reader).treated:
            opened = replace(opened, treated=True, calibrated=False)
        if not latest and (event := self._snapshot_event(key, reader)):
            return opened.restored_to(self.snapshot(event, case.geometry.working))
        return opened

    def opened_for(self, record: CaseRecord, on_screen: Opened | None = None) -> Opened | None:
        return (
            on_screen.hiding(record.hidden) if on_screen else self.load(record.key, record.reader)
        )

    # Blinding

    def hidden(self, key: str) -> Blinding:
        """What a report leaves out of a case, since it may reach any of the readers.

        A report for nobody in particular may also reach a reader who has yet to begin. So it leaves
        this out of every case until the blinded reading is complete.
        """
        waiting = [name for name in self.readers.names if not self.has_settled(key, name)]
        return any_of(
            map(self.readers.blinding_of, waiting + ([] if self.reader else self.awaited))
        )

    @property
    def awaited(self) -> list[str]:
        """The blinded readers who have a case left to judge."""
        if self._awaited is None:
            keys = [key for key in self._cases if self.status(key) not in ("failed", "missing")]
            self._awaited = [
                name
                for name in self.readers.names
                if self.readers.blinding_of(name) != NOTHING_HIDDEN
                and not all(self.has_settled(key, name) for key in keys)
            ]
        return self._awaited

    def blinding_note(self) -> str:
        """Says that a report leaves verdicts out, if it does, and how to have them."""
        keys = [case.key for case in self.cases() if self.hidden(case.key)]
        if not (count := sum(bool(set(self._who(key)) - {self.reader}) for key in keys)):
            return ""
        awaited = f" (it waits for {', '.join(self.awaited)})" * bool(self.awaited)
        return (
            f"The work of {'other ' * bool(self.reader)}readers on {count} of the cases is left "
            f"out, since the blinded reading is not complete{awaited}. --reader NAME gives one "
            "reader's own work, and `review --reader NAME --hide nothing` ends their blinding."
        )

    def has_settled(self, key: str, reader: str) -> bool:
        return any(verdict.settled for verdict in self.verdicts(key, reader))

    # One reader's work

    def history(self, key: str) -> list[Event]:
        """All that anyone has done to a case, oldest first."""
        return list(self._events.get(key, ()))

    def verdicts(self, key: str, reader: str = "") -> tuple[Verdict, ...]:
        """The verdicts on the scans that are there now, oldest first, but for those undone."""
        undone = {event.body["verdict"] for event in self._own("withdrawal", key, reader)}
        return tuple(
            Verdict.of(e) for e in self._own("verdict", key, reader) if e.uid not in undone
        )

    def rulers(self, key: str, reader: str = "") -> tuple[Ruler, ...]:
        events = self._own("rulers", key, reader)
        return tuple(Ruler(**each) for each in events[-1].body["rulers"]) if events else ()

    def annotations(self, key: str, reader: str = "") -> Annotations:
        return Annotations.replayed(e.body for e in self._own("annotations", key, reader))

    def corrections(self, key: str, grid: Grid, reader: str = "") -> Corrections:
        with self._lock:
            about, events = (key, grid, reader or self.reader), self._own("correction", key, reader)
            # A stroke in a long session then costs no more than the first did.
            replayed, done, corrections = self._replayed
            if replayed != about or done > len(events):
                done, corrections = 0, Corrections()
            for event, data in zip(events[done:], self.store.data(events[done:]), strict=True):
                corrections = corrections.updated(Corrections(unpack(event.body, data, grid)))
            self._replayed = about, len(events), corrections
            return corrections

    def corrections_on(self, opened: Opened, reader: str = "") -> Corrections:
        return self.corrections(opened.key, opened.source.case.geometry.working, reader)

    def masks(self, record: CaseRecord, grid: Grid) -> dict[str, Voxels]:
        """The masks that a record's verdict judged, with all its reader's corrections."""
        assert record.verdict is not None
        predicted = self.snapshot(record.verdict.event, grid).predicted
        return self.corrections(record.key, grid, record.reader).apply(predicted)

    def snapshot(self, event: Event, grid: Grid | None = None) -> Snapshot:
        """The result that a verdict, or a snapshot event, keeps."""
        return Snapshot.from_event(event.body, self.store.data([event])[0], grid)

    def _read_events(self) -> None:
        with self._lock:
            for event in self.store.events(self._last_event):
                self._last_event = event.id
                self._events[event.case_key].append(event)
                self.readers.take(event)

    def _who(self, key: str) -> list[str]:
        return sorted({event.reader for event in self.history(key) if event.kind in WORK})

    def _own(self, kind: str, key: str, reader: str = "") -> list[Event]:
        case, reader = self._cases[key], reader or self.reader
        events = self.history(key)
        return [e for e in events if e.kind == kind and e.reader == reader and e.concerns(case)]

    def _snapshot_event(self, key: str, reader: str) -> Event | None:
        """The event that holds the reader's result, unless theirs is simply the current one.

        That is their verdict. Before it, it is what they last had on screen, if they have corrected
        it or moved its threshold.
        """
        verdicts = [verdict for verdict in self.verdicts(key, reader) if verdict.shown]
        if verdicts and verdicts[-1].settled and verdicts[-1] == self.verdicts(key, reader)[-1]:
            return verdicts[-1].event
        events = [*self._own("snapshot", key, reader), *(verdict.event for verdict in verdicts)]
        if not (last := max(events, key=lambda event: event.id, default=None)):
            return None
        edits, current = self._own("correction", key, reader), self._figures(key)
        if edits and edits[-1].body["edited"]:
            return last
        same = current and current.same_samples(Figures.from_json(last.body))
        return last if same and last.body.get("threshold_moved", True) else None

    def _standing_figures(self, key: str, reader: str, last_edit: Event | None) -> Figures | None:
        event, current = self._snapshot_event(key, reader), self._figures(key)
        if event is None and last_edit is None:
            return current
        made_of = (event, last_edit, current)
        if self._measured.get((key, reader), (None,))[0] != made_of:
            self._measured[key, reader] = made_of, self._measure(key, reader, *made_of)
        return self._measured[key, reader][1]

    def _measure(
        self,
        key: str,
        reader: str,
        event: Event | None,
        edit: Event | None,
        current: Figures | None,
    ) -> Figures | None:
        if event is None:  # Version 1 kept no snapshot of a case that was corrected but not judged.
            if not (opened := current and self.cache.open(current.entry)):
                return current
            return opened.snapshot.corrected(self.corrections(key, opened.snapshot.grid, reader))
        stored = figures = Figures.from_json(event.body)
        if "regions" not in event.body:  # A verdict of version 1 has only its volumes and Dice.
            plain = replace(stored.whole, corrected_ml=None, corrected_dice=None)
            warnings = current.warnings if current else {}
            figures = replace(stored, regions={WHOLE: plain}, warnings=warnings)
            if current and (current.shown, current.whole.volume_ml) == (
                stored.shown,
                plain.volume_ml,
            ):
                plain = replace(current.whole, missed_ml=None, overcalled_ml=None)
                figures = replace(current, regions={WHOLE: plain})
        if edit is None:
            return figures
        snapshot = replace(self.snapshot(event), figures=figures)
        figures = snapshot.corrected(self.corrections(key, snapshot.grid, reader))
        if stored.whole.corrected_dice is not None and edit.id < event.id:
            whole = replace(figures.whole, corrected_dice=stored.whole.corrected_dice)
            figures = replace(figures, regions={WHOLE: whole})
        return figures

    # What a review that has its folder at hand knows better

    def _outcome(self, key: str) -> dict[str, Any]:
        """The `figures`, or the `cause` of a failure, or both. New files make it empty."""
        stamp, body = self._outcomes.get(key, ("", {}))
        return body if stamp == self._cases[key].stamp else {}

    def _figures(self, key: str) -> Figures | None:
        stored = self._outcome(key).get("figures")
        return Figures.from_json(stored) if stored else None

    def _cause(self, key: str) -> str:
        return self._outcome(key).get("cause", "")

    def _display_id(self, key: str) -> str:
        return ""

    def _open(self, key: str) -> Opened | None:
        figures = self._figures(key)
        return self.cache.open(figures.entry) if figures else None
