"""The Python API's way into the viewer."""

from typing import TYPE_CHECKING

from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.runs.result import Result
from napari_pbnn.torch_loading import load_torch_before_qt
from napari_pbnn.viewer.screen import has_screen

if TYPE_CHECKING:
    from napari import Viewer


def show(result: Result | Case, viewer: "Viewer | None" = None) -> "Viewer":
    """Show a result or a case in napari, with the plugin's dock, and return once it is drawn.

    It takes the place of the dock's present case. Other layers stay, and `result` is not changed.
    In a script, call ``napari.run()`` afterwards to keep the window open.

    Parameters
    ----------
    viewer
        The window to use. By default it is the current one, or else a new one.

    Returns
    -------
    The viewer.
    """
    if not isinstance(result, Result | Case):
        raise PbnnError(f"show takes a Result or a Case, not {type(result).__name__}.")
    if viewer is None and not has_screen():
        raise PbnnError("There is no display. Write a figure instead, with save_figure.")
    load_torch_before_qt()
    import napari

    from napari_pbnn.viewer import window
    from napari_pbnn.viewer.side_dock import dock_of

    viewer = viewer or napari.current_viewer() or window.open_window()[0]
    dock = dock_of(viewer)
    # The dock adds samples in place.
    dock.controller.open_made(lambda: result if isinstance(result, Case) else result.copy())
    window.finish(dock)
    return viewer
