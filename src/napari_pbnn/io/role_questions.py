"""Making the question of which file is which as easy to answer as it can be."""

import os
import shlex
from collections.abc import Mapping, Sequence
from subprocess import list2cmdline

from napari_pbnn.data.sequences import SEQUENCES
from napari_pbnn.io import file_names
from napari_pbnn.io.file_names import role_of, words_of
from napari_pbnn.io.options import SKIP
from napari_pbnn.io.role_proposal import propose_by_contrast
from napari_pbnn.io.scan import Scan
from napari_pbnn.io.source import CLOSE_CALL, UnsettledRoles

_AXIAL = {"ax", "axi", "axial", "tra"}


def question(
    error: UnsettledRoles,
    contested: Mapping[str, Sequence[Scan]] | None = None,
    numbered: Sequence[Scan | None] = (),
) -> UnsettledRoles:
    """Add to a refusal of image files a proposal, and the flags that accept it.

    Parameters
    ----------
    contested
        By sequence, the scans that are all named for it.
    numbered
        The volumes or files that ``--order`` would name, by their index.
    """
    source, contested = error.source, contested or {}
    if source is None or source.dicom:
        return error
    known = {role: scan for role, scan in error.proposed.items() if role in SEQUENCES}
    # Of scans that are named alike, the axial original is the usual one.
    for role, scans in contested.items():
        known[role] = min(scans, key=lambda s: (_AXIAL.isdisjoint(words_of(s.label)), len(s.label)))
    unfilled = set(SEQUENCES) - known.keys() - source.options.chosen.keys()
    allowed = {scan: {role} for role, scan in known.items()}
    allowed |= {scan: unfilled for scan in error.scans if _is_nameless(scan, error) and unfilled}
    if "t1ce" in unfilled:  # One protocol is often run before and after contrast.
        allowed |= {scan: {"t1", "t1ce"} for scan in contested.get("t1", ())}
    open_scans = {scan for scan, roles in allowed.items() if roles & unfilled}
    looks, close = propose_by_contrast(allowed if open_scans else {})
    looks = {role: scan for role, scan in looks.items() if scan in open_scans}
    proposed = {r: scan for r, scan in known.items() if scan not in looks.values()} | looks
    asked = [role for role in SEQUENCES if role in proposed and role not in error.proposed]
    if not asked:
        return error
    roles = {scan: role for role, scan in proposed.items()}
    if any(scan in roles for scan in numbered):
        flags = ["--order", ",".join(roles.get(scan, SKIP) if scan else SKIP for scan in numbered)]
    else:
        flags = [word for role in asked for word in (f"--{role}", proposed[role].label)]
    flags += ["--allow-missing"] * (len(proposed) == len(SEQUENCES) - 1)
    line = list2cmdline(flags) if os.name == "nt" else shlex.join(flags)
    reason = "The images' contrast suggests" if looks else "The likeliest choice is"
    doubt = f" {CLOSE_CALL}" * close
    message = f"{error}\n{reason} the line below.{doubt} If it is right, add it:\n  {line}"
    proposed = error.proposed | proposed
    return type(error)(message, source, error.scans, proposed, None, list(looks), close)


def _is_nameless(scan: Scan, error: UnsettledRoles) -> bool:
    """Whether nothing says what a scan is, or that it is something else."""
    name = file_names.stem(scan.label) or scan.label
    other = file_names.is_derived(name) or file_names.OTHER_SCANS.intersection(words_of(name))
    unnamed = role_of(name) is None or scan.channel is not None
    return unnamed and not other and scan not in error.proposed.values()
