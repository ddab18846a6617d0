"""The cases that a command was given: scans to read, or results saved earlier."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.case_names import safe_name, unique_names
from napari_pbnn.io.options import ReadOptions, choices_of, is_wanted
from napari_pbnn.io.reader import find_cases, read_case
from napari_pbnn.io.source import CaseSource
from napari_pbnn.runs.folder import is_result, open_result
from napari_pbnn.runs.result import Result


@dataclass(frozen=True)
class Skipped:
    """A case that gave no result, and why."""

    case: str
    reason: str


@dataclass(frozen=True)
class Member:
    """One case of a cohort, not yet read. It is small, and can be sent to another process.

    Attributes
    ----------
    name
        Unique in its cohort, also on a file system that ignores letter case.
    source
        Its scans, or the folder of its saved result.
    """

    name: str
    source: CaseSource | Path

    @property
    def saved(self) -> bool:
        return isinstance(self.source, Path)

    def read(self) -> tuple[Case, Result | None]:
        """The case and, where it comes from a saved result, that result."""
        if isinstance(self.source, Path):
            result = open_result(self.source)
            return result.case, result
        return read_case(self.source, self.source.options), None


def find_members(paths: Sequence[Path], options: ReadOptions) -> tuple[list[Member], list[Skipped]]:
    """Find every case under `paths`, and list the paths that hold none.

    Raises
    ------
    PbnnError
        If there is no case at all.
    """
    options = with_absolute_paths(options)
    saved: list[Path] = []
    skipped, scans = [], []
    for path in dict.fromkeys(each.expanduser().absolute() for each in paths):
        if not path.exists():
            skipped.append(Skipped(path.name, f"{path} does not exist."))
        elif results := _results_at(path, options):
            saved += results
        else:
            scans.append(path)
    found = _search(scans, options, skipped) if scans else []
    chosen = [folder for folder in dict.fromkeys(saved) if is_wanted(folder.name, options.only)]
    sources: list[CaseSource | Path] = [*found, *chosen]
    if saved and not sources:
        known = ", ".join(folder.name for folder in saved[:5])
        raise PbnnError(f"--only {options.only} matches no result; names here include {known}.")
    if not sources:
        raise PbnnError(" ".join(dict.fromkeys(each.reason for each in skipped)))
    names = unique_names(safe_name(source.name) for source in sources)
    return [Member(*pair) for pair in zip(names, sources, strict=True)], skipped


def content_of(case: Case) -> str:
    """SHA-256 of all in a case that its figures depend on: scans, truth and kinds of warning."""
    codes = sorted(warning.code for warning in case.warnings)
    content = hashlib.sha256(f"{case.fingerprint} {codes}".encode())
    if case.truth is not None:
        content.update(np.packbits(case.truth).tobytes())
    return content.hexdigest()


def _results_at(path: Path, options: ReadOptions) -> list[Path]:
    """The result that `path` is, or those that it holds, unless they only lie beside scans."""
    try:
        if is_result(path):
            return [(path if path.is_dir() else path.parent).resolve()]
        inside = sorted(path.iterdir()) if path.is_dir() else []
        results = [each for each in inside if not each.name.startswith(".") and is_result(each)]
    except OSError:
        return []  # The search for scans names the cause.
    if results and _search([path], options, []):
        return []
    return [folder.resolve() for folder in results]


def _search(paths: list[Path], options: ReadOptions, skipped: list[Skipped]) -> list[CaseSource]:
    """Search the paths together, since several may make up one case."""
    try:
        found = [each for each in find_cases(paths, options) if not is_result(each.folder)]
    except (PbnnError, OSError) as error:
        if len(paths) == 1:
            skipped.append(Skipped(paths[0].name, str(error)))
            return []
        files = [path for path in paths if not path.is_dir()]
        parts = [[path] for path in paths if path.is_dir()] + ([files] if files else [])
        if len(parts) == 1:
            skipped.append(Skipped(paths[0].parent.name, str(error)))
            return []
        return [source for part in parts for source in _search(part, options, skipped)]
    places = {
        place.resolve()
        for source in found
        for place in (source.folder, *{file.parent for file in source.files})
    }
    holders = places.union(*(place.parents for place in places))
    for path in paths:
        if path.is_dir() and path.resolve() not in holders and (len(paths) > 1 or not found):
            # Links can lead out of a folder, so only a search of its own shows that it is empty.
            if len(paths) > 1:
                _search([path], options, skipped)
            else:
                skipped.append(Skipped(path.name, f"No scans were found in {path}."))
    return found


def with_absolute_paths(options: ReadOptions) -> ReadOptions:
    """A worker of a cluster has another working directory. Patterns within a case stay."""
    files = {
        name: Path(choice).absolute()
        for name, choice in choices_of(options).items()
        if isinstance(choice, str | Path) and len(Path(choice).parts) > 1 and Path(choice).exists()
    }
    return replace(options, **files)  # type: ignore[arg-type]
