"""A reader's hands and eyes on a review window."""

import numpy as np
from qtpy import PYSIDE6
from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtGui import QColor, QImage, QKeySequence, QWheelEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from napari_pbnn.viewer.window import wait_until

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


class Reader:
    def __init__(self, window):
        self.window, self.state, self.canvas = window, window.state, window.overlay.canvas

    def wait(self, *, queue=True):
        def quiet():
            return not self.window.busy and not (queue and self.state.queue)

        if not quiet():
            wait_until(quiet)
        assert not (error := self.state.error + self.state.queue_error), error

    def press(self, keys, *, queue=True):
        """Keys arrive as the system's do, at the window and through Qt's shortcuts."""
        for name in keys.split():
            key = QKeySequence(name)[0]
            QTest.keyClick(self.window.window.windowHandle(), key.key(), key.keyboardModifiers())
            self.wait(queue=queue)

    def write(self, text):
        for letter in text:
            QTest.keyClick(self.window.window.windowHandle(), letter)

    def at(self, voxel, pane=0):
        return self.window.overlay.views()[pane].to_screen(voxel).toPoint()

    def drag(self, *points, button=LEFT, release=True):
        QTest.mousePress(self.canvas, button, PLAIN, points[0])
        for point in points[1:]:
            QTest.mouseMove(self.canvas, point)
        if release:
            QTest.mouseRelease(self.canvas, button, PLAIN, points[-1])

    def wheel(self, eighths, modifiers=PLAIN):
        at, still = QPointF(200, 200), (Qt.MouseButton.NoButton, modifiers)
        phase = Qt.ScrollPhase.NoScrollPhase
        event = QWheelEvent(at, at, QPoint(), QPoint(0, eighths), *still, phase, False)
        QApplication.sendEvent(self.canvas, event)

    def see(self, *, whole=False):
        """The canvas with what is drawn over it, or the whole window, as (row, column, RGB)."""
        QApplication.processEvents()
        window = self.window.window
        box = self.canvas.rect().translated(self.canvas.mapTo(window, QPoint()))
        image = window.grab(window.rect() if whole else box).toImage()
        image = image.convertToFormat(QImage.Format.Format_RGBA8888)
        pixels = np.frombuffer(
            bytes(image.constBits() if PYSIDE6 else image.bits().asstring(image.sizeInBytes())),
            np.uint8,
        )
        return pixels.reshape(image.height(), image.width(), 4)[..., :3].astype(int)

    def find(self, colour, picture=None):
        """Where a colour is, as a mask, leaving out the legend at the foot of a single pane."""
        picture = self.see() if picture is None else picture
        found = np.abs(picture - QColor(colour).getRgb()[:3]).max(axis=-1) <= 45
        found[-65:, :130] = False
        return found
