"""Who reads a review, what is hidden from them until their verdict, and what they have seen."""

import getpass
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, reduce

from napari_pbnn.review.store import Event, storable

WORK = ("verdict", "correction", "rulers", "annotations")
"""The kinds of event that make someone a reader of a case."""


@dataclass(frozen=True)
class Blinding:
    """What is hidden.

    Attributes
    ----------
    truth
        The true segmentation, and every figure that is measured against it.
    uncertainty
        The model's uncertainty and all that derives from it: findings, the interval, the expected
        Dice, the flag for review, and the order of the worklist.
    """

    truth: bool = False
    uncertainty: bool = False

    def __bool__(self) -> bool:
        return self.truth or self.uncertainty

    def __or__(self, other: "Blinding") -> "Blinding":
        return Blinding(self.truth or other.truth, self.uncertainty or other.uncertainty)

    def __and__(self, other: "Blinding") -> "Blinding":
        return Blinding(self.truth and other.truth, self.uncertainty and other.uncertainty)

    def describe(self) -> str:
        """What is hidden, such as "truth and uncertainty", or an empty string."""
        return " and ".join(name for name in ("truth", "uncertainty") if getattr(self, name))


NOTHING_HIDDEN = Blinding()


def any_of(blindings: Iterable[Blinding]) -> Blinding:
    """What is hidden by at least one of these."""
    return reduce(Blinding.__or__, blindings, NOTHING_HIDDEN)


class Readers:
    """The readers of one review, as its events tell of them.

    The review hides whatever is hidden from any of its readers. That holds for everyone who opens
    it, under any name or none, except for a reader who has chosen otherwise for themselves.

    Attributes
    ----------
    names
        Everyone who has opened the review by name, chosen a blinding, or worked on a case.
    """

    def __init__(self) -> None:
        self.names: list[str] = []
        self._first: dict[str, int] = {}
        self._latest: dict[str, Event] = {}
        self._showings: dict[str, list[Event]] = defaultdict(list)

    def take(self, event: Event) -> None:
        """Take in the next event."""
        self._first.setdefault(event.reader, event.id)
        if event.kind in ("blinding", *WORK) and event.reader not in self.names:
            self.names.append(event.reader)
        if event.kind == "blinding":
            self._latest[event.reader] = event
        if event.kind in ("visit", "blinding", "worklist"):
            for key in event.body.get("cases", [event.case_key]):
                self._showings[key].append(event)

    def spelling(self, typed: str | None) -> str:
        """The name as the review knows it, whatever its capitals, spaces and punctuation."""
        name = reader_name(typed)
        known = [each for each in self._first if _same_person(each, name)]
        return name if name in known or not known else known[0]

    @property
    def blinding(self) -> Blinding:
        """The review's own blinding."""
        return any_of(map(_hidden_in, self._latest.values()))

    def recorded(self, reader: str) -> Blinding | None:
        """The blinding that was last recorded for a reader, if any was."""
        return _hidden_in(self._latest[reader]) if reader in self._latest else None

    def blinding_of(self, reader: str) -> Blinding:
        """The blinding of a reader who gives their name."""
        own = self._latest.get(reader)
        if own is None or own.body.get("chosen") is False:
            return self.blinding
        if "chosen" in own.body:
            return _hidden_in(own)
        # Version 1 took another spelling for a new reader, from whom it hid nothing.
        return any_of(
            _hidden_in(e) for e in self._latest.values() if _same_person(e.reader, reader)
        )

    def never_shown(self, reader: str, key: str) -> Blinding:
        """What of a case has never been on this reader's screen, in the worklist or opened.

        Whoever resumed the review on this login without a name, after this reader had begun, may
        have been this reader. So what they were shown counts too.
        """
        hidden, login = Blinding(True, True), reader_name(None)
        for event in self._showings.get(key, ()):
            unnamed = _same_person(event.reader, login) and event.id > self._first.get(reader, 0)
            if unnamed or _same_person(event.reader, reader):
                hidden &= _hidden_in(event)
        return hidden


def reader_name(typed: str | None) -> str:
    """The name without spare white space, or the user's login if there is none."""
    if name := " ".join((typed or "").split()):
        return storable(name)
    try:
        return storable(getpass.getuser())
    except (ImportError, KeyError, OSError):  # Windows raises ImportError.
        return "reader"


def _hidden_in(event: Event) -> Blinding:
    return Blinding(**event.body["hidden"])


@cache
def _same_person(first: str, second: str) -> bool:
    one, other = (
        re.split(r"[\s.,_'’-]+", f" {unicodedata.normalize('NFKC', name).casefold()} ")  # noqa: RUF001
        for name in (first, second)
    )
    return one == other
