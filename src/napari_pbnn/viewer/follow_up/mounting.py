"""The button as the dock and the review window each need it."""

from qtpy.QtWidgets import QInputDialog

from napari_pbnn.follow_up.change import checked
from napari_pbnn.review.approved import approved_result, why_not_approved
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.follow_up.button import FollowUp, watch_dock
from napari_pbnn.viewer.naming import title_of
from napari_pbnn.viewer.review.state import ReviewState


def for_dock(controller: Controller) -> FollowUp:
    """A prior is sampled as the open case was, and that is sampled if it has not been."""
    state = controller.state
    widget = FollowUp(lambda: (state.result_request or state.request, state.device))
    widget.wanted.connect(lambda: None if state.sampling else controller.sample())
    watch_dock(state, widget.follow)
    state.watch(lambda: None if state.case else widget.follow(None, None), "maps")
    return widget


def for_review(state: ReviewState, device: str) -> FollowUp:
    """A prior can also be another case of the review, with the mask that the reader approved."""
    widget = FollowUp(lambda: (state.review.run, device))

    def from_review() -> None:
        approved = [row for row in state.rows if row.key != state.key and not why_not_approved(row)]
        if not (records := {title_of(row): row for row in approved}):
            state.update(notice="No other case has an approved mask yet. Judge the prior first.")
            return
        label = "Cases whose mask you have approved:"
        title, chosen = QInputDialog.getItem(widget, "Prior", label, list(records), editable=False)
        if chosen:
            widget.compare_with([lambda: checked(approved_result(state.review, records[title]))])

    def follow() -> None:
        widget.follow(state.opened.result.case if state.opened else None, state.result)

    widget.sources["From this review…"] = from_review
    state.watch(follow, "opened", "result")
    state.watch(widget.forget, "reader_changes")  # A prior holds one reader's corrections.
    return widget
