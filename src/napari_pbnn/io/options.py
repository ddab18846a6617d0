"""What the user can say about how to read a case. Importing this is light."""

import re
from dataclasses import dataclass, fields
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from napari_pbnn.data.sequences import ROLES
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.file_names import role_of
from napari_pbnn.io.scan import Scan

AUTO, NONZERO = "auto", "nonzero"
# These are the names in `regions.SCHEMES`, which --help cannot import since that loads NumPy.
LABEL_SCHEMES = (NONZERO, "brats2021", "brats2023", "brats2024", "brats-ped", "decathlon")
SKIP = "skip"
ABSENT = "none"

Choice = Path | str | Scan | None


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Answers to what names and headers leave open.

    Attributes
    ----------
    t1, t1ce, t2, flair, truth
        A file or a DICOM series' folder; or, within each case, a pattern such as ``*_T1_bias*``
        or a DICOM series number. "none" leaves that one out.
    order
        What the volumes of a 4-D file, or numbered files, are: roles, with "skip" for a spare.
    labels
        Which labels are tumour: one of `LABEL_SCHEMES`, numbers such as "1,2,4", or "auto".
    trust_header
        Where the truth's header conflicts with the images': "images" or "truth".
    allow_missing
        Accept a case that lacks one sequence.
    brain_mask
        A file, or a pattern within each case; everything outside that mask becomes background.
    confirm_roles
        Accept the roles proposed or given for DICOM series, and remember them for the protocol.
    only
        Of several cases or DICOM studies, those with this name or pattern.
    scans
        For a saved result, which holds no images: a folder in which to look for them.
    """

    t1: Choice = None
    t1ce: Choice = None
    t2: Choice = None
    flair: Choice = None
    truth: Choice = None
    order: tuple[str, ...] | str = ()
    labels: str = AUTO
    trust_header: str | None = None
    allow_missing: bool = False
    brain_mask: Choice = None
    confirm_roles: bool = False
    only: str | None = None
    scans: Path | str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "order", _parse_order(self.order))
        object.__setattr__(self, "labels", self.labels.strip().lower())
        if self.labels not in (AUTO, *LABEL_SCHEMES) and not re.fullmatch(
            r"[1-9]\d*([, ]+[1-9]\d*)*", self.labels
        ):
            raise PbnnError(
                f"--labels {self.labels!r} is unknown: give numbers such as 1,2,4, or one of "
                f"{', '.join(LABEL_SCHEMES)}."
            )
        if self.trust_header not in (None, "images", "truth"):
            raise PbnnError(f"--trust-header is 'images' or 'truth', not {self.trust_header!r}.")

    @property
    def chosen(self) -> dict[str, Path | str | Scan]:
        """The roles that the user has settled."""
        return {role: choice for role in ROLES if (choice := getattr(self, role)) is not None}


def choices_of(options: ReadOptions) -> dict[str, Path | str | Scan]:
    """By role, every scan that the user has named: those `chosen`, and the brain mask."""
    return options.chosen | ({"brain_mask": options.brain_mask} if options.brain_mask else {})


def options_record(options: ReadOptions) -> dict[str, Any]:
    """What differs from the defaults, as JSON can hold it. A dialog's `Scan` is left out."""
    given = {each.name: getattr(options, each.name) for each in fields(options)}
    return {
        name: str(value) if isinstance(value, Path) else value
        for name, value in given.items()
        if value != getattr(DEFAULT_OPTIONS, name) and not isinstance(value, Scan)
    }


def is_wanted(name: str, only: str | None) -> bool:
    """Whether `--only`, a name or a pattern in any capitals, lets a case through."""
    return not only or name.lower() == only.lower() or fnmatchcase(name.lower(), only.lower())


def _parse_order(order: tuple[str, ...] | str) -> tuple[str, ...]:
    words = re.findall(r"[^,;\s]+", order) if isinstance(order, str) else order
    roles = []
    for word in words:
        role = SKIP if word.lower() in (SKIP, "-") else role_of(word)
        if role is None:
            raise PbnnError(f"--order does not know {word!r}: use {', '.join(ROLES)} or {SKIP}.")
        if role != SKIP and role in roles:
            raise PbnnError(f"--order names {role} twice.")
        roles.append(role)
    return tuple(roles)


DEFAULT_OPTIONS = ReadOptions()
