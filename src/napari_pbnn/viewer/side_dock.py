"""A further dock that works on the main dock's case, and shares its place in the window."""

from contextlib import ExitStack
from typing import Any

from napari import Viewer
from qtpy.QtCore import QEvent, QObject, QSize
from qtpy.QtWidgets import QApplication, QDockWidget, QMainWindow, QWidget

from napari_pbnn.viewer.compat import unwrapped
from napari_pbnn.viewer.dock import NAME, Dock
from napari_pbnn.viewer.jobs import soon
from napari_pbnn.viewer.widgets.work import Work

_WIDTH = 400


def dock_of(viewer: Viewer, name: str = NAME) -> Any:
    """One of the plugin's docks, by default the main one. It is opened if need be."""
    return unwrapped(viewer.window.add_plugin_dock_widget("napari-pbnn", name)[1])


class SideDock(QWidget):
    """A tab beside the main dock, as a laptop has no room for both. It ends with that dock.

    Attributes
    ----------
    in_front
        Whether its tab is the one on screen. `turned` is called at each change.
    cleanup
        Closed as the dock is removed or the program quits, after every `Work` in it is stopped.
    """

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self.viewer: Viewer = unwrapped(napari_viewer)
        self.main: Dock = dock_of(self.viewer)
        self.in_front = self._ended = False
        self.cleanup = ExitStack()
        self._joining, self._leaving = soon(self._join, self), soon(self._leave, self)
        self.setMinimumWidth(_WIDTH)
        QObject.installEventFilter(self.main, self)
        if application := QApplication.instance():
            application.aboutToQuit.connect(self._end)

    @property
    def busy(self) -> bool:
        """Whether anything that was set going has yet to reach the screen."""
        works = self.findChildren(Work)
        return self._joining.isActive() or self.main.busy or any(work.busy for work in works)

    def turned(self) -> None:
        """The dock has come to the front, or left it."""

    def sizeHint(self) -> QSize:
        return QSize(_WIDTH, 2000)

    def event(self, event: QEvent | None) -> bool:
        if event and event.type() == QEvent.Type.ParentChange:
            if self.parent() is None:  # napari removes a dock by letting go of it.
                self._end()
                self.deleteLater()
            else:
                self._joining.start()
        return super().event(event)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if event and event.type() == QEvent.Type.ParentChange and watched and not watched.parent():
            self._end()
            self._leaving.start()  # Without the main dock there is nothing to work on.
        return False

    def _leave(self) -> None:
        if self.parent() is not None:
            self.viewer.window.remove_dock_widget(self.parent())

    def _join(self) -> None:
        window, own, other = self.window(), self.parent(), self.main.parent()
        if isinstance(own, QDockWidget):
            own.visibilityChanged.connect(self._on_visibility)
            if isinstance(window, QMainWindow) and isinstance(other, QDockWidget):
                window.tabifyDockWidget(other, own)
            own.show()
            own.raise_()
        self._set_in_front(True)

    def _on_visibility(self, visible: bool) -> None:
        window = self.window()
        # A window that closes or is minimised needs no other layout.
        if window is not None and window.isVisible() and not window.isMinimized():
            self._set_in_front(visible)

    def _set_in_front(self, in_front: bool) -> None:
        if in_front != self.in_front and not self._ended:
            self.in_front = in_front
            self.turned()

    def _end(self) -> None:
        if not self._ended:
            self._set_in_front(False)
            self._ended = True
            for work in self.findChildren(Work):
                work.stop()
            self.cleanup.close()
