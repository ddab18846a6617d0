"""What the commands that take a single case share."""

from collections.abc import Generator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from napari_pbnn.cases.options import ReadOptions
from napari_pbnn.cli.printing import progress
from napari_pbnn.errors import PbnnError

if TYPE_CHECKING:
    from napari_pbnn.cases.case import Case
    from napari_pbnn.results.result import Result

T = TypeVar("T")

CaseArgument = Annotated[
    list[Path], typer.Argument(metavar="CASE", help="A case's folder or files, or a saved result.")
]


def read_one(paths: Sequence[Path], options: ReadOptions) -> tuple["Case", "Result | None"]:
    """The case and, where it comes from a saved result, that result."""
    from napari_pbnn.results.members import find_members

    members, skipped = find_members(paths, options)
    if skipped:
        raise PbnnError(skipped[0].reason)
    if len(members) > 1:
        raise PbnnError(
            f"These are {len(members)} cases, where one is needed. Give one, such as "
            f"{members[0].name}, or choose it with --only."
        )
    return members[0].read()


def with_progress(stage: str, steps: Generator[float, None, T]) -> T:
    """Run a generator that yields the share done, and give what it returns."""
    with progress() as show:
        while True:
            try:
                show(stage, next(steps), "")
            except StopIteration as stop:
                return stop.value


def refuse_sampling_flags(typed: dict[str, Any], why: str) -> None:
    if typed:
        raise PbnnError(f"{why}, so --{next(iter(typed))} cannot apply. Leave it out.")


def check_replaceable(file: Path, *, overwrite: bool) -> None:
    from napari_pbnn.atomic import check_writable

    if file.is_dir():
        raise PbnnError(f"{file} is a folder. Give a file's name.")
    if file.exists() and not overwrite:
        raise PbnnError(f"{file} exists. Pass --overwrite to replace it, or choose another name.")
    check_writable(file)
