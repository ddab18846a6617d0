"""Workarounds for napari, vispy, torch and triton. No other module uses their private names.

`tests/viewer/test_compat.py` shows each fault, and fails once a library has mended it.
`pyproject.toml` admits only the versions of napari and vispy that these were written for.
"""

import ctypes
import gc
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from itertools import count
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary, ref

import napari.layers
import numpy as np
from napari import Viewer
from napari.components.grid import GridCanvas
from napari.layers import Layer
from napari.utils.transforms import TransformChain
from numpy.typing import NDArray
from qtpy.QtGui import QOpenGLContext
from vispy.gloo import program

_panes: WeakKeyDictionary[Layer, int] = WeakKeyDictionary()
_group_by_stride = GridCanvas._viewbox_groups


def assign_panes(panes: Mapping[Layer, int]) -> None:
    """Keep each of these layers in the pane of that number, wherever it is in the layer list.

    napari fills its grid with equal runs of the list. Panes with unequal numbers of layers would
    need hidden layers as padding, and deleting a layer would shift the next into the wrong pane.
    """
    _panes.update(panes)
    GridCanvas._viewbox_groups = _group_by_pane


def _group_by_pane(self: GridCanvas, layers: Sequence[Layer]) -> tuple[dict[int, int], list[int]]:
    """Return the pane of each layer, and the panes that show. Other layers get further panes."""
    assigned = [_panes.get(layer) for layer in layers]
    first_free = 1 + max((pane for pane in assigned if pane is not None), default=-1)
    if not first_free:
        return _group_by_stride(self, layers)
    further = (first_free + number // abs(self.stride) for number in count())
    panes = [next(further) if pane is None else pane for pane in assigned]
    shown = {pane for pane, layer in zip(panes, layers, strict=True) if layer.visible}
    return dict(enumerate(panes)), sorted(shown)


@contextmanager
def batched(viewer: Viewer, **grid_after: Any) -> Iterator[None]:
    """Have napari lay out the panes once, after all the changes, and then with these settings."""
    grid, before, listed = viewer.canvas.grid, set(viewer.layers), unwrapped(viewer.layers)
    with ExitStack() as until_laid_out, viewer.layers.batched_update(), grid.events.blocker_all():
        # napari places its captions even in a batch, and fails on panes that it has yet to make.
        grid.enabled = False
        # It also selects each new layer, and showing a layer's controls takes as long as a frame.
        listed._activate_on_insert = False
        try:
            yield
        finally:
            listed._activate_on_insert = True
            for name, value in grid_after.items():
                setattr(grid, name, value)
        if before <= set(viewer.layers):
            # napari ends every batch by collecting all garbage, which only removed layers need.
            gc.freeze()
            until_laid_out.callback(gc.unfreeze)


@contextmanager
def measured_once(viewer: Viewer, layers: Iterable[Layer]) -> Iterator[None]:
    """Give layers other data. napari would measure all its layers anew for each of them."""
    measure = unwrapped(viewer)._on_layers_change
    with ExitStack() as stack:
        for layer in layers:
            for event in (layer.events.data, layer.events.translate):
                stack.enter_context(event.blocker(measure))
        yield
    measure()


class _SteadyTransforms(TransformChain):
    """napari replaces a layer's first transform with an equal one at each slice, and then spends a
    third of the slice's time on composing the transforms again."""

    def __setitem__(self, key: Any, value: Any) -> None:
        if key != 0 or not np.array_equal(self[0].affine_matrix, value.affine_matrix):
            super().__setitem__(key, value)


class QuickLayer(Layer):
    """A layer that leaves its thumbnail, and while `covered` its slice too, to `catch_up`.

    Its subclasses have the names of napari's, by which napari chooses icons and writers.
    """

    covered = _stale_thumbnail = False

    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        self._transforms.__class__ = _SteadyTransforms

    def redraw(self) -> None:
        """Show the array as it is now, after it was rewritten in place."""
        if self.visible:
            self.set_view_slice()
            self._send_slice()

    def catch_up(self, dims: Any) -> None:
        self._follow(unwrapped(dims))
        if self._stale_thumbnail:
            self._stale_thumbnail = False
            self._refresh_sync(thumbnail=True)

    def _slice_dims(self, dims: Any, force: bool = False) -> None:
        same_plane = (self._slice_input.order, self._slice_input.ndisplay) == (
            dims.order,
            dims.ndisplay,
        )
        if force or not same_plane:
            super()._slice_dims(dims, force)
        elif not self.covered:
            self._follow(dims)

    def _follow(self, dims: Any) -> None:
        if self._slicing_state.set_slice_input_from_dims(dims, False):
            self._send_slice()

    def _send_slice(self) -> None:
        self._stale_thumbnail = True
        with self.events.blocker():  # The layer list would paint all its rows again.
            self._refresh_sync(data_displayed=True)


class Image(QuickLayer, napari.layers.Image):
    pass


class Labels(QuickLayer, napari.layers.Labels):
    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        # The lines of the brush and the polygon take longer to make than the layer itself.
        self._show_tools(False)
        self.events.mode.connect(self._on_mode)

    def _on_mode(self) -> None:
        if self.mode != "pan_zoom":
            self._show_tools(True)

    def _show_tools(self, shown: bool) -> None:
        for name in ("polygon", "brush_stroke"):
            self._overlays[name].visible = shown

    def _calculate_contour(self, labels: NDArray, data_slice: tuple[slice, ...]) -> NDArray | None:
        """The same thin outline as napari's, in a tenth of the time."""
        if self.contour != 1 or labels.ndim != 2:
            return super()._calculate_contour(labels, data_slice)
        edge = np.zeros(labels.shape, bool)
        for marked, values in ((edge, labels), (edge.T, labels.T)):
            step = values[1:] != values[:-1]
            marked[1:] |= step
            marked[:-1] |= step
        return np.asarray(labels * edge)[data_slice]


def load_glyph(viewer: Viewer, letter: str, *, bold: bool) -> None:
    """Prepare a letter for the canvas, which would add 10 ms to the first frame that has it."""
    font = unwrapped(viewer).window._qt_viewer.canvas.font_info()
    font.font_manager.get_font(font.face, bold)[letter]


def skip_frame(viewer: Viewer) -> None:
    """Let napari's play button go on, which waits for each frame to be drawn."""
    unwrapped(viewer).dims._play_ready = True


def hold_frame(widget: Any) -> None:
    """Have napari's OpenGL widget ask for no frame, until its own `update` is called."""
    widget._vispy_canvas._update_pending = True


def _quick_sub(pattern: str, *rest: Any, **keywords: Any) -> str:
    """vispy finds a shader's comments by a pattern that scans each line again from every letter."""
    return str(re.sub("^" * (pattern == "(.*)(//.*)") + pattern, *rest, **keywords))


def patch_canvas(widget: Any) -> None:
    """Mend four faults of napari's OpenGL widget, from now on."""
    program.re = SimpleNamespace(**{**vars(re), "sub": _quick_sub})
    canvas = widget._vispy_canvas
    canvas.events.draw.connect(_release_old_grids, position="last")
    if "flush_commands" not in vars(canvas.context):
        _keep_to_own_context(widget, canvas)
        _place_captions_first(widget.window()._qt_viewer.canvas, canvas)


def _place_captions_first(of_napari: Any, canvas: Any) -> None:
    """napari places a text that has changed only after the frame, and so needs a second frame."""
    held = ref(of_napari)

    def place(_: Any) -> None:
        if (owner := held()) is not None and owner._needs_overlay_position_update:
            owner._update_overlay_canvas_positions()

    canvas.events.draw.connect(place, position="first")


def _release_old_grids(event: Any) -> None:
    """Let go of the grids that napari has discarded.

    napari makes a new vispy grid whenever the number of panes changes. It takes the old one out of
    the scene but not out of the scene's list of widgets, so each change of layout keeps megabytes.
    """
    scene = event.source.central_widget
    for old in [each for each in scene._widgets if each.parent is None]:
        # Hidden layers are still in it. Left there, they could not be removed once it has gone.
        for view in old.children:
            for node in view.scene.children:
                node.parent = None
        scene.remove_widget(old)


def _keep_to_own_context(widget: Any, canvas: Any) -> None:
    """Have the canvas's OpenGL commands run in its own context.

    When layers are removed or rearranged, napari sends the commands at once, to whichever context
    is current. After a frame that is the one in which Qt composes the window, or another window's.
    Mesa can then lose a shader that is still in use, and crash as it next draws.
    """
    flush = canvas.context.flush_commands

    def flush_in_own_context(*event: Any) -> None:
        if QOpenGLContext.currentContext() is not widget.context():
            canvas.set_current()
        flush(*event)

    canvas.context.flush_commands = flush_in_own_context


def unwrapped(thing: Any) -> Any:
    """Return the object behind the proxy that napari hands to a plugin, which hides its type."""
    return getattr(thing, "__wrapped__", thing)


def guard_imports() -> None:
    """On Linux, keep triton from crashing an open viewer, and torch from freezing it.

    Mesa's OpenGL and triton each carry LLVM. Once a window is open, triton's library binds to
    Mesa's copy and the process dies as it loads. Any later import may set that off, such as that of
    MONAI. So a finder waits in the import system, and has the library prefer its own symbols.

    An import holds the interpreter while it loads a library, which for torch's takes 0.4 s. So the
    finder loads that first, by a call that lets other threads run.
    """
    if sys.platform == "linux" and not any(isinstance(f, _Finder) for f in sys.meta_path):
        sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None, /
    ) -> ModuleSpec | None:
        if name == "torch._C" and path:
            library = Path(path[0], "lib", "libtorch.so")
            ctypes.CDLL(None).dlopen(bytes(library), sys.getdlopenflags())
        spec = PathFinder.find_spec(name, path) if name == "triton._C.libtriton" else None
        if spec and isinstance(spec.loader, ExtensionFileLoader):
            spec.loader = _DeepBindLoader(name, spec.loader.path)
        return spec


class _DeepBindLoader(ExtensionFileLoader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        flags = sys.getdlopenflags()
        sys.setdlopenflags(flags | getattr(os, "RTLD_DEEPBIND", 0))
        try:
            return super().create_module(spec)
        finally:
            sys.setdlopenflags(flags)
