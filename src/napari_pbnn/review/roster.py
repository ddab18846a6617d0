"""Matching the cases in a folder to those that its store knows."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, replace
from pathlib import Path

from napari_pbnn.review import sources
from napari_pbnn.review.store import Listed, Store, storable
from napari_pbnn.runs.inputs import Member

# The surest first. A name alone is never enough: it may have passed to another patient.
_MATCHES: tuple[Callable[[Listed], object], ...] = (
    lambda case: (case.likeness, case.place, case.name),
    lambda case: (case.likeness, case.place),
    lambda case: (case.likeness, case.name),
    lambda case: case.likeness,
    lambda case: (case.place, case.name),
)


def enrol(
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
        case = Listed(
            "", storable(member.name), _place(member, folder), sources.stamp(member.source)
        )
        same = unchanged.get((case.place, case.name, case.stamp))
        likeness = same.likeness if same else sources.likeness(member.source)
        found.append(replace(case, likeness=likeness))

    with store.writing() as db:
        known = {row[0]: Listed(*row) for row in db.execute("SELECT * FROM cases").fetchall()}
        matched = _match(found, known, _MATCHES if whole else (_MATCHES[0], _MATCHES[-1]))
        keys = []
        for number, case in enumerate(found):
            if earlier := matched.get(number):
                fingerprint = earlier.fingerprint if earlier.likeness == case.likeness else ""
                case = replace(case, key=earlier.key, fingerprint=fingerprint)
            else:
                # Not random, so that two copies of a store give a new case the same key.
                key = sources.digest(case.place, case.name, case.likeness)
                while key in known:
                    key = sources.digest(key)
                case = replace(case, key=key)
            if case != earlier:
                db.execute("REPLACE INTO cases VALUES (?, ?, ?, ?, ?, ?)", astuple(case))
            keys.append(case.key)
        if whole:
            missing = json.dumps(sorted(known.keys() - set(keys)))
            db.execute("REPLACE INTO settings VALUES ('missing', ?)", (missing,))
    return dict(zip(keys, members, strict=True))


def _match(
    found: Sequence[Listed],
    known: Mapping[str, Listed],
    rules: Sequence[Callable[[Listed], object]],
) -> dict[int, Listed]:
    matched: dict[int, Listed] = {}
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
