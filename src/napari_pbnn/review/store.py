"""The SQLite file of a review. What readers do is only ever appended to it.

The file's `user_version` is its format's version. Its tables are `cases` (each `key`, with its
`name`, `place`, `stamp`, `likeness` and `fingerprint`), `outcomes` (the worklist's figures),
`settings` and `events`. Each event has `at` (UTC), `reader`, `kind`, `case_key`, a JSON `body`, and
`data`. The kinds, with their bodies, are these:

`snapshot`
    The result on screen: `shown`, `grid`, `regions`, `warnings` and `parts`. Its `data` has each
    region's predicted and true mask.
`verdict`
    A snapshot, with `choice`, `comment`, `seconds`, `hidden` and `figures`.
`correction`
    `grid`, `edited` and `parts`. Its `data` has the voxels that one edit changed.
`rulers`
    All the `rulers`, each a `plane` and two `ends_mm` (RAS).
`annotations`
    Those that changed of `no_tumour`, `treated`, `impression`, `key_images` (`plane`, `sequence`,
    `point_mm`) and `diameters` (two rulers, `long` and `perpendicular`).
`withdrawal`, `untag`
    The `uid` of the `verdict` or `tag` that is undone.
`blinding`, `visit`, `worklist`
    What was `hidden`, and whether it was `chosen` or for which `cases`.
`time`, `draft`
    `seconds`, or a `comment`.
`tag`
    `category`, `note`, `voxel`, `kind`, `volume_ml`, `model` and `case`.

`data` is compressed with zlib, and `parts` gives the number n of voxels in each part. A part is n
little-endian uint32 steps between sorted flat indices of `grid`, and then n bytes: 0 cleared, 1
included, 2 excluded, 3 kept, 4 and 5 added and removed by a click, 6 and 7 clicked in and out.

Work follows a case that is renamed or saved anew, though not both at once. It never passes to other
scans that take its name.

A review of version 1 opens whole, and each verdict keeps the mask that it judged. Under another
model, such a verdict has no interval or expected Dice. The file becomes version 2 when it is first
written to, and older releases then refuse it.
"""

import json
import sqlite3
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from napari_pbnn.errors import PbnnError, refuse_newer
from napari_pbnn.user_folders import make_private

FORMAT_VERSION = 2
"""Version 1 has the same tables. Its events are read as they are, and never rewritten."""

EXPORT_VERSION = 1
"""The `format_version` of the tables and of `masks.json`."""

_APPLICATION_ID = int.from_bytes(b"pBNN")
_WAIT_S = 30.0
_TABLES = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE cases (key TEXT PRIMARY KEY, name TEXT NOT NULL, place TEXT NOT NULL,
        stamp TEXT NOT NULL, likeness TEXT NOT NULL, fingerprint TEXT NOT NULL)""",
    """CREATE TABLE outcomes (id INTEGER PRIMARY KEY AUTOINCREMENT, case_key TEXT NOT NULL,
        run TEXT NOT NULL, stamp TEXT NOT NULL, body TEXT NOT NULL, UNIQUE (case_key, run))""",
    """CREATE TABLE events (id INTEGER PRIMARY KEY, uid TEXT NOT NULL UNIQUE, at TEXT NOT NULL,
        reader TEXT NOT NULL, kind TEXT NOT NULL, case_key TEXT NOT NULL, likeness TEXT NOT NULL,
        fingerprint TEXT NOT NULL, body TEXT NOT NULL, data BLOB)""",
)
_EVENT = "uid, at, reader, kind, case_key, likeness, fingerprint, body"


@dataclass(frozen=True)
class StoredCase:
    """A case as the store knows it.

    Attributes
    ----------
    key
        Stays the same when the case is renamed or moved.
    place
        Its folder, relative to the review's.
    stamp, likeness
        Digests of its files' sizes and times, and of a sample of their bytes.
    fingerprint
        `Case.fingerprint` of the scans before any preparation; empty until they have been read.
    """

    key: str
    name: str
    place: str = ""
    stamp: str = ""
    likeness: str = ""
    fingerprint: str = ""


NO_CASE = StoredCase("", "")


@dataclass(frozen=True)
class Event:
    """One thing that a reader did. The module's docstring lists the kinds."""

    id: int
    uid: str
    at: str
    reader: str
    kind: str
    case_key: str
    likeness: str
    fingerprint: str
    body: dict[str, Any]

    def concerns(self, case: StoredCase) -> bool:
        """Whether it was about the scans that are there now, and not others in their place."""
        return self.likeness == case.likeness or "" != self.fingerprint == case.fingerprint


