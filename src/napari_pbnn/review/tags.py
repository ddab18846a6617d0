"""A model developer's tags on regions of error, kept in the review store.

A tag marks a place, so it also finds another model's error there. `report --tags` writes a row for
each tag, with its category's counts as `category_tags` and `category_cases`.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.tables import write_table
from napari_pbnn.review.blinding import reader_name
from napari_pbnn.review.location import open_store, store_at
from napari_pbnn.review.store import EXPORT_VERSION, NO_CASE, Store, StoredCase

TRUTH_IS_WRONG = "the truth is wrong"


@dataclass(frozen=True, kw_only=True)
class Tag:
    """A category and a note on one place of one case.

    Attributes
    ----------
    case, fingerprint
        Its name at the time, and its scans' fingerprint, by which it is found again.
    voxel
        (slice, row, column) on the working grid.
    kind, volume_ml, model
        These describe the region of error, as far as they were given.
    """

    id: str
    case: str
    fingerprint: str
    category: str
    note: str
    voxel: tuple[int, ...]
    kind: str
    volume_ml: float | None
    model: str
    reader: str
    at: str


class TagBook:
    """Every reader's tags in one store. A tag that is removed stays in the history."""

    def __init__(self, store: Store, reader: str | None = None) -> None:
        self.store, self.reader = store, reader_name(reader)

    @classmethod
    def at(cls, place: Path | str, reader: str | None = None) -> "TagBook":
        """Open the tags of a folder or of a store's file. The store is made if need be."""
        place = Path(place).expanduser().absolute()
        return cls(open_store(place) if place.is_dir() else store_at(place), reader)

    def add(
        self,
        case: Case,
        category: str,
        *,
        voxel: Sequence[int],
        kind: str = "",
        volume_ml: float | None = None,
        model: str = "",
        note: str = "",
    ) -> Tag:
        """Add a tag. Its category may be a new one, and capitals in it do not matter."""
        if not (category := " ".join(category.split())):
            raise PbnnError("A tag needs a category: choose one, or type your own.")
        known = {each.casefold(): each for each in self.categories()}
        body = {
            "case": case.name,
            "category": known.get(category.casefold(), category),
            "note": note.strip(),
            "voxel": [int(index) for index in voxel],
            "kind": kind,
            "volume_ml": None if volume_ml is None else float(volume_ml),
            "model": model,
        }
        uid = self.store.append(
            "tag", self.reader, StoredCase("", "", fingerprint=case.fingerprint), body
        )
        return next(tag for tag in self._ever_made() if tag.id == uid)

    def remove(self, tag: Tag) -> None:
        self.store.append("untag", self.reader, NO_CASE, {"tag": tag.id})

    def tags(self, case: Case | None = None) -> list[Tag]:
        """The tags of one case or of all, oldest first."""
        removed = {event.body["tag"] for event in self.store.events(kind="untag")}
        return [
            tag
            for tag in self._ever_made()
            if tag.id not in removed and (case is None or tag.fingerprint == case.fingerprint)
        ]

    def categories(self) -> list[str]:
        """`TRUTH_IS_WRONG`, then those that are in use."""
        return list(dict.fromkeys([TRUTH_IS_WRONG, *(tag.category for tag in self.tags())]))

    def counts(self) -> dict[str, int]:
        """Tags by category, the commonest first."""
        return dict(Counter(tag.category for tag in self.tags()).most_common())

    def write_csv(self, file: Path) -> None:
        """Write a row for each tag, with how many tags and cases its category has."""
        tags = self.tags()
        counts = Counter(tag.category for tag in tags)
        cases = Counter(category for category, _ in {(t.category, t.fingerprint) for t in tags})
        own = ("case", "kind", "volume_ml", "note", "model", "reader", "at", "fingerprint")
        header = ["category", "category_tags", "category_cases", *own, "slice", "row", "column"]
        rows = [
            [
                *(tag.category, counts[tag.category], cases[tag.category]),
                *(getattr(tag, name) for name in own),
                *(*tag.voxel, EXPORT_VERSION),
            ]
            for tag in sorted(tags, key=lambda tag: (-counts[tag.category], tag.category))
        ]
        write_table(Path(file), [*header, "format_version"], rows)

    def _ever_made(self) -> list[Tag]:
        return [
            Tag(
                **{name: part for name, part in event.body.items() if name != "voxel"},
                voxel=tuple(event.body["voxel"]),
                id=event.uid,
                fingerprint=event.fingerprint,
                reader=event.reader,
                at=event.at,
            )
            for event in self.store.events(kind="tag")
        ]
