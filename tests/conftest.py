"""What every test shares: a private screen, private settings, and the real scans."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

REAL_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

pytest_plugins = ["model_fixtures", "sample_server"]


def pytest_configure(config):
    # Before collection, because napari and Qt read these when they are first imported.
    stack = ExitStack()
    config.add_cleanup(stack.close)
    environment = stack.enter_context(pytest.MonkeyPatch.context())
    home = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
    for name in ("CONFIG", "CACHE", "DATA", "STATE"):
        environment.setenv(f"XDG_{name}_HOME", str(home / name.lower()))
    environment.setenv("NAPARI_CONFIG", str(home / "napari.yaml"))
    environment.setenv("NAPARI_PBNN_CACHE", str(home / "cache" / "napari-pbnn"))
    if sys.platform == "linux" and shutil.which("Xvfb"):
        environment.setenv("DISPLAY", _start_xvfb())
        environment.setenv("QT_QPA_PLATFORM", "xcb")  # 'offscreen' draws blank canvases
        environment.delenv("WAYLAND_DISPLAY", raising=False)


def _start_xvfb():
    """Start a screen of our own, so that nobody's mouse or windows reach the tests."""
    screen = ["-screen", "0", "1920x1080x24", "-dpi", "96"]
    server = subprocess.Popen(
        ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", *screen],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )
    with server.stdout:
        number = server.stdout.readline().strip()
    if not number:
        pytest.exit("Xvfb did not start.")
    # Qt ends the process when it loses its screen, so the server must outlive us: a watcher
    # stops it once our end of this pipe closes, which also covers a crash.
    read_end, _write_end = os.pipe()
    watcher = subprocess.Popen(
        ["sh", "-c", f"read _; kill {server.pid}"],
        stdin=read_end,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    os.close(read_end)
    server.returncode = watcher.returncode = 0  # left running on purpose: no ResourceWarning
    return f":{number}"


@pytest.fixture(scope="session")
def real_data():
    """The folder of real scans, with train/, calibration/, test/ and shifted/."""
    if not (REAL_DATA / "test").is_dir():
        pytest.skip("the real scans are not at ../shared/data, beside the checkout")
    return REAL_DATA


@pytest.fixture(scope="session")
def real_case(real_data):
    """BraTS2021_00000, read once. Tests must not change its arrays."""
    from napari_pbnn.cases.reading import read_case

    return read_case(real_data / "test" / "BraTS2021_00000")
