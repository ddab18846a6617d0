"""From files, or arrays, to a `Case`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from napari_pbnn.data.case import Case
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.sequences import ROLE_LABELS, check_sequences
from napari_pbnn.data.volume import Volume, check_shape, checked_grid
from napari_pbnn.errors import PbnnError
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
        return replace(case, display_id=assignment.display_id, label_choice=source.options.labels)
    return case


def case_from_arrays(
    name: str,
    sequences: Mapping[str, ArrayLike],
    affine: ArrayLike,
    truth: ArrayLike | None = None,
) -> Case:
    """Make a case of 3-D arrays that share one grid, with the cleaning and checks of a file.

    `affine` (4 x 4) takes the arrays' indices to RAS millimetres. The arrays are not changed.
    """
    check_sequences(sequences)
    volumes: dict[str, Volume] = {}
    for role, values in {**sequences, **({} if truth is None else {"truth": truth})}.items():
        label, shape = ROLE_LABELS[role], np.shape(values)
        check_shape(label, shape)
        first, other = next(iter(volumes.items()), (role, None))
        if len(shape) != 3 or (other and other.grid.shape != shape):
            needed = f"{ROLE_LABELS[first]} has {other.grid.shape}" if other else "3-D is needed"
            raise PbnnError(
                f"{label} has the shape {shape}, but {needed}. Open the files instead: "
                "they may lie on different grids."
            )
        geometry = Geometry(checked_grid(label, shape, np.asarray(affine, np.float64)))
        volumes[role] = Volume(np.array(values, np.float32), geometry)
    return assemble(name, volumes, DEFAULT_OPTIONS)
