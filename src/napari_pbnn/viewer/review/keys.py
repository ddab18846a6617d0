"""The keyboard: getting keys before napari and its layers do, and listing them for the reader."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QKeyEvent, QKeySequence
from qtpy.QtWidgets import (
    QAbstractSpinBox,
    QApplication,
    QDialog,
    QGridLayout,
    QLabel,
    QLineEdit,
    QPlainTextEdit,
    QTextEdit,
    QWidget,
)

_Event, _Modifier = QEvent.Type, Qt.KeyboardModifier
_INPUT = (_Event.KeyPress, _Event.MouseButtonPress, _Event.MouseMove, _Event.Wheel)
_SPELLINGS = {"Return": "Enter", "Backtab": "Tab", "=": "+"}


@dataclass(frozen=True)
class Key:
    """An action, and the names of the keys for it.

    Attributes
    ----------
    repeats
        Whether holding the key does it again and again.
    in_text
        Whether it also works while the reader is typing.
    release
        What letting go of the key does.
    applies
        If this says no, the key is left to napari.
    """

    names: tuple[str, ...]
    meaning: str
    act: Callable[[], object]
    repeats: bool = False
    in_text: bool = False
    release: Callable[[], object] | None = None
    applies: Callable[[], bool] = lambda: True


def name_of(event: QKeyEvent) -> str:
    """Name a key, as "Ctrl+Z". Shift counts only with letters, since digits may need it."""
    name = QKeySequence(event.key()).toString()
    name, held = _SPELLINGS.get(name, name), event.modifiers()
    if held & _Modifier.ControlModifier and held & _Modifier.AltModifier:
        return name  # Windows reports AltGr so, and many keyboards need it for brackets.
    prefixes = {
        "Ctrl+": held & _Modifier.ControlModifier,
        "Alt+": held & _Modifier.AltModifier,
        "Shift+": held & _Modifier.ShiftModifier and name.isalpha(),
    }
    return "".join(prefix for prefix, down in prefixes.items() if down) + name


class Keyboard(QObject):
    """Sees a window's keys first, whichever widget has the focus.

    Parameters
    ----------
    perform
        Is handed each key's action, to call it.
    touched
        Is called at any use of keys or mouse.
    exclusive
        Whether napari's own plain keys, which delete and hide layers, are to be ignored.
    """

    def __init__(
        self,
        window: Any,
        keys: Sequence[Key],
        *,
        perform: Callable[[Callable[[], object]], object],
        touched: Callable[[], object],
        exclusive: Callable[[], bool],
    ) -> None:
        super().__init__(window)
        self._window, self._perform = window, perform
        self._touched, self._exclusive = touched, exclusive
        self._keys = {name: key for key in keys for name in key.names}
        self._held: dict[int, Callable[[], object]] = {}

    def watch(self, *targets: Any) -> None:
        for target in targets:
            target.installEventFilter(self)

    def eventFilter(self, watched: QObject | None, event: Any) -> bool:
        kind = event.type()
        if kind in _INPUT:
            self._touched()
        if kind in (_Event.FocusOut, _Event.WindowDeactivate):  # The release will go elsewhere.
            while self._held:
                self._held.popitem()[1]()
        if not isinstance(event, QKeyEvent) or QApplication.activePopupWidget():
            return False
        if kind == _Event.KeyRelease:
            if event.key() in self._held and not event.isAutoRepeat():
                self._held.pop(event.key())()
            return False
        name, focus = name_of(event), self._window.focusWidget()
        key = self._keys.get(name)
        if isinstance(focus, QLineEdit | QTextEdit | QPlainTextEdit | QAbstractSpinBox):
            if key is None or not key.in_text:
                return False
        elif key is None or not key.applies():
            return self._exclusive() and not name.startswith(("Ctrl+", "Alt+"))
        event.accept()  # Of a ShortcutOverride, this keeps the key from napari's menus.
        if kind == _Event.KeyPress and (key.repeats or not event.isAutoRepeat()):
            self._perform(key.act)
            if key.release is not None:
                self._held[event.key()] = key.release
        return True


MOUSE = {
    "Wheel": "Through the slices",
    "Drag": "Window and level; in three planes, the crosshair",
    "Right drag": "Window and level, always",
    "Click": "Set the point that the planes share",
    "Drag an end": "Move a ruler or a RANO diameter",
    "Ctrl+wheel": "Zoom",
    "Shift+drag": "Pan, as does the middle button",
}


def show_keys(keys: Mapping[str, Sequence[Key]], parent: QWidget) -> QDialog:
    columns = [
        [(heading, ""), *((" or ".join(key.names), key.meaning) for key in group)]
        for heading, group in keys.items()
    ]
    min(columns, key=len).extend([("Mouse", ""), *MOUSE.items()])
    dialog = QDialog(parent)
    dialog.setWindowTitle("Keys (Esc closes)")
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    grid = QGridLayout(dialog)
    grid.setVerticalSpacing(2)
    for place, rows in enumerate(columns):
        for row, (name, meaning) in enumerate(rows):
            label = QLabel(name)
            label.setStyleSheet(f"font-weight: bold; font-size: {9 if meaning else 12}pt;")
            grid.addWidget(label, row, 2 * place)
            grid.addWidget(QLabel(f"{meaning}    "), row, 2 * place + 1)
    dialog.open()
    return dialog
