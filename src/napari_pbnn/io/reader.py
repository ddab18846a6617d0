"""From files, or arrays, to a `Case`."""

from napari_pbnn.data.case import Case
from napari_pbnn.io.arrays import case_from_arrays
from napari_pbnn.io.case_assembly import assemble
from napari_pbnn.io.discovery import Paths, find_cases, find_one, looks_readable
from napari_pbnn.io.formats import read_scans
from napari_pbnn.io.options import DEFAULT_OPTIONS, ReadOptions
from napari_pbnn.io.prepared_record import read_record
from napari_pbnn.io.roles import Assignment, assign
from napari_pbnn.io.source import CaseSource, MissingSequence

__all__ = [
    "CaseSource",
    "MissingSequence",
    "ReadOptions",
    "case_from_arrays",
    "find_cases",
    "looks_readable",
    "read_assigned",
    "read_case",
]


def read_case(source: Paths | CaseSource, options: ReadOptions = DEFAULT_OPTIONS) -> Case:
    """Read one case from its folder, its files, or what `find_cases` listed.

    Raises
    ------
    PbnnError
        If the case cannot be read without a guess. The subclasses in `source` carry what is
        needed to ask the user.
    """
    found = find_one(source, options)
    return read_assigned(found, assign(found))


def read_assigned(source: CaseSource, assignment: Assignment) -> Case:
    """Read a case whose scans have their roles."""
    volumes = read_scans(assignment.roles)
    origins, warnings = read_record(assignment.roles, volumes)
    case = assemble(
        source.name,
        volumes,
        source.options,
        warnings=(*warnings, *assignment.warnings),
        described=source.description,
        raw_origins=origins,
    )
    if assignment.display_id or source.options.labels != case.label_choice:
        return case.changed(display_id=assignment.display_id, label_choice=source.options.labels)
    return case
