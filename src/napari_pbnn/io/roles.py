"""Which of a case's files is which. What names leave open is proposed, never assumed."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path, PureWindowsPath
from typing import Any

from napari_pbnn.data.case import CaseWarning
from napari_pbnn.data.sequences import ROLE_LABELS, SEQUENCES, spell
from napari_pbnn.errors import PbnnError
from napari_pbnn.io import dataset_json, file_names
from napari_pbnn.io.dcm2niix import uneven_warnings, with_sidecars
from napari_pbnn.io.folders import looks_like_dicom
from napari_pbnn.io.formats import count_channels
from napari_pbnn.io.options import ABSENT, SKIP, choices_of
from napari_pbnn.io.rival_files import narrow
from napari_pbnn.io.role_questions import question
from napari_pbnn.io.scan import Scan
from napari_pbnn.io.source import CaseSource, MissingSequence, UnsettledRoles
from napari_pbnn.io.truth_files import find_truth
from napari_pbnn.io.truth_places import mask_name

_NUMBERED = re.compile(r"(.*?)(\d+)")
_UNREAD_DICOM = CaseWarning(
    "unread-dicom",
    "This folder also holds a DICOM study, which was not read, and whose images differ from these. "
    "Unless these were made from it, open it too: give its own folder, or one of its files.",
)


@dataclass
class Assignment:
    """The scans of a case, by role and all together.

    Attributes
    ----------
    roles
        Sequences, and "truth" and "brain_mask" where there are such.
    protocol
        For DICOM, what `dicom.protocols.remember` needs.
    """

    scans: list[Scan]
    roles: dict[str, Scan] = field(default_factory=dict)
    warnings: list[CaseWarning] = field(default_factory=list)
    display_id: str = ""
    protocol: Any = None

    @property
    def unused(self) -> list[Scan]:
        """The scans that were given no role."""
        return [scan for scan in self.scans if scan not in self.roles.values()]


def assign(source: CaseSource) -> Assignment:
    """Give the scans their roles, or raise what a person must settle."""
    if source.problem:
        raise PbnnError(source.problem)
    if source.dicom:
        from napari_pbnn.io.dicom.roles import StudySeries

        study = StudySeries(source)
        roles = study.roles(chosen_scans(source, study.scans))
        warnings = study.warnings(roles)
        assignment = Assignment(study.scans, roles, warnings, study.display_id, study.protocol)
        if source.options.truth is None:
            _find_truth(replace(source, other_masks=study.masks), assignment, study.segmentations)
    else:
        assignment = _assign_files(source)
        assignment.warnings += [_UNREAD_DICOM] * source.unread_dicom
    missing = [name for name in SEQUENCES if name not in assignment.roles]
    if len(missing) > source.options.allow_missing:
        flags = " ".join(f"--{name}" for name in missing)
        way_out = (
            "or go on without it, less reliably, with --allow-missing"
            if len(missing) == 1
            else "as --allow-missing can spare only one sequence"
        )
        message = (
            f"{source.name} has no {spell(missing)}. Add or name what is missing with {flags}, "
            f"{way_out}."
        )
        scans, roles = assignment.scans, assignment.roles
        raise question(MissingSequence(message, source, scans, roles, assignment.protocol))
    return assignment


def chosen_scans(source: CaseSource, scans: Sequence[Scan]) -> dict[str, Scan]:
    """The scans that the options name."""
    return {
        role: _find_choice(role.replace("_", "-"), choice, source, scans)
        for role, choice in choices_of(source.options).items()
        if choice != ABSENT
    }


def _find_choice(
    flag: str, choice: Path | str | Scan, source: CaseSource, scans: Sequence[Scan]
) -> Scan:
    if isinstance(choice, Scan):
        return choice
    text = str(choice).lower().replace("\\", "/")  # Labels have slashes, on Windows too.
    found = [s for s in scans if s.frames and s.label.startswith(f"series {text}:")]
    if not found and os.path.exists(choice):  # noqa: PTH110 (a pattern is no path on Windows)
        path = file_names.header_of(Path(os.path.abspath(choice)))  # noqa: PTH100
        is_mask = flag not in SEQUENCES
        if not (path.is_dir() or (looks_like_dicom(path) and not is_mask)):
            return Scan.of_file(path)
        from napari_pbnn.io.dicom.studies import series_at

        if is_mask and len(inside := list(path.glob("[!.]*"))) == 1:
            return Scan.of_file(inside[0])
        return series_at(path)
    if not found:
        beside = [Scan.of_file(f) for f in source.folder.glob("[!.]*") if file_names.stem(f.name)]
        elsewhere = [_scan(file, source) for file in source.other_masks]
        for pool in (scans, beside if source.dicom else (), elsewhere):
            found = found or [
                scan
                for scan in pool
                if scan.label.lower() == text or fnmatchcase(scan.label.lower(), text)
            ]
    if len(found) != 1:
        labels = "; ".join(scan.label for scan in (found or scans)[:12])
        problem = f"matches {len(found)} scans" if found else "is no file, and matches no scan"
        shown = PureWindowsPath(str(choice)).name  # A stored message must hold no path.
        raise PbnnError(f"--{flag} {shown} {problem} of {source.name}. It has: {labels}.")
    return found[0]


def _assign_files(source: CaseSource) -> Assignment:
    files = source.files
    titles = [file_names.title(file, source.folder) for file in files]
    parsed = with_sidecars(dict(zip(files, file_names.parse_together(titles), strict=True)))
    named = {name.role for name in parsed.values()}.intersection(SEQUENCES)
    numbered: dict[int, Scan] = {}
    if len(named) < 3:
        numbered = _numbered(
            [f for f, title in zip(files, titles, strict=True) if not file_names.is_derived(title)]
        )
    in_order = {scan.files[0] for scan in numbered.values()}
    plain = {file: _scan(file, source) for file in files if file not in in_order}
    assignment = Assignment([*numbered.values(), *plain.values()])
    chosen = chosen_scans(source, assignment.scans)
    offered: dict[str | None, list[Path]] = defaultdict(list)
    for file, scan in plain.items():
        if scan not in chosen.values():
            offered[parsed[file].role].append(file)

    roles = assignment.roles
    open_roles = [role for role in SEQUENCES if role not in source.options.chosen]
    by_order = _by_order(source, numbered) if numbered and open_roles else {}
    for role, scan in by_order.items():
        if role not in source.options.chosen and scan not in chosen.values():
            roles[role] = scan
    rivals = narrow({role: offered[role] for role in SEQUENCES}, parsed)
    single = {r: files[0] for r, files in rivals.items() if r in open_roles and len(files) == 1}
    for role, file in single.items():
        roles.setdefault(role, plain[file])
    assignment.warnings += uneven_warnings(single)
    contested = {r: [plain[f] for f in rivals[r]] for r in open_roles if rivals.get(r, [])[1:]}
    roles.update(chosen)
    if "truth" not in roles and source.options.truth is None:
        _find_truth(source, assignment, parsed)

    missing = [role for role in open_roles if role not in roles]
    spare = [
        f for f in offered[None] if not file_names.is_derived(file_names.title(f, source.folder))
    ]
    flags = " ".join(f"--{role}" for role in missing)
    if contested:
        choices = (
            f"{' or '.join(scan.label for scan in scans[:4])} is {ROLE_LABELS[role]}"
            for role, scans in contested.items()
        )
        message = f"either {'; either '.join(choices)}. Choose with {flags}"
    elif numbered and not by_order and missing:
        message = (
            f"nothing says which sequences its {len(numbered)} volumes are. Give their order "
            "with --order"
        )
    elif len(spare) >= len(missing) > 1:
        message = f"the names do not say which files are {spell(missing)}. Name them with {flags}"
    else:
        return assignment
    error = UnsettledRoles(f"In {source.name}, {message}.", source, assignment.scans, roles)
    raise question(
        error, contested, [numbered.get(n) for n in range(max(numbered, default=-1) + 1)]
    )


def _scan(file: Path, source: CaseSource) -> Scan:
    if file.parent == source.folder:
        return Scan.of_file(file)
    return Scan((file,), f"{file.parent.name}/{file.name}")


def _numbered(files: Sequence[Path]) -> dict[int, Scan]:
    """The volumes of the one 4-D file, or files that differ only in a last number, by index."""
    if len(files) == 1:
        count = count_channels(files[0])
        return {at: Scan.of_file(files[0], at) for at in range(count)} if 1 < count <= 64 else {}
    matches = {
        file: m for file in files if (m := _NUMBERED.fullmatch(file_names.stem(file.name) or ""))
    }
    numbers = {int(match[2]): file for file, match in matches.items()}
    if len(numbers) < max(len(matches), 3) or len({m[1] for m in matches.values()}) > 1:
        return {}
    # nnU-Net's four digits are indices, so a gap among them is a missing channel.
    indexed = all(re.fullmatch(r"00[01]\d", match[2]) for match in matches.values())
    indexed = indexed and (0 in numbers or len(numbers) < len(SEQUENCES))
    return {
        number if indexed else rank: Scan.of_file(numbers[number])
        for rank, number in enumerate(sorted(numbers))
    }


def _by_order(source: CaseSource, numbered: dict[int, Scan]) -> dict[str, Scan]:
    order, told_by = tuple(source.options.order), "--order"
    if not order and source.description:
        order, told_by = dataset_json.channel_order(source.description), dataset_json.FILE_NAME
    if not order:
        return {}
    indexed = all(re.search(r"_00[01]\d\.", scan.label) for scan in numbered.values())
    if max(numbered) >= len(order) or (len(numbered) < len(order) and not indexed):
        raise UnsettledRoles(
            f"{source.name} has {len(numbered)} volumes, but {told_by} names {len(order)}. "
            f"Give --order one name for each, with '{SKIP}' for a spare one.",
            source,
            list(numbered.values()),
        )
    return {order[index]: scan for index, scan in numbered.items() if order[index] != SKIP}


def _find_truth(
    source: CaseSource, assignment: Assignment, parsed: dict[Path, file_names.Name]
) -> None:
    """Give the assignment its truth, from among the `parsed` files and the case's other masks."""
    if source.label_file:
        truth: Scan | None = _scan(source.label_file, source)
    else:
        used = {scan.files[0] for scan in assignment.roles.values()}
        case_words = set(file_names.words_of(f"{source.name} {source.folder.name}"))
        case_words.update(word for file in used & parsed.keys() for word in parsed[file].rest)
        elsewhere = {
            file: file_names.parse(file_names.words_of(mask_name(file, source.folder)))
            for file in source.other_masks
        }
        spare = {
            _scan(f, source): name for f, name in (elsewhere | parsed).items() if f not in used
        }
        truth, warnings = find_truth(spare, case_words)
        assignment.warnings += warnings
    if truth:
        assignment.roles["truth"] = truth
        if truth not in assignment.scans:
            assignment.scans.append(truth)
