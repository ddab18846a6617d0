"""Dialogs that ask what reading a case left open."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qtpy.QtWidgets import QWidget

from napari_pbnn.cases.case import Case
from napari_pbnn.cases.options import ReadOptions
from napari_pbnn.cases.source import CaseSource
from napari_pbnn.viewer.opening.preparing import PrepareDialog
from napari_pbnn.viewer.opening.resolving import resolve
from napari_pbnn.viewer.opening.truth import TruthDialog

__all__ = ["prepare_dialog", "resolve", "resolve_truth"]


def resolve_truth(case: Case, options: ReadOptions, parent: QWidget) -> ReadOptions | None:
    """Ask whose header to trust, if the truth's conflicts with the images'."""
    if not any(warning.code == "truth-conflict" for warning in case.warnings):
        return None
    trusted = TruthDialog(case, parent).ask()
    return replace(options, trust_header=trusted) if trusted else None


def prepare_dialog(
    paths: Sequence[Path] | CaseSource, options: ReadOptions, parent: QWidget
) -> Path | None:
    """Prepare a raw case, show the outcome, and return its folder if the user keeps it."""
    return PrepareDialog(paths, options, parent).ask()
