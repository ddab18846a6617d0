"""What a review's history comes to. It needs neither the scans nor the model."""

import re
import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_pbnn.data.grid import Grid
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.review import wording
from napari_pbnn.review.blinding import NOTHING_HIDDEN, Blinding
from napari_pbnn.review.cache import Cache
from napari_pbnn.review.corrections import Corrections
from napari_pbnn.review.figures import Figures
from napari_pbnn.review.location import STORE_FILE, find_store
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.sources import likeness
from napari_pbnn.review.store import Event, Listed, Store
from napari_pbnn.review.verdicts import Verdict
from napari_pbnn.runs.folder import is_result
from napari_pbnn.runs.inputs import find_members


def by_name(name: str) -> list[Any]:
    """Sorts case 2 before case 10."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if number % 2 else part for number, part in enumerate(parts)]


class EventLog:
    """A store as of the last `refresh`, seen by one reader.

    Attributes
    ----------
    reader
        Whose blinding applies, and whose work is meant where no reader is named. With None, a case
        keeps hidden whatever is still hidden from any reader.
    """

    def __init__(
        self,
        store: Store,
        reader: str | None = None,
        folder: Path | None = None,
        run_key: str | None = None,
    ) -> None:
        self.store, self.reader, self.folder, self.cache = store, reader, folder, Cache()
        self._missing: set[str] = set()
        self._run_key = run_key or store.setting("run_key") or ""
        self._lock = threading.RLock()
        self._cases: dict[str, Listed] = {}
        self._outcomes: dict[str, tuple[str, dict[str, Any]]] = {}
        self._events: dict[str, list[Event]] = defaultdict(list)
        self._blindings: dict[str, Blinding] = {}
        self._last_visits: dict[str, str] = {}
        self._last_event = self._last_outcome = 0
        self.refresh()

    @staticmethod
    def at(path: Path, reader: str | None = None) -> "EventLog | None":
        """Of a reviewed folder, or of a store's file; None where there is no review."""

        def likenesses() -> set[str]:
            with suppress(PbnnError):
                return {likeness(each.source) for each in find_members([path], ReadOptions())[0]}
            return set()

        if (path.is_file() and is_result(path)) or not (store := find_store(path, likenesses)):
            return None
        folder = path if path.is_dir() else path.parent
        if path.is_file() and path.name != STORE_FILE:
            folder = Path(store.setting("folder") or folder)
        ledger = EventLog(store, reader, folder.resolve())
        if reader is not None and reader not in ledger._blindings:
            known = ", ".join(sorted(ledger._blindings)) or "nobody"
            raise PbnnError(f"{reader} has never opened this review, unlike {known}.")
        return ledger

    def refresh(self) -> None:
        """Take in what has been saved since, by this window or any other."""
        with self._lock:
            self._read_events()
            for number, key, stamp, body in self.store.outcomes(self._run_key, self._last_outcome):
                self._last_outcome = max(self._last_outcome, number)
                self._outcomes[key] = stamp, body
            self._cases = {case.key: case for case in self.store.cases()}
            self._missing = set(self.store.setting("missing") or ())

    def _read_events(self) -> None:
        with self._lock:
            for event in self.store.events(self._last_event):
                self._last_event = event.id
                self._events[event.case_key].append(event)
                if event.kind == "blinding":
                    self._blindings[event.reader] = Blinding(**event.body["hidden"])
                elif event.kind == "visit":
                    self._last_visits[event.reader] = event.case_key

    def listed(self) -> list[Listed]:
        """The cases, and those that have gone but were read; by name, which gives nothing away."""
        cases = (
            c for key, c in self._cases.items() if key not in self._missing or self.readers(key)
        )
        return sorted(cases, key=lambda case: by_name(case.name))

    def status(self, key: str) -> str:
        """One of `worklist.STATUSES`."""
        if key in self._missing:
            return "missing"
        if figures := self._figures(key):
            return "provisional" if figures.provisional else "final"
        return "failed" if self._cause(key) else "waiting"

    def case(self, key: str) -> Listed:
        return self._cases[key]

    def outcome(self, key: str) -> dict[str, Any]:
        """`figures`, or the `cause` of a failure, or both; empty since the files last changed."""
        stamp, body = self._outcomes.get(key, ("", {}))
        return body if stamp == self._cases[key].stamp else {}

    def figures(self, key: str) -> Figures | None:
        """Less what is hidden."""
        figures = EventLog._figures(self, key)
        return figures.hiding(self.hidden(key)) if figures else None

    def load(self, key: str) -> Opened | None:
        """A case's result, less what is hidden; None if the cache has none. It records nothing."""
        if not (opened := self._whole(key)):
            return None
        case = opened.result.case.renamed(self._cases[key].name, self._display_id(key))
        result = replace(opened.result, case=case)
        return replace(opened, key=key, result=result).hiding(self.hidden(key))

    def as_judged(self, opened: Opened, readers: list[str]) -> Opened:
        """At the threshold of these readers' verdicts, if they share one and it may be moved."""
        verdicts = filter(None, (self.verdict(opened.key, reader) for reader in readers))
        thresholds = {verdict.shown["threshold"] for verdict in verdicts if verdict.shown}
        movable = len(thresholds) == 1 and not opened.hidden.uncertainty
        return opened.at(thresholds.pop()) if movable else opened

    def summary_text(self, key: str, on_screen: Opened | None = None) -> str:
        """The case as text, for this reader or for each. Without `on_screen` it is loaded."""
        opened = on_screen.hiding(self.hidden(key)) if on_screen else self.load(key)
        texts = []
        for reader in [self.reader] if self.reader else self.readers_shown(key) or [""]:
            verdicts = self.verdicts(key, reader)[-1:]
            if opened:
                edits = self.corrections_on(opened.result.case.geometry.working, key, reader)
                shown = opened if on_screen else self.as_judged(opened, [reader])
                texts.append(wording.summary_text(shown, edits, verdicts))
            else:
                texts.append(
                    wording.without_result(self._cases[key].name, self._cause(key), verdicts)
                )
        return "\n\n".join(texts)

    def history(self, key: str) -> list[Event]:
        """All that anyone has done to a case, oldest first."""
        return list(self._events.get(key, ()))

    def readers(self, key: str | None = None) -> list[str]:
        """Who has given a verdict or made a correction, on one case or on any."""
        keys = list(self._cases) if key is None else [key]
        events = (event for each in keys for event in self.history(each))
        return sorted({event.reader for event in events if event.kind in ("verdict", "correction")})

    def readers_shown(self, key: str) -> list[str]:
        """Others' work can give away what is hidden, so it is kept from a reader with it.

        With no reader, the page may reach anyone, and so nobody's work on such a case is shown.
        """
        alone = self.hidden(key)
        return [reader for reader in self.readers(key) if reader == self.reader or not alone]

    def verdicts_note(self) -> str:
        """Says so, where `readers_shown` leaves work out of what no one reader asked for."""
        count = sum(
            bool(self.hidden(case.key) and self.readers(case.key)) for case in self.listed()
        )
        if self.reader or not count:
            return ""
        return (
            f"The verdicts on {count} of the cases are left out, since a blinded reader has yet to "
            "judge them. --reader shows what one reader may see."
        )

    def blinding_of(self, reader: str) -> Blinding:
        return self._blindings.get(reader, NOTHING_HIDDEN)

    def hidden(self, key: str) -> Blinding:
        """What may not be shown of a case yet."""
        hidden = NOTHING_HIDDEN
        for reader in list(self._blindings) if self.reader is None else [self.reader]:
            if (blinding := self.blinding_of(reader)) and not self._has_settled(key, reader):
                hidden |= blinding
        return hidden

    def verdicts(self, key: str, reader: str | None = None) -> list[Verdict]:
        """A reader's verdicts on the scans that are there now, oldest first."""
        return [
            Verdict(
                **{
                    name: e.body[name]
                    for name in ("choice", "comment", "seconds", "shown", "figures")
                },
                reader=e.reader,
                at=e.at,
                hidden=Blinding(**e.body["hidden"]),
                event=e.id,
            )
            for e in self._own("verdict", key, reader)
        ]

    def verdict(self, key: str, reader: str | None = None) -> Verdict | None:
        return next(reversed(self.verdicts(key, reader)), None)

    def lapsed(self, key: str, reader: str | None = None) -> bool:
        """Whether some of a reader's work concerns other scans, once in this case's place."""
        return any(
            event.kind in ("verdict", "correction")
            and event.reader == (reader or self.reader)
            and not event.concerns(self._cases[key])
            for event in self.history(key)
        )

    def seconds(self, key: str, reader: str | None = None) -> float:
        return round(sum(event.body["seconds"] for event in self._own("time", key, reader)), 1)

    def corrected(self, key: str, reader: str | None = None) -> bool:
        events = self._own("correction", key, reader)
        return bool(events and events[-1].body["edited"])

    def corrected_since(self, key: str, verdict: Verdict) -> bool:
        return any(e.id > verdict.event for e in self._own("correction", key, verdict.reader))

    def corrections_on(self, grid: Grid, key: str, reader: str | None = None) -> Corrections:
        return self._replay(self._own("correction", key, reader), grid, Corrections())

    def mask(
        self, key: str, verdict: Verdict, grid: Grid | None = None
    ) -> tuple[Corrections, Grid]:
        """The prediction that was judged, with all its reader's corrections, as `added` voxels.

        It lies on `grid`, or else on the grid that it was judged on.
        """
        event = next(each for each in self.history(key) if each.id == verdict.event)
        grid = grid or Grid.from_json(event.body["grid"])
        predicted = self._replay([event], grid, Corrections())
        edits = self.corrections_on(grid, key, verdict.reader)
        return predicted.add(edits.added).clear(edits.removed), grid

    def _figures(self, key: str) -> Figures | None:
        stored = self.outcome(key).get("figures")
        return Figures(**stored) if stored else None

    def _cause(self, key: str) -> str:
        return self.outcome(key).get("cause", "")

    def _display_id(self, key: str) -> str:
        return ""

    def _whole(self, key: str) -> Opened | None:
        figures = self._figures(key)
        return self.cache.open(figures.entry) if figures else None

    def _replay(self, events: list[Event], grid: Grid, voxels: Corrections) -> Corrections:
        for event, data in zip(events, self.store.data([e.id for e in events]), strict=True):
            step = Corrections.from_bytes(data).moved(Grid.from_json(event.body["grid"]), grid)
            voxels = voxels.updated(step)
        return voxels

    def _has_settled(self, key: str, reader: str) -> bool:
        return any(verdict.settled for verdict in self.verdicts(key, reader))

    def _own(self, kind: str, key: str, reader: str | None) -> list[Event]:
        case, reader = self._cases[key], reader or self.reader
        events = self.history(key)
        return [e for e in events if e.kind == kind and e.reader == reader and e.concerns(case)]
