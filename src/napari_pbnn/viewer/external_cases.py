"""Cases that reach the window by other ways than the dock's buttons."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from napari import Viewer
from qtpy.QtCore import QEvent, QObject
from qtpy.QtGui import QDropEvent
from qtpy.QtWidgets import QAbstractItemView, QLineEdit, QWidget

from napari_pbnn.data.case import Case
from napari_pbnn.runs.result import Result
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.jobs import soon
from napari_pbnn.viewer.plugin import OPENED, is_ours
from napari_pbnn.viewer.state import Source


class ExternalCases(QObject):
    """Opens what is dropped on the window, and what our reader and samples add as layers.

    napari would hand dropped files to a reader one by one, after asking which reader, and its
    own claims every folder. So drops of scans are taken before it sees them.
    """

    def __init__(self, viewer: Viewer, controller: Controller, dock: Any) -> None:
        # `dock` is a QWidget, but qtpy's types do not know that as a QObject.
        super().__init__(dock)
        self._list, self._controller, self._dock = viewer.layers, controller, dock
        self._drop_targets: list[QWidget] = []
        self._names: list[str] = []
        self._soon = soon(self._adopt, self)
        self._list.events.inserted.connect(self._on_inserted)
        self._soon.start()
        dock.setAcceptDrops(True)

    @property
    def busy(self) -> bool:
        return self._soon.isActive()

    def watch_window(self) -> None:
        for widget in self._dock.window().findChildren(QWidget):
            ours = not isinstance(widget, QLineEdit | QAbstractItemView)
            if widget.acceptDrops() and ours and widget not in self._drop_targets:
                widget.installEventFilter(self)
                self._drop_targets.append(widget)

    def detach(self) -> None:
        """Stop following the viewer."""
        self._list.events.inserted.disconnect(self._on_inserted)
        self._drop_targets.clear()

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if not (self._drop_targets and isinstance(event, QDropEvent)):
            return False
        urls = data.urls() if (data := event.mimeData()) else []
        paths = [Path(url.toLocalFile()) for url in urls if url.isLocalFile()]
        if not paths:
            return False
        if event.type() == QEvent.Type.Drop:
            if watched is not self._dock and not is_ours(paths):
                return False
            self._controller.open(paths)
        elif watched is not self._dock:
            return False
        event.acceptProposedAction()
        return True

    def _on_inserted(self) -> None:
        self._soon.start()

    def _adopt(self) -> None:
        """Open the last case that has arrived as layers, and name those that it displaces.

        napari reads several paths one by one and handles events in between, so the earlier ones
        may be layers still, or be opening, or be on screen.
        """
        arrived = [layer for layer in self._list if OPENED in layer.metadata]
        if not arrived:
            return
        opened = [layer.metadata.pop(OPENED) for layer in arrived]
        with self._list.batched_update():
            for layer in arrived:
                self._list.remove(layer)
        state, (made, paths) = self._controller.state, opened[-1]
        if not state.opening:
            self._names = [state.case.name] if state.case else []
        self._names += [_name_of(*each) for each in opened]
        others = tuple(name for name in dict.fromkeys(self._names) if name != self._names[-1])
        source = Source(paths) if paths and isinstance(made, Case) else None
        self._controller.open_made(
            lambda: made, source, then=lambda: state.update(displaced=others)
        )


def _name_of(made: Case | Result, paths: Sequence[Path]) -> str:
    case = made if isinstance(made, Case) else made.case
    return paths[0].name if len(paths) == 1 else case.name