class Store:
    """Each call is one transaction on a connection of its own, so any thread or process may call.

    The journal is SQLite's default one: its write-ahead log does not work on network drives.
    """

    def __init__(self, file: Path, *, create: bool = False) -> None:
        self.file = file.absolute()
        if not create and not file.is_file():
            raise PbnnError(f"There is no review {file}.")
        with self._connected(create=create) as db:
            ready = self._check(db)
        if create:  # Before anything is written. SQLite gives its journal the same permissions.
            make_private(self.file)
        if not ready:
            with self.writing() as db:
                if not self._check(db):  # Another window may have got there first.
                    for statement in _TABLES:
                        db.execute(statement)
                    db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """A transaction that no other writer can come between."""
        with self._connected() as db:
            db.execute("BEGIN IMMEDIATE")
            yield db
            # From the first write on, an older napari-pbnn must refuse the file and not misread it.
            db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            db.execute("COMMIT")

    def setting(self, name: str) -> Any:
        found = self._ask("SELECT value FROM settings WHERE name = ?", name)
        return json.loads(found[0][0]) if found else None

    def set(self, **settings: Any) -> None:
        with self.writing() as db:
            pairs = [(name, json.dumps(value)) for name, value in settings.items()]
            db.executemany("REPLACE INTO settings VALUES (?, ?)", pairs)

    def cases(self) -> list[StoredCase]:
        return [StoredCase(*row) for row in self._ask("SELECT * FROM cases ORDER BY rowid")]

    def outcomes(self, run: str, after: int = 0) -> list[tuple[int, str, str, dict[str, Any]]]:
        """The id, case key, stamp and body of each case's outcome under a run."""
        query = "SELECT id, case_key, stamp, body FROM outcomes WHERE run = ? AND id > ?"
        return [(*row[:3], json.loads(row[3])) for row in self._ask(query, run, after)]

    def put_outcome(self, case: StoredCase, run: str, body: Mapping[str, Any]) -> None:
        with self.writing() as db:
            db.execute(
                "REPLACE INTO outcomes (case_key, run, stamp, body) VALUES (?, ?, ?, ?)",
                (case.key, run, case.stamp, json.dumps(body)),
            )
            db.execute(
                "UPDATE cases SET fingerprint = ? WHERE key = ? AND stamp = ?",
                (case.fingerprint, case.key, case.stamp),
            )

    def append(
        self,
        kind: str,
        reader: str,
        case: StoredCase,
        body: Mapping[str, Any],
        data: bytes | None = None,
    ) -> str:
        """Record an event, on disk by the time that this returns, and give its uid."""
        uid, now = uuid.uuid4().hex, datetime.now(UTC).isoformat(timespec="seconds")
        about = (case.key, case.likeness, case.fingerprint)
        with self.writing() as db:
            db.execute(
                f"INSERT INTO events ({_EVENT}, data) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (uid, now, reader, kind, *about, json.dumps(body), data),
            )
        return uid

    def events(self, after: int = 0, kind: str = "%") -> list[Event]:
        """The events after the one numbered `after`, oldest first and without their data."""
        query = f"SELECT id, {_EVENT} FROM events WHERE id > ? AND kind LIKE ? ORDER BY id"
        return [
            Event(*row[:-1], body=json.loads(row[-1]))  # type: ignore[misc]
            for row in self._ask(query, after, kind)
        ]

    def data(self, events: Sequence[Event]) -> list[bytes]:
        if not events:
            return []
        with self._connected() as db:
            query = "SELECT data FROM events WHERE id = ?"
            return [db.execute(query, (event.id,)).fetchall()[0][0] for event in events]

    def merge(self, other: "Store") -> None:
        """Copy whatever another store has and this one lacks."""
        columns = {
            "settings": "name, value",
            "cases": "key, name, place, stamp, likeness, fingerprint",
            "outcomes": "case_key, run, stamp, body",
            "events": f"{_EVENT}, data",
        }
        theirs = {t: other._ask(f"SELECT {c} FROM {t} ORDER BY rowid") for t, c in columns.items()}
        with self.writing() as db:
            for table, names in columns.items():
                marks = ", ".join("?" for _ in names.split())
                statement = f"INSERT OR IGNORE INTO {table} ({names}) VALUES ({marks})"
                db.executemany(statement, theirs[table])

    def _ask(self, query: str, *values: Any) -> list[Any]:
        with self._connected() as db:
            return db.execute(query, values).fetchall()

    def _check(self, db: sqlite3.Connection) -> bool:
        """Whether the file is a review already, rather than still empty."""
        owner, version, tables = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchall()[0]
        if tables and owner != _APPLICATION_ID:
            raise PbnnError(f"{self.file} is another program's database. Choose another --store.")
        refuse_newer(self.file, version, FORMAT_VERSION)
        return bool(tables)

    @contextmanager
    def _connected(self, *, create: bool = False) -> Iterator[sqlite3.Connection]:
        # Connecting would make a new, empty file where the folder has been moved away.
        if not create and not self.file.is_file():
            raise PbnnError(
                f"The review {self.file} is gone, so this was not saved. If its folder has moved, "
                "open the review there."
            )
        try:
            with closing(sqlite3.connect(self.file, _WAIT_S, isolation_level=None)) as db:
                yield db
        except sqlite3.OperationalError as error:
            raise PbnnError(
                f"The review {self.file} cannot be used ({error}). What was saved earlier is safe. "
                "Check that its disk is there, has room and may be written to, and try again."
            ) from error
        except sqlite3.DatabaseError as error:
            raise PbnnError(
                f"{self.file} is damaged, or is no review ({error}). It has been left as it is. "
                "Restore it from a backup, or begin another with --store."
            ) from error


def storable(text: str) -> str:
    """Replace the lone surrogates of a name in an unknown encoding, which SQLite refuses."""
    return text.encode(errors="replace").decode()
