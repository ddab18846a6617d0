"""Which key does what in the review window."""

from functools import partial
from typing import TYPE_CHECKING, Any

from napari_pbnn.data.corrections import EXCLUDED, INCLUDED, KEPT
from napari_pbnn.plotting.planes import PLANES
from napari_pbnn.review.record import CHOICES
from napari_pbnn.viewer.review.keys import Key
from napari_pbnn.viewer.review.layouts import LAYOUTS
from napari_pbnn.viewer.strokes import ADD, NOT_TUMOUR, REMOVE, RULER, TUMOUR

if TYPE_CHECKING:
    from napari_pbnn.viewer.review.window import ReviewWindow


def bindings(window: "ReviewWindow") -> dict[str, list[Key]]:
    """Which key does what, by heading. The help, and a test of the manual, read this too."""
    controller, navigation, editing = window.controller, window.navigation, window.editing

    def key(names: str, meaning: str, act: Any, *arguments: object, **how: Any) -> Key:
        return Key(tuple(names.split()), meaning, partial(act, *arguments), **how)

    def ours() -> bool:
        return not window.pointer.left_to_napari

    def step(slices: int) -> None:
        navigation.camera.step(slices)

    hide, show = (partial(navigation.hide_overlays, hidden) for hidden in (True, False))
    return {
        "Look": [
            *(
                key(name, meaning, navigation.choose_layout, choice)
                for choice, (name, _, meaning) in LAYOUTS.items()
            ),
            *(
                key(plane[0].upper(), plane.capitalize(), navigation.turn_to, plane)
                for plane in PLANES
            ),
            key("Up", "Next slice", step, 1, repeats=True),
            key("Down", "Previous slice", step, -1, repeats=True),
            key("PgUp", "Five slices on", step, 5, repeats=True),
            key("PgDown", "Five slices back", step, -5, repeats=True),
            key("Space", "Hold to hide the overlays", hide, release=show),
            key("F", "Fill the regions", navigation.toggle_fill),
            key("U", "Map of uncertainty", navigation.toggle_risk),
            key("T", "Outline of the truth", navigation.toggle_truth),
            key("Z", "Zoom in on the point, or out", navigation.magnify),
            key("Home", "Back to the tumour and first windows", navigation.start_again),
        ],
        "Correct": [
            key("N Tab", "Next finding", navigation.step_finding, 1),
            key("Shift+N Shift+Tab", "Previous finding", navigation.step_finding, -1),
            key("Y", "Take the finding's outline", editing.decide),
            key("K", "Keep the finding as it is", editing.decide, KEPT),
            key("I +", "Include it in the tumour", editing.decide, INCLUDED),
            key("X -", "Exclude it", editing.decide, EXCLUDED),
            key("G", "Next region of the tumour", controller.step_region),
            key("Q", "Click on tumour", editing.choose_tool, TUMOUR),
            key("V", "Click on what is not tumour", editing.choose_tool, NOT_TUMOUR),
            key("B", "Brush that adds", editing.choose_tool, ADD),
            key("E", "Brush that erases", editing.choose_tool, REMOVE),
            key("[", "Smaller brush", editing.resize_brush, -1, repeats=True),
            key("]", "Larger brush", editing.resize_brush, 1, repeats=True),
            key("Esc", "Put the tool down; leave the text", window.escape, in_text=True),
            key("Ctrl+Z", "Undo", controller.undo, applies=ours),
            key("Ctrl+Y Ctrl+Shift+Z", "Redo", partial(controller.undo, redo=True), applies=ours),
            key(",", "Lower threshold", controller.move_threshold, -1),
            key(".", "Higher threshold", controller.move_threshold, 1),
        ],
        "Report and judge": [
            key("R", "Ruler", editing.choose_tool, RULER),
            key(
                "Backspace Del",
                "Delete the last ruler",
                window.measuring.drop_last_ruler,
                applies=ours,
            ),
            key("M", "Mark a key image, or unmark it", window.mark_key_image),
            key("W", "Write the impression", window.write_impression),
            *(
                key(f"Ctrl+{number}", label, window.judge, choice, in_text=True)
                for number, (choice, label) in enumerate(CHOICES.items(), 1)
            ),
            key("Enter", "Write a comment", window.verdict.comment.setFocus),
            key("Right", "Next case", controller.step, 1),
            key("Left", "Previous case", controller.step, -1),
            key(
                "Shift+Right",
                "Next case without a verdict",
                lambda: controller.step(1, unread=True),
            ),
            key("F5", "Finish this case now, or try it again", window.bring_up_to_date),
            key("Ctrl+R", "Look for new cases; sort again", controller.worklist.rescan),
            key("Ctrl+F", "Find a case", window.worklist.begin_search),
            key("Ctrl+C", "Copy the summary", window.output.copy_summary),
            key("Ctrl+E", "Export", window.output.offer_exports),
            key("H", "History, and readers' agreement", window.output.show_history),
            key("L", "Show or hide the worklist", window.docks.toggle_worklist),
            key("P", "Show or hide napari's panels", window.toggle_panels),
            key("F1 ?", "These keys", window.show_help),
        ],
    }
