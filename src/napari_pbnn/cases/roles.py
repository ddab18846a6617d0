"""The names of the four sequences. Importing this loads nothing else."""

from collections.abc import Iterable

SEQUENCES = ("t1", "t1ce", "t2", "flair")
SEQUENCE_LABELS = {"t1": "T1", "t1ce": "T1ce", "t2": "T2", "flair": "FLAIR"}

# What a file can be to a case.
ROLES = (*SEQUENCES, "truth")
ROLE_LABELS = {**SEQUENCE_LABELS, "truth": "Truth"}


def spell(roles: Iterable[str]) -> str:
    """List roles for a sentence: "T1, T2 and FLAIR"."""
    *first, last = (ROLE_LABELS[role] for role in roles)
    return f"{', '.join(first)} and {last}" if first else last
