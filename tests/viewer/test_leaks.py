"""The check that every viewer test runs under."""

import threading

import pytest
from leaks import LeakCheck
from qtpy.QtWidgets import QDialog, QLabel, QWidget


def test_a_loose_widget_a_dialog_and_a_thread_are_each_named():
    parent, done = QWidget(), threading.Event()
    with pytest.raises(AssertionError) as failure, LeakCheck(patience=0):
        loose, _ = QLabel(), QDialog(parent)
        threading.Thread(target=done.wait, name="forgotten").start()
    done.set()
    assert [name in str(failure.value) for name in ("QLabel", "QDialog", "forgotten")] == [True] * 3
    with LeakCheck(patience=0):
        QLabel(parent)
        QDialog(parent).deleteLater()
    parent.deleteLater()
    loose.deleteLater()
