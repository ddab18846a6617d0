"""Loading torch before Qt on Windows, and explaining it when torch fails there."""

import sys
from types import SimpleNamespace

import pytest

from napari_pbnn import torch_loading
from napari_pbnn.cli.view import needing_qt
from napari_pbnn.errors import PbnnError


@pytest.fixture
def windows(monkeypatch):
    """A fresh process on Windows. Importing a module there only notes its name."""
    system = SimpleNamespace(platform="win32", modules={})
    monkeypatch.setattr(torch_loading, "sys", system)
    monkeypatch.setattr(torch_loading, "import_module", system.modules.setdefault)
    monkeypatch.setattr(torch_loading, "_tried_before_qt", False)
    return system


def failure(number=1114, library=r"C:\env\Lib\site-packages\torch\lib\c10.dll"):
    error = OSError(f'[WinError {number}] Eine Routine schlug fehl. Error loading "{library}"')
    error.winerror = number
    return error


@pytest.mark.parametrize(("platform", "loaded"), [("win32", ["torch"]), ("linux", [])])
def test_only_windows_waits_for_torch_before_the_window(windows, platform, loaded):
    windows.platform = platform
    with needing_qt():
        assert list(windows.modules) == loaded


def test_a_torch_that_fails_does_not_keep_the_window_shut(windows, monkeypatch):
    def fail(_):
        raise failure()

    monkeypatch.setattr(torch_loading, "import_module", fail)
    with needing_qt():
        windows.modules["PyQt6"] = None
    assert "Visual C++" in torch_loading.why_torch_failed(failure())


def test_the_order_is_blamed_only_where_qt_came_first(windows):
    assert "Visual C++" in torch_loading.why_torch_failed(failure())
    windows.modules["PySide6"] = None
    assert "started before PyTorch" in torch_loading.why_torch_failed(failure())
    assert "Visual C++" in torch_loading.why_torch_failed(failure(126))
    assert torch_loading.why_torch_failed(failure(library=r"C:\env\other.dll")) is None
    assert torch_loading.why_torch_failed(OSError("/env/torch/lib/c10.dll")) is None


def test_the_command_line_gives_the_explanation(windows, command, monkeypatch):
    def fail(*_):
        raise failure()

    monkeypatch.setattr("napari_pbnn.runs.inputs.find_members", fail)
    ran = command("predict", sys.prefix, "--cache")
    assert (ran.status, "WinError 1114, c10.dll" in ran.err) == (2, True)


def test_the_dock_gives_it_too(windows):
    from napari_pbnn.viewer.jobs import _for_the_user

    windows.modules["PyQt6"] = None
    assert "`napari-pbnn view`" in str(_for_the_user(failure()))


def test_without_qt_the_viewer_names_what_to_install():
    with pytest.raises(PbnnError, match=r"pip install .napari\[pyqt6\]"), needing_qt():
        raise ImportError("No Qt bindings could be found")
