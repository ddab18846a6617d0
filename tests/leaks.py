"""A check that a test leaves no window, loose widget or thread behind."""

import gc
import threading
import time
from weakref import WeakSet

from qtpy.QtCore import QEvent, Qt
from qtpy.QtWidgets import QApplication, QDialog

_allowed = WeakSet()


def _is_our_dialog(widget):
    """napari's controls have popups of their own, which go with their layer."""
    return isinstance(widget, QDialog) and not type(widget).__module__.startswith("napari.")


def _loose_widgets():
    """Dialogs, and widgets that no parent will delete. Qt keeps its tooltip for itself."""
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    return [
        widget
        for widget in QApplication.topLevelWidgets()
        if (widget.parent() is None or _is_our_dialog(widget))
        and widget.windowType() != Qt.WindowType.ToolTip
    ]


def _threads():
    """Python's record of a thread that Qt started never ends, and tqdm keeps one for good."""
    kept = ("_DummyThread", "TMonitor")
    return [thread for thread in threading.enumerate() if type(thread).__name__ not in kept]


class LeakCheck:
    """On leaving, fails if there are loose widgets or threads that were not there on entering.

    A worker that was cancelled gets `patience` seconds to notice.
    """

    def __init__(self, patience=30):
        self._patience = patience

    @staticmethod
    def allow_what_is_there():
        """For the window that all tests share."""
        _allowed.update(_loose_widgets())

    def __enter__(self):
        # Held strongly, or Python might make a widget of Qt's a new wrapper and take it for new.
        self._before = {*_loose_widgets(), *_threads()}

    def __exit__(self, *_):
        give_up = time.monotonic() + self._patience
        while self._new(_threads()) and time.monotonic() < give_up:
            QApplication.processEvents()
            time.sleep(0.01)
        if self._new(_loose_widgets()):
            QApplication.processEvents()
            gc.collect()  # This is slow, so it waits for a suspect.
        leaked = [
            f"{each!r} {getattr(each, 'objectName', str)()}"
            for each in self._new([*_loose_widgets(), *_threads()])
        ]
        self._before = set()
        assert not leaked, f"left behind: {', '.join(leaked)}"

    def _new(self, found):
        return [each for each in found if each not in self._before and each not in _allowed]
