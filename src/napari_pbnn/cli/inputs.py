"""The flags that say how to read a case, and the cases that a command was given."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from napari_pbnn.cli.flag_groups import Command, section_flag, with_flags
from napari_pbnn.cli.options import ONLY_HELP
from napari_pbnn.data.sequences import SEQUENCE_LABELS
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import LABEL_SCHEMES, ReadOptions

if TYPE_CHECKING:
    from napari_pbnn.data.case import Case
    from napari_pbnn.runs.imported import Predictions
    from napari_pbnn.runs.result import Result

READING_PANEL = "Reading scans"

_flag = partial(section_flag, READING_PANEL)
_FLAGS = (
    *(
        _flag(name, "SCAN", f"The {label}: a file, a name pattern, a DICOM series number, or none.")
        for name, label in SEQUENCE_LABELS.items()
    ),
    _flag("truth", "SCAN", "The true segmentation: a file, a name pattern, or none."),
    _flag("order", "LIST", "What 4-D or numbered files hold, such as flair,t1,t1ce,t2."),
    _flag("labels", "LIST", f"The tumour's labels, such as 1,2,4; or {', '.join(LABEL_SCHEMES)}."),
    _flag("trust_header", "images|truth", "Whose header is right where the two conflict."),
    _flag("brain_mask", "SCAN", "Keep only what is inside this mask."),
    _flag("only", "NAME", ONLY_HELP),
    _flag("scans", "DIR", "Where a saved result's scans lie, if they have moved."),
    _flag("allow_missing", None, "Accept a case that lacks one sequence."),
    _flag("confirm_roles", None, "Accept the DICOM series' roles, and remember them."),
)
PATTERN_FLAGS = frozenset(
    ("--t1", "--t1ce", "--t2", "--flair", "--truth", "--brain-mask", "--only")
)
"""Their wildcards are matched within each case, and not against the working directory."""


def with_read_options(command: Command) -> Command:
    """Give a command the reading flags, and pass them to it as ``read_options``."""

    def gather(**typed: str | bool) -> ReadOptions:
        return ReadOptions(**{name: value for name, value in typed.items() if value})  # type: ignore[arg-type]

    return with_flags(command, "read_options", _FLAGS, gather)


def named_files(options: ReadOptions) -> list[Path]:
    """The files that flags such as --t1 name, which can stand for CASE."""
    return [path for choice in options.chosen.values() if (path := Path(str(choice))).exists()]


def case_paths(given: Sequence[Path] | None, options: ReadOptions) -> list[Path]:
    if paths := list(given or named_files(options)):
        return paths
    raise PbnnError("Give a CASE: its folder, or its files. --help has examples.")


def read_one(paths: Sequence[Path], options: ReadOptions) -> tuple["Case", "Result | None"]:
    """The case and, where it comes from a saved result, that result."""
    from napari_pbnn.runs.inputs import find_members

    members, skipped = find_members(paths, options)
    if skipped:
        raise PbnnError(skipped[0].reason)
    if len(members) > 1:
        raise PbnnError(
            f"These are {len(members)} cases, where one is needed. Give one, such as "
            f"{members[0].name}, or choose it with --only."
        )
    return members[0].read()


def matched_predictions(
    folder: Path, paths: Sequence[Path], options: ReadOptions
) -> tuple["Predictions", list[str]]:
    """With sentences on what does not match. A lone case that has no prediction is refused."""
    from napari_pbnn.runs.imported import Predictions
    from napari_pbnn.runs.inputs import find_members

    theirs = Predictions(folder)
    members = find_members(paths, options)[0] if paths else []
    unmatched = theirs.match(members, paths, options) if members else []
    if len(members) == 1 and not members[0].saved:
        try:
            theirs.files_for(members[0].source.name)
        except PbnnError as error:
            raise PbnnError(" ".join([str(error), *unmatched])) from None
    return theirs, unmatched
