"""A reader's hands and eyes on a review window."""

import time

import numpy as np
from qtpy import PYSIDE6
from qtpy.QtCore import QEvent, QPoint, QPointF, Qt
from qtpy.QtGui import QColor, QImage, QKeySequence, QWheelEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


def extent(mask):
    places = np.argwhere(mask)
    return np.concatenate([places.min(axis=0), places.max(axis=0)])


class Reader:
    def __init__(self, window):
        self.window, self.state, self.canvas = window, window.state, window.overlay.canvas

    def wait(self, *, queue=True):
        def quiet():
            return not self.window.busy and not (queue and self.state.queue)

        while not quiet():
            QApplication.processEvents()
            QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
            time.sleep(0.002)
        assert not (error := self.state.error + self.state.queue_error), error

    def hit(self, keys):
        """Keys arrive as the system's do, at the window and through Qt's shortcuts."""
        for name in keys.split():
            key = QKeySequence(name)[0]
            QTest.keyClick(self.window.window.windowHandle(), key.key(), key.keyboardModifiers())

    def press(self, keys, *, queue=True):
        """The same, with a wait for the window after each key."""
        for name in keys.split():
            self.hit(name)
            self.wait(queue=queue)

    def write(self, text):
        for letter in text:
            QTest.keyClick(self.window.window.windowHandle(), letter)

    def listed(self):
        """The name and the status in each row of the worklist."""
        model = self.window.worklist.model
        return [[model.index(row, n).data() for n in range(2)] for row in range(model.rowCount())]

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
        window = self.window.window
        window.setUpdatesEnabled(True)
        QApplication.processEvents()
        box = self.canvas.rect().translated(self.canvas.mapTo(window, QPoint()))
        image = window.grab(window.rect() if whole else box).toImage()
        window.setUpdatesEnabled(False)
        image = image.convertToFormat(QImage.Format.Format_RGBA8888)
        pixels = np.frombuffer(
            bytes(image.constBits() if PYSIDE6 else image.bits().asstring(image.sizeInBytes())),
            np.uint8,
        )
        return pixels.reshape(image.height(), image.width(), 4)[..., :3].astype(int)

    def find(self, colour, picture=None):
        """Where a colour is, as a mask, leaving out the legend at the foot of a single pane."""
        picture = self.see() if picture is None else picture
        wanted = enumerate(QColor(colour).getRgb()[:3])
        found = np.all([abs(picture[..., n] - level) <= 45 for n, level in wanted], axis=0)
        found[-65:, :130] = False
        return found
