"""Small widgets that the panels share."""

import html
import re
from collections.abc import Callable, Sequence

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QPainter, QPen, QPixmap
from qtpy.QtWidgets import QHBoxLayout, QLabel, QPushButton, QSizePolicy, QVBoxLayout, QWidget
from superqt import QCollapsible

from napari_pbnn.viewer.controller import Controller

# Translucent tints, which read in both of napari's themes under the theme's own text colour.
_BOX = "padding: 3px; border-left: 3px solid rgb({0}); background: rgba({0}, 45);"
_STYLES = {
    "plain": "",
    "small": "font-size: 8pt;",
    "strong": "font-weight: bold;",
    "title": "font-weight: bold; font-size: 12pt;",
    "headline": "font-weight: bold; font-size: 14pt;",
    "good": _BOX.format("0, 158, 200"),
    "warning": _BOX.format("230, 159, 0"),
    "error": _BOX.format("230, 60, 40"),
}


class Column(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.column = column(self)

    def add(self, *widgets: QWidget) -> None:
        for widget in widgets:
            self.column.addWidget(widget)

    def add_row(self, *widgets: QWidget) -> QHBoxLayout:
        row = QHBoxLayout()
        row.setSpacing(4)
        for widget in widgets:
            row.addWidget(widget)
        self.column.addLayout(row)
        return row


class Panel(Column):
    """A column of widgets, with the controller and the state to hand."""

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller, self.state = controller, controller.state


class Text(QLabel):
    """A wrapping label that never reads its text as markup, and takes no room when empty."""

    def __init__(self, style: str = "plain", text: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(True)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        policy = QSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        policy.setHeightForWidth(True)
        self.setSizePolicy(policy)
        self.restyle(style)
        self.say(text)

    def restyle(self, style: str) -> None:
        if (
            sheet := f"QLabel {{ {' '.join(_STYLES[name] for name in style.split())} }}"
        ) != self.styleSheet():
            self.setStyleSheet(sheet)

    def say(self, text: str, tip: str = "") -> None:
        # Long paths and names have no spaces to wrap at.
        self.setText(re.sub(r"[^\s/]{32}(?=\S)", "\\g<0>\u200b", text))
        self.setToolTip(tooltip(tip))
        if not text or self.parent() is not None:
            self.setVisible(bool(text))


def column(parent: QWidget, spacing: int = 3) -> QVBoxLayout:
    layout = QVBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(spacing)
    return layout


def tooltip(text: str) -> str:
    """Text that stays text in a tooltip, and wraps."""
    return text and "<qt>" + html.escape(text).replace("\n", "<br>") + "</qt>"


def button(label: str, tip: str, action: Callable[[], object] | None = None) -> QPushButton:
    widget = QPushButton(label)
    widget.setToolTip(tooltip(tip))
    if action is not None:
        widget.clicked.connect(lambda: action())
    return widget


def fold(title: str, tip: str, content: QWidget) -> QCollapsible:
    """A section that starts folded away."""
    section = QCollapsible(title, expandedIcon="▾", collapsedIcon="▸")
    for layout in filter(None, (section.layout(), section.content().layout())):
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
    section.toggleButton().setToolTip(tooltip(tip))
    section.setDuration(0)
    section.addWidget(content)
    return section


def swatch(colours: Sequence[str], *, outline: bool = False) -> QIcon:
    """A legend's square: stripes of `colours`, or the outline of the first."""
    picture = QPixmap(24, 24)
    picture.fill(QColor("black"))
    painter = QPainter(picture)
    if outline:
        painter.setPen(QPen(QColor(colours[0]), 4))
        painter.drawRect(5, 5, 14, 14)
    else:
        width = 24 // len(colours)
        for place, colour in enumerate(colours):
            painter.fillRect(place * width, 0, width, 24, QColor(colour))
    painter.end()
    return QIcon(picture)


def call_once(steps: list[Callable[[], object]], *_: object) -> None:
    """Call and forget each step, as when a window ends in one of several ways."""
    while steps:
        steps.pop(0)()
