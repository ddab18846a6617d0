"""The names of the four sequences. Importing this is light."""

from collections.abc import Collection, Iterable

from napari_pbnn.errors import PbnnError

SEQUENCES = ("t1", "t1ce", "t2", "flair")
SEQUENCE_LABELS = {"t1": "T1", "t1ce": "T1ce", "t2": "T2", "flair": "FLAIR"}

# What a file can be to a case.
ROLES = (*SEQUENCES, "truth")
ROLE_LABELS = {**SEQUENCE_LABELS, "truth": "Truth"}


def spell(roles: Iterable[str]) -> str:
    """List roles for a sentence: "T1, T2 and FLAIR"."""
    *first, last = (ROLE_LABELS[role] for role in roles)
    return f"{', '.join(first)} and {last}" if first else last


def check_sequences(names: Collection[str]) -> None:
    """Refuse what could not be a case's sequences."""
    if unknown := sorted(set(names) - set(SEQUENCES)):
        raise PbnnError(f"{unknown[0]!r} is no sequence: use {', '.join(SEQUENCES)}.")
    if len(missing := [name for name in SEQUENCES if name not in names]) > 1:
        raise PbnnError(f"{spell(missing)} are missing: a case needs three sequences.")
