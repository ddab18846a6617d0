"""From a refusal to the dialog that can settle it."""

from collections.abc import Sequence
from pathlib import Path

from qtpy.QtWidgets import QWidget

from napari_pbnn.errors import PbnnError
from napari_pbnn.io.ambiguous_input import SeveralCases, UnsettledRoles
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.source import CaseSource
from napari_pbnn.viewer.opening.choosing import CaseDialog
from napari_pbnn.viewer.opening.roles import RolesDialog


def resolve(
    error: PbnnError, paths: Sequence[Path] | CaseSource, options: ReadOptions, parent: QWidget
) -> tuple[CaseSource, ReadOptions] | None:
    """Ask what a refusal leaves open, and return what to read next.

    None means that the user cancelled, or that no answer could help. Reading may raise again: a
    choice of study can be followed by a question about its series.
    """
    if isinstance(error, SeveralCases) and error.sources:
        source = CaseDialog(error.sources, parent).ask()
        return (source, options) if source else None
    if isinstance(error, UnsettledRoles) and error.source and len(error.scans) >= 3:
        answer = RolesDialog(error, error.source, parent).ask()
        return (error.source, answer) if answer else None
    return None
