"""The keys, in a window of their own."""

from collections.abc import Mapping, Sequence

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QGridLayout, QLabel, QWidget

from napari_pbnn.viewer.review.keys import Key

MOUSE = {
    "Wheel": "Through the slices",
    "Drag": "Window and level",
    "Right drag": "The same, with a tool in hand",
    "Click": "Set the point that the planes share",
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
