"""Workarounds for faults of napari, vispy and triton. No other module uses their private names.

`tests/viewer/test_compat.py` shows each fault, and fails once a library has mended it.
`pyproject.toml` admits only the versions of napari and vispy that these were written for.
"""

import gc
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from itertools import count
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from napari import Viewer
from napari.components.grid import GridCanvas
from napari.layers import Layer
from qtpy.QtGui import QOpenGLContext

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
    grid, before = viewer.canvas.grid, set(viewer.layers)
    with ExitStack() as until_laid_out, viewer.layers.batched_update(), grid.events.blocker_all():
        # napari places its captions even in a batch, and fails on panes that it has yet to make.
        grid.enabled = False
        try:
            yield
        finally:
            for name, value in grid_after.items():
                setattr(grid, name, value)
        if before <= set(viewer.layers):
            # napari ends every batch by collecting all garbage, which only removed layers need.
            gc.freeze()
            until_laid_out.callback(gc.unfreeze)


def patch_canvas(widget: Any) -> None:
    """Mend two faults of napari's OpenGL widget, from now on."""
    canvas = widget._vispy_canvas
    canvas.events.draw.connect(_release_old_grids, position="last")
    if "flush_commands" not in vars(canvas.context):
        _keep_to_own_context(widget, canvas)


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


def guard_triton() -> None:
    """Keep triton, which PyPI's torch brings on Linux, from crashing an open viewer.

    Mesa's OpenGL and triton each carry LLVM. Once a window is open, triton's library binds to
    Mesa's copy and the process dies as it loads. Any later import may set that off, such as that of
    MONAI. So a finder waits in the import system, and has the library prefer its own symbols.
    """
    if sys.platform == "linux" and not any(isinstance(f, _TritonFinder) for f in sys.meta_path):
        sys.meta_path.insert(0, _TritonFinder())


class _TritonFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None, /
    ) -> ModuleSpec | None:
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
