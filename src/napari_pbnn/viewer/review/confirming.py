"""Saying, in the midst of a review, which DICOM series is which."""

from collections.abc import Callable
from dataclasses import replace

from qtpy.QtWidgets import QWidget

from napari_pbnn.errors import PbnnError
from napari_pbnn.io.ambiguous_input import UnsettledRoles
from napari_pbnn.io.roles import assign
from napari_pbnn.io.source import CaseSource
from napari_pbnn.review.worklist import Row
from napari_pbnn.viewer.jobs import JobRunner, once
from napari_pbnn.viewer.opening.roles import RolesDialog
from napari_pbnn.viewer.review.state import ReviewState


def needs_roles(row: Row | None) -> bool:
    """Whether the case failed for want of that answer. A row keeps only the refusal's text."""
    return row is not None and row.status == "failed" and "--confirm-roles" in row.cause


def confirm_roles(
    sitting: ReviewState, lane: JobRunner, parent: QWidget, then: Callable[[], object]
) -> None:
    """Ask about the chosen case, remember the answer for its protocol, and call `then`."""
    assert sitting.key is not None
    key, source = sitting.key, sitting.review.member(sitting.key).source
    assert isinstance(source, CaseSource)

    def settle(asked: CaseSource, failed: Callable[[PbnnError], object]) -> None:
        done = sitting.guarded(lambda _: then())
        lane.start(once(lambda: assign(asked)), done=done, failed=failed)

    def ask(error: PbnnError) -> None:
        if sitting.key != key:  # The reader has moved on.
            return
        if not isinstance(error, UnsettledRoles) or error.protocol is None:
            sitting.fail(error)
            return
        dialog = RolesDialog(error, error.source or source, parent)
        dialog.remember.hide()  # The queue learns the answer only in that way.
        if answer := dialog.ask():
            settle(replace(source, options=answer), sitting.fail)

    settle(source, ask)
