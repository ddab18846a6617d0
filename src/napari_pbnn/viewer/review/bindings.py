"""Which key does what. The help, and a test of the manual, read this too."""

from functools import partial
from typing import TYPE_CHECKING, Any

from napari_pbnn.plotting.planes import PLANES
from napari_pbnn.review.verdicts import CHOICES
from napari_pbnn.viewer.review.controller import THRESHOLD_STEP
from napari_pbnn.viewer.review.keys import Key
from napari_pbnn.viewer.review.layouts import LAYOUTS
from napari_pbnn.viewer.review.strokes import ADD, REMOVE, RULER

if TYPE_CHECKING:
    from napari_pbnn.viewer.review.window import ReviewWindow


def bindings(window: "ReviewWindow") -> dict[str, list[Key]]:
    """By heading."""
    desk, looking, editing, camera = window.desk, window.looking, window.editing, window.camera

    def key(names: str, meaning: str, act: Any, *arguments: object, **how: Any) -> Key:
        return Key(tuple(names.split()), meaning, partial(act, *arguments), **how)

    def ours() -> bool:
        return not window.pointer.yields

    def move_threshold(step: float) -> None:
        desk.set_threshold(window.sitting.threshold + step)

    hide, show = (partial(looking.hide_overlays, hidden) for hidden in (True, False))
    return {
        "Look": [
            *(
                key(str(number), label, looking.choose_layout, choice)
                for number, (choice, label) in enumerate(LAYOUTS.items(), 1)
            ),
            *(
                key(plane[0].upper(), plane.capitalize(), looking.turn_to, plane)
                for plane in PLANES
            ),
            key("Up", "Next slice", camera.step, 1, repeats=True),
            key("Down", "Previous slice", camera.step, -1, repeats=True),
            key("PgUp", "Five slices on", camera.step, 5, repeats=True),
            key("PgDown", "Five slices back", camera.step, -5, repeats=True),
            key("Space", "Hold to hide the overlays", hide, release=show),
            key("U", "Map of doubt", looking.toggle_doubt),
            key("T", "Outline of the truth", looking.toggle_truth),
            key("Z", "Zoom in on the point, or out", looking.magnify),
            key("Home", "Back to the tumour and first windows", looking.start_again),
        ],
        "Correct": [
            key("N Tab", "Next finding", looking.step_finding, 1),
            key("Shift+N Shift+Tab", "Previous finding", looking.step_finding, -1),
            key("K", "Keep the finding as it is", editing.rule, "accept"),
            key("I +", "Include it in the tumour", editing.rule, "add"),
            key("X -", "Exclude it", editing.rule, "remove"),
            key("B", "Brush that adds", editing.choose_tool, ADD),
            key("E", "Brush that erases", editing.choose_tool, REMOVE),
            key("[", "Smaller brush", editing.resize_brush, -1, repeats=True),
            key("]", "Larger brush", editing.resize_brush, 1, repeats=True),
            key("R", "Ruler", editing.choose_tool, RULER),
            key("Backspace Del", "Drop the last measurement", editing.drop_ruler, applies=ours),
            key("Esc", "Put the tool down; leave the text", window.let_go, in_text=True),
            key("Ctrl+Z", "Undo", editing.undo, applies=ours),
            key("Ctrl+Y Ctrl+Shift+Z", "Redo", editing.redo, applies=ours),
            key(",", "Lower threshold", move_threshold, -THRESHOLD_STEP),
            key(".", "Higher threshold", move_threshold, THRESHOLD_STEP),
        ],
        "Judge": [
            *(
                key(f"Ctrl+{number}", label, window.judge, choice, in_text=True)
                for number, (choice, label) in enumerate(CHOICES.items(), 1)
            ),
            key("Enter", "Write a comment", window.verdict.comment.setFocus),
            key("Right", "Next case", desk.step, 1),
            key("Left", "Previous case", desk.step, -1),
            key("Shift+Right", "Next case without a verdict", lambda: desk.step(1, unread=True)),
            key("F5", "Finish this case now, or try it again", window.bring_up_to_date),
            key("Ctrl+R", "Look for new cases; sort again", desk.listing.rescan),
            key("Ctrl+F", "Find a case", window.worklist.begin_search),
            key("Ctrl+C", "Copy the summary", window.output.copy_summary),
            key("Ctrl+E", "Export", window.output.offer_exports),
            key("H", "History, and readers' agreement", window.output.show_history),
            key("L", "Show or hide the worklist", window.chrome.toggle_worklist),
            key("P", "Show or hide napari's panels", window.chrome.toggle_panels),
            key("F1 ?", "These keys", window.show_help),
        ],
    }
