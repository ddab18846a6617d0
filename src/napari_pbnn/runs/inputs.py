"""The cases that a command was given: scans to read, or results saved earlier."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.case_names import safe_name, unique_names
from napari_pbnn.io.options import DEFAULT_OPTIONS, ReadOptions, choices_of, is_wanted
from napari_pbnn.io.reader import find_cases, read_case
from napari_pbnn.io.source import CaseSource
from napari_pbnn.runs.folder import check_reading_options, open_result, read_state, result_folder
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.saving import STATE_FILE, SUMMARY_FILE

WHOLE_CONTENT = 64
"""The length of that part of `content_of` which leaves the truth's smaller regions out."""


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
    options
        For a saved result, where its scans are and how to read them.
    """

    name: str
    source: CaseSource | Path
    options: ReadOptions = field(default=DEFAULT_OPTIONS, kw_only=True)

    @property
    def saved(self) -> bool:
        return isinstance(self.source, Path)

    def read(self, *, find_images: bool = True) -> tuple[Case, Result | None]:
        """The case and, where it comes from a saved result, that result."""
        if isinstance(source := self.source, Path):
            result = open_result(source, self.options) if find_images else read_state(source)
            return result.case, result
        return read_case(source, source.options), None


def find_members(paths: Sequence[Path], options: ReadOptions) -> tuple[list[Member], list[Skipped]]:
    """Find every case under `paths`, and list the paths that hold none.

    Raises
    ------
    PbnnError
        If there is no case at all, or if one of the options cannot apply to what was found.
    """
    options = with_absolute_paths(options)
    saved: list[Path] = []
    skipped: list[Skipped] = []
    scans = []
    for path in dict.fromkeys(each.expanduser().absolute() for each in paths):
        if not os.path.lexists(path):
            skipped.append(Skipped(path.name, f"{path} does not exist."))
        elif results := _results_at(path, options, skipped):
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
    if chosen:
        check_reading_options(options)
    elif options.scans:
        raise PbnnError("--scans is for saved results, and these are scans already. Leave it out.")
    names = unique_names(safe_name(source.name) for source in sources)
    own = options if options.scans else DEFAULT_OPTIONS
    return [Member(*pair, options=own) for pair in zip(names, sources, strict=True)], skipped


def content_of(case: Case) -> str:
    """A digest of all in a case that its figures depend on: scans, kinds of warning and truth.

    Evaluations name their stored scores by its first `WHOLE_CONTENT` characters. The digest of
    the truth's smaller regions follows, if it tells any.
    """
    # An empty truth is in the digest already, and stored scores of one must still be found.
    codes = sorted(warning.code for warning in case.warnings if warning.code != "truth-empty")
    whole = hashlib.sha256(f"{case.fingerprint} {codes}".encode())
    if case.truth is None:
        return whole.hexdigest()
    whole.update(np.packbits(case.truth).tobytes())
    parts = hashlib.sha256()
    for region in case.truth_regions[1:]:
        parts.update(region.encode() + np.packbits(np.asarray(case.truth_of(region))).tobytes())
    return whole.hexdigest() + (parts.hexdigest() if case.truth_regions[1:] else "")


def with_absolute_paths(options: ReadOptions) -> ReadOptions:
    """The options as a worker in another directory needs them. Patterns within a case stay."""
    files = {
        name: Path(choice).absolute()
        for name, choice in choices_of(options).items()
        if isinstance(choice, str | Path) and len(Path(choice).parts) > 1 and Path(choice).exists()
    }
    if options.scans:
        files["scans"] = Path(options.scans).expanduser().absolute()
    return replace(options, **files)  # type: ignore[arg-type]


def _was_result(folder: Path) -> bool:
    """Whether this is a result's folder, even one that has lost its state and will not open."""
    has = [os.path.lexists(folder / name) for name in (SUMMARY_FILE, "probability.nii.gz")]
    return os.path.lexists(folder / STATE_FILE) or all(has)


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)


def _results_at(path: Path, options: ReadOptions, skipped: list[Skipped]) -> list[Path]:
    """The result that `path` is, or those that it holds, unless they only lie beside scans."""
    results, found = [], []
    if _was_result(result_folder(path)):
        results = [result_folder(path)]
    else:
        with suppress(OSError, PbnnError):  # The search for scans names the cause.
            results = [each for each in sorted(path.glob("[!.]*")) if _was_result(each)]
            if results:
                deeper = (file.parent for file in sorted(path.glob(f"*/*/**/{STATE_FILE}")))
                results += [each for each in deeper if not _is_hidden(each.relative_to(path))]
                found = find_cases([path], options)
    others = [e for e in found if not (_was_result(e.folder) or _was_result(e.folder / e.name))]
    if not all(each.problem for each in others):
        return []
    skipped += [Skipped(each.name, each.problem) for each in others]
    return [Path(os.path.realpath(folder)) for folder in results]


def _search(paths: list[Path], options: ReadOptions, skipped: list[Skipped]) -> list[CaseSource]:
    """Search the paths together, since several may make up one case."""
    folders = list(filter(os.path.isdir, paths))
    try:
        found = [each for each in find_cases(paths, options) if not _was_result(each.folder)]
    except (PbnnError, OSError) as error:
        files = [path for path in paths if path not in folders]
        parts = [[path] for path in folders] + ([files] if files else [])
        if len(parts) > 1:
            return [source for part in parts for source in _search(part, options, skipped)]
        skipped.append(Skipped((paths[0].parent if paths[1:] else paths[0]).name, str(error)))
        return []
    homes = {home for each in found for home in (each.folder, *(f.parent for f in each.files))}
    holders = {above for home in homes for above in (Path(os.path.realpath(home)) / "_").parents}
    for path in folders:
        if Path(os.path.realpath(path)) not in holders and len(paths) > 1:
            # Links can lead out of a folder, so only a search of its own shows that it is empty.
            _search([path], options, skipped)
        elif not found:
            skipped.append(Skipped(path.name, f"No scans were found in {path}."))
    return found
