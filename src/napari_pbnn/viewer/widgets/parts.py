"""Small widgets, and the ways to lay them out."""

import atexit
import html
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtGui import QAction, QColor, QIcon, QPainter, QPen, QPixmap
from qtpy.QtWidgets import (
    QApplication,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QMenu,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QSpinBox,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible

# Translucent tints, which read in both of napari's themes under the theme's own text colour.
ACCENT = "0, 158, 200"
CHOSEN = f"background: rgba({ACCENT}, 110);"
_BOX = "padding: 3px; border-left: 3px solid rgb({0}); background: rgba({0}, 45);"
_STYLES = {
    "plain": "",
    "small": "font-size: 8pt;",
    "strong": "font-weight: bold;",
    "title": "font-weight: bold; font-size: 12pt;",
    "headline": "font-weight: bold; font-size: 14pt;",
    "good": _BOX.format(ACCENT),
    "warning": _BOX.format("230, 159, 0"),
    "error": _BOX.format("230, 60, 40"),
}


class Column(QWidget):
    """Widgets from top to bottom."""

    def __init__(self, spacing: int = 3) -> None:
        super().__init__()
        self.column = column(self, spacing)

    def add(self, *widgets: QWidget, tall: QWidget | None = None) -> None:
        """Add widgets, of which `tall` takes the spare room."""
        for widget in widgets:
            self.column.addWidget(widget, int(widget is tall))

    def add_row(self, *widgets: QWidget, wide: QWidget | None = None) -> QHBoxLayout:
        """Add widgets side by side, of which `wide` takes the spare room."""
        row = QHBoxLayout()
        row.setSpacing(4)
        for widget in widgets:
            row.addWidget(widget, int(widget is wide))
        self.column.addLayout(row)
        return row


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


def small_button(
    label: str, tip: str, action: Callable[[], object], *, lit: bool = False
) -> QPushButton:
    """A button for a crowded row. It takes no focus, and only the state lights a `lit` one."""
    made = button(label, tip, action)
    made.setStyleSheet(
        f"QPushButton {{ font-size: 8pt; padding: 3px 5px; }} QPushButton:checked {{ {CHOSEN} }}"
    )
    made.setCheckable(lit)
    made.nextCheckState = lambda: None  # type: ignore[method-assign]
    made.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return made


def choice(tip: str, *items: str) -> QComboBox:
    """A list that long items do not widen."""
    box = QComboBox()
    box.addItems(items)
    box.setToolTip(tooltip(tip))
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMinimumContentsLength(5)
    return box


def spin_box(tip: str, least: int, most: int, value: int) -> QSpinBox:
    box = QSpinBox()
    box.setRange(least, most)
    box.setValue(value)
    box.setToolTip(tooltip(tip))
    return box


class Menu(QMenu):
    """Actions by their labels, which `drop` shows under a button."""

    def __init__(self, under: QWidget, actions: Mapping[str, Callable[[], object]]) -> None:
        super().__init__(under)
        self._under = under
        for label, act in actions.items():
            entry = QAction(label, self)
            entry.triggered.connect(lambda _=False, act=act: act())
            self.addAction(entry)

    def drop(self) -> None:
        self.popup(self._under.mapToGlobal(self._under.rect().bottomLeft()))


def scroller(page: QWidget) -> QScrollArea:
    """A page that scrolls up and down, and never sideways."""
    area = QScrollArea()
    area.setWidget(page)
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return area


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
    """A legend's square: stripes of `colours`, or their outlines, the first innermost."""
    picture = QPixmap(24, 24)
    picture.fill(QColor("black"))
    painter = QPainter(picture)
    if outline:
        for depth, colour in enumerate(reversed(colours)):
            painter.setPen(QPen(QColor(colour), 4))
            painter.drawRect(5 + 4 * depth, 5 + 4 * depth, 14 - 8 * depth, 14 - 8 * depth)
    else:
        width = 24 // len(colours)
        for place, colour in enumerate(colours):
            painter.fillRect(place * width, 0, width, 24, QColor(colour))
    painter.end()
    return QIcon(picture)


def clean_up_with(widget: Any, cleanup: ExitStack) -> None:
    """Close `cleanup` when the widget is deleted or the program quits, unless that was done."""

    def close(*_: object) -> None:
        # This is no method of the widget, since `destroyed` fires when none can be called.
        cleanup.close()

    atexit.register(close)  # It runs before Qt's binding deletes what the steps use.
    widget.destroyed.connect(close)
    if application := QApplication.instance():
        application.aboutToQuit.connect(close)
